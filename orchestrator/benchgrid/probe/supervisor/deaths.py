"""Describes the death of a pytest process, as an execution of whatever it was doing."""

from __future__ import annotations

import time

from ..output import describe_exit
from ..protocol import ids
from ..protocol.events import Stage
from ..protocol.execution import Execution, Outcome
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
    ended_by_timeout_plugin = "pytest_timeout.py" in stack[:300]
    outcome = process.ended_for or (Outcome.TIMEOUT if ended_by_timeout_plugin else Outcome.CRASHED)
    message = f"The process {_how_it_ended(process, status, launch)}{_when(process)}."
    return Execution(
        _culprit(process),
        outcome,
        duration=round(time.monotonic() - process.since, 3),
        message=message,
        details=stack,
        notes=tuple(process.warnings),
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
    fixture = f" of the fixture {process.fixture.partition(' ')[0]}" if process.fixture else ""
    return _WHEN[process.stage] + fixture


def _how_it_ended(process: Process, status: int | None, launch: Launch) -> str:
    if process.ended_for is Outcome.TIMEOUT:
        has_short_limit = process.in_test or process.stage is Stage.SHUTDOWN
        return f"was still running after {launch.timeout if has_short_limit else launch.startup_timeout:g} s"
    return out_of_memory(launch) if process.ended_for is Outcome.OOM else describe_exit(status)
