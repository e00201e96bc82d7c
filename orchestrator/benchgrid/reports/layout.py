"""Sums up a list of tests in a few lines, so that its extent shows at a glance."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from benchgrid.findings.words import plural
from benchgrid.probe.protocol.ids import file_of, is_test
from benchgrid.results.model import TestKey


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


def outline(tests: Sequence[TestKey], most: int) -> Outline:
    """Lists tests by name, function, class or file: the first of these that needs at most `most` entries."""
    parts, noun = [(test.id, [test]) for test in tests], "cases"
    is_one_file = len({(test.suite, file_of(test.id)) for test in tests}) == 1
    if len(parts) > most:
        parts = _split(tests, _function_of)
    if len(parts) > most:
        classes = _split(tests, lambda id: id.partition("[")[0].rpartition("::")[0] or id)
        if not is_one_file:
            parts, noun = classes if len(classes) <= most else _split(tests, file_of), "tests"
        elif 1 < len(classes) <= most:  # A single entry would name no test at all.
            parts, noun = classes, "tests"
    has_suites = len({test.suite for test in tests}) > 1
    entries = []
    for name, found in parts[:most]:
        extent = [f"{len(found):,} {noun}"] if len(found) > 1 else []
        if has_suites and found[0].suite != name:
            extent.append(f"suite {found[0].suite}")
        entries.append(OutlineEntry(name if len(found) > 1 else found[0].id, ", ".join(extent), found[0]))
    left = [test for _, found in parts[most:] for test in found]
    rest = f"and {len(left):,} more" if left else ""
    if left and is_one_file:
        rest += " in that file"
    elif len(left) > len(parts) - most > 0:
        rest += f" in {plural(len(parts) - most, 'file')}"
    return Outline(entries, rest)


def _split(tests: Sequence[TestKey], name_of: Callable[[str], str]) -> list[tuple[str, list[TestKey]]]:
    parts = defaultdict(list)
    for test in tests:
        parts[test.suite, name_of(test.id)].append(test)
    return sorted(((name, found) for (_, name), found in parts.items()), key=lambda part: -len(part[1]))


def _function_of(id: str) -> str:
    """Returns an id without its parameters. absl numbers a function's cases in place of naming them."""
    function, bracket, _ = id.partition("[")
    if not is_test(function):
        return id
    return f"{function}[...]" if bracket else re.sub(r"\d+$", "...", function)
