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

_METADATA_FOLDER = re.compile(r"([^-]+)-(.+)\.dist-info")


def hooks_for(request: SuiteRequest, send: Callable[[PluginEvent], None]) -> list[object]:
    """Returns the plugins that a request needs. Most need no check before each test, and pay for none."""
    hooks: list[object] = []
    if "packages" in request.claims:
        hooks.append(PackageHooks(send))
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
    """Notices a variable, a framework's switch or a thread pool that goes against the value of an axis."""

    def __init__(self, request: SuiteRequest, send: Callable[[PluginEvent], None]) -> None:
        self._claims, self._send = dict(request.claims), send
        self._framework = FRAMEWORKS.get(request.framework)
        self._named_fixtures: set[str] = set()
        self._choosing_fixtures: set[str] = set()
        """The fixtures by which tests have chosen another setting for themselves."""
        self._has_held: set[str] = set()
        """The axes whose claims have held for at least one test."""
        self._undone: dict[str, str] = {}
        """For each axis, the first contrary setting that a test ran with."""

    def pytest_collection_finish(self) -> None:
        for axis in list(self._claims):
            # Asking the thread pools is too slow to do before every test.
            setting = self._contrary_setting(axis) or self._contrary_pool(axis)
            if setting:
                claim = self._claims.pop(axis)
                self._send(ClaimUndone(f"{axis}={claim['value']}", setting))

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: Any) -> None:
        self._named_fixtures = internals.named_fixtures(item)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> Iterator[None]:
        is_in_test_file = ".py" in fixturedef.baseid
        if not is_in_test_file and fixturedef.argname not in self._named_fixtures:
            yield
            return
        before = self._undone_now()
        yield
        if self._undone_now() != before:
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
        undone = {}
        for axis in self._claims:
            setting = self._contrary_setting(axis)
            if setting:
                undone[axis] = setting
        return undone

    def _contrary_setting(self, axis: str) -> str | None:
        """Returns a variable, or else the framework's own switch, that goes against a claim."""
        claim = self._claims[axis]
        for name, wanted in claim["variables"].items():
            now = os.environ.get(name, "")
            if not _still_says(now, wanted):
                return f"{name}={now}" if now else f"{name} unset"
        if self._framework:
            # A test may have put a mock in the framework's place.
            with contextlib.suppress(Exception):
                switch = self._framework.switch_for(axis)
                if switch and switch.value != claim["value"]:
                    return switch.setting
        return None

    def _contrary_pool(self, axis: str) -> str | None:
        if axis != "threads":
            return None
        with contextlib.suppress(Exception):
            for pool in libraries.pools():
                if str(pool["threads"]) != self._claims[axis]["value"]:
                    return f"{pool['threads']} threads in {pool['library']}"
        return None


def _still_says(value: str, wanted: str) -> bool:
    """Checks whether a variable has all the wanted words, as a list of flags may have more. With none it is unset."""
    if not wanted:
        return not value
    return set(wanted.split()) <= set(value.split())


def _versions_on_path() -> dict[str, str]:
    """Returns the version of each package that would be imported, going by the names of their folders."""
    versions: dict[str, str] = {}
    for folder in sys.path:
        # Some packages put the copies that they bundle on the path. Those are as the lock has them.
        if "-packages/" in str(folder):
            continue
        try:
            entries = os.listdir(folder or ".")
        except OSError:
            continue
        for entry in entries:
            match = _METADATA_FOLDER.fullmatch(entry)
            if match:
                name = re.sub(r"[_.]+", "-", match[1]).lower()
                versions.setdefault(name, match[2])
    return versions
