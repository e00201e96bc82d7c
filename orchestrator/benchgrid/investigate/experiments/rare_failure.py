"""Runs a test that has not failed again in many more processes, in case it fails only rarely."""

from collections.abc import Iterator

from benchgrid.investigate.conclusions import Conclusion
from benchgrid.investigate.experiments.base import Cost, Experiment
from benchgrid.investigate.investigation import Investigation
from benchgrid.investigate.search.sampling import until_failure

_MOST_PROCESSES = 30


def _applies(investigation: Investigation) -> bool:
    has_passed_alone = investigation.alone is not None and not investigation.fails_alone
    return has_passed_alone and not investigation.other_failure_alone


def _run(investigation: Investigation) -> Iterator[Conclusion]:
    investigation.fresh = True
    investigation.alone = until_failure(investigation.sampler(investigation.failing), _MOST_PROCESSES)
    yield from ()


EXPERIMENT = Experiment(Cost.GUESS, _applies, _run)
