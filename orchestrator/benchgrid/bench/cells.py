"""The cells that `bench` times: finds their benchmarks, and runs each one's turns."""

import functools
from collections.abc import Callable, Iterator, Sequence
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
    """A selected cell, with its benchmarks or the reason why it is not timed."""

    name: str
    task: Task
    executor: Executor
    arguments: Arguments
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
    def __init__(self, cells: Sequence[BenchCell], executor: Executor, build: Build) -> None:
        self._executor = executor
        self._build = build
        self.by_name = {cell.name: cell for cell in cells}
        self._cores: int | None = None
        """To how many cores every cell is held, or None for all."""

    @property
    def timed(self) -> list[BenchCell]:
        return [cell for cell in self.by_name.values() if not cell.reason]

    def prepare(self) -> None:
        """Builds the cells, checks their claims and finds their benchmarks, so that no round is disturbed by that."""
        steps: list[Callable[[], None]] = []
        for cell in self.by_name.values():
            steps.append(functools.partial(self._prepare, cell))
        run_all([(steps, self._executor.budget.jobs)], self._executor.cancel)
        self._executor.cancel.check()

        placements = []
        for cell in self.timed:
            placements += [trial.placement for trial in cell.trials.values()]
        if placements:
            self._cores = cores_for(placements)

    def take_turn(self, name: str, tests: Sequence[TestKey]) -> dict[TestKey, Sample | NoSample]:
        """Times some benchmarks in a cell, with a new sandbox and process for each suite."""
        cell = self.by_name[name]
        samples = {}
        for suite, trial in cell.trials.items():
            ids = [TestId(test.id) for test in tests if test.suite == suite]
            if not ids:
                continue
            try:
                result = cell.executor.execute(timed(trial, ids, self._cores), self._build)
            except EngineError as error:
                result = TrialResult(error=str(error))
            for problem in (result.broken_claim, result.error):
                if problem:
                    cell.errors.append(problem)
            for id in ids:
                samples[TestKey(suite, id)] = _sample_in(cell, id, result)
        return samples

    def _prepare(self, cell: BenchCell) -> None:
        task = cell.task
        if isinstance(task.failure, CellError):
            cell.give_up(task.failure.reason)
        elif task.failure:
            cell.reason = task.failure.reason
        elif task.fit.stand_ins:
            stand_ins = ", ".join(task.fit.stand_ins)
            cell.reason = f"it needs a stand-in here ({stand_ins}), whose time says nothing"
        else:
            try:
                self._find_benchmarks(cell)
            except (EngineError, NoCapError) as error:
                cell.give_up(str(error))

    def _find_benchmarks(self, cell: BenchCell) -> None:
        task, executor = cell.task, cell.executor
        placement = executor.place(task.cell, task.fit, task.image)
        for suite in task.suites:
            if suite.driver is not Driver.PYTEST or not cell.arguments.targets(suite, executor.snapshot.cwd):
                continue
            trial = executor.trial(placement, suite, cell.arguments)
            listing = replace(trial, collects_only=True, defers_benchmarks=True, in_one_process=True)
            result = executor.execute(listing, self._build)
            reason = result.broken_claim or result.error
            if reason:
                cell.give_up(reason)
                return
            cell.errors += _import_errors(result)
            if result.benchmarks:
                cell.trials[suite.name] = trial
                cell.benchmarks += [TestKey(suite.name, id) for id in result.benchmarks]
        if not cell.benchmarks:
            cell.reason = NO_BENCHMARK


def _import_errors(listing: TrialResult) -> Iterator[str]:
    """Yields a sentence on each file that failed while a suite's benchmarks were listed."""
    for execution in listing.executions:
        if execution.outcome in FAILING and not (is_phase(execution.id) and listing.collected):
            message = headline(execution.message)
            yield f"{execution.id} cannot be imported, so any benchmark in it is left out: {message}"


def _sample_in(cell: BenchCell, test: TestId, result: TrialResult) -> Sample | NoSample:
    """Returns what a turn measured of a benchmark. A failure that the matrix expects does not count as one."""
    if result.broken_claim:
        return NoSample(result.broken_claim)
    sample = sample_of(test, result)
    if isinstance(sample, NoSample) and sample.has_failed:
        expected = [expectation.test for expectation in cell.task.cell.expectations]
        if is_expected(expected, test):
            return NoSample(f"{sample.reason} (expected)")
    return sample
