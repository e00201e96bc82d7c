"""Tries the project's earlier commits, ever further back, and finds the one after which the test fails."""

from collections.abc import Iterator

from benchgrid.causes.conclusions import Conclusion
from benchgrid.causes.experiments.base import Cost, Experiment
from benchgrid.causes.investigation import Investigation
from benchgrid.causes.past import since_commit

_STEPS_BACK = (1, 2, 4, 8, 16, 32, 64, 128, 256, 512)


def _applies(investigation: Investigation) -> bool:
    return investigation.always_fails_alone and bool(investigation.runner.executor.snapshot.commit)


def _run(investigation: Investigation) -> Iterator[Conclusion]:
    most = f"--max-count={_STEPS_BACK[-1] + 1}"
    line = (
        investigation.runner.checkouts.ask("rev-list", "--first-parent", most, "HEAD", "--") or ""
    ).split()
    earlier = dict.fromkeys(line[min(steps, len(line) - 1)] for steps in _STEPS_BACK)
    yield from since_commit(investigation, list(earlier))


EXPERIMENT = Experiment(Cost.BUILD, _applies, _run)
