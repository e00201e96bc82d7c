"""Checks whether a test that fails alone passes once other tests have run, as it may have in the run."""

from collections.abc import Iterator, Sequence
from functools import partial

from benchgrid.investigate.conclusions import Cause, Conclusion, RuledOut, Untested, Verdict
from benchgrid.investigate.experiments.base import Cost, Experiment
from benchgrid.investigate.history import Order, describe_order
from benchgrid.investigate.investigation import Investigation
from benchgrid.investigate.search.reduce import reduce
from benchgrid.investigate.search.sampling import Count, SamplingPolicy
from benchgrid.probe.protocol.ids import TestId

_AGAINST_CHANCE = SamplingPolicy(runs=5)


def _run(investigation: Investigation) -> Iterator[Conclusion]:
    failing = investigation.failing
    orders = investigation.failure.history.orders_before_pass()
    first = _needed_tests(investigation, orders)
    alone = investigation.evidence(failing)
    if first:
        order = describe_order(first, failing.suite.driver)
        summary = f"It needs an earlier test. It fails alone, and passes once {order}."
        details, after = {"tests": list(dict.fromkeys(first))}, investigation.evidence(failing, first)
        yield Cause(Verdict.NEEDS, details, summary, alone, after, investigation.trial_alone())
    elif orders and not investigation.is_flaky_alone:
        yield Untested("the runs in which it passed: it did not pass again in their order", is_lead=True)
    else:
        yield RuledOut("the order of tests: it fails alone", alone)


def _needed_tests(investigation: Investigation, orders: Sequence[Order]) -> list[TestId] | None:
    def inverted(first: Sequence[TestId], runs: int) -> Count:
        """Counts each pass as a failure, so that the search looks for what makes the test pass."""
        return Count(len(investigation.run(investigation.failing, runs, first).passes), runs)

    for order in orders:
        if investigation.is_flaky_alone:
            break
        if investigation.run(investigation.failing, 1, order).passes:
            first = reduce(order, inverted, SamplingPolicy())
            if first and _AGAINST_CHANCE.confirms(partial(inverted, first), partial(inverted, ())):
                return None if investigation.is_flaky_alone else first
    return None


EXPERIMENT = Experiment(Cost.CHECK, lambda investigation: investigation.fails_alone, _run)
