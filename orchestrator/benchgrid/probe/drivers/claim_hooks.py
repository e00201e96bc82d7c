"""The hooks that notice when a suite undoes one of its cell's claims, as a conftest.py can.

A test is free to choose its own precision or threads, in its body, or by a fixture that it names or that its file
defines. So the claims are checked once pytest has collected the tests, and then before the body of each other test.
"""

from __future__ import annotations

import contextlib
import os
import re
import sys
from typing import Any, Callable, Iterator

import pytest

from .. import libraries
from ..frameworks import FRAMEWORKS
from ..protocol.events import ClaimUndone, PluginEvent
from ..protocol.requests import SuiteRequest
from ..pytest_api import internals


def hooks_for(request: SuiteRequest, send: Callable[[PluginEvent], None]) -> list[object]:
    """Returns the plugins that a request needs. Most need no check before each test, and pay for none."""
    hooks: list[object] = [PackageHooks(send)] if "packages" in request.claims else []
    if request.claims.keys() - {"packages"}:
        hooks.append(SettingHooks(request, send))
    return hooks


class PackageHooks:
    """Notices a package that is replaced before any test has run. What a test installs is that test's business."""

    def __init__(self, send: Callable[[PluginEvent], None]) -> None:
        self._send, self._before = send, _versions_on_path()

    def pytest_collection_finish(self) -> None:
        now = _versions_on_path()
        for name, version in self._before.items():
            if now.get(name) != version:
                self._send(ClaimUndone(f"{name} {version}", f"{name} {now.get(name, 'removed')}"))


class SettingHooks:
    def __init__(self, request: SuiteRequest, send: Callable[[PluginEvent], None]) -> None:
        self._claims, self._send = dict(request.claims), send
        self._framework = FRAMEWORKS.get(request.framework)
        self._named_fixtures: set[str] = set()
        self._choosing_fixtures: set[str] = set()
        """The fixtures by which tests have chosen another setting for themselves."""
        self._has_held: set[str] = set()
        self._undone: dict[str, str] = {}

    def pytest_collection_finish(self) -> None:
        for axis in list(self._claims):
            setting = next(self._contrary_settings(axis, with_pools=True), None)
            if setting:
                self._send(ClaimUndone(f"{axis}={self._claims.pop(axis)['value']}", setting))

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: Any) -> None:
        self._named_fixtures = internals.named_fixtures(item)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> Iterator[None]:
        is_in_test_file = ".py" in fixturedef.baseid
        is_own = is_in_test_file or fixturedef.argname in self._named_fixtures
        before = self._undone_now() if is_own else {}
        yield
        if is_own and self._undone_now() != before:
            self._choosing_fixtures.add(fixturedef.argname)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_call(self, item: Any) -> None:
        if self._choosing_fixtures.isdisjoint(getattr(item, "fixturenames", ())):
            undone = self._undone_now()
            self._undone = {**undone, **self._undone}
            self._has_held |= self._claims.keys() - undone.keys()

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self) -> None:
        for axis, setting in self._undone.items():
            self._send(ClaimUndone(f"{axis}={self._claims[axis]['value']}", setting, axis in self._has_held))

    def _undone_now(self) -> dict[str, str]:
        """Returns a contrary setting for each axis that has one."""
        undone: dict[str, str] = {}
        for axis in self._claims:
            for setting in self._contrary_settings(axis, with_pools=False):
                undone.setdefault(axis, setting)
        return undone

    def _contrary_settings(self, axis: str, with_pools: bool) -> Iterator[str]:
        """Yields each setting that goes against a claim. Asking the thread pools is too slow for every test."""
        claim = self._claims[axis]
        for name, wanted in claim["variables"].items():
            now = os.environ.get(name, "")
            if not set(wanted.split()) <= set(now.split()) or (now and not wanted):
                yield f"{name}={now}" if now else f"{name} unset"
        # A test may have put a mock in the framework's place.
        with contextlib.suppress(Exception):
            switch = self._framework and self._framework.switch_for(axis)
            if switch and switch.value != claim["value"]:
                yield switch.setting
            for pool in libraries.pools() if axis == "threads" and with_pools else ():
                if str(pool["threads"]) != claim["value"]:
                    yield f"{pool['threads']} threads in {pool['library']}"


def _versions_on_path() -> dict[str, str]:
    """Returns the version of each package that would be imported, going by the names of their folders."""
    versions: dict[str, str] = {}
    for folder in sys.path:
        # Some packages put the copies that they bundle on the path. Those are as the lock has them.
        if "-packages/" not in str(folder):
            with contextlib.suppress(OSError):
                for match in map(re.compile(r"([^-]+)-(.+)\.dist-info").fullmatch, os.listdir(folder or ".")):
                    if match:
                        versions.setdefault(re.sub(r"[_.]+", "-", match[1]).lower(), match[2])
    return versions
