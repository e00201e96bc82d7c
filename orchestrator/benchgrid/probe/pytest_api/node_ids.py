"""Gives pytest's nodes their test ids."""

from __future__ import annotations

import functools
import os
import sys
from typing import TYPE_CHECKING, Any, Iterable, cast

from .internals import path_of

if TYPE_CHECKING:
    from ..protocol.ids import TestId


def id_of(node: Any, root: str) -> TestId:
    """Returns pytest's node id. An installed module gets its path in site-packages, which pytest leaves out."""
    _, colons, rest = node.nodeid.partition("::")
    return cast("TestId", f"{relative_path(path_of(node), root)}{colons}{rest}")


def items_by_id(items: Iterable[Any], root: str) -> dict[TestId, Any]:
    """Returns the items in their order, by id. Of those that share an id, the first is kept."""
    by_id: dict[TestId, Any] = {}
    for item in items:
        by_id.setdefault(id_of(item, root), item)
    return by_id


@functools.lru_cache(maxsize=None)
def relative_path(path: str, root: str) -> str:
    """Returns a path from the root of the sources, or for a file outside it, from its entry of sys.path."""
    homes = [entry for entry in sys.path if entry and path.startswith(entry + os.sep)]
    homes.sort(key=lambda entry: (not entry.endswith("-packages"), -len(entry)))
    is_inside = (path + os.sep).startswith(root + os.sep)
    return os.path.relpath(path, root if is_inside or not homes else homes[0])
