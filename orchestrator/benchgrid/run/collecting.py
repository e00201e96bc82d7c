"""Lists the tests of the selected cells, for `--collect-only`. It runs none, and stores no run."""

import contextlib
import functools
from dataclasses import dataclass, field

from benchgrid import settings
from benchgrid.engines.protocol import Build
from benchgrid.errors import EngineError, Exit
from benchgrid.frameworks.base import NoCapError
from benchgrid.matrix.cell import Matrix
from benchgrid.probe.protocol.execution import FAILING, Execution
from benchgrid.results.events import CellUnavailable
from benchgrid.run.executor import Executor, TrialResult
from benchgrid.run.pool import run_all
from benchgrid.run.request import RunOptions, Work, prepare_run
from benchgrid.run.sources.snapshot import Snapshot
from benchgrid.run.tasks import Task, make_trial, suites_to_run, tasks_of


@dataclass
class CollectedCell:
    """The tests of one cell."""

    task: Task
    ids: list[str] = field(default_factory=list)
    failures: list[Execution] = field(default_factory=list)
    """The files that cannot be imported."""
    errors: list[str] = field(default_factory=list)

    def add(self, result: TrialResult) -> None:
        """Adds what one suite's collection has found."""
        self.ids += result.collected or []
        self.failures += [execution for execution in result.executions if execution.outcome in FAILING]
        if result.broken_claim:
            self.errors.append(result.broken_claim)
        if result.error:
            self.errors.append(result.error)

    @property
    def exit_code(self) -> Exit:
        if self.task.cell.changes.allow_failure:
            return Exit.OK
        if self.errors:
            return Exit.INCOMPLETE
        if self.failures:
            return Exit.FAILED
        return Exit.OK


def collect_tests(matrix: Matrix, options: RunOptions) -> list[CollectedCell]:
    """Returns the tests of each selected cell that this machine can run."""
    work, engine = prepare_run(matrix, options, None)
    cells = []
    for task in tasks_of(work, engine, None):
        if not isinstance(task.failure, CellUnavailable):
            cells.append(CollectedCell(task))
    with contextlib.closing(Snapshot(matrix, (), work.arguments.options)) as snapshot:
        executor = Executor(engine, snapshot, options.jobs)
        build = Build(settings.cache("logs") / "collect.log", executor.cancel)
        steps = [functools.partial(_collect, cell, work, executor, build) for cell in cells]
        run_all([(steps, executor.budget.jobs)], executor.cancel)
        executor.cancel.check()
    return cells


def _collect(collected: CollectedCell, work: Work, executor: Executor, build: Build) -> None:
    task = collected.task
    if task.failure:
        collected.errors.append(task.failure.reason)
        return
    try:
        placement = executor.place(task.cell, task.fit, task.image)
        for suite in suites_to_run(work, task):
            trial = make_trial(work, task, suite, placement, executor)
            collected.add(executor.execute(trial, build))
    except (EngineError, NoCapError) as error:
        collected.errors.append(str(error))
