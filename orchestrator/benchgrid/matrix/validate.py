"""Checks a parsed document against the models, and turns pydantic's errors into advice."""

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from benchgrid.axes import AXES, RESERVED_AXES
from benchgrid.errors import nearest, suggest
from benchgrid.matrix.document import Tree
from benchgrid.matrix.model import (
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
from benchgrid.matrix.salvage import salvage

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
        errors = error.errors()
    unknown = [details["loc"] for details in errors if details["type"] == "extra_forbidden"]
    for place in unknown:
        problems.error(place, _unknown_key(place))
        if intended := _intended_key(place):
            problems.faulty.add((*place[:-1], intended))
    for details in errors:
        if details["type"] not in ("extra_forbidden", "missing") or details["loc"] not in problems.faulty:
            problems.error(_place(details), _describe(details))
    return salvage(tree)


def _place(details: ErrorDetails) -> Place:
    """Returns the place of an error, naming a `pip` or `conda` item by its text.

    Its position may be wrong, since joining `>=1` and `<2` moves the items after them.
    """
    *outer, last = details["loc"]
    if isinstance(last, int) and outer[-1] in ("pip", "conda") and isinstance(details["input"], str):
        return (*outer, details["input"])
    return details["loc"]


def _describe(details: ErrorDetails) -> str:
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
    if (
        len(place) == 3
        and place[0] == "include"
        and isinstance(details["input"], list)
        and kind == "string_type"
    ):
        return f"{where} takes one value here. For several, write an entry for each."
    return f"{where} {_ADVICE.get(kind, details['msg'])}"


def _unknown_key(place: Place) -> str:
    key = str(place[-1])
    if len(place) == 1 and key in RESERVED_AXES:
        return f"{key!r} is reserved for a later version. Remove it."
    is_of_cells = len(place) == 1 or (place[0] == "axes" and not _is_in_index(place))
    if is_of_cells and key in SuiteEntry.model_fields:
        return f"unknown key {key!r} here. Put it on a suite."
    if place[0] == "suites" and key in ChangesEntry.model_fields:
        return f"{key!r} holds for whole cells. Put it at the top level, on a value or in an include."
    if key in MatrixFile.model_fields and not _intended_key(place):
        advice = (
            "Put it under `when`."
            if key in AXES and "when" in _valid_keys(place)
            else "It is a top-level key."
        )
        return f"unknown key {key!r} here. {advice}"
    return f"unknown key {key!r}. {suggest(_intended_key(place) or key, _valid_keys(place))}"


def _intended_key(place: Place) -> str | None:
    key, known = str(place[-1]), _valid_keys(place)
    return next(iter(nearest(_KEY_SYNONYMS.get(key, key), known)), None)


def _valid_keys(place: Place) -> list[str]:
    if _is_in_index(place):
        return list(IndexEntry.model_fields)
    return list((_ENTRIES[str(place[0])] if len(place) > 1 else MatrixFile).model_fields)


def _is_in_index(place: Place) -> bool:
    """Checks whether a place is a key of an index: at the top level, in an include, or on a value."""
    return place[-3:-2] == ("indexes",) and len(place) == {"axes": 6, "include": 5}.get(str(place[0]), 3)
