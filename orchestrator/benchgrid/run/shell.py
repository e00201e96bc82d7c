"""Opens a shell, or runs a command, in a cell."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import replace

from benchgrid import settings
from benchgrid.engines.choose import EngineChoice
from benchgrid.engines.protocol import Build
from benchgrid.errors import BenchgridError
from benchgrid.matrix.cell import Cell, Matrix, Suite
from benchgrid.matrix.select import select
from benchgrid.run.executor import Executor
from benchgrid.run.sources.snapshot import Snapshot
from benchgrid.run.tasks import RunPolicy, Task, best_single, make_tasks


def run_in_cell(
    matrix: Matrix,
    selectors: Sequence[str],
    choice: EngineChoice,
    command: Sequence[str],
    on_ready: Callable[[Task], None],
) -> int:
    """Runs a command on the user's terminal in the cell that `single` would pick, and returns its status."""
    selected = select(matrix.cells, selectors)
    engine = choice.open(selected[0].base)
    gpus = len(engine.host().gpus) or 1
    policy = RunPolicy(single=True)
    best = best_single([_with_at_most(gpus, cell) for cell in selected], engine, policy)
    (task,) = make_tasks(matrix, [best], engine, policy)
    if task.failure:
        raise BenchgridError(f"{task.cell.name} cannot run here: {task.failure.reason}")

    with contextlib.closing(Snapshot(matrix, hides_outer_settings=False)) as snapshot:
        executor = Executor(engine, snapshot)
        placement = executor.place(task.cell, task.fit, task.image)
        trial = executor.trial(placement, Suite("shell", gpu_count=task.cell.gpu_count))
        build = Build(settings.cache("logs") / "shell.log", executor.cancel)
        with executor.open(placement, build) as cell:
            on_ready(task)
            return cell.connection.interact(trial, command)


def _with_at_most(gpus: int, cell: Cell) -> Cell:
    """Returns a cell that asks for at most so many GPUs, since a shell is of use with fewer than its suites need."""
    suites = [replace(suite, gpu_count=min(suite.gpu_count, gpus)) for suite in cell.suites]
    return replace(cell, suites=tuple(suites))
