"""The hooks that notice when a suite undoes one of its cell's claims, as a conftest.py can.

A test is free to choose its own precision or threads, in its body or by a fixture that it names. So the claims are
checked once pytest has collected the tests, and then before each test's own doing begins.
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
        self._unchecked_test: Any = None
        self._has_held: set[str] = set()
        self._undone: dict[str, str] = {}

    def pytest_collection_finish(self) -> None:
        for axis in list(self._claims):
            setting = next(self._contrary_settings(axis, with_pools=True), None)
            if setting:
                self._send(ClaimUndone(f"{axis}={self._claims.pop(axis)['value']}", setting))

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: Any) -> None:
        self._unchecked_test = item

    @pytest.hookimpl(tryfirst=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> None:
        item = self._unchecked_test
        if item and fixturedef.scope == "function" and fixturedef.argname in internals.named_fixtures(item):
            self._check_test()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_call(self) -> None:
        if self._unchecked_test:
            self._check_test()

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self) -> None:
        for axis, setting in self._undone.items():
            self._send(ClaimUndone(f"{axis}={self._claims[axis]['value']}", setting, axis in self._has_held))

    def _check_test(self) -> None:
        self._unchecked_test = None
        for axis in self._claims:
            setting = next(self._contrary_settings(axis, with_pools=False), None)
            if setting:
                self._undone.setdefault(axis, setting)
            else:
                self._has_held.add(axis)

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
