"""Settles what a run is to do: the request, its cells and suites, the engine, and what earlier runs add."""

from dataclasses import dataclass
from pathlib import Path

from benchgrid.engines.choose import EngineChoice
from benchgrid.engines.protocol import Engine
from benchgrid.errors import UsageError
from benchgrid.matrix.cell import Matrix
from benchgrid.matrix.overrides import with_overrides
from benchgrid.notices import notify
from benchgrid.results import store
from benchgrid.results.earlier import EarlierResults
from benchgrid.results.store import Manifest, RunRequest
from benchgrid.run import recall
from benchgrid.run.arguments import Arguments
from benchgrid.run.habits import writing_files
from benchgrid.run.request import RunOptions, earlier_manifest, full_request
from benchgrid.run.secrets import mask_request
from benchgrid.run.selection import Selection, select_work
from benchgrid.run.sources.roots import SourceRoots
from benchgrid.run.tasks import RunPolicy, Task, best_single, make_tasks


@dataclass(frozen=True)
class Work:
    matrix: Matrix
    request: RunRequest
    selection: Selection
    engine: Engine
    earlier: EarlierResults
    continues: Manifest | None
    """The manifest of the attempt before this one, or that which a plan gives its job."""

    def tasks(self, folder: Path | None) -> list[Task]:
        """Returns a task for each cell, and locks their images. `folder` is the run's, if it is stored."""
        request, cells = self.request, self.selection.cells
        policy = RunPolicy(request.strict, request.locked, request.emulate, request.single)
        if policy.single:
            cells = [best_single(cells, self.engine, policy)]
        return make_tasks(self.matrix, cells, self.engine, policy, folder)


def prepare_work(matrix: Matrix, options: RunOptions, folder: Path | None) -> Work:
    """Returns the work that the options ask for. `folder` is the run's, if the user has named one."""
    continues = earlier_manifest(options, folder)
    request = full_request(options, continues)
    choice = options.engine.or_as_before(EngineChoice(request.engine, request.python))
    source = options.plan or (folder if continues else None)
    earlier = EarlierResults.read(source) if source else EarlierResults()
    if options.given.failed:
        if continues:
            raise UsageError("--failed starts a new run, so it cannot go with --resume or --plan. Drop one.")
        latest = recall.latest_run(options.results)
        earlier, before = recall.failures_of(latest), store.read_manifest(latest).request
        choice = options.engine.or_as_recorded(EngineChoice(before.engine, before.python))
        _carry_over(before, request, matrix)

    mask_request(request, matrix.cells[0])
    matrix = with_overrides(matrix, request.overrides)
    selection = select_work(matrix, request)
    # A job goes by its plan alone, so that its shard fits those of the other jobs.
    if not (continues and continues.job):
        recall.recall(earlier, options.results, selection, request)
    for name in selection.left_out:
        notify(f"The suite {name} is left out, since the arguments select none of its tests.")
    selection = recall.narrow_to_failures(selection, earlier, request)
    if not any(suite.artifacts for cell in selection.cells for suite in cell.suites):
        for option in writing_files(selection.arguments.options):
            notify(
                f"Warning: {option} writes inside each cell. To keep that, list it under the suite's `artifacts`."
            )
    engine = choice.open(matrix.cells[0].base)
    request.engine, request.python = engine.name, engine.python
    return Work(matrix, request, selection, engine, earlier, continues)


def _carry_over(before: RunRequest, request: RunRequest, matrix: Matrix) -> None:
    """Gives a request for the failed tests what it takes to run them as before, unless it says otherwise."""
    request.emulate |= before.emulate
    request.overrides = request.overrides or before.overrides
    if not request.pytest_args:
        request.pytest_args = list(
            Arguments.of(before.pytest_args, matrix, SourceRoots.of(matrix).root).options
        )
