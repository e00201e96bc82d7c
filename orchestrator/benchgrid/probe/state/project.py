"""The attributes of the project's modules, of their classes and of the objects that they hold, as slots."""

from __future__ import annotations

import functools
import sys
import threading
from types import ModuleType, SimpleNamespace
from typing import Any, Collection

from .slots import MISSING, Slot

_DEEPEST, _MOST_SLOTS = 3, 200_000
_CACHED_FUNCTION = type(functools.lru_cache(len))


class ProjectState:
    def __init__(self, root: str, packages: Collection[str]) -> None:
        """Reads the modules whose files lie beneath a root, or that belong to some installed packages."""
        self.slots: dict[str, Slot] = {}
        self._owners: dict[str, Any] = {}
        modules = {name: each for name, each in list(sys.modules.items()) if type(each) is ModuleType}
        self._modules = {
            name
            for name, module in modules.items()
            if str(vars(module).get("__file__")).startswith(f"{root}/") or name.partition(".")[0] in packages
        }
        # A test file often holds the library's objects too, under names that say less.
        for name in sorted(self._modules, key=lambda name: ("test" in name, name)):
            self._read(name, modules[name], _DEEPEST)

    def slot_for_absent(self, name: str) -> Slot | None:
        """Returns a slot for an attribute that did not exist, if its owner did."""
        path, _, attribute = name.rpartition(".")
        if path not in self._owners:
            return None
        return Slot(MISSING, functools.partial(_assign, self._owners[path], attribute))

    def _read(self, path: str, owner: Any, depth: int) -> None:
        self._owners[path] = owner
        for attribute, value in list(vars(owner).items()):
            kind, name = type(value), f"{path}.{attribute}"
            if str(attribute).startswith(("__", "_abc_")) or issubclass(kind, ModuleType):
                continue
            self.slots[name] = Slot(value, functools.partial(_assign, owner, attribute))
            if kind is _CACHED_FUNCTION:
                self.slots[f"{name}'s cache"] = Slot(value.cache_info().currsize, _clearing(value))
            elif depth > 1 and len(self.slots) < _MOST_SLOTS and self._has_own_state(value, path):
                self._read(name, value, depth - 1)

    def _has_own_state(self, value: Any, path: str) -> bool:
        kind = type(value)
        if issubclass(kind, type):
            return bool(value.__module__ == path)
        is_known = kind.__module__ in self._modules or issubclass(kind, (threading.local, SimpleNamespace))
        return is_known and (bool(kind.__dictoffset__) or issubclass(kind, threading.local))


def _clearing(function: Any) -> Any:
    return lambda _: function.cache_clear()


def _assign(owner: Any, attribute: str, value: Any) -> None:
    if value is MISSING:
        delattr(owner, attribute)
    elif vars(owner).get(attribute, MISSING) is not value:
        setattr(owner, attribute, value)
