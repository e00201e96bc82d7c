"""The layouts that the formats share: the cells as a table, and a long list of tests as a few lines."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from benchgrid.axes import value_label
from benchgrid.findings.words import plural
from benchgrid.probe.protocol.ids import file_of, is_test
from benchgrid.results.model import CellResult, TestKey

Column = tuple[str, ...]
"""A column of the table: a label for each of the axes across the top."""


@dataclass(frozen=True)
class Pivot:
    """Cells laid out with the first axes down the side, and the last across the top."""

    columns: Sequence[Column]
    rows: dict[str, dict[Column, CellResult]]


def pivot(cells: Sequence[CellResult], most_columns: int) -> Pivot:
    """Lays cells out as a table, with up to half the axes across the top, as `most_columns` allows."""
    across = _axes_across(cells, most_columns)
    rows: dict[str, dict[Column, CellResult]] = defaultdict(dict)
    by_top_label: dict[Column, list[Column]] = defaultdict(list)
    for cell in cells:
        down = [axis for axis in cell.axes if axis not in across]
        run_number = cell.label.removeprefix(cell.name)  # Such as `@2`, where a merge shows runs apart.
        column = _labels(cell, across)
        rows["-".join(_labels(cell, down)) + run_number][column] = cell
        if column not in by_top_label[column[:1]]:
            by_top_label[column[:1]].append(column)
    columns = []
    for neighbours in by_top_label.values():
        columns += neighbours
    return Pivot(columns, rows)


def _axes_across(cells: Sequence[CellResult], most_columns: int) -> list[str]:
    shared = list(cells[0].axes)
    for cell in cells:
        shared = [axis for axis in shared if axis in cell.axes]
    half = (len(shared) + 1) // 2
    for count in range(half, 0, -1):
        axes = shared[-count:]
        if len({_labels(cell, axes) for cell in cells}) <= most_columns:
            return axes
    return []


def _labels(cell: CellResult, axes: Sequence[str]) -> tuple[str, ...]:
    return tuple(value_label(axis, cell.axes[axis]) for axis in axes)


class OutlineEntry(NamedTuple):
    """One line of an outline: a test, a function with several cases, or a class or a file with several tests."""

    name: str
    extent: str
    """Such as `200 cases`. It is empty for a single test."""
    first: TestKey


class Outline(NamedTuple):
    entries: Sequence[OutlineEntry]
    rest: str
    """What the entries leave out, such as `and 40 more in 7 files`."""


class _Part(NamedTuple):
    """The tests of one function, class or file."""

    name: str
    tests: list[TestKey]


def outline(tests: Sequence[TestKey], most: int) -> Outline:
    """Lists tests by name, function, class or file: the first of these that needs at most `most` entries."""
    is_one_file = len(_split(tests, file_of)) == 1
    has_suites = len({test.suite for test in tests}) > 1
    parts, noun = _finest_parts(tests, most, is_one_file)
    entries = [_entry(part, noun, has_suites) for part in parts[:most]]
    return Outline(entries, _describe_rest(parts[most:], is_one_file))


def _finest_parts(tests: Sequence[TestKey], most: int, is_one_file: bool) -> tuple[list[_Part], str]:
    """Splits tests into the smallest parts of which there are few enough. Also returns the noun for their tests."""
    if len(tests) <= most:
        return [_Part(test.id, [test]) for test in tests], "cases"
    functions = _split(tests, _function_of)
    if len(functions) <= most:
        return functions, "cases"
    classes = _split(tests, _class_of)
    if is_one_file:
        if 1 < len(classes) <= most:  # A single entry would name no test at all.
            return classes, "tests"
        return functions, "cases"
    if len(classes) <= most:
        return classes, "tests"
    return _split(tests, file_of), "tests"


def _entry(part: _Part, noun: str, has_suites: bool) -> OutlineEntry:
    first = part.tests[0]
    name, extent = first.id, []
    if len(part.tests) > 1:
        name = part.name
        extent.append(f"{len(part.tests):,} {noun}")
    if has_suites and first.suite != part.name:  # A command's id is the name of its suite.
        extent.append(f"suite {first.suite}")
    return OutlineEntry(name, ", ".join(extent), first)


def _describe_rest(parts: Sequence[_Part], is_one_file: bool) -> str:
    if not parts:
        return ""
    count = sum(len(part.tests) for part in parts)
    if is_one_file:
        return f"and {count:,} more in that file"
    if count > len(parts):
        return f"and {count:,} more in {plural(len(parts), 'file')}"
    return f"and {count:,} more"


def _split(tests: Sequence[TestKey], name_of: Callable[[str], str]) -> list[_Part]:
    """Splits tests by their suite and by a name that their id gives. The largest part comes first."""
    parts: dict[tuple[str, str], _Part] = {}
    for test in tests:
        name = name_of(test.id)
        parts.setdefault((test.suite, name), _Part(name, [])).tests.append(test)
    return sorted(parts.values(), key=lambda part: -len(part.tests))


def _function_of(id: str) -> str:
    """Returns an id without its parameters."""
    function, bracket, _ = id.partition("[")
    if not is_test(function):
        return id
    if bracket:
        return f"{function}[...]"
    return re.sub(r"\d+$", "...", function)  # absl numbers a function's cases in place of naming them.


def _class_of(id: str) -> str:
    """Returns the id of the class or the file that holds a test."""
    function = id.partition("[")[0]
    return function.rpartition("::")[0] or id
