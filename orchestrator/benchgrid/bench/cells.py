"""The cells that `bench` times: finds their benchmarks, and runs each one's turns."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from benchgrid.bench.rounds import NoSample, Sample
from benchgrid.bench.trials import cores_for, sample_of, timed
from benchgrid.engines.protocol import Build
from benchgrid.errors import EngineError
from benchgrid.frameworks.base import NoCapError
from benchgrid.matrix.cell import Driver
from benchgrid.probe.protocol.execution import FAILING
from benchgrid.probe.protocol.ids import TestId, is_expected, is_phase
from benchgrid.results.events import CellError
from benchgrid.results.model import TestKey, headline
from benchgrid.run.arguments import Arguments
from benchgrid.run.executor import Executor, TrialResult
from benchgrid.run.pool import run_all
from benchgrid.run.tasks import Task
from benchgrid.run.trial import Trial

NO_BENCHMARK = "it has no selected benchmark"


@dataclass
class BenchCell:
    task: Task
    trials: dict[str, Trial] = field(default_factory=dict)
    """For each suite that has benchmarks, the trial that runs all of it."""
    benchmarks: list[TestKey] = field(default_factory=list)
    reason: str | None = None
    """Why it is not timed, if it is not."""
    errors: list[str] = field(default_factory=list)
    """What went wrong in it, apart from a benchmark's own failure."""

    def give_up(self, error: str) -> None:
        self.reason = error
        self.errors.append(error)


class BenchCells:
    def __init__(self, tasks: Sequence[Task], executor: Executor, build: Build) -> None:
        self._executor, self._build = executor, build
        self.by_name = {task.cell.name: BenchCell(task) for task in tasks}
        self.cores: int | None = None
        """To how many cores every cell is held, or None for all."""

    def prepare(self, arguments: Arguments) -> None:
        """Builds the cells, checks their claims and finds their benchmarks, so that none of this meets a round."""
        cells = self.by_name.values()
        steps: list[Callable[[], None]] = [
            functools.partial(self._prepare, cell, arguments) for cell in cells
        ]
        run_all([(steps, self._executor.budget.jobs)], self._executor.cancel)
        self._executor.cancel.check()
        if placements := [
            trial.placement for cell in cells if not cell.reason for trial in cell.trials.values()
        ]:
            self.cores = cores_for(placements)

    def take_turn(self, name: str, tests: Sequence[TestKey]) -> dict[TestKey, Sample | NoSample]:
        """Times some benchmarks in a cell, with a new sandbox and process for each suite."""
        cell, samples = self.by_name[name], dict[TestKey, Sample | NoSample]()
        expected = [each.test for each in cell.task.cell.expectations]
        for suite, trial in cell.trials.items():
            if not (ids := [TestId(test.id) for test in tests if test.suite == suite]):
                continue
            result = self._execute(timed(trial, ids, self.cores))
            cell.errors += filter(None, [result.broken_claim, result.error])
            for id in ids:
                sample = NoSample(result.broken_claim) if result.broken_claim else sample_of(id, result)
                if isinstance(sample, NoSample) and sample.has_failed and is_expected(expected, id):
                    sample = NoSample(f"{sample.reason} (expected)")
                samples[TestKey(suite, id)] = sample
        return samples

    def _prepare(self, cell: BenchCell, arguments: Arguments) -> None:
        task = cell.task
        if isinstance(task.failure, CellError):
            cell.give_up(task.failure.reason)
        elif task.failure:
            cell.reason = task.failure.reason
        elif task.fit.stand_ins:
            cell.reason = (
                f"it needs a stand-in here ({', '.join(task.fit.stand_ins)}), whose time says nothing"
            )
        else:
            try:
                self._find_benchmarks(cell, arguments)
            except (EngineError, NoCapError) as error:
                cell.give_up(str(error))

    def _find_benchmarks(self, cell: BenchCell, arguments: Arguments) -> None:
        task, executor = cell.task, self._executor
        placement = executor.place(task.cell, task.fit, task.image)
        for suite in (suite for suite in task.suites if suite.driver is Driver.PYTEST):
            trial = executor.trial(placement, suite, arguments)
            listing = replace(trial, collects_only=True, defers_benchmarks=True, in_one_process=True)
            result = executor.execute(listing, self._build)
            if reason := result.broken_claim or result.error:
                cell.give_up(reason)
                return
            cell.errors += [
                f"{each.id} cannot be imported, so any benchmark in it is left out: {headline(each.message)}"
                for each in result.executions
                if each.outcome in FAILING and not (is_phase(each.id) and result.collected)
            ]
            if result.benchmarks:
                cell.trials[suite.name] = trial
                cell.benchmarks += [TestKey(suite.name, id) for id in result.benchmarks]
        if not cell.benchmarks:
            cell.reason = NO_BENCHMARK

    def _execute(self, trial: Trial) -> TrialResult:
        try:
            return self._executor.execute(trial, self._build)
        except EngineError as error:
            return TrialResult(error=str(error))
