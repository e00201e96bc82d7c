"""What the probe sets up in every test process, whether that is pytest or a program.

That is the record of a crash's stack, the instruments, and the keyboard for a debugger.
"""

from __future__ import annotations

import contextlib
import faulthandler
import functools
import os
from typing import NoReturn

from .. import import_hooks
from ..frameworks import FRAMEWORKS
from ..instruments import InstalledInstruments
from ..originals import Original
from ..output import shorten
from ..protocol.events import DebuggerUsed, FrameworkImport
from ..protocol.framing import Sender, stack_signal
from ..protocol.requests import KEYBOARD_PIPE, SuiteRequest


def set_up(request: SuiteRequest, folder: str, sender: Sender) -> tuple[CrashRecorder, InstalledInstruments]:
    """Starts to record crashes and the framework's import, and installs the instruments."""
    crashes = CrashRecorder(os.path.join(folder, f"{os.getpid()}.stack"))
    if request.framework in FRAMEWORKS:
        sender.send(FrameworkImport(False))
        import_hooks.before_import(request.framework, lambda _: sender.send(FrameworkImport(True)))
    return crashes, InstalledInstruments(request, sender.send, crashes.take_child_stack)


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


def connect_keyboard(folder: str, sender: Sender) -> None:
    """Makes the supervisor's pipe for typed text the standard input, and asks for that text."""
    # Without O_NONBLOCK, opening would wait for ever once the user's input has ended.
    pipe = Original.open_descriptor(f"{folder}/{KEYBOARD_PIPE}", os.O_RDONLY | os.O_NONBLOCK)
    os.set_blocking(pipe, True)
    os.dup2(pipe, 0)
    os.close(pipe)
    sender.send(DebuggerUsed(wants_input=True))
