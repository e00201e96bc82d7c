"""Installs the instruments that `trial.json` names, with their settings, and no others."""

from __future__ import annotations

import atexit
import contextlib
import os
import sys
import tempfile
from typing import Any

from .. import machine
from ..instruments import InstalledInstruments
from ..protocol.events import InstrumentUnavailable, PluginEvent
from ..protocol.requests import Launch, ProgramsRequest, PytestRequest, SuiteRequest
from . import read_trial

_CANNOT_RUN = 125
"""The status with which `run.sh` says that it could not run the test, as `git bisect run` reads it."""


def start() -> None:
    """Installs them in one Python process of a script or a command. `startup/sitecustomize.py` calls this."""
    _install(ProgramsRequest(**_request_fields(read_trial())))


def install_for_pytest(trial: dict[str, Any], arguments: list[str]) -> InstalledInstruments:
    return _install(PytestRequest(**_request_fields(trial), args=arguments, files=trial["files"]))


def _install(request: SuiteRequest) -> InstalledInstruments:
    if "machine" in request.instruments:
        _enter_machine(request.instrument_settings["machine"])
    # `str` gives the empty text, since nothing records the stack of a child that crashes.
    return InstalledInstruments(request, _stop_if_unavailable, take_child_stack=str, with_defaults=False)


def _enter_machine(settings: machine.Settings) -> None:
    """Sets what the supervisor would have set before it started this process."""
    stack = contextlib.ExitStack()
    os.environ.update(stack.enter_context(machine.folders(settings, os.path.expanduser("~"))))
    atexit.register(stack.close)
    tempfile.tempdir = None
    machine.set_for_this_process(settings)
    machine.start_load(settings, os.getpid())


def _request_fields(trial: dict[str, Any]) -> dict[str, Any]:
    """Returns what the supervisor would have told the instruments."""
    timeout = trial["timeout"]
    return {
        "launch": Launch(sys.executable, os.getcwd(), env={}, timeout=timeout, startup_timeout=timeout),
        "root": trial["root"],
        "order": trial["tests"],
        "repeat": trial["repeat"],
        "framework": trial["framework"],
        "instruments": list(trial["instruments"]),
        "instrument_settings": trial["instruments"],
        "project_modules": trial["project_modules"],
    }


def _stop_if_unavailable(event: PluginEvent) -> None:
    """Ends the process if an instrument does not work, since a pass without it would say nothing."""
    if isinstance(event, InstrumentUnavailable):
        message = f"\nThe instrument `{event.instrument}` does not work here: {event.reason}\n"
        os.write(2, message.encode(errors="backslashreplace"))
        os._exit(_CANNOT_RUN)
