"""Leaves a Python stack behind when this process dies."""

from __future__ import annotations

import contextlib
import faulthandler
import functools
import os
from typing import NoReturn

from ..originals import Original
from ..output import shorten
from ..protocol.framing import stack_signal


class CrashRecorder:
    """Writes the stacks to a file on a fault, on `os._exit`, and when the supervisor asks for them."""

    def __init__(self, path: str) -> None:
        self._pid = os.getpid()
        self._stacks = os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND)
        self._inode = os.fstat(self._stacks).st_ino
        self.enable()
        faulthandler.register(stack_signal(), self._stacks, all_threads=True)
        self._watch_exit()

    def enable(self) -> None:
        faulthandler.enable(self._stacks, all_threads=True)

    def take_child_stack(self) -> str:
        """Returns and clears any stack in the file. This process lives, so a fork of it wrote that stack."""
        with contextlib.suppress(OSError):
            stat = Original.fstat(self._stacks)
            if stat.st_size and stat.st_ino == self._inode:
                stack = Original.pread(self._stacks, 1 << 16, 0).decode(errors="replace").strip()
                Original.ftruncate(self._stacks, 0)
                return shorten(stack, 6000)
        return ""

    def _watch_exit(self) -> None:
        real_exit = os._exit

        @functools.wraps(real_exit)
        def traced_exit(status: int) -> NoReturn:
            if Original.getpid() == self._pid:
                with contextlib.suppress(OSError):
                    faulthandler.dump_traceback(self._stacks, all_threads=False)
            real_exit(status)

        traced_exit.__module__ = "os"  # Where pickle will look for it, as for the target of a process.
        os._exit = traced_exit
