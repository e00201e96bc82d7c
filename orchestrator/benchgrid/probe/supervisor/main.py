"""Serves the host's requests, and leaves nothing running when it ends."""

from __future__ import annotations

import contextlib
import os
import signal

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
    with reporting_coverage_files(host, request.launch):
        if isinstance(request, ProgramsRequest):
            return run_programs(host, request)
        return SuiteSupervisor(host, request).run()


def _stop(*_: object) -> None:
    raise HostGoneError
