"""Serves the host's requests, and leaves nothing running when it ends."""

from __future__ import annotations

import contextlib
import os
import signal

from ..protocol.requests import InstallRequest, ObserveRequest
from . import processes, scripts
from .channel import HostChannel, HostGoneError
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
                    host.send(scripts.install(host, request))
                elif isinstance(request, ObserveRequest):
                    host.send(scripts.observe(host, request))
                else:
                    host.send(SuiteSupervisor(host, request).run())
    finally:
        processes.kill_tree(os.getpid())


def _stop(*_: object) -> None:
    raise HostGoneError
