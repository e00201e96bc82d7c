"""Serves the host's requests, and leaves nothing running when it ends."""

from __future__ import annotations

import contextlib
import glob
import os
import signal

from .. import startup
from ..protocol.events import SuiteEnded
from ..protocol.requests import InstallRequest, ObserveRequest, ProgramsRequest, PytestRequest
from . import preparation, processes
from .channel import HostChannel, HostGoneError
from .coverage_files import reporting_coverage_files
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
                    host.send(preparation.install(host, request))
                elif isinstance(request, ObserveRequest):
                    host.send(preparation.observe(host, request))
                else:
                    host.send(_run_suite(host, request))
    finally:
        processes.kill_tree(os.getpid())
    with contextlib.suppress(HostGoneError):
        host.acknowledge_stop()


def _run_suite(host: HostChannel, request: PytestRequest | ProgramsRequest) -> SuiteEnded:
    request.launch = processes.with_hash_seed(request.launch, request.hash_seed)
    _extend_search_path(request)
    with reporting_coverage_files(host, request.launch):
        if isinstance(request, ProgramsRequest):
            return run_programs(host, request)
        return SuiteSupervisor(host, request).run()


def _extend_search_path(request: PytestRequest | ProgramsRequest) -> None:
    """Lets a process find the project, and a program's processes the probe, even if they do without PYTHONPATH."""
    paths = list(request.project_paths)
    if isinstance(request, ProgramsRequest):
        paths = [os.path.dirname(startup.__file__), *paths, processes.AROUND_PROBE]
    if paths and request.prefix:
        for site in glob.glob(f"{glob.escape(request.prefix)}/lib/python3.*/site-packages"):
            # The environment in an image of an earlier release belongs to root.
            with contextlib.suppress(PermissionError), open(f"{site}/benchgrid.pth", "wb") as file:
                file.write(os.fsencode("\n".join(paths)))


def _stop(*_: object) -> None:
    raise HostGoneError
