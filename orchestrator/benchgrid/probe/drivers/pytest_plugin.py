"""The pytest plugin: tells the supervisor what is about to happen, and then what did.

Its hooks are in the old wrapper style, which every pluggy since pytest 6.2 accepts.

PYTEST_DONT_REWRITE: pytest's bytecode would hold the path of an earlier sandbox.
"""

from __future__ import annotations

import os
import sys
from typing import Any

import pytest

from ..gpu.watch import GpuWatch
from ..protocol.events import WorkerStarted
from ..protocol.framing import Sender
from ..protocol.requests import CONFIG_VARIABLE, PluginConfig, PytestRequest
from ..pytest_api import internals
from . import claim_hooks
from .collection_hooks import CollectionHooks
from .process_setup import set_up
from .runtest_hooks import RuntestHooks
from .session_hooks import SessionHooks


def _start(folder: str) -> tuple[SessionHooks, CollectionHooks, RuntestHooks, list[object]]:
    config: PluginConfig[PytestRequest] = PluginConfig.read(folder)
    request, is_worker = config.request, "PYTEST_XDIST_WORKER" in os.environ
    sender = Sender(os.path.join(folder, "main"), config.token)
    if is_worker:
        sender = _own_pipe(sender, folder, config.token)
    else:
        sys.argv[1:] = request.args  # pytest has read them, and a test that parses them must not meet ours.
    internals.capture_into_standard_output()
    crashes, instruments = set_up(request, folder, sender)
    gpu = GpuWatch(sender, has_gpu=request.has_gpu)
    collection = CollectionHooks(request, sender, gpu, is_worker)
    session = SessionHooks(request, folder, sender, crashes, is_worker)
    runtest = RuntestHooks(config, sender, collection, instruments, gpu)
    return session, collection, runtest, claim_hooks.hooks_for(request, sender.send)


def _own_pipe(main: Sender, folder: str, token: str) -> Sender:
    """Gives one of xdist's workers a pipe of its own, so that its output is not mixed with others'."""
    pipe = os.path.join(folder, str(os.getpid()))
    os.mkfifo(pipe)
    main.send(WorkerStarted(os.getpid()))
    os.close(main.descriptor)
    own = Sender(pipe, token)
    output = os.open(pipe, os.O_WRONLY)
    os.dup2(output, 1)
    os.dup2(output, 2)
    os.close(output)
    return own


# Made on import, which comes before any conftest.py has had a chance to crash.
_SESSION, _COLLECTION, _RUNTEST, _CLAIMS = _start(os.environ[CONFIG_VARIABLE])


def pytest_addoption(pluginmanager: Any) -> None:
    pluginmanager.register(_SESSION, "benchgrid-session")
    pluginmanager.register(_COLLECTION, "benchgrid-collection")
    pluginmanager.register(_RUNTEST, "benchgrid-runtest")
    for hooks in _CLAIMS:
        pluginmanager.register(hooks, f"benchgrid-{type(hooks).__name__}")


@pytest.hookimpl(tryfirst=True)
def pytest_make_collect_report(collector: Any) -> Any:
    """Answers for a file or a folder that must not be imported."""
    return internals.empty_collect_report(collector) if _COLLECTION.must_not_import(collector) else None


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item: Any) -> None:
    """Keeps a fork that has returned into pytest from making the repeats, each of which would fork again."""
    if _RUNTEST.is_repeat_in_fork(item):
        pytest.skip("a repeat")
