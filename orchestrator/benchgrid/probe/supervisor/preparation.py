"""Installs the project and observes the cell, each in a process of its own, so that the tests find all untouched."""

from __future__ import annotations

import json
import os
import select
import tempfile
import time
from dataclasses import replace
from typing import NamedTuple

from .. import NAME_IN_CELL
from ..exit_status import describe_exit
from ..output import Output
from ..protocol.events import Installation, Observation
from ..protocol.requests import InstallRequest, Launch, ObserveRequest
from . import processes
from .channel import HostChannel, HostGoneError


class _ScriptResult(NamedTuple):
    report: list[str]
    """The lines that the script wrote to its report file."""
    failure: str | None
    output: str


def install(host: HostChannel, request: InstallRequest) -> Installation:
    result = _run(host, request.launch, "project.install", request.project)
    installed = Installation() if result.failure else Installation.from_json(json.loads(result.report[0]))
    return replace(installed, failure=result.failure, output=result.output)


def observe(host: HostChannel, request: ObserveRequest) -> Observation:
    arguments = {"framework_name": request.framework, "instruments": request.instruments}
    result = _run(host, request.launch, "observe", arguments)
    return replace(Observation.from_steps(result.report), failure=result.failure, output=result.output)


def _run(host: HostChannel, launch: Launch, module: str, arguments: object) -> _ScriptResult:
    """Runs a module with two arguments: the path of a report file, and its own arguments as JSON."""
    reader, writer = os.pipe()
    output, deadline = Output(), time.monotonic() + launch.startup_timeout
    with tempfile.NamedTemporaryFile("r", dir=processes.AROUND_PROBE) as report:
        command = ["-X", "faulthandler", "-m", f"{NAME_IN_CELL}.{module}", report.name, json.dumps(arguments)]
        child = processes.Child(launch, [launch.python, "-u", *command], writer, {})
        while True:
            status = child.poll()
            if select.select([reader], [], [], 0.005 if status is None else 0)[0]:
                output.add(os.read(reader, 1 << 20))
            elif status is not None:
                break
            if host.is_gone:
                raise HostGoneError
            if time.monotonic() > deadline:
                break
        child.end()
        lines = list(report)
    os.close(reader)
    os.close(writer)
    if status == 0 and lines:
        return _ScriptResult(lines, None, output.text())
    return _ScriptResult(lines, "hung" if status is None else describe_exit(status), output.text())
