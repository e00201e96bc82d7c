"""Describes the death of a pytest process, as an execution of whatever it was doing."""

from __future__ import annotations

import time

from ..output import describe_exit
from ..protocol import ids
from ..protocol.events import Stage
from ..protocol.execution import DEAD_CONTEXT, Execution, Outcome
from ..protocol.ids import TestId
from ..protocol.requests import Launch
from .watcher import Process

_WHEN = {
    Stage.START_UP: " while pytest started",
    Stage.COLLECTION: " while this was imported and collected",
    Stage.IDLE: " between tests",
    Stage.SETUP: " in set-up",
    Stage.CALL: "",
    Stage.TEARDOWN: " in tear-down",
    Stage.FINISH: " after the last test",
    Stage.SHUTDOWN: " as the interpreter shut down",
}
_PHASES = {
    Stage.START_UP: ids.START_UP,
    Stage.IDLE: ids.SESSION,
    Stage.FINISH: ids.SESSION,
    Stage.SHUTDOWN: ids.SHUTDOWN,
}


def execution_for(process: Process, status: int | None, stack: str, launch: Launch) -> Execution:
    if process.gpu_fault:
        outcome = Outcome.CRASHED
    elif process.ended_for:
        outcome = process.ended_for
    elif "pytest_timeout.py" in stack[:300]:  # That plugin ends the process itself.
        outcome = Outcome.TIMEOUT
    else:
        outcome = Outcome.CRASHED
    message = f"The process {_how_it_ended(process, status, launch)}{_when(process)}."
    if process.gpu_fault:
        message = f"{DEAD_CONTEXT}{_when(process)}: {process.gpu_fault.error}."
        stack = process.gpu_fault.details or stack
    return Execution(
        _culprit(process),
        outcome,
        duration=round(time.monotonic() - process.since, 3),
        message=message,
        details=stack,
        shared_failure=message if process.in_shared_teardown else "",
    )


def out_of_memory(launch: Launch) -> str:
    if launch.memory:
        return f"used more than the cell's {launch.memory / 2**20:,.0f} MiB"
    return "ran the machine out of memory"


def _culprit(process: Process) -> TestId:
    return _PHASES.get(process.stage) or process.current_id or ids.SESSION


def _when(process: Process) -> str:
    if process.in_shared_teardown:
        return " in tear-down of a shared fixture"
    if process.fixture:
        return f"{_WHEN[process.stage]} of the fixture {process.fixture.partition(' ')[0]}"
    return _WHEN[process.stage]


def _how_it_ended(process: Process, status: int | None, launch: Launch) -> str:
    if process.ended_for is Outcome.OOM:
        return out_of_memory(launch)
    if process.ended_for is not Outcome.TIMEOUT:
        return describe_exit(status)
    limit = launch.startup_timeout
    if process.in_test or process.stage is Stage.SHUTDOWN:
        limit = launch.timeout
    return f"was still running after {limit:g} s"
