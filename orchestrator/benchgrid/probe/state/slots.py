"""A slot: one place that holds state, with its value at one moment."""

from __future__ import annotations

import re
import reprlib
from typing import Any, Callable

MISSING = object()
"""The value of an attribute that does not exist."""
_PLAIN = (type(None), bool, int, float, complex, str, bytes)
_CONTAINERS = (list, tuple, dict, set)
_DEEPEST, _MOST_ITEMS, _LONGEST_LITERAL = 3, 5000, 200


class Slot:
    def __init__(self, value: Any, assign: Callable[[Any], object]) -> None:
        self.value, self.assign = value, assign
        self._contents = _copy(value, _DEEPEST)

    def differs_from(self, other: Slot) -> bool:
        return not _is_same(self._contents, other._contents, _DEEPEST)

    def restore(self) -> None:
        """Puts the value back, with the contents that it had. Others may hold the same container."""
        value, contents = self.value, self._contents
        if value is not contents and isinstance(value, (dict, set)):
            value.clear()
            value.update(contents)
        elif value is not contents and (isinstance(value, list) or _is_array(value)):
            value[... if _is_array(value) else slice(None)] = contents
        self.assign(value)

    @property
    def literal(self) -> str | None:
        """Its value as a short literal of Python, if it is one, which means the same in another process."""
        if not _is_literal(self._contents):
            return None
        text = repr(self._contents)
        return text if len(text) <= _LONGEST_LITERAL else None

    @property
    def text(self) -> str | None:
        """Its value for a reader, or None if it is missing."""
        if self.value is MISSING:
            return None
        return self.literal or re.sub(r"( at)? 0x[0-9a-f]+", "", _SHORT.repr(self._contents))


_SHORT = reprlib.Repr()
_SHORT.maxother = _SHORT.maxstring = 80


def _is_array(value: Any) -> bool:
    return type(value).__name__ == "ndarray" and value.size <= _MOST_ITEMS and not value.dtype.hasobject


def _is_container(value: Any) -> bool:
    # `isinstance` would ask a lazy proxy for its class, and so load it.
    return issubclass(type(value), _CONTAINERS) and len(value) <= _MOST_ITEMS


def _copy(value: Any, depth: int) -> Any:
    """Copies containers and small arrays, and keeps every other object as it is."""
    if _is_array(value):
        return value.copy()
    if not depth or not _is_container(value):
        return value
    if isinstance(value, dict):
        return {key: _copy(item, depth - 1) for key, item in list(value.items())}
    if isinstance(value, list):
        return [_copy(item, depth - 1) for item in value]
    return set(value) if isinstance(value, set) else value


def _is_same(one: Any, other: Any, depth: int) -> bool:
    if one is other or type(one) is not type(other):
        return one is other
    if _is_array(one):
        return bool(one.shape == other.shape and one.tobytes() == other.tobytes())
    if type(one) in (*_PLAIN, set):
        return bool(one == other)
    if not depth or not _is_container(one) or len(one) != len(other):
        return False
    if isinstance(one, dict):
        return all(key in other and _is_same(item, other[key], depth - 1) for key, item in one.items())
    return all(_is_same(item, its, depth - 1) for item, its in zip(one, other))


def _is_literal(value: Any, depth: int = _DEEPEST) -> bool:
    if type(value) in _PLAIN:
        return bool(value == value) and value not in (float("inf"), float("-inf"))
    if not depth or type(value) not in _CONTAINERS or len(value) > 30:
        return False
    items = [*value, *value.values()] if isinstance(value, dict) else value
    return all(_is_literal(item, depth - 1) for item in items)
