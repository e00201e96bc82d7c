"""Runs a test that has not failed again in many more processes, in case it fails only rarely."""

from collections.abc import Iterable

from benchgrid.causes.conclusions import Conclusion
from benchgrid.causes.experiments.base import Cost, Experiment
from benchgrid.causes.investigation import Investigation
from benchgrid.causes.search.sampling import until_failure

_MOST_PROCESSES = 30


def _applies(investigation: Investigation) -> bool:
    return investigation.passes_alone and not investigation.other_failure_alone


def _run(investigation: Investigation) -> Iterable[Conclusion]:
    until_failure(investigation.sampler(investigation.failing), _MOST_PROCESSES)
    return ()


EXPERIMENT = Experiment(Cost.GUESS, _applies, _run)
