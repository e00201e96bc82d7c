"""Adds a note to a test when one of its child processes dies of a fault."""

from __future__ import annotations

import functools
import os
import signal
import subprocess
import time
from types import ModuleType
from typing import Any, Callable

from ..originals import Original
from ..output import describe_exit
from ..protocol.execution import Execution
from ..protocol.facts import Facts
from .base import Instrument, UnavailableError

_FAULTS = (signal.SIGABRT, signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGSEGV)


class ChildFaults(Instrument):
    @staticmethod
    def prove(framework: str) -> Facts:
        statuses: list[int] = []
        _watch_children(statuses.append)
        child = subprocess.Popen(["/bin/sh", "-c", "exit 3"])
        while child.poll() is None:
            time.sleep(0.001)
        if not statuses:
            raise UnavailableError("this Python's subprocess module does not show how a child ended")
        return {}

    def install(self) -> None:
        self._signals: set[int] = set()
        _watch_children(self._on_status)
        self.context.after_import("multiprocessing.popen_forkserver", self._watch_fork_server)

    def after_test(self, execution: Execution) -> None:
        signals, self._signals = self._signals, set()
        notes = [f"A child process {describe_exit(-number)}." for number in sorted(signals)]
        stack = self.context.take_child_stack()
        if stack:
            notes = [f"{' '.join(notes) or 'A child process died.'}\n{stack}"]
        execution.notes = (*execution.notes, *notes)

    def _on_status(self, wait_status: int) -> None:
        number = Original.terminating_signal(wait_status)
        if number in _FAULTS:
            self._signals.add(number)

    def _watch_fork_server(self, module: ModuleType) -> None:
        """Sees the children of multiprocessing's fork server, which reaps them itself and sends their codes."""
        real_poll = module.Popen.poll

        @functools.wraps(real_poll)
        def poll(popen: Any, *args: Any, **kwargs: Any) -> Any:
            was_running = popen.returncode is None
            code = real_poll(popen, *args, **kwargs)
            if was_running and code and -code in _FAULTS:
                self._signals.add(-code)
            return code

        module.Popen.poll = poll


def _watch_children(on_status: Callable[[int], None]) -> None:
    """Calls back with the wait status of each child that this process reaps, at least once."""
    real_waitpid = os.waitpid

    @functools.wraps(real_waitpid)
    def waitpid(pid: int, options: int, /) -> tuple[int, int]:
        ended, status = real_waitpid(pid, options)
        if ended:
            on_status(status)
        return ended, status

    waitpid.__module__ = "os"  # That is where pickle must find it.
    os.waitpid = waitpid

    # `Popen.poll` holds its own reference to waitpid, but hands each status to this private method.
    real_handle = subprocess.Popen._handle_exitstatus  # type: ignore[attr-defined]

    def handle(popen: subprocess.Popen[Any], status: int, *args: Any, **kwargs: Any) -> Any:
        on_status(status)
        return real_handle(popen, status, *args, **kwargs)

    subprocess.Popen._handle_exitstatus = handle  # type: ignore[attr-defined]


INSTRUMENT = ChildFaults
