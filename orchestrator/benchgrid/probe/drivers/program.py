"""The probe in each Python process of a script or a command. `startup/sitecustomize.py` starts it."""

from __future__ import annotations

import atexit
import contextlib
import functools
import itertools
import os
import sys
import traceback
from types import TracebackType
from typing import Any

from .. import import_hooks
from ..gpu.watch import GpuWatch
from ..observe import process_facts
from ..output import shorten
from ..protocol.events import UncaughtException
from ..protocol.framing import Sender
from ..protocol.requests import CONFIG_VARIABLE, PluginConfig, ProgramsRequest
from .process_setup import connect_keyboard, set_up

_STARTED_VARIABLE = "BENCHGRID_PROBE_STARTED"
"""Tells a process that it is the child of another Python process of the program."""


def start() -> None:
    folder = os.environ.get(CONFIG_VARIABLE)
    if not folder:
        return  # The program has emptied its environment.
    config: PluginConfig[ProgramsRequest] = PluginConfig.read(folder)
    request, sender = config.request, Sender(os.path.join(folder, "main"), config.token)
    set_up(request, folder, sender)
    if request.claims:
        # pytest has no public way to add a plugin that its child processes would not be asked for too.
        import_hooks.after_import("_pytest.config", functools.partial(_watch_claims, request, sender))
    if request.live:
        _answer_breakpoints(folder, sender)
    # A program's own children may fail, or do without the GPU, on purpose.
    if _STARTED_VARIABLE not in os.environ:
        os.environ[_STARTED_VARIABLE] = "1"
        _report_uncaught_exceptions(sender)
        atexit.register(_report_facts, request, sender)
        atexit.register(_check_gpu, GpuWatch(sender, has_gpu=request.has_gpu))


def _watch_claims(request: ProgramsRequest, sender: Sender, config_module: Any) -> None:
    """Has the first pytest session of this process check the claims, since its conftest.py can undo them too."""
    real_get_config = config_module.get_config

    def get_config(*args: Any, **kwargs: Any) -> Any:
        from .claim_hooks import hooks_for

        config_module.get_config = real_get_config
        config = real_get_config(*args, **kwargs)
        for hooks in hooks_for(request, sender.send):
            config.pluginmanager.register(hooks)
        return config

    config_module.get_config = get_config


def _answer_breakpoints(folder: str, sender: Sender) -> None:
    def on_event(event: str, _: object) -> None:
        if event == "pdb.Pdb":
            connect_keyboard(folder, sender)

    sys.addaudithook(on_event)


def _report_uncaught_exceptions(sender: Sender) -> None:
    print_exception = sys.excepthook

    def report(kind: type[BaseException], error: BaseException, frames: TracebackType | None) -> None:
        # That of a SyntaxError begins with indented lines of source.
        lines = traceback.format_exception_only(kind, error)
        message = "".join(itertools.dropwhile(lambda line: line.startswith(" "), lines)).strip()
        details = "".join(traceback.format_exception(kind, error, frames)).strip()
        sender.send(UncaughtException(shorten(message, 2000), shorten(details, 32 * 1024)))
        print_exception(kind, error, frames)

    sys.excepthook = report


def _check_gpu(gpu: GpuWatch) -> None:
    gpu.check()
    gpu.finish()


def _report_facts(request: ProgramsRequest, sender: Sender) -> None:
    with contextlib.suppress(Exception):
        sender.send(process_facts(request.framework, request.project_modules))
