"""Runs what is left of one suite in a cell, and records each event as it arrives."""

import contextlib
import uuid
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from benchgrid.errors import CancelledError, EngineError
from benchgrid.matrix.cell import Suite
from benchgrid.probe.protocol.events import (
    Collected,
    ConsoleText,
    CoverageWritten,
    DebuggerUsed,
    LiveText,
    SuiteEnded,
)
from benchgrid.probe.protocol.execution import Execution
from benchgrid.results import coverage_data
from benchgrid.results.events import CellError, Noted, TrialBegan
from benchgrid.results.store import RunRequest
from benchgrid.run.arguments import Arguments
from benchgrid.run.connection import Checkpoint
from benchgrid.run.recorder import CellRecorder
from benchgrid.run.running_cell import RunningCell
from benchgrid.run.trial import Trial

_NO_TESTS = "pytest collected no tests. Check its path, and that its files are named test_*.py."


class SuiteRun:
    def __init__(
        self,
        suite: Suite,
        cell: RunningCell,
        recorder: CellRecorder,
        request: RunRequest,
        arguments: Arguments,
    ) -> None:
        self._suite, self._cell, self._recorder = suite, cell, recorder
        self._request, self._arguments = request, arguments
        self._progress = recorder.progress.suites[suite.name]
        self._coverage_folder = recorder.folder / coverage_data.FOLDER
        self.selects_none = False
        """Whether the suite turned out to have no test that its trial asks for, and nothing else to report."""

    def run(self, first_trial: Trial) -> None:
        self._recorder.set_status(f"running {self._suite.name}")
        for trial, checkpoint in self._trials_left(first_trial):
            stored = [self._coverage_folder / name for name in self._progress.coverage_files]
            ending = self._run_trial(
                trial, replace(checkpoint, coverage_files=stored if checkpoint.done else ())
            )
            if ending.error or ending.stopped or not self._progress.collected:
                break
        for path in self._suite.artifacts:
            folder = (self._recorder.folder / "artifacts" / self._suite.name / path).parent
            for name, reason in self._cell.connection.fetch(path, folder).items():
                self._recorder.record(
                    Noted(f"the artifact {Path(path).parent / name} was withheld: {reason}")
                )

    def _trials_left(self, first: Trial) -> Iterator[tuple[Trial, Checkpoint]]:
        """Yields the one trial, or with `--fresh` a trial for each repeat, each with the next seeds."""
        request, progress = self._request, self._progress
        if not request.fresh:
            yield first, progress.checkpoint()
            return
        for earlier in range(request.repeat):
            is_last = earlier + 1 == request.repeat  # Always started, so that the suite gets its end.
            if is_last or not (progress.collected and progress.has_run(earlier + 1)):
                shuffle = None if first.shuffle is None else first.shuffle + earlier
                hash_seed = first.hash_seed and first.hash_seed + earlier
                yield (
                    replace(first, shuffle=shuffle, hash_seed=hash_seed),
                    progress.checkpoint_of_repeat(earlier),
                )

    def _run_trial(self, trial: Trial, checkpoint: Checkpoint) -> SuiteEnded:
        recorder = self._recorder
        recorder.record(TrialBegan(self._suite.name, trial.describe()))
        earlier_processes, deselected, ending = recorder.progress.processes, 0, SuiteEnded()
        with self._keeping_coverage() as coverage_files:
            for event in self._cell.run(trial, checkpoint, live=self._request.single):
                match event:
                    case Execution():
                        event.process += earlier_processes
                        recorder.record(event)
                    case LiveText():
                        recorder.broadcast(event)
                    case ConsoleText(text):
                        recorder.log_console(text)
                    case DebuggerUsed(wants_input):
                        if wants_input:
                            self._cell.connection.pass_on_typing()
                    case CoverageWritten(file):
                        coverage_files.add(file)
                    case Collected():
                        deselected += event.deselected
                        self.selects_none = event.selects_none
                        recorder.record(event)
                    case SuiteEnded():
                        ending = event
                    case _:
                        recorder.record(event)
        self.selects_none &= not (self._progress.done or ending.error)
        if self.selects_none and (deselected or trial.only or self._arguments.ignores_files):
            recorder.record(Noted(f"no test of the suite {self._suite.name} was selected"))
        has_found_tests = self._progress.collected or self._progress.done or deselected or trial.only
        if not (ending.error or has_found_tests or self._arguments.ignores_files):
            ending.error = _NO_TESTS
        if ending.error:
            recorder.record(CellError(f"suite {self._suite.name}: {ending.error}"))
        recorder.record(ending)
        return ending

    @contextlib.contextmanager
    def _keeping_coverage(self) -> Iterator[set[str]]:
        """Yields a set for the sandbox's data files, and stores those at the end, even of an interrupted trial."""
        files: set[str] = set()
        try:
            yield files
        except CancelledError:
            with contextlib.suppress(EngineError):
                self._keep_coverage(files)
            raise
        self._keep_coverage(files)

    def _keep_coverage(self, files: Iterable[str]) -> None:
        for file in sorted(files):
            name = f"{self._suite.name}-{uuid.uuid4().hex[:8]}.sqlite"
            if self._cell.connection.fetch_coverage(file, self._coverage_folder / name):
                self._recorder.record(CoverageWritten(name))
