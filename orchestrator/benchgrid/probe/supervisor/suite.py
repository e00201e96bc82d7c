"""Runs a suite to its end, in as many processes as that takes, and records each run of a test once."""

from __future__ import annotations

import glob
import os
import re
import shutil
import tempfile
import uuid
from collections import Counter
from dataclasses import dataclass, field, replace

from .. import NAME_IN_CELL
from ..output import FAILING_BYTES, PASSING_BYTES, Output, describe_exit, shorten
from ..protocol import ids
from ..protocol.events import (
    Collected,
    ConsoleText,
    CoverageBegan,
    CoverageWritten,
    FatalCauses,
    LiveText,
    PluginSummary,
    Preamble,
    SessionFinished,
    SessionStopped,
    Stage,
    SuiteEnded,
    UncaughtException,
)
from ..protocol.execution import FAILING, Execution, Outcome
from ..protocol.ids import TestId, is_expected
from ..protocol.requests import PluginConfig, PytestRequest
from . import deaths, processes
from .channel import HostChannel
from .watcher import Process, ProcessEnded, WatchedEvent, Watcher, new_token

_TESTS_FAILED, _INTERRUPTED, _INTERNAL_ERROR, _USAGE_ERROR, _NO_TESTS = range(1, 6)  # pytest's exit statuses.

_CONSOLE_BYTES = 4 << 20
_COMPLAINT = re.compile(r"(?m)^(?:FAIL |ERROR: |INTERNALERROR> ).*\S")

_MOST_COLLECTION_HANGS = 3


@dataclass
class _Session:
    """One start of pytest, with any workers of xdist."""

    is_whole: bool
    """Whether it has all of the suite to run, and not what an earlier one has left."""
    console: Output = field(default_factory=lambda: Output(_CONSOLE_BYTES))
    has_collected: bool = False
    has_run_tests: bool = False
    finished: SessionFinished | None = None
    coverage_file: str = ""
    """The data file of pytest-cov, if that measures it."""
    has_died: bool = False
    """Whether a process ended before its time."""
    is_abandoned: bool = False
    is_judged: bool = False
    """Whether it came to an exit status that speaks for the suite."""

    def explains(self, status: int, *, has_failures: bool, is_stopped: bool) -> bool:
        """Checks whether an exit status follows from the outcomes. `has_failures` leaves out expected ones."""
        if status == 0:
            return True
        if self.is_whole and self.finished and self.finished.is_failed_by_plugin:
            return False
        if status == _NO_TESTS:
            return not self.has_run_tests
        if status == _INTERNAL_ERROR:
            return self.has_died  # xdist does not always survive the death of a worker.
        return has_failures and (status == _TESTS_FAILED or (status == _INTERRUPTED and is_stopped))

    def last_words(self, output: Output) -> str:
        return (self.console.text(3000) + output.text(3000)).strip()

    def unexplained_exit(self, status: int, output: Output, stop_reason: str | None) -> Execution:
        """Returns the error for an exit status that no test accounts for, as with a coverage threshold."""
        complaints = _COMPLAINT.findall(self.console.text() + output.text())
        lines = [f"pytest {describe_exit(status)}, which the tests' outcomes do not explain."]
        if stop_reason:
            lines.append(stop_reason)
        if complaints:
            lines.append(complaints[-1])
        if not self.is_whole:
            lines.append("This process ran only the tests that an earlier one had left.")
        return Execution(
            ids.SESSION, Outcome.ERROR, message="\n".join(lines), details=self.last_words(output)
        )


class SuiteSupervisor:
    """Serves one `PytestRequest`. When pytest dies, it starts another for the tests that are left."""

    def __init__(self, host: HostChannel, request: PytestRequest) -> None:
        self._host, self._request = host, request
        self._config = PluginConfig(request, new_token())
        self._done = Counter(request.done)
        self._failed = set(request.done)
        """The files and phases whose failure may have been recorded already."""
        self._first: Collected | None = None
        """What the first process collected."""
        self._order: list[TestId] = []
        self._wanted: Counter[TestId] = Counter()
        """How many executions each test should have in the end."""
        self._process_numbers: dict[int, int] = {}
        self._failures = self._collection_hangs = 0
        self._has_unexpected_failures = False
        self._ending = SuiteEnded()

    def run(self) -> SuiteEnded:
        ending = self._ending
        while True:
            progress_before = self._progress()
            session = self._run_pytest()
            if self._first and 0 < self._first.max_failures <= self._failures and self._has_tests_left():
                ending.stopped = f"pytest was told to stop after {self._first.max_failures} failing."
            # After an expected crash, even in the last test, only pytest can say that all else is well.
            has_work_left = self._has_tests_left() or not (session.is_judged or self._has_unexpected_failures)
            # A restart needs progress to justify it, so there can be no loop.
            can_restart = session.has_died and has_work_left and self._progress() > progress_before
            if not can_restart or ending.stopped or ending.error:
                break
        if not (session.is_judged or self._has_unexpected_failures or ending.error or ending.stopped):
            ending.error = "pytest never came to the end of a session. See pytest.log."
        if self._has_tests_left():
            if not (ending.stopped or ending.error):
                ending.stopped = "the suite ended early"
        elif not self._has_unexpected_failures:
            ending.stopped = None
        return ending

    def _has_tests_left(self) -> bool:
        return self._first is None or bool(self._wanted - self._done)

    def _progress(self) -> int:
        return sum(self._done.values()) + len(self._request.fatal_collectors)

    def _run_pytest(self) -> _Session:
        request = self._request
        self._session = session = _Session(is_whole=not any(map(ids.is_test, self._done)))
        self._config.request = replace(request, done=dict(self._done), order=self._order or request.order)
        plugin = f"{NAME_IN_CELL}.drivers.pytest_plugin"
        arguments = ["-p", plugin, "--continue-on-collection-errors", *request.own_args, *request.args]
        with tempfile.TemporaryDirectory(dir=processes.AROUND_PROBE) as self._folder:
            self._config.write(self._folder)
            command = [request.launch.python, "-u", "-m", "pytest", *arguments]
            self._watcher = Watcher(self._host, request, command, self._folder, self._config.token)
            try:
                for process, event in self._watcher.events():
                    self._handle(process, event)
                    if session.is_abandoned:
                        break
            finally:
                self._watcher.close()
                if session.coverage_file and (session.has_died or not session.is_judged):
                    _set_coverage_aside(self._host, session.coverage_file, request.coverage_folder)
        self._host.send(ConsoleText(self._request.with_own_paths(session.console.text())))
        return session

    def _handle(self, process: Process, event: WatchedEvent) -> None:
        if isinstance(event, Execution):
            self._on_execution(process, event)
        elif isinstance(event, ConsoleText):
            self._on_console(event.text)
        elif isinstance(event, Collected):
            self._on_collected(event)
        elif isinstance(event, SessionStopped):
            self._ending.stopped = self._ending.stopped or event.reason
        elif isinstance(event, SessionFinished):
            if not process.is_worker:
                self._session.finished = event
        elif isinstance(event, ProcessEnded):
            self._on_ended(process, event)
        elif isinstance(event, CoverageBegan):
            self._session.coverage_file = event.file
            self._host.send(CoverageBegan(event.threshold))
        elif isinstance(event, PluginSummary):
            self._host.send(PluginSummary(self._request.with_own_paths(event.text)))
        elif not isinstance(event, UncaughtException):
            self._host.send(event)

    def _on_console(self, text: str) -> None:
        self._session.console.add(text.encode(errors="backslashreplace"))
        if self._request.live:
            self._host.send(LiveText(text))

    def _on_collected(self, collected: Collected) -> None:
        """Passes on what the first process collected, and what a later one did if that differs."""
        if self._first is None:
            self._first, deferred = collected, set(collected.deferred)
            self._order = [id for id in collected.ids if id not in deferred]
            for id in self._order:
                self._wanted[id] += self._request.repeat
            self._host.send(collected)
        elif not self._session.has_collected and collected.differs_from(self._first):
            self._host.send(collected)
        self._session.has_collected = True

    def _on_execution(self, process: Process, execution: Execution) -> None:
        is_failing = execution.outcome in FAILING
        if is_failing and processes.in_container() and self._watcher.kernel_killed_for_memory():
            execution.outcome = Outcome.OOM
            execution.message = f"A child process {deaths.out_of_memory(self._request.launch)}."
        self._record(process, execution)

    def _on_ended(self, process: Process, ended: ProcessEnded) -> None:
        """Tells an exit that pytest chose from a death, and accounts for either."""
        status = ended.status
        if process.other_output.size:
            self._host.send(Preamble(self._request.with_own_paths(process.other_output.text())))
        if ended.with_main:
            return
        # Some projects end the process themselves after the last test, to skip a slow shutdown.
        is_past_tests = process.stage in (Stage.FINISH, Stage.SHUTDOWN)
        if process.gpu_fault:
            self._on_death(process, status)
        elif is_past_tests and not process.ended_for and (status is None or status >= 0):
            if not process.is_worker:
                self._on_exit(process, status or 0)
        elif process.stage is Stage.START_UP and status in range(6) and not self._watcher.stack_of(process):
            output = shorten(self._request.with_own_paths(process.other_output.text()), 4000).strip()
            self._ending.error = f"pytest {describe_exit(status)} before it collected any test:\n{output}"
            if "ImportError while loading conftest" in output:
                # As a result, it can be followed to its cause. pytest says so whatever the exception is.
                message = "\n".join(re.findall(r"(?m)^E   (.*)", output))
                self._record(process, Execution(ids.START_UP, Outcome.ERROR, message=message, details=output))
        else:
            if self._session.finished and not process.is_worker:
                self._on_exit(process, self._session.finished.status)
            self._on_death(process, status)

    def _on_exit(self, process: Process, status: int) -> None:
        """Accounts for the status with which pytest chose to exit."""
        session, stop_reason = self._session, self._ending.stopped
        if not session.has_collected and status == _USAGE_ERROR:
            complaint = self._request.with_own_paths(process.other_output.text(4000)).strip()
            self._ending.error = f"pytest refused its arguments:\n{complaint}"
        elif not session.has_collected:
            reason = stop_reason or f"it {describe_exit(status)}"
            last_words = self._request.with_own_paths(session.last_words(process.other_output))
            self._ending.error = f"pytest did not finish collecting the tests: {reason}\n{last_words}"
        elif stop_reason and self._has_tests_left():
            pass  # The tests that were not run carry the reason.
        elif not session.explains(
            status, has_failures=self._has_unexpected_failures, is_stopped=bool(stop_reason)
        ):
            self._record(process, session.unexplained_exit(status, process.other_output, stop_reason))
        session.is_judged = status != _INTERNAL_ERROR
        session.has_died = session.has_died or status == _INTERNAL_ERROR

    def _on_death(self, process: Process, status: int | None) -> None:
        """Blames the death on what the process was doing, and keeps that from killing the next one."""
        self._session.has_died = True
        request = self._request
        death = deaths.execution_for(process, status, self._watcher.stack_of(process), request.launch)
        self._on_console(f"\n{death.outcome.upper()} {death.id}: {death.message}\n{death.details}\n\n")
        if process.fixture:
            request.fatal_fixtures[process.fixture] = f"{death.outcome} in {death.id}"
        if process.stage is Stage.COLLECTION and death.id not in request.fatal_collectors:
            request.fatal_collectors.append(death.id)
            if death.outcome is Outcome.TIMEOUT:
                self._collection_hangs += 1
            if self._collection_hangs >= _MOST_COLLECTION_HANGS:
                self._ending.error = (
                    f"{_MOST_COLLECTION_HANGS} files hung on import, so the rest were not tried."
                )
        self._host.send(FatalCauses(request.fatal_collectors, request.fatal_fixtures))
        self._record(process, death)
        if process.in_test and self._has_all_executions(death.id):
            self._config.fatal_tests.append(death.id)
        self._config.write(self._folder)
        if process.is_worker and process.stage in (Stage.START_UP, Stage.COLLECTION):
            # xdist would only start another worker, to die in the same place.
            self._session.is_abandoned = True

    def _has_all_executions(self, id: TestId) -> bool:
        return self._done[id] >= self._wanted.get(id, self._request.repeat)

    def _record(self, process: Process, execution: Execution) -> None:
        """Completes an execution with its output and its place, and sends it to the host."""
        id, is_failing = execution.id, execution.outcome in FAILING
        # Failures that pytest has counted explain its exit status, also if they are not recorded again.
        has_failed = is_failing and execution.outcome is not Outcome.FLAKY
        if has_failed and (execution.shared_failure or not is_expected(self._request.expected, id)):
            self._has_unexpected_failures = True
        if process.in_test:
            self._session.has_run_tests = True
            if id in self._config.fatal_tests:
                return  # xdist has retried a test that crashed.
        elif is_failing:
            if id in self._failed:
                return  # Every process reports a file that cannot be imported.
            self._failed.add(id)
        elif id in self._done:
            return  # The same goes for a file that skips itself.
        self._done[id] += 1
        self._failures += has_failed
        process.executions += 1
        execution.process = self._process_numbers.setdefault(process.pid, len(self._process_numbers) + 1)
        execution.position = process.executions
        execution.message = self._request.with_own_paths(execution.message)
        execution.details = self._request.with_own_paths(execution.details)
        execution.output = self._request.with_own_paths(_output_of(process, execution))
        if is_failing:
            # A warning may be the only sign of the cause, as when a fork of JAX hangs.
            execution.notes = (*execution.notes, *process.warnings)
        self._host.send(execution)


def _output_of(process: Process, execution: Execution) -> str:
    """Returns what the process printed for an execution, followed by the log that the plugin sent with it."""
    is_failing = execution.outcome in FAILING
    if not (process.in_test or is_failing):
        return ""
    process.current_output.add(execution.output.encode(errors="backslashreplace"))
    output = process.current_output.text(FAILING_BYTES if is_failing else PASSING_BYTES)
    if process.in_test and execution.outcome is Outcome.CRASHED and process.other_output.size:
        # A library that complains as it is imported may crash only once it is used.
        earlier = process.other_output.text(PASSING_BYTES).strip()
        return f"{earlier}\n[The lines above came before this test.]\n{output}"
    return output


def _set_coverage_aside(host: HostChannel, data_file: str, folder: str) -> None:
    """Keeps the data of a session that was cut short, for the next one to add to, and tells the host of it."""
    os.makedirs(folder, exist_ok=True)
    for file in [data_file, *glob.glob(f"{glob.escape(data_file)}.*")]:
        if os.path.isfile(file) and not file.endswith("-journal"):
            kept = os.path.join(folder, uuid.uuid4().hex)
            # The file itself may hold another suite's data too. The others are this session's parts.
            if file == data_file:
                shutil.copyfile(file, kept)
            else:
                shutil.move(file, kept)
            host.send(CoverageWritten(kept))
