"""Checks whether a test that fails alone passes once other tests have run, as it has in some run."""

from collections.abc import Generator, Iterator, Sequence
from functools import partial

from benchgrid.causes.conclusions import Cause, Conclusion, RuledOut, Untested, Verdict
from benchgrid.causes.experiments.base import Cost, Experiment
from benchgrid.causes.history import Order, describe_order
from benchgrid.causes.investigation import Investigation
from benchgrid.causes.search.reduce import reduce
from benchgrid.causes.search.sampling import Count, SamplingPolicy, until_failure
from benchgrid.causes.speculation import Run, likely_suspects
from benchgrid.probe.protocol.ids import TestId

_AGAINST_CHANCE = SamplingPolicy(runs=5)
"""For a test that may only have been unlucky so far, and passes after any other by luck."""
_MOST_RUNS, _SHORT_ORDER = 2, 50


def _run(investigation: Investigation) -> Iterator[Conclusion]:
    failure, failing = investigation.failure, investigation.failing
    in_run = failure.history.orders_before_pass()
    orders = list(in_run)
    for other in failure.passes_in_other_runs[:_MOST_RUNS]:
        history = failure.history_in(other.record)
        tests = next(iter(history.orders_before_pass()), ())
        orders += filter(None, [tests, (*history.other_files, *tests)])
    if investigation.evidence(failing).passes:
        orders.append((failure.test,))  # It fails only the first time in a process.
    if (yield from try_orders(investigation, list(dict.fromkeys(orders)))) or investigation.is_flaky_alone:
        return
    if in_run:
        yield Untested("the runs in which it passed: it did not pass again in their order", is_lead=True)
    elif failure.history.orders_before_failure():
        text = "the run's order of tests: it fails alone, as it did after the tests before it"
        yield RuledOut(text, investigation.evidence(failing))


def try_orders(investigation: Investigation, orders: Sequence[Order]) -> Generator[Cause, None, bool]:
    """Yields the cause if the test passes after some of the ids in one of the orders, and returns whether so."""
    failing = investigation.failing

    def oracle(first: Sequence[TestId], runs: int) -> Count:
        """Counts each pass as a failure, so that the search looks for what makes the test pass."""
        return Count(len(investigation.run(failing, runs, first).passes), runs)

    for order in orders:
        # One failure in an order may be a flake's.
        tries = 3 if len(order) <= _SHORT_ORDER else 1
        if investigation.is_flaky_alone or not until_failure(partial(oracle, order), tries).failures:
            continue
        likely = likely_suspects(investigation, order, partial(Run, failing), passing=True)
        first = reduce(order, oracle, SamplingPolicy(), likely=likely)
        if first and _AGAINST_CHANCE.confirms(partial(oracle, first), partial(oracle, ())):
            if investigation.is_flaky_alone:
                break
            earlier = describe_order(first, failing.suite.driver)
            summary = f"It needs an earlier test. It fails alone, and passes once {earlier}."
            evidence = investigation.evidence(failing), investigation.evidence(failing, first)
            details = {"tests": list(dict.fromkeys(first))}
            yield Cause(Verdict.NEEDS, details, summary, *evidence, investigation.trial_alone())
            return True
    return False


EXPERIMENT = Experiment(Cost.CHECK, lambda investigation: investigation.fails_alone, _run)
