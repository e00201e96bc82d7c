"""The hooks around each test: they announce its phases, and sum up its reports as an execution."""

from __future__ import annotations

import contextlib
import traceback
from dataclasses import dataclass, field
from typing import Any, Iterator

import pytest

from ..gpu.watch import GpuWatch
from ..instruments import InstalledInstruments
from ..instruments.base import Instrument
from ..protocol.events import FixtureEntered, SharedTeardownEntered, Stage
from ..protocol.execution import FAILING, Outcome
from ..protocol.framing import Sender
from ..protocol.ids import TestId, file_of, is_expected
from ..protocol.requests import PluginConfig, PytestRequest
from ..pytest_api import internals
from . import pytest_reports
from .collection_hooks import CollectionHooks, HookWrapper
from .pytest_reports import Attempt

_SPLIT_FILE = (
    "Its file was split among shards, so some of that file's tests ran elsewhere. "
    "If it needs one of them, put both in a class."
)


@dataclass
class _RunningTest:
    id: TestId
    ends_with_teardown: bool
    """Whether it was started without `pytest_runtest_protocol`, as a plugin's own loop may do."""
    attempts: list[Attempt] = field(default_factory=lambda: [Attempt()])
    is_set_up: bool = False
    shared_error: str = ""
    """What a shared tear-down has raised in the present phase."""


class RuntestHooks:
    def __init__(
        self,
        config: PluginConfig[PytestRequest],
        sender: Sender,
        collection: CollectionHooks,
        instruments: InstalledInstruments,
        gpu: GpuWatch,
    ) -> None:
        self._config, self._request = config, config.request
        self._sender, self._send = sender, sender.send
        self._collection, self._instruments, self._gpu = collection, instruments, gpu
        self._test: _RunningTest | None = None
        internals.watch_shared_teardowns(self._shared_teardown)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: Any) -> HookWrapper:
        test = self._begin(item, ends_with_teardown=False)
        outcome = yield
        self._end(test, outcome.excinfo[1] if outcome.excinfo else None)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_setup(self, item: Any) -> HookWrapper:
        test = self._test or self._begin(item, ends_with_teardown=True)
        if test.is_set_up:
            test.attempts.append(Attempt())
            self._sender.enter(Stage.SETUP)
        test.is_set_up = True
        self._instruments.call(Instrument.before_setup, item)
        yield
        self._gpu.check()

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_call(self, item: Any) -> HookWrapper:
        if self._test and self._test.id in self._config.fatal_tests:
            internals.fail_test(item, "This test has ended a worker already.")
        self._instruments.call(Instrument.before_call, item)
        self._sender.enter(Stage.CALL)
        yield
        self._gpu.check()
        self._sender.enter(Stage.TEARDOWN)
        self._instruments.call(Instrument.after_call, item)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self, call: Any) -> HookWrapper:
        outcome = yield
        test = self._test
        if test and not outcome.excinfo:
            report = outcome.get_result()
            test.attempts[-1].made.append(report)
            if test.shared_error:
                pytest_reports.mark_shared(report, test.shared_error)
                test.shared_error = ""
        if call.excinfo:
            self._instruments.call(Instrument.on_error, call.excinfo.value)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_fixture_setup(self, fixturedef: Any, request: Any) -> HookWrapper:
        """Announces the set-up of a shared fixture, and fails one that has killed a process already."""
        if fixturedef.scope == "function":
            yield
            return
        key = self._collection.redactor.test_id(internals.fixture_key(fixturedef, request))
        self._gpu.check()
        self._send(FixtureEntered(key))
        if key in self._request.fatal_fixtures:
            reason = (
                f"The fixture {fixturedef.argname} was not tried again: {self._request.fatal_fixtures[key]}."
            )
            with internals.failing_fixture(fixturedef, reason):
                yield
        else:
            yield
        self._gpu.check()
        self._send(FixtureEntered(None))

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_logreport(self, report: Any) -> HookWrapper:
        test = self._test
        if test:
            test.attempts[-1].logged.append(report)
            if self._request.expected and is_expected(self._request.expected, test.id):
                pytest_reports.mark_expected(report)
        yield
        if test and test.ends_with_teardown and report.when == "teardown":
            self._end(test, None)

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self) -> None:
        self._gpu.finish()

    def is_repeat_in_fork(self, item: Any) -> bool:
        return self._collection.is_repeat(item) and self._sender.in_child

    def _begin(self, item: Any, *, ends_with_teardown: bool) -> _RunningTest:
        self._test = _RunningTest(self._collection.id_of(item), ends_with_teardown)
        self._sender.enter(Stage.SETUP, self._test.id)
        return self._test

    def _end(self, test: _RunningTest, escaped: BaseException | None) -> None:
        """Sends a test's execution. `escaped` is an exception that pytest did not catch, which ends its session."""
        self._test = None
        if self._sender.in_child:
            return  # A fork that has returned into pytest goes on unheard, to the exit status that it would have.
        execution = pytest_reports.execution_of_test(test.id, test.attempts)
        if escaped:
            ending = f"The test ended the session: {escaped!r}"
            if execution.outcome is Outcome.NOT_RUN or not test.attempts[-1].logged:
                execution.outcome = Outcome.ERROR
                execution.message = execution.shared_failure = ending
            else:
                execution.notes = (ending,)
        if execution.outcome in FAILING and file_of(test.id) in self._collection.split_files:
            execution.notes = (*execution.notes, _SPLIT_FILE)
        self._gpu.after_test(execution)
        self._instruments.call(Instrument.after_test, execution)
        self._send(execution)

    @contextlib.contextmanager
    def _shared_teardown(self) -> Iterator[None]:
        """Notes the failure of a tear-down that pytest charges to whichever test happens to be running."""
        __tracebackhide__ = True
        self._gpu.check()
        self._send(SharedTeardownEntered())
        try:
            yield
        except BaseException as error:
            if self._test and not self._test.shared_error:
                self._test.shared_error = traceback.format_exception_only(type(error), error)[-1].strip()
            raise
