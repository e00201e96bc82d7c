"""Calls a reproducer's instruments around each test, at the same points as benchgrid's own plugin does."""

from __future__ import annotations

from typing import Any, Generator

import pytest

from ..drivers.pytest_reports import Attempt, execution_of_test
from ..instruments.base import Instrument
from ..pytest_api.node_ids import id_of
from .instruments import install_for_pytest

HookWrapper = Generator[None, Any, None]


class InstrumentHooks:
    def __init__(self, trial: dict[str, Any], arguments: list[str]) -> None:
        self._root = trial["root"]
        self._instruments = install_for_pytest(trial, arguments)
        self._attempt = Attempt()

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: Any) -> HookWrapper:
        self._attempt = Attempt()
        yield
        execution = execution_of_test(id_of(item, self._root), [self._attempt])
        self._instruments.call(Instrument.after_test, execution)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_setup(self, item: Any) -> HookWrapper:
        self._instruments.call(Instrument.before_setup, item)
        yield

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_call(self, item: Any) -> HookWrapper:
        yield
        self._instruments.call(Instrument.after_call, item)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self, call: Any) -> HookWrapper:
        yield
        if call.excinfo:
            self._instruments.call(Instrument.on_error, call.excinfo.value)

    def pytest_runtest_logreport(self, report: Any) -> None:
        self._attempt.logged.append(report)
