"""A whole run: select the cells, make their tasks, record the plan, run them, and report."""

import contextlib
import os
import shlex
import shutil
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Protocol

from benchgrid.errors import Exit
from benchgrid.history.stored_runs import StoredRuns
from benchgrid.matrix.cell import Matrix
from benchgrid.matrix.overrides import as_options
from benchgrid.notices import notify
from benchgrid.results import store
from benchgrid.results.store import Manifest, RunRequest
from benchgrid.run.cell_run import CellRun, RunContext
from benchgrid.run.executor import Executor
from benchgrid.run.listener import Listener
from benchgrid.run.pool import run_all
from benchgrid.run.reporting import RunReport, report_job, report_run
from benchgrid.run.request import RunOptions, next_manifest
from benchgrid.run.sources.snapshot import Snapshot
from benchgrid.run.tasks import Task
from benchgrid.run.work import Work, prepare_work


class RunDisplay(Protocol):
    """Shows a run to the user."""

    def watch(self, tasks: Sequence[Task], request: RunRequest) -> AbstractContextManager[Listener]:
        """Gives the listener for the time that the tasks run."""


@dataclass(frozen=True)
class FinishedRun:
    report: RunReport
    is_job: bool
    """Whether it is one job of a plan."""
    is_stored: bool
    is_interrupted: bool

    @property
    def exit_code(self) -> Exit:
        if self.is_interrupted:
            return Exit.INTERRUPTED
        return self.report.exit_code if self.is_stored else Exit.INCOMPLETE


def run_matrix(
    matrix: Matrix, options: RunOptions, display: RunDisplay, single_command: Callable[[str], list[str]]
) -> FinishedRun:
    """Runs the selected cells. `single_command` gives the start of the command that runs one again."""
    folder = store.folder_to_resume(options.results, options.out) if options.resume else options.out
    work = prepare_work(matrix, options, folder)
    request, selection = work.request, work.selection

    folder = folder or store.new_folder(options.results)
    with store.claim(folder, resume=options.resume):
        if options.plan and (options.plan / store.IMAGES).is_dir():
            shutil.copytree(options.plan / store.IMAGES, folder / store.IMAGES, dirs_exist_ok=True)
        tasks = _with_rerun_commands(work.tasks(folder), work, single_command)
        manifest = next_manifest(matrix, [task.cell for task in tasks], request, work.continues)
        manifest.matrix = os.path.relpath(matrix.file, folder)
        store.write_manifest(folder, manifest)
        work.earlier.write(folder)
        snapshot = Snapshot(matrix, [folder], selection.arguments.options)
        for notice in snapshot.notices:
            notify(notice)
        tasks = _in_shards(tasks, manifest)
        with contextlib.closing(snapshot), display.watch(tasks, request) as listener:
            executor = Executor(work.engine, snapshot, options.jobs)
            context = RunContext(
                folder, executor, request, selection.arguments, manifest.hash_seed, listener, work.earlier
            )
            is_stored = run_tasks(tasks, context)
        is_interrupted = executor.cancel.requested
        if manifest.job:
            report = report_job(folder, selection.root, [task.cell.name for task in tasks])
        else:
            runs = StoredRuns(options.results, matrix.file)
            report = report_run(
                folder, selection.root, runs, () if is_interrupted else selection.arguments.tests
            )
    return FinishedRun(report, bool(manifest.job), is_stored, is_interrupted)


def run_tasks(tasks: Sequence[Task], context: RunContext) -> bool:
    """Runs tasks side by side, and returns whether all their events could be stored.

    On an interruption it returns early, with the executor's `cancel` requested.
    """
    executor = context.executor
    runs = [(task, CellRun(task, context)) for task in tasks]
    for task, run in runs:
        if task.failure:
            run.run()
    # Cells that wait for a GPU have threads of their own, so that they hold up no CPU cell.
    on_cpu = [run.run for task, run in runs if not task.failure and not task.fit.gpus]
    on_gpu = [run.run for task, run in runs if not task.failure and task.fit.gpus]
    threads, gpus = executor.budget.jobs, len(executor.engine.host().gpus)
    run_all([(on_cpu, threads), (on_gpu, min(threads, gpus))], executor.cancel)
    return all(run.is_stored for _, run in runs)


def _in_shards(tasks: Sequence[Task], manifest: Manifest) -> list[Task]:
    """Returns a task for each shard of each cell, or in a job of a plan, for each of the job's own."""
    numbers = {cell.name: cell.shard_numbers for cell in manifest.cells}
    return [
        replace(task, shard=shard)
        for task in tasks
        for shard in manifest.shards.get(task.cell.name) or numbers[task.cell.name]
    ]


def _with_rerun_commands(
    tasks: Sequence[Task], work: Work, single_command: Callable[[str], list[str]]
) -> list[Task]:
    options = [*_options_to_run_again(work.request), "--", *work.selection.arguments.options]
    given = shlex.join(as_options(work.request.overrides))
    notes = [f"this run had {given}"] if given else []
    if work.selection.left_out and not work.selection.arguments.tests:
        notes.append(f"-k or -m left out these suites: {', '.join(work.selection.left_out)}")
    return [
        replace(task, rerun=[*single_command(task.cell.name), *options], notes=[*task.notes, *notes])
        for task in tasks
    ]


def _options_to_run_again(request: RunRequest) -> list[str]:
    options = as_options(request.overrides)
    if request.repeat > 1:
        options += ["--repeat", str(request.repeat)]
    if request.fresh:
        options.append("--fresh")
    if request.shuffle is not None:
        options += ["--shuffle", str(request.shuffle)]
    return options
