"""Sorts failures by their likely cause, from their messages and tracebacks alone.

Each failure has a few keys, and failures that share a key have one cause.
"""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass

from benchgrid.findings import messages, tracebacks
from benchgrid.findings.tracebacks import SourceLine, Traceback
from benchgrid.probe.protocol.execution import DEATHS
from benchgrid.probe.protocol.ids import file_of
from benchgrid.results.model import CellResult, Result, TestKey, shape_of

_TEST_CODE = re.compile(r"(?:^|[/_])(?:\w*test|tests|testing|asserts?)[/_.]")
_MOST_TEMPLATES = 20
"""With how many messages from one line a new one is compared. This keeps the time linear."""


@dataclass(frozen=True)
class FailureText:
    """What a failure's text says."""

    headline: str
    traceback: Traceback
    missing: str | None
    """The name that was not there, if that is the failure or its direct cause."""
    shape: tuple[str, ...]
    """Its headline and those of the exceptions before it, without their numbers."""

    @property
    def place(self) -> SourceLine | None:
        """Where it was raised."""
        return self.traceback.frames[-1] if self.traceback.frames else None

    @property
    def caller(self) -> SourceLine | None:
        """The innermost line of the project."""
        return next((frame for frame in reversed(self.traceback.frames) if not frame.is_installed), None)


@dataclass(frozen=True, slots=True)
class Failure:
    """One test's failure in one cell."""

    test: TestKey
    cell: CellResult
    result: Result
    reading: FailureText


def read_text(message: str, details: str) -> FailureText:
    headline, traceback = messages.gist(message), tracebacks.parse(details)
    missing = messages.missing_name(headline)
    for earlier in traceback.earlier:
        if missing or not earlier.is_direct_cause:
            break
        missing = messages.missing_name(earlier.headline)
    shape = tuple(map(messages.shape, [headline, *(earlier.headline for earlier in traceback.earlier)]))
    return FailureText(headline, traceback, missing, shape)


def by_cause(failures: Iterable[Failure]) -> list[list[Failure]]:
    """Returns the failures in groups that have one cause each. A group keeps the order that was given."""
    keys, parents = _Keys(), dict[Hashable, Hashable]()

    def root(key: Hashable) -> Hashable:
        while (parent := parents.setdefault(key, key)) != key:
            parents[key] = key = parents[parent]
        return key

    keyed = []
    for failure in failures:
        first, *others = keys.of(failure)
        for key in others:
            parents[root(key)] = root(first)
        keyed.append((first, failure))
    groups = defaultdict(list)
    for key, failure in keyed:
        groups[root(key)].append(failure)
    return list(groups.values())


class _Keys:
    def __init__(self) -> None:
        self._templates: dict[SourceLine, list[tuple[str, ...]]] = defaultdict(list)

    def of(self, failure: Failure) -> Iterator[Hashable]:
        reading, message = failure.reading, failure.result.message
        place, is_commonplace = reading.place, messages.is_commonplace(reading.headline)
        by_message = "message", failure.result.outcome in DEATHS, reading.shape
        is_comparison = messages.is_comparison(reading.headline)
        if reading.missing:
            yield "missing", reading.missing
        elif messages.quotes_output(message):
            yield "output", shape_of(message)
        elif not place:
            is_vague = (is_commonplace or is_comparison) and failure.result.details
            function = failure.test.id.partition("[")[0]
            yield (by_message, function) if is_vague or _says_nothing(message) else by_message
        elif is_comparison or (messages.is_assertion(reading.headline) and _is_test_code(place, failure)):
            yield "check", _lines_of_check(failure)
            # pytest's "where" names the call that gave the wrong value.
            if not is_commonplace or " where " in message:
                yield "check's message", message, reading.shape
        else:
            # A line's number differs between a library's releases, and its message mostly does not.
            where = place.file if place.is_installed and not is_commonplace else place
            earlier = tuple(messages.template(each.headline) for each in reading.traceback.earlier)
            yield "raised", where, self._first_alike(place, messages.template(reading.headline)), earlier
            # Two of the project's own `raise` statements are two causes, whatever they say.
            is_own = reading.traceback.ends_in_raise and not (
                place.is_installed or _is_test_code(place, failure)
            )
            if not is_commonplace and not is_own:
                yield by_message

    def _first_alike(self, place: SourceLine, template: tuple[str, ...]) -> tuple[str, ...]:
        known = self._templates[place]
        for other in known:
            if messages.are_alike(template, other):
                return other
        if len(known) < _MOST_TEMPLATES:
            known.append(template)
        return template


def _says_nothing(message: str) -> bool:
    return message.startswith("The process exited with status")


def _is_test_code(frame: SourceLine, failure: Failure) -> bool:
    return frame.file == file_of(failure.test.id) or bool(_TEST_CODE.search(frame.file))


def _lines_of_check(failure: Failure) -> tuple[SourceLine, ...]:
    """Returns the lines that say which of the tests' own checks failed.

    The line that raises is not enough, since a helper such as `assert_close` serves every test.
    """
    frames, file = failure.reading.traceback.frames, file_of(failure.test.id)
    in_project = [frame for frame in frames if not frame.is_installed] or list(frames)
    own = [frame for frame in in_project if frame.file == file]
    return (*own, in_project[-1]) if own else tuple(in_project)
