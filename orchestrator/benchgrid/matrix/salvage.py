"""Keeps the valid part of a faulty matrix, so that later checks can still add their errors."""

import contextlib
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from pydantic import ValidationError

from benchgrid.matrix.fields import as_list, values_as_mapping
from benchgrid.matrix.model import ENTRY_LISTS, MatrixFile
from benchgrid.matrix.problems import Place

_REMOVED = object()


def salvage(tree: dict[str, Any]) -> MatrixFile:
    """Returns the matrix without the entries that fail validation."""
    tree = _expand_shorthands(tree)
    # A removal can leave the entry around it incomplete, which the next round removes.
    while True:
        tree = {"suites": {"none": "."}} | tree
        try:
            return MatrixFile.from_tree(tree)
        except ValidationError as error:
            tree = _remove_faults(tree, [details["loc"] for details in error.errors()], ())


def _expand_shorthands(tree: dict[str, Any]) -> dict[str, Any]:
    """Expands the shorthands in a tree, since pydantic locates errors in the full form."""
    tree = tree | {key: as_list(tree.get(key)) for key in ENTRY_LISTS}
    if isinstance(axes := tree.get("axes"), dict):
        tree["axes"] = dict(axes)
        for axis, values in axes.items():
            with contextlib.suppress(ValueError):
                tree["axes"][axis] = values_as_mapping(values)
    return tree


def _remove_faults(value: Any, faults: Sequence[Place], place: Place) -> Any:
    """Removes the innermost entry on the way to each fault. The entries of a list keep their positions."""
    if not faults:
        return value
    if place in faults:
        return _REMOVED
    within: dict[str | int, list[Place]] = defaultdict(list)
    for fault in faults:
        within[fault[len(place)]].append(fault)
    if isinstance(value, dict) and within.keys() <= value.keys():
        entries = {key: _remove_faults(inner, within[key], (*place, key)) for key, inner in value.items()}
        return {key: inner for key, inner in entries.items() if inner is not _REMOVED}
    if len(place) == 1 and place[0] in ENTRY_LISTS:
        blank: dict[str, Any] = {"test": []} if place == ("expect",) else {}
        items = (
            _remove_faults(item, within[position], (*place, position)) for position, item in enumerate(value)
        )
        return [blank if item is _REMOVED else item for item in items]
    return _REMOVED
