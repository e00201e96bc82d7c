"""The pytest plugin: tells the supervisor what is about to happen, and then what did."""

from __future__ import annotations

import contextlib
import io
import json
import os
import sys
from typing import Any, Generator

import pytest

from ..instruments.installed import InstalledInstruments
from ..observe import process_facts
from ..protocol.events import (
    Collected,
    ConsoleText,
    FixtureEntered,
    SessionStopped,
    Stage,
    StageEntered,
    WorkerStarted,
)
from ..protocol.execution import Outcome
from ..protocol.framing import Sender
from ..protocol.ids import TestId, overlaps
from ..protocol.requests import CONFIG_FILE, CONFIG_VARIABLE, PluginConfig
from ..pytest_api import internals
from ..pytest_api.node_ids import id_of, items_by_id
from . import pytest_reports, selection
from .crash_recorder import CrashRecorder

HookWrapper = Generator[None, Any, None]


class Console:
    """Takes the place of pytest's terminal, so that its progress is not taken for a test's output."""

    def __init__(self, sender: Sender, live: bool) -> None:
        self._sender, self._live = sender, live
        self._unsent = ""

    def write(self, text: str) -> None:
        self._unsent += text
        if len(self._unsent) > 3000:
            self.send()

    def flush(self) -> None:
        if self._live:
            self.send()

    def send(self) -> None:
        text, self._unsent = self._unsent, ""
        if text:
            self._sender.send(ConsoleText(text))

    def isatty(self) -> bool:
        return False


class Plugin:
    """The hooks. They are in the old wrapper style, which every pluggy since pytest 6.2 accepts."""

    def __init__(self, folder: str) -> None:
        with open(os.path.join(folder, CONFIG_FILE)) as file:
            self._config = PluginConfig.from_json(json.load(file))
        self._request = self._config.request
        self._sender = _connect(folder, self._config.token)
        self._send = self._sender.send
        self._crashes = CrashRecorder(os.path.join(folder, f"{os.getpid()}.stack"))
        self._console = Console(self._sender, self._request.live)
        self._instruments = InstalledInstruments(self._request, self._send, self._crashes.take_child_stack)
        self._running: TestId | None = None
        self._attempts: list[list[Any]] = []
        """The reports on the running test, for each attempt at it."""
        self._setups = self._deselected = 0

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: Any) -> HookWrapper:
        if self._request.in_one_process and hasattr(config.option, "numprocesses"):
            config.option.numprocesses = 0
        yield

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self, session: Any) -> None:
        self._crashes.enable()  # pytest has pointed faulthandler at its own file by now.
        # xdist shows nothing of a worker's own terminal.
        internals.redirect_terminal(session.config, io.StringIO() if _is_worker() else self._console)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection(self) -> HookWrapper:
        self._send(StageEntered(Stage.IDLE))
        yield

    def pytest_collectstart(self, collector: Any) -> None:
        # This comes before a folder's conftest.py is imported.
        if not isinstance(collector, pytest.Session):
            self._send(StageEntered(Stage.COLLECTION, id_of(collector, self._request.root)))

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_make_collect_report(self, collector: Any) -> HookWrapper:
        id = id_of(collector, self._request.root)
        report = (yield).get_result()
        if report.failed or (report.skipped and self._is_selected(id)):
            self._send(pytest_reports.execution_of_collector(id, report))
        self._send(StageEntered(Stage.IDLE))

    def pytest_deselected(self, items: Any) -> None:
        self._deselected += len(items)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, config: Any, items: list[Any]) -> HookWrapper:
        yield
        by_id = items_by_id(items, self._request.root)
        chosen = selection.choose(by_id, self._request)
        deferred = [id for id in chosen if self._is_deferred(by_id[id])]
        deselected = self._deselected + len(items) - len(set(chosen))
        self._send(Collected(chosen, deferred, deselected, max_failures=config.option.maxfail or 0))
        now = [id for id in chosen if not self._is_deferred(by_id[id])]
        items[:] = internals.items_in_order(selection.still_to_run(now, self._request), by_id)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: Any) -> HookWrapper:
        id = self._running = id_of(item, self._request.root)
        self._attempts, self._setups = [[]], 0
        self._send(StageEntered(Stage.SETUP, id))
        escaped = (yield).excinfo
        if self._sender.in_child:
            os._exit(0)  # A test forked and let the child return. It must not run the rest.
        execution = pytest_reports.execution_of_test(id, self._attempts)
        if escaped:
            execution.outcome, execution.message = (
                Outcome.ERROR,
                f"The test ended the session: {escaped[1]!r}",
            )
        self._instruments.call(lambda instrument: instrument.after_test(execution))
        self._send(execution)
        self._running = None

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_setup(self, item: Any) -> HookWrapper:
        self._setups += 1
        if self._setups > 1:
            self._attempts.append([])
            self._send(StageEntered(Stage.SETUP))
        self._instruments.call(lambda instrument: instrument.before_setup(item))
        yield

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_call(self, item: Any) -> HookWrapper:
        if self._running in self._config.fatal_tests:
            internals.fail_test(item, "This test has ended a worker already.")
        self._send(StageEntered(Stage.CALL))
        yield
        self._send(StageEntered(Stage.TEARDOWN))
        self._instruments.call(lambda instrument: instrument.after_call(item))

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self, call: Any) -> HookWrapper:
        yield
        if call.excinfo:
            self._instruments.call(lambda instrument: instrument.on_error(call.excinfo.value))

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_fixture_setup(self, fixturedef: Any, request: Any) -> HookWrapper:
        """Announces the set-up of a shared fixture, and fails one that has killed a process already."""
        if fixturedef.scope == "function":
            yield
            return
        key = internals.fixture_key(fixturedef, request)
        self._send(FixtureEntered(key))
        if key in self._request.fatal_fixtures:
            reason = (
                f"The fixture {fixturedef.argname} was not tried again: {self._request.fatal_fixtures[key]}."
            )
            with internals.failing_fixture(fixturedef, reason):
                yield
        else:
            yield
        self._send(FixtureEntered(None))

    def pytest_runtest_logreport(self, report: Any) -> None:
        if self._running:
            self._attempts[-1].append(report)

    def pytest_keyboard_interrupt(self, excinfo: Any) -> None:
        self._send(SessionStopped(f"the session was ended early: {excinfo.exconly()[:500]}"))

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_sessionfinish(self) -> HookWrapper:
        yield
        # Only now, when looking can no longer change what a test sees.
        with contextlib.suppress(Exception):
            self._send(process_facts(self._request.framework, self._request.project_modules))

    @pytest.hookimpl(trylast=True)
    def pytest_unconfigure(self) -> None:
        self._console.send()
        self._send(StageEntered(Stage.SHUTDOWN))

    def must_not_import(self, collector: Any) -> bool:
        request, id = self._request, id_of(collector, self._request.root)
        is_unwanted = request.files is not None and id not in request.files
        return id in request.fatal_collectors or (is_unwanted and internals.is_test_file(collector))

    def _is_selected(self, collector: TestId) -> bool:
        return not self._request.select or any(overlaps(id, collector) for id in self._request.select)

    def _is_deferred(self, item: Any) -> bool:
        """Checks whether a test is a benchmark that the request leaves for a quiet moment."""
        if self._request.benchmarks or "pytest_benchmark" not in sys.modules:
            return False
        return "benchmark" in getattr(item, "fixturenames", ())


def _is_worker() -> bool:
    return "PYTEST_XDIST_WORKER" in os.environ


def _connect(folder: str, token: str) -> Sender:
    """Opens the pipe to the supervisor. A worker gets its own, so that its output is not mixed with others'."""
    main = Sender(os.path.join(folder, "main"), token)
    if not _is_worker():
        return main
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
_PLUGIN = Plugin(os.environ[CONFIG_VARIABLE])


@pytest.hookimpl(tryfirst=True)
def pytest_make_collect_report(collector: Any) -> Any:
    """Answers for a file or a folder that must not be imported."""
    return internals.empty_collect_report(collector) if _PLUGIN.must_not_import(collector) else None


def pytest_addoption(pluginmanager: Any) -> None:
    pluginmanager.register(_PLUGIN, "benchgrid")
