"""Runs code when a module is imported, without importing it first."""

from __future__ import annotations

import importlib.util
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, Callable

Callback = Callable[[ModuleType], object]


def before_import(name: str, callback: Callback) -> None:
    """Calls back as a module begins to run, so also if it then crashes."""
    _watch(name, callback, is_early=True)


def after_import(name: str, callback: Callback) -> None:
    """Calls back once a module has run, which may be at once."""
    _watch(name, callback, is_early=False)


def _watch(name: str, callback: Callback, *, is_early: bool) -> None:
    if name in sys.modules:
        callback(sys.modules[name])
    else:
        sys.meta_path.insert(0, _Finder(name, callback, is_early))


class _Finder:
    """Lets the other finders find one module, and wraps the loader that they give it."""

    def __init__(self, name: str, callback: Callback, is_early: bool) -> None:
        self._name, self._callback, self._is_early = name, callback, is_early
        self._busy = self._done = False

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name != self._name or self._busy or self._done:
            return None
        self._busy = True  # The search below comes back to this finder.
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._busy = False
        if spec and spec.loader:
            spec.loader = _Loader(spec.loader, self._imported, self._is_early)  # type: ignore[assignment]
        return spec

    def _imported(self, module: ModuleType) -> None:
        self._done = True
        self._callback(module)


class _Loader:
    """Calls back around a module's own loader, and leaves no trace of itself on the module."""

    def __init__(self, loader: Any, callback: Callback, is_early: bool) -> None:
        self._loader, self._callback, self._is_early = loader, callback, is_early

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self._loader
        if module.__spec__:
            module.__spec__.loader = self._loader
        if self._is_early:
            self._callback(module)
        self._loader.exec_module(module)
        if not self._is_early:
            self._callback(module)
