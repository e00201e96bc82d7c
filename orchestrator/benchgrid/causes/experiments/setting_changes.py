"""Tries the settings that an expert would, and goes without each variable that the matrix sets."""

from collections.abc import Iterator

from benchgrid.causes.conclusions import Cause, Conclusion, Untested
from benchgrid.causes.experiments.base import Cost, Experiment
from benchgrid.causes.investigation import Investigation
from benchgrid.causes.single_changes import removals, single_changes


def _run(investigation: Investigation) -> Iterator[Conclusion]:
    failing = investigation.failing
    changes = [*removals(investigation, failing), *single_changes(investigation, failing)]
    # `conditions` needs the later ones too, if an earlier one is the cause.
    investigation.look_ahead([change.setup for change in changes])
    for change in changes:
        conclusion = investigation.try_setting(change.factors, change.setup)
        yield conclusion
        if isinstance(conclusion, Cause):
            return
    if failing.cell.wants_gpu and not investigation.runner.fit(failing).gpus:
        yield Untested("precision and preallocation on a GPU: this machine has none")


EXPERIMENT = Experiment(Cost.GUESS, lambda investigation: investigation.fails_alone, _run)
