"""Lists the tests of the selected cells, for `--collect-only`. It runs none, and stores no run."""

import contextlib
import functools
from dataclasses import dataclass, field, replace

from benchgrid import settings
from benchgrid.engines.protocol import Build
from benchgrid.errors import EngineError, Exit
from benchgrid.frameworks.base import NoCapError
from benchgrid.matrix.cell import Matrix
from benchgrid.probe.protocol.execution import FAILING, Execution
from benchgrid.results.events import CellUnavailable
from benchgrid.run.executor import Executor
from benchgrid.run.pool import run_all
from benchgrid.run.recall import suites_to_run, with_failures
from benchgrid.run.request import RunOptions
from benchgrid.run.sources.snapshot import Snapshot
from benchgrid.run.tasks import Task
from benchgrid.run.work import Work, prepare_work


@dataclass
class Collection:
    """The tests of one cell."""

    task: Task
    ids: list[str] = field(default_factory=list)
    failures: list[Execution] = field(default_factory=list)
    """The files that cannot be imported."""
    errors: list[str] = field(default_factory=list)

    @property
    def exit_code(self) -> Exit:
        if self.task.cell.changes.allow_failure:
            return Exit.OK
        return Exit.INCOMPLETE if self.errors else Exit.FAILED if self.failures else Exit.OK


def collect_tests(matrix: Matrix, options: RunOptions) -> list[Collection]:
    """Returns the collection of each selected cell that this machine can run."""
    work = prepare_work(matrix, options, None)
    tasks = work.tasks(None)
    collections = [Collection(task) for task in tasks if not isinstance(task.failure, CellUnavailable)]
    with contextlib.closing(Snapshot(matrix, (), work.selection.arguments.options)) as snapshot:
        executor = Executor(work.engine, snapshot, options.jobs)
        build = Build(settings.cache("logs") / "collect.log", executor.cancel)
        steps = [functools.partial(_collect, each, work, executor, build) for each in collections]
        run_all([(steps, executor.budget.jobs)], executor.cancel)
        executor.cancel.check()
    return collections


def _collect(collection: Collection, work: Work, executor: Executor, build: Build) -> None:
    task, arguments = collection.task, work.selection.arguments
    if task.failure:
        collection.errors.append(task.failure.reason)
        return
    failed = work.earlier.failures.get(task.cell.name, {})
    try:
        placement = executor.place(task.cell, task.fit, task.image)
        for suite in suites_to_run(task.suites, failed, arguments.habits):
            trial = replace(executor.trial(placement, suite, arguments), collects_only=True)
            trial = with_failures(trial, failed.get(suite.name, []), arguments.habits, work.request)
            result = executor.execute(trial, build)
            collection.ids += result.collected or []
            collection.failures += [each for each in result.executions if each.outcome in FAILING]
            collection.errors += filter(None, [result.broken_claim, result.error])
    except (EngineError, NoCapError) as error:
        collection.errors.append(str(error))
