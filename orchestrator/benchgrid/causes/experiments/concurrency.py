"""Checks whether a test that passes alone fails while another runs beside it, as under xdist or in shards."""

import math
from collections.abc import Iterator

from benchgrid.causes.conclusions import Cause, Conclusion, Untested, Verdict
from benchgrid.causes.experiments.base import QUICK_SECONDS, Cost, Experiment
from benchgrid.causes.experiments.order import blame_order
from benchgrid.causes.investigation import Investigation
from benchgrid.causes.search.contrast import contrast
from benchgrid.causes.search.sampling import CannotRunError, SamplingPolicy
from benchgrid.causes.symptoms import resembles
from benchgrid.probe.protocol.ids import TestId

_MOST_NEIGHBOURS, _MOST_REPEATS = 8, 500


def _neighbours(investigation: Investigation) -> dict[TestId, bool]:
    """Returns the tests that ran at about the same time, each with whether it had a sandbox of its own."""
    failure = investigation.failure
    workers = failure.history.neighbours(has_xdist=failure.has_xdist)
    shards = failure.history.neighbours_in_other_shards() if failure.suite.shards > 1 else []
    return {id: id not in workers for id in [*workers[:_MOST_NEIGHBOURS], *shards[:_MOST_NEIGHBOURS]]}


def _applies(investigation: Investigation) -> bool:
    return (
        investigation.passes_alone
        and investigation.failure.is_pytest_test
        and bool(_neighbours(investigation))
    )


def _run(investigation: Investigation) -> Iterator[Conclusion]:
    for neighbour, is_apart in _neighbours(investigation).items():
        try:
            if cause := _beside(investigation, neighbour, is_apart=is_apart):
                yield cause
                return
        except CannotRunError as error:
            yield Untested(f"beside {neighbour}: {error}")


def _beside(investigation: Investigation, neighbour: TestId, *, is_apart: bool) -> Cause | None:
    failure, failing = investigation.failure, investigation.failing
    setup = failing.with_instrument(
        "beside", {"test": neighbour, "apart": is_apart}, f"{neighbour} beside it"
    )

    repeats = _repeats(failure.seconds_a_run, failure.history.durations.get(neighbour, 0))

    # Processes are counted, since a race for a file that is made once can be lost only once in each.
    # And a race shows itself in many ways, of which the run has met one.
    together, alone = (
        investigation.process_sampler(each, repeats, in_any_way=True) for each in (setup, failing)
    )
    if not together(1).failures:
        return None
    # A file that the neighbour leaves behind would do the same.
    if not is_apart and investigation.run(failing, 1, [neighbour]).failures:
        samplers = investigation.sampler(failing, [neighbour]), investigation.sampler(failing)
        is_order = SamplingPolicy().confirms(*samplers)
        return blame_order(investigation, [neighbour]) if is_order else None
    if not (policy := contrast(together, alone)):
        return None
    evidence = investigation.evidence(setup)
    other = "another run of itself" if neighbour == failure.test else neighbour
    return Cause(
        Verdict.CONCURRENCY,
        {"tests": [neighbour]},
        f"It passes alone, and fails while {other} runs at the same time. There it {evidence.count}.",
        evidence,
        investigation.evidence(failing),
        evidence.trial,
        repeats * policy.runs,
        is_final=any(resembles(kind, failure.result) for kind in evidence.symptoms),
        setup=setup,
        overrides={"beside": neighbour},
    )


def _repeats(own_seconds: float, its_seconds: float) -> int:
    """Returns how many runs of the test meet every part of its neighbour a few times."""
    seconds = min(3 * QUICK_SECONDS, max(2.0, 3 * its_seconds, 8 * own_seconds))
    return max(2, min(_MOST_REPEATS, math.ceil(seconds / own_seconds)))


EXPERIMENT = Experiment(Cost.SEARCH, _applies, _run)
