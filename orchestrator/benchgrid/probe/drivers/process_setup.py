"""What the probe sets up in every test process, whether that is pytest or a program."""

from __future__ import annotations

import os

from .. import import_hooks
from ..frameworks import FRAMEWORKS
from ..instruments.installed import InstalledInstruments
from ..protocol.events import FrameworkImport
from ..protocol.framing import Sender
from ..protocol.requests import SuiteRequest
from .crash_recorder import CrashRecorder


def set_up(request: SuiteRequest, folder: str, sender: Sender) -> tuple[CrashRecorder, InstalledInstruments]:
    crashes = CrashRecorder(os.path.join(folder, f"{os.getpid()}.stack"))
    if request.framework in FRAMEWORKS:
        sender.send(FrameworkImport(False))
        import_hooks.before_import(request.framework, lambda _: sender.send(FrameworkImport(True)))
    return crashes, InstalledInstruments(request, sender.send, crashes.take_child_stack)
