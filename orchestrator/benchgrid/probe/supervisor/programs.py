"""Runs a suite whose tests are programs: scripts, or a shell command. Each run has a process of its own."""

from __future__ import annotations

import contextlib
import os
import signal
import tempfile
import time
from dataclasses import replace

from ..drivers import selection
from ..output import FAILING_BYTES, PASSING_BYTES, Output, describe_exit
from ..protocol.events import (
    ClaimUndone,
    Collected,
    ConsoleText,
    FrameworkImport,
    GpuMemory,
    InstrumentUnavailable,
    LiveText,
    ProcessFacts,
    Stage,
    SuiteEnded,
    UncaughtException,
)
from ..protocol.execution import FAILING, Execution, Outcome
from ..protocol.ids import TestId
from ..protocol.requests import PROGRAM_VARIABLE, Launch, PluginConfig, ProgramsRequest
from . import deaths, processes
from .channel import HostChannel
from .watcher import Process, ProcessEnded, Watcher, new_token

_FATAL_SIGNALS = (signal.SIGABRT, signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGKILL, signal.SIGSEGV)
_FOR_HOST = (ClaimUndone, FrameworkImport, GpuMemory, InstrumentUnavailable, ProcessFacts)


class _ProgramWatcher(Watcher):
    def begin(self, id: TestId) -> None:
        self._main.enter(Stage.CALL, id)

    def _pids_with_stacks(self, process: Process) -> list[int]:
        """Returns every Python process of the program, whose own first process may be a shell."""
        names = sorted(name for name in os.listdir(self._folder) if name.endswith(".stack"))
        return [int(name.partition(".")[0]) for name in names]


def run_programs(host: HostChannel, request: ProgramsRequest) -> SuiteEnded:
    env = {"PYTHONUNBUFFERED": "1", **request.launch.env, PROGRAM_VARIABLE: "1"}
    request = replace(request, launch=replace(request.launch, env=env))
    choice = selection.choose(request.programs, request)
    deselected = len(request.programs) - len(set(choice.ids))
    host.send(
        Collected(
            choice.ids, deselected=deselected, shared_out=choice.shared_out, selects_none=choice.is_empty
        )
    )
    if request.collects_only:
        return SuiteEnded()
    for number, id in enumerate(selection.still_to_run(choice.ids, request), 1):
        if request.live:
            host.send(LiveText(f"{id}\n"))
        execution = _run(host, request, id)
        execution.process, execution.position = number, 1
        execution.message = request.with_own_paths(execution.message)
        execution.details = request.with_own_paths(execution.details)
        execution.output = request.with_own_paths(execution.output)
        host.send(execution)
        line = f"{id} {execution.outcome.upper()}\n"
        host.send(LiveText(line) if request.live else ConsoleText(line))
    return SuiteEnded()


def _run(host: HostChannel, request: ProgramsRequest, id: TestId) -> Execution:
    config, uncaught = PluginConfig(request, new_token()), None
    with tempfile.TemporaryDirectory(dir=processes.AROUND_PROBE) as folder:
        config.write(folder)
        watcher = _ProgramWatcher(host, request, request.programs[id], folder, config.token)
        with contextlib.closing(watcher):
            watcher.begin(id)
            for process, event in watcher.events():
                if isinstance(event, ProcessEnded):
                    status = _with_signal(event.status, request.programs[id])
                    execution = _execution_for(watcher, process, status, uncaught, request.launch)
                elif isinstance(event, UncaughtException):
                    uncaught = event
                elif isinstance(event, _FOR_HOST):
                    host.send(event)
    limit = FAILING_BYTES if execution.outcome in FAILING else PASSING_BYTES
    execution.output = process.test_output.text(limit)
    return execution


def _with_signal(status: int | None, command_line: list[str]) -> int | None:
    """Returns a program's exit status, or the negative of the signal that it stands for.

    A shell exits with 128 more than the signal that killed its last program. A script means its own number.
    """
    if status and command_line[0] == "bash" and status - 128 in _FATAL_SIGNALS:
        return 128 - status
    return status


def _execution_for(
    watcher: Watcher, process: Process, status: int | None, uncaught: UncaughtException | None, launch: Launch
) -> Execution:
    assert process.current_id
    if status and not process.ended_for and processes.in_container() and watcher.kernel_killed_for_memory():
        process.ended_for = Outcome.OOM
    if process.gpu_fault and uncaught:
        process.gpu_fault.details = uncaught.details
    if process.ended_for or process.gpu_fault or status is None or status < 0:
        return deaths.execution_for(process, status, watcher.stack_of(process), launch)
    execution = Execution(process.current_id, Outcome.PASSED, round(time.monotonic() - process.since, 3))
    if not status:
        return execution
    if uncaught:
        return replace(execution, outcome=Outcome.FAILED, message=uncaught.message, details=uncaught.details)
    return replace(execution, outcome=Outcome.FAILED, message=_describe_failure(status, process.test_output))


def _describe_failure(status: int, output: Output) -> str:
    """Describes a program that failed with no exception, by its status and the last lines that it printed."""
    lines = [line[:500] for line in output.text().splitlines() if line.strip()]
    if not lines:
        return f"The process {describe_exit(status)}."
    return f"The process {describe_exit(status)}. Its output ends:\n" + "\n".join(lines[-5:])
