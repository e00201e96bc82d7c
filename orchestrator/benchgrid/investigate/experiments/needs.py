"""Checks whether a test that fails alone passes once other tests have run, as it may have in the run."""

from collections.abc import Iterator, Sequence
from functools import partial

from benchgrid.investigate.conclusions import Cause, Conclusion, RuledOut, Untested, Verdict
from benchgrid.investigate.experiments.base import Cost, Experiment
from benchgrid.investigate.history import describe_order
from benchgrid.investigate.investigation import Investigation
from benchgrid.investigate.search.reduce import reduce
from benchgrid.investigate.search.sampling import Count, SamplingPolicy
from benchgrid.probe.protocol.ids import TestId

_AGAINST_CHANCE = SamplingPolicy(runs=5)


def _run(investigation: Investigation) -> Iterator[Conclusion]:
    failing = investigation.failing
    orders = [] if investigation.is_flaky_alone else investigation.failure.history.orders_before_pass()
    if not orders:
        yield RuledOut("the order of tests: it fails alone", investigation.evidence(failing))
        return

    def passes(first: Sequence[TestId], runs: int) -> Count:
        """Counts passes in the place of failures, so that the search looks for what makes the test pass."""
        return Count(len(investigation.run(failing, runs, first).passes), runs)

    for order in orders:
        first = reduce(order, passes, SamplingPolicy()) if passes(order, 1).failures else None
        if first and _AGAINST_CHANCE.confirms(partial(passes, first), partial(passes, ())):
            alone, after = investigation.evidence(failing), investigation.evidence(failing, first)
            summary = f"It needs an earlier test. It fails alone, and passes once {describe_order(first)}."
            details = {"tests": list(dict.fromkeys(first))}
            yield Cause(Verdict.NEEDS, details, summary, alone, after, investigation.run(failing, 1).trial)
            return
    yield Untested("the runs in which it passed: it did not pass again in their order", is_lead=True)


EXPERIMENT = Experiment(Cost.CHECK, lambda investigation: investigation.fails_alone, _run)
