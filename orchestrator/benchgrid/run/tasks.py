"""Decides, before anything is built, what becomes of each selected cell on this host, and makes its trials."""

import shlex
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from benchgrid.axes import claims
from benchgrid.axes.base import EMULATED, NO_GPU, TF32_SIMULATED, Fit
from benchgrid.axes.fit import fit, ptx_warnings
from benchgrid.engines.choose import engine_options
from benchgrid.engines.protocol import Engine
from benchgrid.errors import LockError
from benchgrid.factors.overrides import spelt
from benchgrid.images.derived import DerivedImages
from benchgrid.images.lock import Image
from benchgrid.images.recipe import Recipe
from benchgrid.images.targets import image_targets
from benchgrid.matrix.cell import Cell, Driver, Matrix, Suite
from benchgrid.notices import notify
from benchgrid.probe.protocol.ids import TestId, file_of, is_phase, is_test
from benchgrid.probe.protocol.requests import HASH_SEED, Shard
from benchgrid.results import store
from benchgrid.results.events import CellError, CellUnavailable, ExpectedFailure
from benchgrid.results.store import Manifest
from benchgrid.run.executor import Executor
from benchgrid.run.locking import lock_images
from benchgrid.run.request import Work
from benchgrid.run.secrets import redactor_for
from benchgrid.run.trial import Cache, Placement, Trial


@dataclass(frozen=True)
class RunPolicy:
    """What a command may do when a lock is stale or the hardware is absent."""

    strict: bool = False
    locked: bool = False
    emulate: bool = False
    single: bool = False

    @property
    def stand_ins(self) -> frozenset[str]:
        if self.strict:
            return frozenset()
        allowed = {TF32_SIMULATED}
        if self.emulate or self.single:
            allowed.add(EMULATED)
        if self.single:
            allowed.add(NO_GPU)
        return frozenset(allowed)


@dataclass(frozen=True)
class Task:
    """A cell, or one of its shards, with all that was decided about it before the run."""

    cell: Cell
    fit: Fit
    image: Image | None = None
    failure: CellError | CellUnavailable | None = None
    """What to record for a cell that is known not to run."""
    notes: Sequence[str] = ()
    standing_notes: Sequence[str] = ()
    """Those that every run of the cell has."""
    failed_before: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The ids that have failed in each suite, for `--failed`, `--lf` and `--ff`."""
    rerun: Sequence[str] = ()
    """The command that runs the cell again, up to pytest's arguments."""
    shard: int | None = None
    hash_seed: int | None = None

    @property
    def title(self) -> str:
        if self.shard:
            return f"{self.cell.name}, shard {self.shard} of {self.cell.shards}"
        return self.cell.name

    @property
    def suites(self) -> list[Suite]:
        """The suites that have a part in it. One that is not split runs in the first shard."""
        return [suite for suite in self.cell.suites if suite.shards >= (self.shard or 1)]

    @property
    def expected_failures(self) -> list[ExpectedFailure]:
        """The cell's `expect`, with any secret in a pattern written as it is in test ids."""
        redactor = redactor_for(self.cell)
        expected = []
        for expectation in self.cell.expectations:
            expected.append(
                ExpectedFailure(test=redactor.test_id(expectation.test), reason=expectation.reason)
            )
        return expected


def tasks_of(work: Work, engine: Engine, run_folder: Path | None) -> list[Task]:
    """Returns a task for each cell of a run, and locks their images. `run_folder` is None if it is not stored."""
    request = work.request
    policy = RunPolicy(request.strict, request.locked, request.emulate, request.single)
    cells = work.cells
    if request.single:
        cells = [best_single(cells, engine, policy)]

    notes = []
    if request.overrides:
        notes.append(f"this run had {shlex.join(spelt(request.overrides))}")
    if work.left_out and not work.arguments.tests:
        notes.append(f"-k or -m left out these suites: {', '.join(work.left_out)}")

    tasks = []
    for task in make_tasks(work.matrix, cells, engine, policy, run_folder):
        failed_before = work.earlier.failures.get(task.cell.name, {})
        tasks.append(replace(task, notes=[*task.notes, *notes], failed_before=failed_before))
    return tasks


def tasks_to_record(
    tasks: Sequence[Task],
    work: Work,
    engine: Engine,
    manifest: Manifest,
    single_command: Callable[[str], list[str]],
) -> list[Task]:
    """Returns a task for each shard that an attempt runs, with the run's hash seed and the command to run it again.

    In a job of a plan, those are the job's own shards.
    """
    all_shards = {cell.name: cell.shard_numbers for cell in manifest.cells}
    options = engine_options(engine) + _options_to_run_again(work)
    recorded = []
    for task in tasks:
        name = task.cell.name
        rerun = single_command(name) + options
        for shard in manifest.shards.get(name) or all_shards[name]:
            recorded.append(replace(task, rerun=rerun, shard=shard, hash_seed=manifest.hash_seed))
    return recorded


def _options_to_run_again(work: Work) -> list[str]:
    request = work.request
    options = spelt(request.overrides)
    if request.repeat > 1:
        options += ["--repeat", str(request.repeat)]
    if request.fresh:
        options.append("--fresh")
    if request.shuffle is not None:
        options += ["--shuffle", str(request.shuffle)]
    return [*options, "--", *work.arguments.options]


def make_tasks(
    matrix: Matrix, cells: Sequence[Cell], engine: Engine, policy: RunPolicy, run_folder: Path | None = None
) -> list[Task]:
    """Returns a task for each cell. Locks what is missing or stale on the way, unless the policy forbids it.

    The locks of the images with `relock`, and of those that `--with` changes, are kept in `run_folder`.
    """
    tasks = [_task(cell, engine, policy) for cell in cells]
    if engine.needs_locks and not all(task.failure for task in tasks):
        tasks = _with_images(matrix, tasks, engine, policy, run_folder)
    for warning in ptx_warnings(task.fit for task in tasks):
        notify(f"Warning: {warning}")
    return tasks


def fit_for(cell: Cell, engine: Engine, stand_ins: frozenset[str], image: Image | None = None) -> Fit:
    """Decides whether an engine can run a cell on its hardware, with any of these stand-ins.

    A GPU that suits a cell may still be too old or too new for the libraries in its image.
    """
    versions = image.lock.versions if image else engine.installed_versions()
    fitted = fit(cell, engine.host(), stand_ins, versions)
    if fitted.reason:
        return fitted
    reason = engine.unavailable_reason(cell)
    if reason:
        return Fit(fitted.platform, reason)
    return fitted


def best_single(cells: Sequence[Cell], engine: Engine, policy: RunPolicy) -> Cell:
    """Returns the first of the cells that need the fewest stand-ins."""

    def cost(cell: Cell) -> tuple[bool, bool, int]:
        fitted = fit_for(cell, engine, policy.stand_ins)
        return not cell.suites, bool(fitted.reason), len(fitted.stand_ins)

    return min(cells, key=cost)


def _with_images(
    matrix: Matrix, tasks: Sequence[Task], engine: Engine, policy: RunPolicy, run_folder: Path | None
) -> list[Task]:
    """Locks the images of the tasks that can run, and judges each of those again with its image."""
    images = image_targets(matrix, engine.host().platform)
    wanted = []
    for task in tasks:
        by_platform = images.by_cell[task.cell.name]
        if not task.failure and task.fit.platform in by_platform:
            wanted.append(by_platform[task.fit.platform])
    locks = lock_images(matrix, images, wanted, locked=policy.locked or policy.strict, run_folder=run_folder)

    def with_image(task: Task) -> Task:
        if task.failure:
            return task
        by_platform = images.by_cell[task.cell.name]
        if _has_other_packages(task.cell, matrix):
            return _with_derived_image(matrix, task, engine, policy, run_folder)
        if task.fit.platform not in by_platform:
            others = ", ".join(by_platform)
            reason = f"locked only for {others}; set `platforms: [{others}, {task.fit.platform}]`"
            return _unavailable(task, reason, is_error=policy.strict)
        name = by_platform[task.fit.platform].name
        if name in locks.errors:
            return replace(task, failure=CellError(locks.errors[name]))
        return _task(task.cell, engine, policy, locks.images[name])

    return [with_image(task) for task in tasks]


def _has_other_packages(cell: Cell, matrix: Matrix) -> bool:
    """Checks whether `--with` has given a cell another image than the matrix does."""
    (own,) = [other for other in matrix.cells if other.name == cell.name]
    if (own.values, own.changes) == (cell.values, cell.changes):
        return False
    has_other_platform = "arm64" in {own.values["cpu"]} ^ {cell.values["cpu"]}
    return has_other_platform or Recipe.of(own, "") != Recipe.of(cell, "")


def _with_derived_image(
    matrix: Matrix, task: Task, engine: Engine, policy: RunPolicy, run_folder: Path | None
) -> Task:
    """Locks the image that `--with` asks for, into the run's folder."""
    notify(f"Locking {task.cell.name} (--with).")
    with tempfile.TemporaryDirectory(prefix="benchgrid-") as scratch:
        folder = run_folder or Path(scratch)
        images = DerivedImages(matrix, engine.host().platform, folder / store.IMAGES, [folder])
        try:
            return _task(task.cell, engine, policy, images.image(task.cell, task.fit.platform))
        except LockError as error:
            return replace(task, failure=CellError(f"it cannot be locked with that --with: {error}"))


def _task(cell: Cell, engine: Engine, policy: RunPolicy, image: Image | None = None) -> Task:
    task = Task(cell, fit_for(cell, engine, policy.stand_ins, image), image)
    if not cell.suites:
        return _unavailable(task, "no selected suite runs in it", is_error=False)
    if task.fit.reason:
        return _unavailable(task, task.fit.reason, is_error=policy.strict)
    notes, standing = engine.caveats(cell), list(claims.idle_axes(cell, task.fit))
    if of_engine := engine.standing_note(cell):
        standing.insert(0, of_engine)
    if task.fit.ptx_warning:
        notes.append(task.fit.ptx_warning)
    return replace(task, notes=notes, standing_notes=standing)


def _unavailable(task: Task, reason: str, *, is_error: bool) -> Task:
    failure = CellError(f"{reason} (--strict)") if is_error else CellUnavailable(reason)
    return replace(task, fit=Fit(task.fit.platform), failure=failure)


def suites_to_run(work: Work, task: Task) -> list[Suite]:
    """Returns a task's suites. Under `--lf`, those are the ones in which something has failed, if there are any."""
    failed = [suite for suite in task.suites if suite.name in task.failed_before]
    if failed and work.arguments.last_failed:
        return failed
    return task.suites


def make_trial(work: Work, task: Task, suite: Suite, placement: Placement, executor: Executor) -> Trial:
    """Returns the trial that a run makes of one suite of a task. With `--fresh`, it is the first repeat's."""
    request, arguments, cell = work.request, work.arguments, task.cell
    trial = executor.trial(placement, suite, arguments)
    trial = _with_failures(trial, task.failed_before.get(suite.name, []), work)
    if arguments.collects_only:
        return replace(trial, collects_only=True)

    if arguments.debugger and suite.driver is Driver.PYTEST:
        trial = replace(trial, arguments=trial.arguments + arguments.debugger, in_one_process=True)
    if task.shard and suite.shards > 1:
        durations = work.earlier.milliseconds.get(cell.name, {}).get(suite.name, {})
        trial = replace(trial, shard=Shard(number=task.shard, count=suite.shards, milliseconds=durations))
    variables = {**executor.private_variables(cell), **trial.variables}
    if not variables.get(HASH_SEED):
        trial = replace(trial, hash_seed=task.hash_seed)
    caches = [Cache.BYTECODE]
    # With repeats, the compile cache would hide a failure at compile time.
    if cell.compile_cache and request.repeat == 1:
        caches.append(Cache.COMPILED)
    return replace(
        trial,
        expected=tuple(expected["test"] for expected in task.expected_failures),
        repeat=1 if request.fresh else request.repeat,
        shuffle=request.shuffle,
        defers_benchmarks=True,
        caches=tuple(caches),
    )


def _with_failures(trial: Trial, failed: Sequence[str], work: Work) -> Trial:
    """Returns a suite's trial with only the ids that failed, or with those first, if the user asked for that."""
    # A phase, such as the session, belongs to no one test, so the whole suite stands for it.
    ids = tuple(TestId("." if is_phase(id) else id) for id in failed)
    if ids and (work.request.failed or work.arguments.last_failed):
        trial = replace(trial, only=ids)
        if trial.driver is Driver.PYTEST and all(is_test(id) or id.endswith(".py") for id in ids):
            # As under pytest's own --lf, the other files are not even imported.
            trial = replace(trial, files=tuple(sorted({file_of(id) for id in ids})))
    elif work.arguments.failed_first:
        trial = replace(trial, first=ids)
    return trial
