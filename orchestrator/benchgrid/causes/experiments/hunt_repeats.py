"""Runs a test that nothing else has made fail many more times, each with other random numbers."""

from collections.abc import Iterable

from benchgrid.causes.conclusions import Conclusion
from benchgrid.causes.experiments.alone import try_repeats
from benchgrid.causes.experiments.base import QUICK_SECONDS, Cost, Experiment
from benchgrid.causes.investigation import Investigation

_MOST_RUNS = 5000


def _run(investigation: Investigation) -> Iterable[Conclusion]:
    affordable = int(12 * QUICK_SECONDS / investigation.failure.seconds_a_run)
    try_repeats(investigation, max(20, min(_MOST_RUNS, affordable)))
    return ()


def _applies(investigation: Investigation) -> bool:
    return investigation.is_hunting and investigation.failure.is_pytest_test


EXPERIMENT = Experiment(Cost.BUILD, _applies, _run)
