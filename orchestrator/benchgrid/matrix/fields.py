"""The types of single fields in a matrix: each accepts what people type, and says what it wanted."""

import re
import shlex
from collections import Counter
from collections.abc import Callable
from datetime import date
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BeforeValidator, WithJsonSchema

from benchgrid.matrix.document import Null
from benchgrid.matrix.requirements import check_conda, check_index, check_pip

T = TypeVar("T")

# An editor reads the YAML with ordinary rules, so to the schema `12` is a number.
SCALAR = {"type": ["string", "number", "boolean"]}
SCALARS = {"anyOf": [SCALAR, {"type": ["array", "null"], "items": SCALAR}]}


def is_nothing(value: Any) -> bool:
    """Checks whether a YAML value is absent, `null` or `~`."""
    return value is None or isinstance(value, Null)


def as_list(value: Any) -> Any:
    """Returns a list as it is, and a single item as a list of one."""
    if is_nothing(value):
        return []
    if isinstance(value, list):
        return value
    return [value]


def as_mapping(value: Any) -> Any:
    return {} if is_nothing(value) else value


def as_optional(value: Any) -> Any:
    return None if is_nothing(value) else value


def values_as_mapping(value: Any) -> Any:
    """Converts an axis that is given as a list into a mapping from each value to its changes."""
    if isinstance(value, dict) and value:
        return value
    items = as_list(value or None)
    if not items:
        raise ValueError("this axis has no values. Give it some, or remove it.")
    names: list[str] = []
    changes = {}
    for item in items:
        if isinstance(item, str):
            item = {item: None}
        if not isinstance(item, dict) or len(item) != 1:
            raise ValueError("an axis is a list of values, or a mapping from each value to its changes.")
        names += item.keys()
        changes.update(item)
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise ValueError(f"{name!r} is listed twice, which would give two cells one name. Keep one.")
    return changes


def _rejoin_bounds(value: Any) -> Any:
    """Rejoins a requirement such as `[jax>=0.4,<0.5]`, which YAML splits at the comma."""
    items: list[Any] = []
    for item in as_list(value):
        if items and isinstance(items[-1], str) and isinstance(item, str) and re.match(r"[<>=!~]", item):
            items[-1] += f",{item}"
        else:
            items.append(item)
    return items


def _split_arguments(value: Any) -> Any:
    """Splits one string of arguments as a shell would."""
    if is_nothing(value) or not isinstance(value, str):
        return as_list(value)
    try:
        return shlex.split(value)
    except ValueError as error:
        raise ValueError(f"{value!r} has an unclosed quote. Close it, or use a list.") from error


def _matching(pattern: str, what: str) -> Callable[[str], str]:
    """Returns a check that text fits a pattern. `what` ends the sentence "... is not"."""

    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"{text!r} is not {what}.")
        return text

    return check


def _quantity(units: dict[str, float], what: str) -> Callable[[Any], float]:
    """Returns a parser of a number above 0 with one of these units."""

    def parse(text: Any) -> float:
        match = re.fullmatch(r"(\d{1,15}(?:\.\d+)?) *([a-z]*)", str(text).strip().lower())
        if not match or match[2] not in units or float(match[1]) <= 0:
            raise ValueError(f"{text!r} is not {what}.")
        return float(match[1]) * units[match[2]]

    return parse


def _size_units() -> dict[str, float]:
    """Returns the bytes in each unit. M, MB, Mi and MiB all mean a power of 1024, as M does in Docker."""
    units: dict[str, float] = {"": 1}
    for letter, size in (("m", 2**20), ("g", 2**30), ("t", 2**40)):
        for suffix in ("", "b", "i", "ib"):
            units[letter + suffix] = size
    return units


parse_seconds = _quantity({"": 1, "s": 1, "m": 60, "min": 60, "h": 3600}, "a time above 0, such as 300 or 5m")
parse_size = _quantity(_size_units(), "a size such as 512M or 4G")


def _as_variable_value(value: Any) -> Any:
    return "" if value is None else value


def _count(value: Any) -> int:
    if not isinstance(value, str) or not re.fullmatch(r"[1-9][0-9]{0,2}", value):
        raise ValueError("a count is a whole number from 1 to 999, such as 2.")
    return int(value)


def _shards(value: Any) -> int | str:
    try:
        return "auto" if value == "auto" else _count(value)
    except ValueError as error:
        raise ValueError(f"{error} It can also be `auto`.") from None


def _memory(text: Any) -> int:
    size = int(parse_size(text))
    if size < 64 * 2**20:
        raise ValueError(f"{text!r} is less than the least, 64M. Give a unit, as in 512M or 4G.")
    return size


def _date(text: Any) -> date:
    try:
        return date.fromisoformat(str(text))
    except ValueError as error:
        raise ValueError(f"{text!r} is not a date. Write it as YYYY-MM-DD.") from error


def _pattern(text: str) -> str:
    try:
        pattern = re.compile(text)
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"{text!r} is not a regular expression ({error}). Escape ( [ * with \\.") from error
    if pattern.search(""):
        raise ValueError(f"{text!r} matches every line. Give it some text to find.")
    return text


def _path(text: str) -> str:
    if not text or text.startswith("::") or not text.isprintable():
        raise ValueError(f"{text!r} is not a path.")
    path, colons, test = text.partition("::")
    return path.replace("\\", "/") + colons + test


def _command(text: str) -> str:
    if not text.strip():
        raise ValueError("this is empty. Give a shell command, such as `python -m unittest`.")
    return text


check_word = _matching(
    r"\w[\w.+-]{0,63}",
    "a usable name. Use up to 64 letters, digits and _ . + -, starting with a letter or digit",
)

Text = Annotated[str, WithJsonSchema(SCALAR)]
Word = Annotated[Text, AfterValidator(check_word)]
OneOrMore = Annotated[list[T], BeforeValidator(as_list), WithJsonSchema(SCALARS)]
Maybe = Annotated[T | None, BeforeValidator(as_optional)]
RelativePath = Annotated[str, AfterValidator(_path)]
InnerPath = Annotated[
    RelativePath,
    AfterValidator(_matching(r"(?!/)(?!(.*/)?\.\.(/|$))[^*?]+", "a file or folder beneath the matrix")),
]
Arguments = Annotated[list[str], BeforeValidator(_split_arguments), WithJsonSchema(SCALARS)]
Pip = Annotated[
    list[Annotated[str, AfterValidator(check_pip)]], BeforeValidator(_rejoin_bounds), WithJsonSchema(SCALARS)
]
Conda = Annotated[
    list[Annotated[str, AfterValidator(check_conda)]],
    BeforeValidator(_rejoin_bounds),
    WithJsonSchema(SCALARS),
]
AptPackage = Annotated[
    str,
    AfterValidator(_matching(r"[a-z0-9][a-z0-9+.-]+(=[A-Za-z0-9.+:~-]+)?", "the name of a Debian package")),
]
PackageName = Annotated[str, AfterValidator(_matching(r"[A-Za-z0-9][A-Za-z0-9_.-]*", "a package's name"))]
Module = Annotated[
    str, AfterValidator(_matching(r"\w+(\.\w+)*(::.+)?", "a module's name, such as numpy.fft"))
]
IndexName = Annotated[
    str, AfterValidator(_matching(r"[a-z][a-z0-9-]{0,39}", "an index's name. Use a-z, 0-9 and -"))
]
Variable = Annotated[str, AfterValidator(_matching(r"[A-Za-z_][A-Za-z0-9_]*", "a variable's name"))]
Env = Annotated[
    dict[Variable, Annotated[str, BeforeValidator(_as_variable_value)]],
    BeforeValidator(as_mapping),
    WithJsonSchema(
        {"type": ["object", "null"], "additionalProperties": {"anyOf": [SCALAR, {"type": "null"}]}}
    ),
]
ImageReference = Annotated[
    str, AfterValidator(_matching(r"[a-z0-9][A-Za-z0-9_.:/@-]*", "an image, such as ubuntu:24.04"))
]
Command = Annotated[Text, AfterValidator(_command)]
Pattern = Annotated[str, AfterValidator(_pattern)]
Url = Annotated[str, AfterValidator(check_index)]
Platform = Literal["linux-64", "linux-aarch64"]
Date = Annotated[date, BeforeValidator(_date)]
Count = Annotated[int, BeforeValidator(_count), WithJsonSchema({"type": ["integer", "string"], "minimum": 1})]
Shards = Annotated[
    int | Literal["auto"],
    BeforeValidator(_shards),
    WithJsonSchema({"type": ["integer", "string"], "minimum": 1}),
]
Seconds = Annotated[float, BeforeValidator(parse_seconds), WithJsonSchema({"type": ["number", "string"]})]
Memory = Annotated[int, BeforeValidator(_memory), WithJsonSchema({"type": ["integer", "string"]})]
Switch = Annotated[bool, WithJsonSchema({"type": ["boolean", "string"]})]
Condition = Annotated[
    dict[str, OneOrMore[str]],
    BeforeValidator(as_mapping),
    WithJsonSchema({"type": ["object", "null"], "additionalProperties": SCALARS}),
]
