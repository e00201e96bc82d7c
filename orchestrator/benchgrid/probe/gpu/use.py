"""Finds out whether any process of a suite has used the GPU, its child processes too.

Each Python process adds a line to one file as it starts, and another when it knows. It also adds a line for each
program that it starts. So the card was unused only if every process that was started has said so.

This is imported in every child, so it imports the rest only if that has loaded the driver.
"""

from __future__ import annotations

import atexit
import contextlib
import functools
import os
import re
import sys
from typing import Any, Iterable, NoReturn

from .. import import_hooks
from ..originals import Original

LOG_VARIABLE = "BENCHGRID_GPU_USE"
_STARTED, _USED, _UNUSED, _UNKNOWN = "started", "used", "unused", "unknown"
_ONLY_ASK = {"git", "ldconfig", "lscpu", "nvidia-smi", "uname", "which", "file", "cc", "gcc", "g++", "nvcc"}
"""The programs by which libraries learn about a machine, or compile for it."""
_HELPER = re.compile(rb"\.(resource_tracker|forkserver) import main")
"""The command lines of multiprocessing's own processes, which run no test and outlive the one that does."""
_WITH_OWN_CONTEXTS = ("pycuda", "numba.cuda", "pyopencl")
"""These can use the card and leave no context behind."""


class UseLog:
    """This process's end of the file."""

    def __init__(self) -> None:
        self._path = ""
        self._said: set[str] = set()

    def start(self) -> None:
        """Announces this process and, from now on, its children. Only the first call does anything."""
        if self._path or LOG_VARIABLE not in os.environ:
            return
        self._path = os.environ[LOG_VARIABLE]
        self._say(_STARTED)
        with Original.open("/proc/self/cmdline", "rb") as command_line:
            if _HELPER.search(command_line.read()):
                self._say(_UNUSED)
        atexit.register(self.finish)
        os.register_at_fork(after_in_child=self._after_fork)
        import_hooks.after_import("subprocess", self._watch_popen)
        self._watch_os()

    def update(self) -> None:
        """Says at once that the card was used, since the process may not live to say it later."""
        if self._path and _USED not in self._said:
            self._say({True: _USED, False: _UNUSED, None: _UNKNOWN}[has_used_gpu()])

    def finish(self) -> None:
        # A framework forgets its counts as the interpreter shuts down, so the first answer stands.
        if self._path and _UNKNOWN not in self._said:
            with contextlib.suppress(Exception):
                self.update()

    def _say(self, word: str, pid: int = 0) -> None:
        if not self._path or (word in self._said and not pid):
            return
        if not pid:
            self._said.add(word)
        with contextlib.suppress(OSError), Original.open(self._path, "ab", buffering=0) as log:
            log.write(f"{pid or Original.getpid()} {word}\n".encode())

    def _after_fork(self) -> None:
        if self._said & {_USED, _UNKNOWN}:
            self._path = ""  # A fork cannot use its parent's context, and is not safe in asking about it.
        self._said = set()
        self._say(_STARTED)

    def _watch_popen(self, subprocess: Any) -> None:
        real_init = subprocess.Popen.__init__

        @functools.wraps(real_init)
        def init(popen: Any, *args: Any, **kwargs: Any) -> None:
            __tracebackhide__ = True
            real_init(popen, *args, **kwargs)
            with contextlib.suppress(Exception):
                program = popen.args[0] if isinstance(popen.args, (list, tuple)) else popen.args
                if os.path.basename(os.fsdecode(program)) not in _ONLY_ASK:
                    self._say(_STARTED, popen.pid)

        subprocess.Popen.__init__ = init

    def _watch_os(self) -> None:
        real_exit, real_system = os._exit, os.system

        @functools.wraps(real_exit)
        def exit(status: int) -> NoReturn:
            self.finish()
            real_exit(status)

        @functools.wraps(real_system)
        def system(command: Any) -> int:
            self._say(_STARTED, pid=-1)  # It has no id under which it could answer.
            return real_system(command)

        exit.__module__ = system.__module__ = "os"  # That is where pickle must find them.
        os._exit, os.system = exit, system


def has_used_gpu() -> bool | None:
    """Checks whether this process has used a GPU, or returns None if that cannot be told."""
    driver = sys.modules.get(f"{__package__}.driver")
    if not driver:
        with Original.open("/proc/self/maps", "rb") as maps:
            if b"/libcuda." not in maps.read():
                return False
    from .driver import DRIVER

    if not (DRIVER.has_had_context or DRIVER.has_context()):
        return None if any(name in sys.modules for name in _WITH_OWN_CONTEXTS) else False
    from ..frameworks import gpu_counters

    # A framework makes a context just to look at the card. Another library may have computed in that.
    counters = gpu_counters()
    return None if counters and not (counters.allocations or counters.peak) else True


def verdict(lines: Iterable[str]) -> bool | None:
    """Returns whether a file's processes have used the GPU, or None if that cannot be known."""
    pids: dict[str, set[str]] = {word: set() for word in (_STARTED, _USED, _UNUSED, _UNKNOWN)}
    for line in lines:
        pid, _, word = line.strip().partition(" ")
        pids.get(word, pids[_UNKNOWN]).add(pid)
    if pids[_USED]:
        return True
    if pids[_UNKNOWN] or pids[_STARTED] - pids[_UNUSED] or not pids[_UNUSED]:
        return None
    return False


USE_LOG = UseLog()
