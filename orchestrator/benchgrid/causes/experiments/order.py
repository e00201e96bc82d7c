"""Finds the fewest tests, or imports, after which a test that passes alone fails."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from benchgrid.causes.conclusions import Cause, Conclusion, RuledOut, Untested, Verdict
from benchgrid.causes.experiments.base import QUICK_SECONDS, Cost, Experiment
from benchgrid.causes.failure import axes_apart
from benchgrid.causes.history import describe_order
from benchgrid.causes.investigation import Investigation
from benchgrid.causes.search.reduce import reduce
from benchgrid.causes.search.sampling import CannotRunError, Count, SamplingPolicy, until_failure
from benchgrid.causes.speculation import Run, likely_suspects
from benchgrid.probe.protocol.ids import TestId

_AGAINST_CHANCE = SamplingPolicy(runs=5)
"""For a test that was recorded as flaky, which may fail after any other test by luck."""


def _run(investigation: Investigation) -> Iterator[Conclusion]:
    failing = investigation.failing
    if not (first := _search(investigation)):
        return
    after, alone = investigation.sampler(failing, first), investigation.sampler(failing)
    if investigation.failure.is_flaky and not _AGAINST_CHANCE.confirms(after, alone):
        return

    cause = blame_order(investigation, first)
    yield cause
    yield from _try_where_it_passed(investigation, first, cause)


def blame_order(investigation: Investigation, first: Sequence[TestId]) -> Cause:
    """Returns the cause that names some tests, after which the test has been confirmed to fail."""
    failing = investigation.failing
    order = describe_order(first, failing.suite.driver)
    summary = f"The cause is the order of tests. It passes alone, and fails once {order}."
    if investigation.fails_alone:
        summary = f"It fails every time once {order}. It is also flaky: alone it {investigation.alone}."
    elif investigation.other_failure_alone:
        summary = (
            f"It depends on the order of tests. Alone it fails in another way "
            f"({investigation.other_failure_alone}), and it fails as in the run once {order}."
        )
    evidence = investigation.evidence(failing, first)
    runs = SamplingPolicy.for_count(evidence.count).runs
    details = {"tests": list(dict.fromkeys(first)), "state": []}
    return Cause(
        Verdict.ORDER, details, summary, evidence, investigation.evidence(failing), evidence.trial, runs
    )


def _search(investigation: Investigation) -> list[TestId] | None:
    """Reduces the files that were imported, and failing that, the tests that ran before a failure."""
    history = investigation.failure.history
    files = history.other_files

    def cost(id: TestId) -> float:
        return history.durations.get(id, 0.0)

    def oracle(first: Sequence[TestId], runs: int) -> Count:
        return investigation.run(investigation.failing, runs, first).count

    def fails_after(first: Sequence[TestId], tries: int) -> bool:
        return bool(until_failure(lambda runs: oracle(first, runs), tries).failures)

    def fewest(candidates: Sequence[TestId]) -> list[TestId] | None:
        likely = likely_suspects(investigation, candidates, partial(Run, investigation.failing), cost)
        return reduce(candidates, oracle, SamplingPolicy(), cost, likely)

    if files and fails_after(files, 1):
        return fewest(files)
    orders = history.orders_before_failure()
    if investigation.failure.is_hunt:
        # It has passed in the run's order, so it goes last, after that order and after its reverse.
        orders = list(dict.fromkeys(filter(None, [history.other_tests, history.other_tests[::-1]])))
    for number, tests in enumerate(orders):
        is_quick = sum(map(cost, tests)) < QUICK_SECONDS
        # The likeliest order is halved at once if it is slow, as that costs no more than replaying it whole.
        is_worth_replaying = is_quick or number > 0 or investigation.failure.is_hunt
        if is_worth_replaying and not fails_after([*files, *tests], 5 if is_quick else 1):
            continue
        for candidates in dict.fromkeys([tests, (*files, *tests)]):
            if found := fewest(candidates):
                return found
    return None


def _try_where_it_passed(
    investigation: Investigation, first: Sequence[TestId], cause: Cause
) -> Iterator[Conclusion]:
    """Tries the order in the nearest passing cell, which may only have run the tests in another order."""
    failure = investigation.failure
    for cell in [] if failure.is_hunt else failure.passing_cells[:1]:
        apart = ", ".join(axes_apart(cell, failure.cell))
        try:
            evidence = investigation.run(investigation.setup_of(cell, failure.suite), 1, first)
        except CannotRunError as error:
            yield Untested(f"{cell.name}, where it passed: {error}", is_lead=True)
            return
        if evidence.failures:
            yield RuledOut(f"{apart}: in this order it fails in {cell.name} too", evidence)
        else:
            yield replace(
                cause, summary=f"{cause.summary} In {cell.name} it passes even then, so {apart} matters too."
            )


EXPERIMENT = Experiment(Cost.SEARCH, lambda investigation: investigation.passes_alone, _run)
