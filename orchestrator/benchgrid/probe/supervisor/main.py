"""Serves the host's requests, and leaves nothing running when it ends.

The project is installed, and the cell observed, each in a process of its own, so that the tests find all untouched.
"""

from __future__ import annotations

import contextlib
import glob
import json
import os
import select
import signal
import tempfile
import time
from dataclasses import replace
from typing import Iterator, NamedTuple

from .. import NAME_IN_CELL, machine, startup
from ..gpu import use
from ..output import Output, describe_exit
from ..protocol.events import CoverageWritten, GpuUse, Installation, Observation, SuiteEnded
from ..protocol.requests import (
    GPU_USE,
    InstallRequest,
    Launch,
    ObserveRequest,
    ProgramsRequest,
    PytestRequest,
    SuiteRequest,
)
from . import processes
from .channel import HostChannel, HostGoneError
from .programs import run_programs
from .suite import SuiteSupervisor


def main() -> None:
    processes.adopt_orphans()
    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        signal.signal(number, _stop)
    host = HostChannel()
    try:
        with contextlib.suppress(HostGoneError):
            while True:
                request = host.next_request()
                if isinstance(request, InstallRequest):
                    host.send(_install(host, request))
                elif isinstance(request, ObserveRequest):
                    host.send(_observe(host, request))
                else:
                    host.send(_run_suite(host, request))
    finally:
        processes.kill_tree(os.getpid())
    with contextlib.suppress(HostGoneError):
        host.acknowledge_stop()


def _run_suite(host: HostChannel, request: PytestRequest | ProgramsRequest) -> SuiteEnded:
    request.launch = processes.with_hash_seed(request.launch, request.hash_seed)
    _extend_search_path(request)
    with contextlib.ExitStack() as stack:
        folders = machine.folders(request.launch.machine, os.path.expanduser("~"), processes.AROUND_PROBE)
        try:
            request.launch.env.update(stack.enter_context(folders))
        except OSError as error:
            return SuiteEnded(error=f"its home or its temporary folder cannot be made: {error}")
        stack.enter_context(_reporting_coverage_files(host, request.launch))
        if request.has_gpu:
            stack.enter_context(_reporting_gpu_use(host, request))
        if isinstance(request, ProgramsRequest):
            return run_programs(host, request)
        return SuiteSupervisor(host, request).run()


def _extend_search_path(request: PytestRequest | ProgramsRequest) -> None:
    """Lets a process find the project, and the probe if it is to start that, even if it does without PYTHONPATH."""
    paths, env = list(request.project_paths), request.launch.env
    if isinstance(request, ProgramsRequest) or request.has_gpu:
        paths = [os.path.dirname(startup.__file__), *paths, processes.AROUND_PROBE]
        env["PYTHONPATH"] = processes.search_path(paths[0], env.get("PYTHONPATH"))
    if paths and request.prefix:
        for site in glob.glob(f"{glob.escape(request.prefix)}/lib/python3.*/site-packages"):
            # In an image whose Dockerfile is an old one, the environment belongs to root.
            with contextlib.suppress(PermissionError), open(f"{site}/benchgrid.pth", "wb") as file:
                file.write(os.fsencode("\n".join(paths)))


def _stop(*_: object) -> None:
    raise HostGoneError


class _ScriptResult(NamedTuple):
    report: list[str]
    """The lines that the script wrote to its report file."""
    failure: str | None
    output: str


def _install(host: HostChannel, request: InstallRequest) -> Installation:
    result = _run_script(host, request.launch, "project.install", request.project)
    if result.failure:
        return Installation(failure=result.failure, output=result.output)
    return replace(Installation.from_json(json.loads(result.report[0])), output=result.output)


def _observe(host: HostChannel, request: ObserveRequest) -> Observation:
    arguments = {"framework_name": request.framework, "instruments": request.instruments}
    request.launch.machine.pop("load", None)  # It would only take longer.
    result = _run_script(host, request.launch, "observe", arguments)
    return replace(Observation.from_steps(result.report), failure=result.failure, output=result.output)


def _run_script(host: HostChannel, launch: Launch, module: str, arguments: object) -> _ScriptResult:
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
    failure = "hung" if status is None else describe_exit(status)
    return _ScriptResult(lines, failure, output.text())


@contextlib.contextmanager
def _reporting_gpu_use(host: HostChannel, request: SuiteRequest) -> Iterator[None]:
    """Gives the suite's processes a file in which to say whether they have used the GPU, and sums that up."""
    with tempfile.NamedTemporaryFile("r", dir=processes.AROUND_PROBE) as log:
        if GPU_USE not in request.unavailable_instruments:
            request.launch.env[use.LOG_VARIABLE] = log.name
        yield
        host.send(GpuUse(use.verdict(log)))


@contextlib.contextmanager
def _reporting_coverage_files(host: HostChannel, launch: Launch) -> Iterator[None]:
    """Tells the host of each data file that coverage.py writes under its usual name, however that was started."""
    stem = glob.escape(os.path.join(launch.cwd, launch.env.get("COVERAGE_FILE") or ".coverage"))

    def versions() -> set[tuple[str, int]]:
        files = glob.glob(stem) + glob.glob(f"{stem}.*")
        return {(file, os.stat(file).st_mtime_ns) for file in files if os.path.isfile(file)}

    before = versions()
    try:
        yield
    finally:
        for file, _ in sorted(versions() - before):
            host.send(CoverageWritten(file))
