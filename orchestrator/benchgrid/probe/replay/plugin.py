"""A pytest plugin that runs exactly the tests that `trial.json` lists, in their order.

Reproducers use it, as pytest's own arguments cannot run a test twice, or import a file and run none of it.
"""

from __future__ import annotations

import os
import sys
from typing import Any, Generator

import pytest

from ..gpu.driver import DRIVER
from ..pytest_api import internals
from ..pytest_api.node_ids import id_of, items_by_id
from . import read_trial

_TRIAL = read_trial()


def pytest_addoption(pluginmanager: Any) -> None:
    """Installs the trial's instruments. This is the first hook, so no conftest.py has been imported yet."""
    if _TRIAL["instruments"]:
        from .instrument_hooks import InstrumentHooks  # A reproducer with no instruments lacks this file.

        arguments = sys.argv[sys.argv.index(__name__) + 1 :]
        pluginmanager.register(InstrumentHooks(_TRIAL, arguments))


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_cmdline_main(config: Any) -> Generator[None, Any, None]:
    """Keeps the tests in one process, whatever the settings say to xdist."""
    if hasattr(config.option, "numprocesses"):
        config.option.numprocesses = 0
    yield


@pytest.hookimpl(tryfirst=True)
def pytest_make_collect_report(collector: Any) -> Any:
    """Keeps the other test files from being imported."""
    if internals.is_test_file(collector) and id_of(collector, _TRIAL["root"]) not in _TRIAL["files"]:
        return internals.empty_collect_report(collector)
    return None


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_collection_modifyitems(items: list[Any]) -> Generator[None, Any, None]:
    collected = list(items)
    yield
    by_id = items_by_id(collected, items, _name)
    runs = []
    for id in _TRIAL["tests"]:
        if id in by_id:
            runs += [id] * _TRIAL["repeat"]
    items[:] = internals.items_in_order(runs, by_id)


@pytest.hookimpl(trylast=True)
def pytest_runtest_teardown() -> None:
    """Waits for the GPU, since a kernel's fault would otherwise show only in a later test."""
    fault = DRIVER.fault()
    if fault:
        pytest.fail(f"The GPU's context was left unusable: {fault}.", pytrace=False)


def _name(item: Any) -> str:
    """Returns an item's id, with the name of each secret variable in place of its value."""
    id: str = id_of(item, _TRIAL["root"])
    for name in _TRIAL["secrets"]:
        if os.environ.get(name):
            id = id.replace(os.environ[name], f"<{name}>")
    return id
