"""A whole run: selects the cells, makes their tasks, records the plan, runs them, and writes the reports."""

import contextlib
import os
import shutil
from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

from benchgrid.cancel import Cancel
from benchgrid.errors import Exit
from benchgrid.files import remove_tree
from benchgrid.findings.analysis import Analysis
from benchgrid.history.stored_runs import StoredRuns
from benchgrid.matrix.cell import Matrix
from benchgrid.notices import notify
from benchgrid.probe.protocol.ids import overlaps
from benchgrid.reports import formats
from benchgrid.results import coverage_data, store
from benchgrid.results.merge import load, merge
from benchgrid.results.model import Grid, Status
from benchgrid.results.read import read_own_part
from benchgrid.results.store import Manifest, RunRequest
from benchgrid.run.auto_shards import with_auto_shards
from benchgrid.run.budget import Budget
from benchgrid.run.cell_run import CellRun
from benchgrid.run.executor import Executor
from benchgrid.run.pool import run_all
from benchgrid.run.recorder import CellRecorder, Listener
from benchgrid.run.request import RunOptions, Work, prepare_run
from benchgrid.run.since import compare_with_base
from benchgrid.run.sources.snapshot import Snapshot
from benchgrid.run.tasks import Task, tasks_of, tasks_to_record


class RunDisplay(Protocol):
    """Shows a run to the user."""

    def watch(self, tasks: Sequence[Task], request: RunRequest) -> AbstractContextManager[Listener]:
        """Gives the listener for the time that the tasks run."""


@dataclass(frozen=True)
class RunReport:
    """The results in a run's folder, with what came of writing its reports."""

    folder: Path
    analysis: Analysis
    unmatched: Sequence[str]
    """The tests that the user named and no cell ran."""
    write_error: OSError | None = None
    """Why the reports could not be written. The terminal's can still be shown."""
    has_coverage: bool = False

    @property
    def exit_code(self) -> Exit:
        if self.unmatched or self.write_error:
            return Exit.INCOMPLETE
        return self.analysis.grid.exit_code


@dataclass(frozen=True)
class FinishedRun:
    """How one attempt at a run has ended."""

    report: RunReport
    is_job: bool
    """Whether it is one job of a plan."""
    is_stored: bool
    """Whether all its events could be written."""
    is_interrupted: bool

    @property
    def exit_code(self) -> Exit:
        if self.is_interrupted:
            return Exit.INTERRUPTED
        if not self.is_stored:
            return Exit.INCOMPLETE
        return self.report.exit_code


def run_matrix(
    matrix: Matrix, options: RunOptions, display: RunDisplay, single_command: Callable[[str], list[str]]
) -> FinishedRun:
    """Runs the selected cells. `single_command` gives the start of the command that runs one again."""
    folder = options.out
    if options.resume:
        folder = store.folder_to_resume(options.results, options.out)
    work, engine = prepare_run(matrix, options, folder)

    folder = folder or store.new_folder(options.results)
    with store.claim(folder, resume=options.resume), contextlib.ExitStack() as stack:
        if options.plan and (options.plan / store.IMAGES).is_dir():
            shutil.copytree(options.plan / store.IMAGES, folder / store.IMAGES, dirs_exist_ok=True)
        tasks = tasks_of(work, engine, folder)
        tasks = with_auto_shards(tasks, work, engine.host(), Budget(engine.host(), options.jobs, Cancel()))
        manifest = work.manifest([task.cell for task in tasks])
        manifest.matrix = os.path.relpath(matrix.file, folder)
        store.write_manifest(folder, manifest)
        work.earlier.write(folder)
        tasks = tasks_to_record(tasks, work, engine, manifest, single_command)

        snapshot = Snapshot(matrix, [folder], work.arguments.options)
        for notice in snapshot.notices:
            notify(notice)
        stack.callback(snapshot.close)
        executor = Executor(engine, snapshot, options.jobs)
        with display.watch(tasks, work.request) as listener:
            is_stored = _run_tasks(tasks, work, executor, folder, listener)
        if work.request.since and is_stored and not executor.cancel.requested:
            _compare(tasks, work, executor, folder, manifest)

        is_interrupted = executor.cancel.requested
        if manifest.job:
            report = _report_job(folder, work.root, [task.cell.name for task in tasks])
        else:
            named = () if is_interrupted else work.arguments.tests
            report = report_run(folder, work.root, StoredRuns(options.results, matrix.file), named)
    return FinishedRun(report, bool(manifest.job), is_stored, is_interrupted)


def _run_tasks(
    tasks: Sequence[Task], work: Work, executor: Executor, folder: Path, listener: Listener
) -> bool:
    """Runs tasks side by side, and returns whether all their events could be stored.

    On an interruption it returns early, with the executor's `cancel` requested.
    """
    runs, on_cpu, on_gpu = [], [], []
    for task in tasks:
        run = CellRun(task, work, executor, CellRecorder(folder, task, listener))
        runs.append(run)
        if task.failure:
            run.run()  # It only records why the cell cannot run.
        elif task.fit.gpus:
            on_gpu.append(run.run)
        else:
            on_cpu.append(run.run)
    # Cells that wait for a GPU have threads of their own, so that they hold up no CPU cell.
    threads = executor.budget.jobs
    seats = len(executor.engine.host().gpus) * max((task.cell.shards for task in tasks), default=1)
    run_all([(on_cpu, threads), (on_gpu, min(threads, seats))], executor.cancel)
    return all(run.is_stored for run in runs)


def _compare(tasks: Sequence[Task], work: Work, executor: Executor, folder: Path, manifest: Manifest) -> None:
    """Compares the failures with the base. On an interruption it returns, with the executor's `cancel` requested."""
    try:
        compare_with_base(tasks, work, executor, folder, manifest)
    except KeyboardInterrupt:
        executor.cancel.request()


def report_run(folder: Path, checkout: Path, runs: StoredRuns, named: Sequence[str] = ()) -> RunReport:
    """Reports on a run, or on a plan with all its jobs. `named` holds the tests that the user asked for."""
    grid = load([folder])
    return _write_reports(folder, checkout, runs.analyse(grid), _unmatched(grid, named))


def rewrite_reports(folder: Path, runs: StoredRuns) -> None:
    """Writes a run's reports again, with the answers that it has gained. A job's cover only its own cells, and stay."""
    grid = load([folder])
    is_one_job = len(grid.manifests) == 1 and grid.manifests[0].job
    if grid.answers and not is_one_job and (folder / formats.FORMATS["json"][0]).exists():
        formats.write_all(runs.analyse(grid), folder)


def _report_job(folder: Path, checkout: Path, cells: Collection[str]) -> RunReport:
    """Reports on one job of a plan. The other jobs answer for their own cells, and for their own tests."""
    run = read_own_part(folder, cells)
    grid = replace(merge([run]), may_be_empty=bool(run.manifest.shards))
    return _write_reports(folder, checkout, Analysis(grid), ())


def _write_reports(folder: Path, checkout: Path, analysis: Analysis, unmatched: Sequence[str]) -> RunReport:
    try:
        formats.write_all(analysis, folder)
        remove_tree(folder / coverage_data.FOLDER)  # An earlier attempt may have run other sources.
        files = coverage_data.export(analysis.grid.cells, checkout, folder / coverage_data.FOLDER)
    except OSError as error:
        return RunReport(folder, analysis, unmatched, write_error=error)
    return RunReport(folder, analysis, unmatched, has_coverage=files > 0)


def _unmatched(grid: Grid, named: Sequence[str]) -> list[str]:
    """Returns the named tests that no cell ran. It returns none if no cell has run to its end."""
    if not named or not any(cell.status in (Status.PASSED, Status.FAILED) for cell in grid.cells):
        return []
    ids: set[str] = set()
    for cell in grid.cells:
        ids.update(test.id for test, _ in cell.items())
    unmatched = []
    for test in named:
        # A file that cannot be imported stands for its tests.
        if not any(overlaps(id, test) for id in ids):
            unmatched.append(test)
    return unmatched
