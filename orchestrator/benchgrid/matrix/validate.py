"""Checks a parsed document against the models, turns pydantic's errors into advice, and keeps what is valid."""

import contextlib
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from benchgrid.axes import AXES, RESERVED_AXES
from benchgrid.errors import nearest, suggest
from benchgrid.matrix.document import Tree
from benchgrid.matrix.fields import as_list, values_as_mapping
from benchgrid.matrix.model import (
    ENTRY_LISTS,
    ChangesEntry,
    ExpectEntry,
    IndexEntry,
    MatrixFile,
    ProjectEntry,
    RunnerEntry,
    SignatureEntry,
    SuiteEntry,
)
from benchgrid.matrix.problems import Place, Problems

_EXAMPLE = "`suites: {unit: tests}`"
_ENTRIES: dict[str, type[BaseModel]] = {
    "axes": ChangesEntry,
    "expect": ExpectEntry,
    "project": ProjectEntry,
    "runners": RunnerEntry,
    "signatures": SignatureEntry,
    "suites": SuiteEntry,
}
_ADVICE = {
    "bool_parsing": "must be true or false.",
    "bool_type": "must be true or false.",
    "dict_type": "must be a mapping of `key: value` entries.",
    "model_type": "must be a mapping of `key: value` entries.",
    "string_type": "must be one piece of text. If it holds a colon or a bracket, quote it.",
    "too_short": "is empty. Give it a value.",
}
_KEY_SYNONYMS = {"matrix": "axes", "strategy": "axes"}
_REMOVED = object()


def validate(tree: Tree, problems: Problems) -> MatrixFile:
    """Returns the valid part of a matrix, and records an error for each part that it leaves out.

    Later checks can then add their own errors.
    """
    if not isinstance(tree, dict):
        raise problems.fatal(1, f"a matrix is a mapping, with at least its suites: {_EXAMPLE}.")
    if isinstance(tree.get("version"), str) and tree["version"] != "1":
        message = f"this benchgrid reads `version: 1`, not {tree['version']!r}. Upgrade it, or correct this."
        raise problems.fatal(("version",), message)
    try:
        return MatrixFile.from_tree(tree)
    except ValidationError as error:
        _record_errors(error.errors(), problems)
    return _valid_part(tree)


def _record_errors(errors: Sequence[ErrorDetails], problems: Problems) -> None:
    # Unknown keys come first. One that is a misspelling explains why another key is missing.
    for details in errors:
        if details["type"] == "extra_forbidden":
            place = details["loc"]
            problems.error(place, _describe_unknown_key(place))
            intended = _intended_key(place)
            if intended:
                problems.faulty.add((*place[:-1], intended))
    for details in errors:
        is_explained = details["type"] in ("extra_forbidden", "missing") and details["loc"] in problems.faulty
        if not is_explained:
            problems.error(_place(details), _describe(details))


def _place(details: ErrorDetails) -> Place:
    """Returns the place of an error, naming a `pip` or `conda` item by its text.

    Its position may be wrong, since joining `>=1` and `<2` moves the items after them.
    """
    *outer, last = details["loc"]
    if isinstance(last, int) and outer[-1] in ("pip", "conda") and isinstance(details["input"], str):
        return (*outer, details["input"])
    return details["loc"]


def _describe(details: ErrorDetails) -> str:
    """Returns one of pydantic's errors as a sentence that says what to do."""
    place, kind = details["loc"], details["type"]
    keys = [step for step in place if isinstance(step, str) and step != "[key]"]
    where = ".".join(keys)
    if details["input"] is None and keys[-1] != "suites":
        return f"{where} has no value. Give it one, or remove it."
    if kind == "value_error":
        return f"{where}: {details['ctx']['error']}"
    if place == ("suites",):
        return f"a matrix needs `suites`, a mapping from each name to a path: {_EXAMPLE}."
    if kind == "missing":
        return f"{'.'.join(keys[:-1])} needs {keys[-1]!r}."
    if kind == "literal_error":
        return f"{where}: {details['input']!r} is not allowed. Use {details['ctx']['expected']}."
    if len(place) == 1 and place[0] in AXES:
        return f"{where} takes one value here. For several, move it under `axes`."
    is_key_of_include = len(place) == 3 and place[0] == "include"
    if is_key_of_include and kind == "string_type" and isinstance(details["input"], list):
        return f"{where} takes one value here. For several, write an entry for each."
    return f"{where} {_ADVICE.get(kind, details['msg'])}"


def _describe_unknown_key(place: Place) -> str:
    """Returns the error for an unknown key, with where it belongs or what it may be a misspelling of."""
    key = str(place[-1])
    if len(place) == 1 and key in RESERVED_AXES:
        return f"{key!r} is reserved for a later version. Remove it."
    is_of_cells = len(place) == 1 or (place[0] == "axes" and not _is_in_index(place))
    if is_of_cells and key in SuiteEntry.model_fields:
        return f"unknown key {key!r} here. Put it on a suite."
    if place[0] == "suites" and key in ChangesEntry.model_fields:
        return f"{key!r} holds for whole cells. Put it at the top level, on a value or in an include."
    intended, valid_keys = _intended_key(place), _valid_keys(place)
    if key in MatrixFile.model_fields and not intended:
        if key in AXES and "when" in valid_keys:
            return f"unknown key {key!r} here. Put it under `when`."
        return f"unknown key {key!r} here. It is a top-level key."
    return f"unknown key {key!r}. {suggest(intended or key, valid_keys)}"


def _intended_key(place: Place) -> str | None:
    """Returns the valid key that an unknown one is nearest to, if any is near."""
    key = str(place[-1])
    near = nearest(_KEY_SYNONYMS.get(key, key), _valid_keys(place))
    return near[0] if near else None


def _valid_keys(place: Place) -> list[str]:
    if len(place) == 1:
        return list(MatrixFile.model_fields)
    if _is_in_index(place):
        return list(IndexEntry.model_fields)
    return list(_ENTRIES[str(place[0])].model_fields)


def _is_in_index(place: Place) -> bool:
    """Checks whether a place is a key of an index: at the top level, in an include, or on a value."""
    match place:
        case ("indexes", _, _) | ("include", _, "indexes", _, _) | ("axes", _, _, "indexes", _, _):
            return True
    return False


def _valid_part(tree: dict[str, Any]) -> MatrixFile:
    """Returns the matrix without the entries that fail validation."""
    tree = _expand_shorthands(tree)
    # A removal can leave the entry around it incomplete, which the next round removes.
    while True:
        tree.setdefault("suites", {"none": "."})  # The model needs one.
        try:
            return MatrixFile.from_tree(tree)
        except ValidationError as error:
            faults = [details["loc"] for details in error.errors()]
            tree = _remove_faults(tree, faults, ())


def _expand_shorthands(tree: dict[str, Any]) -> dict[str, Any]:
    """Returns a tree with its shorthands written out, since pydantic locates errors in the full form."""
    expanded = dict(tree)
    for key in ENTRY_LISTS:
        expanded[key] = as_list(tree.get(key))
    if isinstance(tree.get("axes"), dict):
        expanded["axes"] = dict(tree["axes"])
        for axis, values in tree["axes"].items():
            with contextlib.suppress(ValueError):
                expanded["axes"][axis] = values_as_mapping(values)
    return expanded


def _remove_faults(value: Any, faults: Sequence[Place], place: Place) -> Any:
    """Returns a value without the innermost entry on the way to each fault, or _REMOVED if that is the value."""
    if not faults:
        return value
    if place in faults:
        return _REMOVED
    faults_by_step: dict[str | int, list[Place]] = defaultdict(list)
    for fault in faults:
        faults_by_step[fault[len(place)]].append(fault)

    # A fault at a key that the mapping lacks is a fault of the whole mapping.
    if isinstance(value, dict) and faults_by_step.keys() <= value.keys():
        mapping = {}
        for key, inner in value.items():
            kept = _remove_faults(inner, faults_by_step[key], (*place, key))
            if kept is not _REMOVED:
                mapping[key] = kept
        return mapping

    if len(place) == 1 and place[0] in ENTRY_LISTS:
        # A blank takes the place of a removed entry, so that later errors find the lines of the others.
        blank: dict[str, Any] = {"test": []} if place == ("expect",) else {}
        entries = []
        for position, entry in enumerate(value):
            kept = _remove_faults(entry, faults_by_step[position], (*place, position))
            entries.append(blank if kept is _REMOVED else kept)
        return entries
    return _REMOVED
