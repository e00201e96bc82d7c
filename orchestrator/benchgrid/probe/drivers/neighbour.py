"""The pytest plugin of the process that the instrument `beside` starts. It runs one test until its parent ends."""

from __future__ import annotations

import json
import os
import random
import select
import time
from typing import Any, Generator

import pytest

from ..protocol.ids import file_of
from ..protocol.requests import NEIGHBOUR_VARIABLE
from ..pytest_api import internals
from ..pytest_api.node_ids import id_of

_TASK = json.loads(os.environ.pop(NEIGHBOUR_VARIABLE))


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_cmdline_main(config: Any) -> Generator[None, Any, None]:
    if hasattr(config.option, "numprocesses"):
        config.option.numprocesses = 0
    yield


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: Any) -> None:
    internals.limit_conftests_as_without_settings(early_config, _TASK["root"])


@pytest.hookimpl(tryfirst=True)
def pytest_make_collect_report(collector: Any) -> Any:
    if internals.is_test_file(collector) and id_of(collector, _TASK["root"]) != file_of(_TASK["test"]):
        return internals.empty_collect_report(collector)
    return None


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_collection_modifyitems(items: list[Any]) -> Generator[None, Any, None]:
    wanted = [item for item in items if id_of(item, _TASK["root"]) == _TASK["test"]]
    yield
    items[:] = wanted[:1]


@pytest.hookimpl(tryfirst=True)
def pytest_runtestloop(session: Any) -> bool:
    """Runs the test again and again, until the parent writes to its pipe or closes it."""
    if not session.items:
        return True
    os.write(_TASK["ready"], b"1")
    pauses = random.Random(os.getpid())
    while not select.select([_TASK["stop"]], [], [], 0)[0]:
        item, started = internals.copy_item(session.items[0]), time.monotonic()
        session.config.hook.pytest_runtest_protocol(item=item, nextitem=None)
        # Two tests of one length would otherwise always meet at the same point.
        time.sleep(pauses.uniform(0, 0.5) * (time.monotonic() - started))
    return True
