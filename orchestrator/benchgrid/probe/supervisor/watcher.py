"""Watches one run of pytest, or of a program, from outside: its events, its output, its time and its memory."""

from __future__ import annotations

import contextlib
import fcntl
import os
import re
import secrets
import select
import signal
import time
from dataclasses import dataclass, field
from typing import Iterator, NamedTuple, Union

from ..output import FAILING_BYTES, Output
from ..protocol.events import (
    ClaimUndone,
    Collected,
    ConsoleText,
    CoverageBegan,
    CoverageShare,
    CoverageWritten,
    DebuggerUsed,
    FixtureEntered,
    FrameworkImport,
    GpuFault,
    GpuMemory,
    InstrumentUnavailable,
    LiveText,
    PluginSummary,
    ProcessFacts,
    SessionFinished,
    SessionStopped,
    SharedTeardownEntered,
    Stage,
    StageEntered,
    UncaughtException,
    WarningIssued,
    WorkerStarted,
)
from ..protocol.execution import Execution, Outcome
from ..protocol.framing import Decoder, stack_signal
from ..protocol.ids import TestId
from ..protocol.requests import CONFIG_VARIABLE, KEYBOARD_PIPE, SuiteRequest
from . import processes
from .channel import HostChannel, HostGoneError, Keyboard

_TEST_STAGES = (Stage.SETUP, Stage.CALL, Stage.TEARDOWN)
_MOVES = (StageEntered, FixtureEntered, SharedTeardownEntered)
_TICK = 0.05
_F_SETPIPE_SZ = 1031
# These frames are in every stack, and say nothing of the test.
_MACHINERY = re.compile(
    r'(?m)^  File "(<frozen |.*/(_pytest|pluggy|benchgrid_probe)/|.*/pytest/__main__).*\n?'
)


@dataclass
class Process:
    """pytest, one of xdist's workers, or a program."""

    pid: int
    pipe: int
    decoder: Decoder
    is_worker: bool
    stage: Stage = Stage.START_UP
    in_test: bool = False
    current_id: TestId | None = None
    """The test that is running, or the file that is being collected."""
    fixture: str | None = None
    """The shared fixture that is being set up."""
    in_shared_teardown: bool = False
    since: float = field(default_factory=time.monotonic)
    test_output: Output = field(default_factory=Output)
    warnings: list[str] = field(default_factory=list)
    """Those of the running test."""
    other_output: Output = field(default_factory=Output)
    executions: int = 0
    ended_for: Outcome | None = None
    """`TIMEOUT` or `OOM`, if that is why it ended."""
    gpu_fault: GpuFault | None = None

    @property
    def current_output(self) -> Output:
        return self.test_output if self.in_test else self.other_output

    def enter(self, stage: Stage, id: TestId | None = None) -> None:
        self.stage, self.current_id = stage, id or self.current_id
        self.in_test, self.in_shared_teardown = stage in _TEST_STAGES, False


class ProcessEnded(NamedTuple):
    status: int | None
    with_main: bool
    """Whether this is a worker that ended only because the main process did."""


WatchedEvent = Union[
    ProcessEnded,
    ClaimUndone,
    CoverageBegan,
    CoverageShare,
    CoverageWritten,
    UncaughtException,
    Collected,
    ConsoleText,
    Execution,
    FrameworkImport,
    GpuMemory,
    InstrumentUnavailable,
    PluginSummary,
    ProcessFacts,
    SessionFinished,
    SessionStopped,
]


def new_token() -> str:
    return f"\x1e{secrets.token_hex(8)}"


class Watcher:
    """Starts a process, follows what it and its workers do, and ends one that goes past a limit."""

    def __init__(
        self, host: HostChannel, request: SuiteRequest, command: list[str], folder: str, token: str
    ) -> None:
        self._host, self._launch, self._folder, self._token = host, request.launch, folder, token
        self._is_live, self._is_debugged = request.live, False
        self._keyboard = Keyboard(host, os.path.join(folder, KEYBOARD_PIPE))
        self._oom_kills = processes.oom_kills()
        self._last_event = time.monotonic()
        self._watched: list[Process] = []
        path = os.path.join(folder, "main")
        os.mkfifo(path)
        pipe = _open_pipe(path)
        writer = os.open(path, os.O_WRONLY)
        self._child = processes.Child(request.launch, command, writer, {CONFIG_VARIABLE: folder})
        os.close(writer)
        self._main = Process(self._child.pid, pipe, Decoder(token), is_worker=False)
        self._watched.append(self._main)

    def events(self) -> Iterator[tuple[Process, WatchedEvent]]:
        """Yields each event with its process, until all have ended. The main process ends last."""
        next_check = 0.0
        while self._watched:
            # No event marks the exit itself, so it is looked for more often once it is near.
            tick = _TICK / 10 if self._main.stage is Stage.SHUTDOWN else _TICK
            ready = select.select([process.pipe for process in self._watched], [], [], tick)[0]
            size = 0
            readable = [process for process in self._watched if process.pipe in ready]
            for process in readable:
                data = os.read(process.pipe, 1 << 20)
                size += len(data)
                yield from self._decode(process, data)
            self._host.flush()
            if self._main.stage is Stage.SHUTDOWN or not ready or time.monotonic() >= next_check:
                next_check = time.monotonic() + _TICK
                yield from self._check()
            if ready and size < 1 << 15:
                # Waking for each event would cost more than a quick test does.
                can_wait_longer = self._main.in_test and not self._is_live
                time.sleep(_TICK / 2 if can_wait_longer else _TICK / 10)

    def close(self) -> None:
        self._child.end()
        self._keyboard.close()
        for process in self._watched:
            os.close(process.pipe)
        self._watched = []

    def kernel_killed_for_memory(self) -> bool:
        """Checks whether the kernel has killed a process for memory since the last call."""
        before, self._oom_kills = self._oom_kills, processes.oom_kills()
        return self._oom_kills > before

    def stack_of(self, process: Process) -> str:
        output = Output()
        for pid in self._pids_with_stacks(process):
            with contextlib.suppress(OSError), open(os.path.join(self._folder, f"{pid}.stack"), "rb") as file:
                output.add(file.read(1 << 20))
        return _MACHINERY.sub("", output.text()).strip()

    def _pids_with_stacks(self, process: Process) -> list[int]:
        return [process.pid]

    def _show(self, process: Process, data: bytes) -> None:
        if self._is_live and (self._is_debugged or process.current_output.size < FAILING_BYTES):
            self._host.send(LiveText(data[:FAILING_BYTES].decode(errors="backslashreplace")))

    def _decode(self, process: Process, data: bytes) -> Iterator[tuple[Process, WatchedEvent]]:
        """Keeps track of what a process does, and yields those of its events that concern the caller."""
        for event in process.decoder.feed(data):
            if isinstance(event, bytes):
                self._show(process, event)
                process.current_output.add(event)
                continue
            self._last_event = now = time.monotonic()
            if isinstance(event, GpuFault):
                process.gpu_fault = event
            elif process.gpu_fault and isinstance(event, _MOVES):
                pass  # The blame stays with what it was doing then.
            elif isinstance(event, StageEntered):
                process.enter(event.stage, event.id)
                # One limit covers a test's set-up, body and tear-down together.
                if event.stage not in (Stage.CALL, Stage.TEARDOWN):
                    process.since = now
            elif isinstance(event, WorkerStarted):
                pipe = _open_pipe(os.path.join(self._folder, str(event.pid)))
                self._watched.insert(0, Process(event.pid, pipe, Decoder(self._token), is_worker=True))
            elif isinstance(event, FixtureEntered):
                process.fixture, process.in_shared_teardown = event.key, False
            elif isinstance(event, SharedTeardownEntered):
                process.in_shared_teardown = process.in_test
            elif isinstance(event, WarningIssued):
                process.warnings.append(event.text)
            elif isinstance(event, DebuggerUsed):
                self._is_debugged = True
                self._keyboard.is_wanted |= event.wants_input
                self._host.send(event)
            else:
                yield process, event
                if isinstance(event, Execution) and process.in_test:
                    process.enter(Stage.IDLE)
                    process.test_output, process.warnings = Output(), []

    def _check(self) -> Iterator[tuple[Process, WatchedEvent]]:
        """Looks for processes that have ended or are past a limit, and for a host that has gone."""
        if self._host.is_gone:
            self._child.end()
            for process in list(self._watched):
                yield from self._drain(process)
            self._host.flush()
            raise HostGoneError
        self._keyboard.pass_on()
        main_status = self._child.poll()
        if main_status is not None:
            self._child.end()
            for process in list(self._watched):
                if not process.is_worker:
                    yield from self._let_go(process, ProcessEnded(main_status, with_main=False))
                elif not processes.is_alive(process.pid):
                    yield from self._let_go(process, ProcessEnded(None, with_main=True))
            return
        for process in list(self._watched):
            if process.is_worker and not processes.is_alive(process.pid):
                status = processes.zombie_status(process.pid)
                yield from self._let_go(process, ProcessEnded(status, with_main=False))
        self._enforce_limits()

    def _let_go(self, process: Process, ended: ProcessEnded) -> Iterator[tuple[Process, WatchedEvent]]:
        """Yields the last events of a process that has ended, and then its end."""
        yield from self._drain(process)
        may_be_killed = ended.status in (-signal.SIGKILL, None)
        if may_be_killed and not process.ended_for and self.kernel_killed_for_memory():
            process.ended_for = Outcome.OOM
        self._watched.remove(process)
        os.close(process.pipe)
        yield process, ended

    def _drain(self, process: Process) -> Iterator[tuple[Process, WatchedEvent]]:
        # One read takes all that the pipe holds, and a surviving child cannot keep us here.
        with contextlib.suppress(BlockingIOError):
            yield from self._decode(process, os.read(process.pipe, 1 << 20))
        process.current_output.add(process.decoder.flush())

    def _enforce_limits(self) -> None:
        running = [process for process in self._watched if not process.ended_for]
        if running and not self._is_debugged:
            self._enforce_time_limits(running)
        limit = self._launch.memory
        if running and limit and processes.memory_of(processes.descendants(os.getpid()), limit) > limit:
            suspects = [process for process in running if process.is_worker] or running
            self._end(max(suspects, key=_memory_beneath), Outcome.OOM)

    def _enforce_time_limits(self, running: list[Process]) -> None:
        launch, now = self._launch, time.monotonic()
        for process in running:
            has_limit = process.in_test or (process.stage is Stage.SHUTDOWN and not process.is_worker)
            if has_limit and now - process.since > launch.timeout:
                self._end(process, Outcome.TIMEOUT)
        busy = any(process.in_test for process in self._watched)
        if not busy and now - self._last_event > launch.startup_timeout:
            self._end(self._likeliest_stuck(running), Outcome.TIMEOUT)

    def _likeliest_stuck(self, running: list[Process]) -> Process:
        """Returns the process to blame for a long silence outside any test."""
        for process in running:
            if process.stage in (Stage.START_UP, Stage.COLLECTION):
                return process
        return self._main

    def _end(self, process: Process, outcome: Outcome) -> None:
        """Asks a process for its stacks, and then kills it with all that it started."""
        process.ended_for = outcome
        self._last_event = time.monotonic()
        # faulthandler answers from C, so even a thread that holds the GIL cannot stop it.
        before = self.stack_of(process)
        for pid in self._pids_with_stacks(process):
            processes.send_signal(pid, stack_signal())
        patience = 0.2 if outcome is Outcome.OOM else 2
        stack, deadline = before, time.monotonic() + patience
        while time.monotonic() < deadline and processes.is_alive(process.pid):
            time.sleep(0.03)
            previous, stack = stack, self.stack_of(process)
            if stack == previous != before:
                break  # It has answered, and has stopped writing.
        processes.kill_tree(process.pid)


def _open_pipe(path: str) -> int:
    # Read-write, so that it never reads as ended: a process is known to have ended by its status.
    pipe = os.open(path, os.O_RDWR | os.O_NONBLOCK)
    with contextlib.suppress(OSError):
        fcntl.fcntl(pipe, _F_SETPIPE_SZ, 1 << 20)
    return pipe


def _memory_beneath(process: Process) -> int:
    return processes.memory_of([process.pid, *processes.descendants(process.pid)])
