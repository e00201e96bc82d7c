"""Gives pytest's nodes their test ids."""

from __future__ import annotations

import functools
import os
import sys
from collections import Counter
from typing import TYPE_CHECKING, Any, Callable, Sequence, cast

import pytest

from .internals import items_in_order, path_of

if TYPE_CHECKING:
    from ..protocol.ids import TestId

_ROOT_IN_CONTAINERS = "/work/src"


def id_of(node: Any, root: str) -> TestId:
    """Returns pytest's node id. An installed module gets its path in site-packages, which pytest leaves out."""
    file = relative_path(path_of(node), root)
    start, colons, name = node.nodeid.partition("::")
    if not colons and isinstance(node, pytest.Item):
        # A conftest.py has renamed it, or the whole file is one test.
        colons = "::"
        name = node.name if file.endswith(start) else start
    return cast("TestId", file + colons + without_own_root(name, root))


def without_own_root(text: str, root: str) -> str:
    """Makes the path of a source file read the same in every copy of the sources."""
    return text.replace(root, _ROOT_IN_CONTAINERS)


def items_by_id(
    collected: Sequence[Any], kept: Sequence[Any], name: Callable[[Any], str]
) -> dict[TestId, Any]:
    """Returns the items that pytest has kept of those that it collected, in their order, each under its own id.

    Items that have one name are numbered in the order of their collection, so that no selection or
    reordering changes an id.
    """
    # A hook may have listed one item twice. It then becomes two items.
    distinct = items_in_order(map(id, kept), {id(item): item for item in kept})
    names: dict[int, str] = {}
    for item in [*collected, *distinct]:
        if id(item) not in names:
            names[id(item)] = name(item)
    _number_duplicates(names)
    return {cast("TestId", names[id(item)]): item for item in distinct}


def _number_duplicates(names: dict[int, str]) -> None:
    """Appends `[#2]`, `[#3]` and so on to each name that has come before."""
    taken = set(names.values())
    counts: Counter[str] = Counter()
    for key, name in names.items():
        counts[name] += 1
        if counts[name] > 1:
            while f"{name}[#{counts[name]}]" in taken:
                counts[name] += 1
            names[key] = f"{name}[#{counts[name]}]"


@functools.lru_cache(maxsize=None)
def relative_path(path: str, root: str) -> str:
    """Returns a path from the root of the sources, or for a file outside it, from its entry of sys.path."""
    homes = [entry for entry in sys.path if isinstance(entry, str) and entry]
    # site-packages comes first, and then the deepest folder.
    homes.sort(key=lambda entry: (not entry.endswith("-packages"), -len(entry)))
    for home in (root, *homes):
        if f"{path}/".startswith(f"{home}/"):
            return path[len(home) + 1 :] or "."
    return os.path.relpath(path, root)
