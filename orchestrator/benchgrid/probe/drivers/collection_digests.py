"""Sums up what a process has collected, so that a later process can be compared with it."""

from __future__ import annotations

from typing import Any, Callable, Mapping

from ..protocol.ids import TestId
from .selection import digest_of

_SIMPLE_TYPES = (bool, bytes, float, int, str, type(None))
_MOST_ITEMS = 10
_DEPTH = 3


def digests(items: Mapping[TestId, Any], clean: Callable[[str], str]) -> list[str]:
    """Returns the digests of `Collected`. `clean` takes from a text what may differ between processes."""
    parameters = {
        id: clean(_describe(item.callspec.params, _DEPTH))
        for id, item in items.items()
        if hasattr(item, "callspec")
    }
    pairs = (f"{id} {text}" for id, text in parameters.items())
    return [digest_of(items), digest_of(parameters.values()), digest_of(pairs)]


def _describe(value: Any, depth: int) -> str:
    """Describes plain data, and names the type of all else, whose own `repr` may be slow or do harm."""
    kind = type(value)
    if kind in _SIMPLE_TYPES:
        return ascii(value[:200] if kind in (bytes, str) else hex(value) if kind is int else value)
    if depth and kind is dict:
        return _describe(list(value.values()), depth)
    if depth and issubclass(kind, (list, tuple)):
        return f"({','.join(_describe(each, depth - 1) for each in value[:_MOST_ITEMS])})"
    return kind.__name__
