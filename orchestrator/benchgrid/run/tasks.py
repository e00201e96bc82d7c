"""Decides, before anything is built, what becomes of each selected cell on this host."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from benchgrid.axes import claims
from benchgrid.axes.base import EMULATED, NO_GPU, TF32_SIMULATED, Fit
from benchgrid.axes.fit import fit, ptx_warnings
from benchgrid.axes.gpu import near_misses
from benchgrid.engines.protocol import Engine
from benchgrid.images.lock import Image
from benchgrid.images.targets import image_targets
from benchgrid.matrix.cell import Cell, Matrix, Suite
from benchgrid.notices import notify
from benchgrid.results.events import CellError, CellUnavailable
from benchgrid.run.locking import lock_images


@dataclass(frozen=True)
class RunPolicy:
    """What a run may do when a lock is stale or the hardware is absent."""

    strict: bool = False
    locked: bool = False
    emulate: bool = False
    single: bool = False

    @property
    def stand_ins(self) -> frozenset[str]:
        allowed = {TF32_SIMULATED: True, EMULATED: self.emulate or self.single, NO_GPU: self.single}
        return frozenset(name for name in allowed if allowed[name] and not self.strict)


@dataclass(frozen=True)
class Task:
    """A cell, or one of its shards, with all that was decided about it before the run."""

    cell: Cell
    fit: Fit
    image: Image | None = None
    failure: CellError | CellUnavailable | None = None
    """What to record for a cell that is known not to run."""
    notes: Sequence[str] = ()
    rerun: Sequence[str] = ()
    """The command that runs the cell again, up to pytest's arguments."""
    shard: int | None = None

    @property
    def title(self) -> str:
        return f"{self.cell.name}, shard {self.shard} of {self.cell.shards}" if self.shard else self.cell.name

    @property
    def suites(self) -> list[Suite]:
        """The suites that have a part in it. One that is not split runs in the first shard."""
        return [suite for suite in self.cell.suites if suite.shards >= (self.shard or 1)]


def fit_for(cell: Cell, engine: Engine, stand_ins: frozenset[str], image: Image | None = None) -> Fit:
    """Decides whether an engine can run a cell on its hardware, with any of these stand-ins.

    A GPU that suits a cell may still be too old or too new for the libraries in its image.
    """
    fitted = fit(
        cell, engine.host(), stand_ins, image.lock.versions if image else engine.installed_versions()
    )
    if not fitted.reason and (reason := engine.unavailable_reason(cell)):
        return Fit(fitted.platform, reason)
    return fitted


def best_single(cells: Sequence[Cell], engine: Engine, policy: RunPolicy) -> Cell:
    """Returns the first of the cells that need the fewest stand-ins."""

    def cost(cell: Cell) -> tuple[bool, bool, int]:
        fitted = fit_for(cell, engine, policy.stand_ins)
        return not cell.suites, bool(fitted.reason), len(fitted.stand_ins)

    return min(cells, key=cost)


def make_tasks(
    matrix: Matrix,
    cells: Sequence[Cell],
    engine: Engine,
    policy: RunPolicy,
    run_folder: Path | None = None,
) -> list[Task]:
    """Returns a task for each cell. Locks what is missing or stale on the way, unless the policy forbids it.

    The locks of the images with `relock` are kept in `run_folder`.
    """
    for warning in near_misses(cells, [gpu.model for gpu in engine.host().gpus]):
        notify(warning)
    tasks = [_task(cell, engine, policy) for cell in cells]
    if engine.needs_locks and not all(task.failure for task in tasks):
        tasks = _with_images(matrix, tasks, engine, policy, run_folder)
    for warning in ptx_warnings(task.fit for task in tasks):
        notify(f"Warning: {warning}")
    return tasks


def _with_images(
    matrix: Matrix,
    tasks: Sequence[Task],
    engine: Engine,
    policy: RunPolicy,
    run_folder: Path | None,
) -> list[Task]:
    images = image_targets(matrix, engine.host().platform)
    targets = {
        task.cell.name: images.by_cell[task.cell.name].get(task.fit.platform)
        for task in tasks
        if not task.failure
    }
    wanted = [target for target in targets.values() if target]
    locks = lock_images(matrix, images, wanted, locked=policy.locked or policy.strict, run_folder=run_folder)

    def with_image(task: Task) -> Task:
        if not (target := targets[task.cell.name]):
            others = ", ".join(images.by_cell[task.cell.name])
            reason = f"locked only for {others}; set `platforms: [{others}, {task.fit.platform}]`"
            return _unavailable(task, reason, policy)
        if target.name in locks.errors:
            return replace(task, failure=CellError(locks.errors[target.name]))
        return _task(task.cell, engine, policy, locks.images[target.name])

    return [task if task.failure else with_image(task) for task in tasks]


def _task(cell: Cell, engine: Engine, policy: RunPolicy, image: Image | None = None) -> Task:
    task = Task(cell, fit_for(cell, engine, policy.stand_ins, image), image)
    if not cell.suites:
        return _unavailable(task, "no selected suite runs in it", RunPolicy())
    if task.fit.reason:
        return _unavailable(task, task.fit.reason, policy)
    notes = [*engine.caveats(cell), *claims.idle_axes(cell, task.fit), task.fit.ptx_warning]
    return replace(task, notes=list(filter(None, notes)))


def _unavailable(task: Task, reason: str, policy: RunPolicy) -> Task:
    failure = CellError(f"{reason} (--strict)") if policy.strict else CellUnavailable(reason)
    return replace(task, fit=Fit(task.fit.platform), failure=failure)
