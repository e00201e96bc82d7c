"""Checks whether a test that fails now and then by itself fails every time in the order of the run."""

from collections.abc import Iterator, Sequence

from benchgrid.causes.conclusions import Conclusion
from benchgrid.causes.experiments.base import QUICK_SECONDS, Cost, Experiment
from benchgrid.causes.experiments.order import blame_order
from benchgrid.causes.investigation import Investigation
from benchgrid.causes.search.reduce import reduce
from benchgrid.causes.search.sampling import Count, SamplingPolicy
from benchgrid.probe.protocol.ids import TestId

_HIGHEST_RATE = 0.6


def _applies(investigation: Investigation) -> bool:
    failures, runs = investigation.alone
    is_steady_in_run = not (investigation.failure.is_flaky or investigation.failure.is_hunt)
    return 0 < failures <= _HIGHEST_RATE * runs and is_steady_in_run


def _run(investigation: Investigation) -> Iterator[Conclusion]:
    history, policy = investigation.failure.history, SamplingPolicy.above_flake(investigation.alone)
    tests = next(iter(history.orders_before_failure()), ())
    order = [*history.other_files, *tests]

    def oracle(first: Sequence[TestId], runs: int) -> Count:
        return investigation.run(investigation.failing, runs, first).count

    is_affordable = sum(history.durations.get(id, 0) for id in tests) < 3 * QUICK_SECONDS
    if not (order and is_affordable and policy.fails(lambda runs: oracle(order, runs))):
        return
    if first := reduce(tests, oracle, policy) or reduce(order, oracle, policy):
        investigation.policy = policy
        yield blame_order(investigation, first)


EXPERIMENT = Experiment(Cost.SEARCH, _applies, _run)
