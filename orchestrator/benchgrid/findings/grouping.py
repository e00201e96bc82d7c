"""Groups the failures of a grid into findings: first by their likely cause, and then by the cells that have them.

The cause is judged from messages and tracebacks alone. Each failure has a few keys, and failures that share a
key, directly or through others, are taken to have one cause.
"""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from benchgrid.findings import messages
from benchgrid.findings.failures import Failure
from benchgrid.findings.tracebacks import TracebackLine
from benchgrid.probe.protocol.execution import DEATHS, Outcome
from benchgrid.probe.protocol.ids import file_of
from benchgrid.results.model import TestKey, shape_of

_TEST_CODE = re.compile(r"(?:^|[/_])(?:\w*test|tests|testing|asserts?)[/_.]")
_MOST_TEMPLATES = 20
"""With how many messages from one line a new one is compared. This keeps the time linear."""
_MOST_PATTERNS = 3
"""How many sets of cells one cause may have, before the rarer ones are shown together."""


@dataclass
class FailureGroup:
    """Failures that are shown together. Cells are given by their labels."""

    failures: list[Failure] = field(default_factory=list)
    failing: frozenset[str] = frozenset()
    passing: frozenset[str] = frozenset()
    """The cells where any of its tests passes."""
    is_loose: bool = False
    """Whether it joins failures that have only their message and their cells in common."""

    @property
    def tests(self) -> frozenset[TestKey]:
        return frozenset(failure.test for failure in self.failures)

    @property
    def is_scattered(self) -> bool:
        """Whether some of its tests pass in a cell where others fail."""
        return not self.failing.isdisjoint(self.passing)

    def agrees_with(self, other: "FailureGroup") -> bool:
        """Checks that neither group passes in a cell in which the other fails."""
        return self.failing.isdisjoint(other.passing) and other.failing.isdisjoint(self.passing)

    def absorb(self, other: "FailureGroup") -> None:
        self.failures += other.failures
        self.failing |= other.failing
        self.passing |= other.passing
        self.is_loose |= other.is_loose


def group_failures(
    failures: Sequence[Failure], passing: Mapping[TestKey, frozenset[str]]
) -> list[FailureGroup]:
    """Puts each failure in one group. `passing` has the cells where each test passes."""
    flaky_tests = {failure.test for failure in failures if failure.result.outcome is Outcome.FLAKY}
    flaky, steady = [], []
    for failure in failures:
        if failure.test in flaky_tests:
            flaky.append(failure)
        else:
            steady.append(failure)

    groups = []
    for of_one_cause in _split_by_cause(steady):
        groups += _join_by_cells(_split_by_test(of_one_cause, passing))
    groups = _join_by_symptom(groups)
    groups = _join_by_tests(groups)
    # A flaky test is never grouped with another, since each has a rate of its own.
    return groups + _split_by_test(flaky, passing)


# Telling causes apart.


def _split_by_cause(failures: Iterable[Failure]) -> list[list[Failure]]:
    """Returns the failures in lists that have one cause each. A list keeps the order that was given."""
    templates, linked = _Templates(), _LinkedKeys()
    keyed = []
    for failure in failures:
        first, *others = _keys_of(failure, templates)
        for key in others:
            linked.link(key, first)
        keyed.append((first, failure))
    by_root = defaultdict(list)
    for key, failure in keyed:
        by_root[linked.root(key)].append(failure)
    return list(by_root.values())


class _LinkedKeys:
    """A union-find structure: keys that are linked, directly or through others, have the same root."""

    def __init__(self) -> None:
        self._parents: dict[Hashable, Hashable] = {}

    def link(self, key: Hashable, other: Hashable) -> None:
        self._parents[self.root(key)] = self.root(other)

    def root(self, key: Hashable) -> Hashable:
        parent = self._parents.setdefault(key, key)
        while parent != key:
            grandparent = self._parents[parent]
            self._parents[key] = grandparent  # This keeps the paths short.
            key, parent = parent, grandparent
        return key


class _Templates:
    """The templates of the messages that each line has raised."""

    def __init__(self) -> None:
        self._by_line: dict[TracebackLine, list[tuple[str, ...]]] = defaultdict(list)

    def first_alike(self, line: TracebackLine, headline: str) -> tuple[str, ...]:
        """Returns the first template from a line that is like a message's, or else the message's own."""
        template, known = messages.template(headline), self._by_line[line]
        for other in known:
            if messages.are_alike(template, other):
                return other
        if len(known) < _MOST_TEMPLATES:
            known.append(template)
        return template


def _keys_of(failure: Failure, templates: _Templates) -> list[Hashable]:
    """Returns what a failure may share with others that have the same cause."""
    text, message = failure.text, failure.result.message
    if text.missing:
        return [("missing", text.missing)]
    if messages.quotes_output(message):
        return [("output", shape_of(message))]
    if not text.place:
        return _keys_without_traceback(failure)
    is_own_assertion = messages.is_assertion(text.headline) and _is_test_code(text.place, failure)
    if is_own_assertion or messages.is_comparison(text.headline):
        return _keys_of_check(failure)
    return _keys_of_exception(failure, text.place, templates)


def _message_key(failure: Failure) -> Hashable:
    return "message", failure.result.outcome in DEATHS, failure.text.shape


def _keys_without_traceback(failure: Failure) -> list[Hashable]:
    """There is only the message to go by. One that says little joins only the cases of one function."""
    headline, result = failure.text.headline, failure.result
    is_vague = result.details and (messages.is_commonplace(headline) or messages.is_comparison(headline))
    if is_vague or result.message.startswith("The process exited with status"):
        function = failure.test.id.partition("[")[0]
        return [(_message_key(failure), function)]
    return [_message_key(failure)]


def _keys_of_check(failure: Failure) -> list[Hashable]:
    """An assertion or a comparison is known by its lines, and by its whole message if that says enough."""
    text, message = failure.text, failure.result.message
    keys: list[Hashable] = [("check", _lines_of_check(failure))]
    # pytest's "where" names the call that gave the wrong value.
    if not messages.is_commonplace(text.headline) or " where " in message:
        keys.append(("check's message", message, text.shape))
    return keys


def _lines_of_check(failure: Failure) -> tuple[TracebackLine, ...]:
    """Returns the lines that say which of the tests' own checks failed.

    The line that raises is not enough, since a helper such as `assert_close` serves every test.
    """
    frames, file = failure.text.traceback.frames, file_of(failure.test.id)
    in_project = [frame for frame in frames if not frame.is_installed] or list(frames)
    in_test_file = [frame for frame in in_project if frame.file == file]
    if in_test_file:
        return (*in_test_file, in_project[-1])
    return tuple(in_project)


def _keys_of_exception(failure: Failure, place: TracebackLine, templates: _Templates) -> list[Hashable]:
    """An exception is known by where it was raised, and by its message alone if that says enough."""
    text = failure.text
    is_commonplace = messages.is_commonplace(text.headline)
    where: Hashable = place
    if place.is_installed and not is_commonplace:
        where = (
            place.file
        )  # A line's number differs between a library's releases, and its message mostly does not.
    earlier = tuple(messages.template(exception.headline) for exception in text.traceback.earlier)
    keys: list[Hashable] = [("raised", where, templates.first_alike(place, text.headline), earlier)]

    # Two of the project's own `raise` statements are two causes, whatever they say.
    is_own_raise = text.traceback.ends_in_raise and not (place.is_installed or _is_test_code(place, failure))
    if not is_commonplace and not is_own_raise:
        keys.append(_message_key(failure))
    return keys


def _is_test_code(line: TracebackLine, failure: Failure) -> bool:
    return line.file == file_of(failure.test.id) or bool(_TEST_CODE.search(line.file))


# Going by the cells.


def _split_by_test(
    failures: Iterable[Failure], passing: Mapping[TestKey, frozenset[str]]
) -> list[FailureGroup]:
    by_test = defaultdict(list)
    for failure in failures:
        by_test[failure.test].append(failure)
    groups = []
    for test, found in by_test.items():
        failing = frozenset(failure.cell.label for failure in found)
        groups.append(FailureGroup(found, failing, passing[test]))
    return groups


def _join_by_cells(tests: Sequence[FailureGroup]) -> list[FailureGroup]:
    """Joins the tests of one cause, except where one passes in a cell in which another fails."""
    patterns: dict[Hashable, FailureGroup] = defaultdict(FailureGroup)
    for test in tests:
        patterns[test.failing, test.passing].absorb(test)

    groups: list[FailureGroup] = []
    rest = FailureGroup()
    for pattern in sorted(patterns.values(), key=lambda pattern: -len(pattern.failures)):
        agreeing = [group for group in groups if group.agrees_with(pattern)]
        if agreeing:
            agreeing[0].absorb(pattern)
        elif len(groups) <= _MOST_PATTERNS:
            groups.append(pattern)
        else:
            rest.absorb(pattern)
    if len(groups) <= _MOST_PATTERNS:
        return groups

    # Numeric noise fails a different few of a test's cases in each cell. Only a common pattern is kept.
    common = []
    for group in groups:
        if len(group.tests) > max(1, len(tests) / 4):
            common.append(group)
        else:
            rest.absorb(group)
    return [*common, rest]


def _join_by_symptom(groups: Iterable[FailureGroup]) -> list[FailureGroup]:
    """Joins the groups that fail in the same words in the same cells, and pass elsewhere.

    That pattern is evidence of one cause, even where the message is commonplace and the lines differ.
    """
    joined: dict[Hashable, FailureGroup] = {}
    for group in groups:
        has_pattern = group.passing and not group.is_scattered
        if not has_pattern or any(failure.text.missing for failure in group.failures):
            joined[id(group)] = group
            continue
        key = group.failing, frozenset(_message_key(failure) for failure in group.failures)
        if key in joined:
            joined[key].absorb(group)
            joined[key].is_loose = True
        else:
            joined[key] = group
    return list(joined.values())


def _join_by_tests(groups: Iterable[FailureGroup]) -> list[FailureGroup]:
    """Joins the groups of the same tests, which may fail in other words in other cells, as under each framework."""
    joined: dict[frozenset[TestKey], FailureGroup] = defaultdict(FailureGroup)
    for group in groups:
        joined[group.tests].absorb(group)
    return list(joined.values())
