"""Finds known kinds of failure in a log. A signature is a hint, never a verdict."""

import functools
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files
from typing import Any, Self

import yaml

from benchgrid.errors import UsageError
from benchgrid.findings.attribution import CellResults
from benchgrid.probe.protocol.execution import FAILING, PASSING, Execution
from benchgrid.results.model import CellResult, Grid, Status, shape_of

_ESCAPES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_OUT_OF_MEMORY = re.compile(r"(?i)out.?of.?memory|\bOOM\b|RESOURCE.?EXHAUSTED")
_WINDOW = 2000
"""The most characters that a pattern sees at once, since its time may grow much faster than their number."""
_STEP = _WINDOW // 2
_SHOWN_BEFORE = 30
_SOURCE = re.compile(
    r"[\w.-]+/[\w.-]+(@[\w.-]+)?:[\w./+-]+"  # A file in a repository.
    r"|[\w.+-]+ in [\w.+-]+ \d[\w.]*"  # A file in one version of a package.
    r"|https://github\.com/[\w.-]+/[\w.-]+/(issues|pull)/\d+"
)


@dataclass(frozen=True)
class Signature:
    """A known kind of failure: the patterns that mark it in a log, its cause and its remedy."""

    id: str
    patterns: tuple[re.Pattern[str], ...]
    cause: str
    remedy: str
    with_context: tuple[tuple[re.Pattern[str], re.Pattern[str]], ...] = ()
    """Pairs of patterns. A line that matches the first counts only if the second is in the log too."""

    @classmethod
    def from_matrix(cls, entry: Mapping[str, Any]) -> Self:
        """Reads one of the user's own signatures, whose patterns are plain strings."""
        return cls(entry["id"], tuple(map(re.compile, entry["pattern"])), entry["cause"], entry["remedy"])

    @classmethod
    def from_built_in(cls, id: str, entry: Mapping[str, Any]) -> Self:
        """Reads an entry of signatures.yaml. Raises ValueError if a pattern does not name its source."""
        patterns, pairs = [], []
        for pattern in entry["patterns"]:
            if not _has_source(pattern):
                raise ValueError(
                    f"A pattern of the built-in signature {id} has no valid source: {pattern}. "
                    "The top of signatures.yaml lists the forms that a source can take."
                )
            if "with" in pattern:
                pairs.append((re.compile(pattern["line"]), re.compile(pattern["with"])))
            else:
                patterns.append(re.compile(pattern["line"]))
        return cls(id, tuple(patterns), entry["cause"], entry["remedy"], tuple(pairs))

    def lines_in(self, lines: Sequence[str], ignored_shapes: Collection[str] = ()) -> list[str]:
        """Returns the lines that match. Of a very long one, it returns the part that does."""
        patterns = list(self.patterns)
        for pattern, context in self.with_context:
            if any(search(context, line) for line in lines):
                patterns.append(pattern)
        columns: dict[str, int] = {}
        for pattern in patterns:
            for line in lines:
                match = search(pattern, line)
                if match and shape_of(line) not in ignored_shapes:
                    columns.setdefault(line, match.start())
        return [_excerpt(line, columns[line]) for line in lines if line in columns]


@dataclass(frozen=True)
class Match:
    """A signature that was found in a log, with the number of lines that matched."""

    id: str
    count: int
    line: str
    """The first line that matched, or the part of a very long one that did."""
    cause: str
    remedy: str


def _has_source(pattern: str | Mapping[str, Any]) -> bool:
    if isinstance(pattern, str) or not pattern.get("source"):
        return False
    sources = pattern["source"]
    if isinstance(sources, str):
        sources = [sources]
    return all(_SOURCE.fullmatch(source) for source in sources)


@functools.cache
def built_in() -> tuple[Signature, ...]:
    """Returns the signatures in signatures.yaml."""
    text = files(__package__).joinpath("signatures.yaml").read_bytes()
    entries = yaml.load(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader))
    return tuple(Signature.from_built_in(id, entry) for id, entry in entries.items())


def known(own: Iterable[Mapping[str, Any]] = ()) -> list[Signature]:
    """Returns the user's own signatures and then the built-in ones.

    One of the user's replaces any built-in one with the same id.
    """
    try:
        signatures = {entry["id"]: Signature.from_matrix(entry) for entry in own}
    except (KeyError, TypeError, re.error) as error:
        raise UsageError(
            f"a signature stored in run.json is damaged ({error}). Copy the run again."
        ) from error
    for signature in built_in():
        signatures.setdefault(signature.id, signature)
    return list(signatures.values())


def find(log: str, signatures: Iterable[Signature], ignored_shapes: Collection[str] = ()) -> list[Match]:
    """Returns a match for each signature that is found in a log.

    `ignored_shapes` holds the shapes of lines to ignore, which are known to appear when all is well.
    """
    lines = lines_of(log)
    matches = []
    for signature in signatures:
        found = signature.lines_in(lines, ignored_shapes)
        if found:
            matches.append(Match(signature.id, len(found), found[0], signature.cause, signature.remedy))
    return matches


def may_lack_gpu_memory(failure: Execution) -> bool:
    """Checks whether a failure reads like one that too little free memory on a GPU can cause."""
    text = f"{failure.message}\n{failure.details}\n{failure.output}"
    suspects = [signature for signature in built_in() if signature.id in ("gpu-memory", "cudnn-failed")]
    return bool(_OUT_OF_MEMORY.search(failure.message) or find(text, suspects))


def search(pattern: re.Pattern[str], line: str) -> re.Match[str] | None:
    """Searches a line of any length, in windows that overlap by half."""
    start = 0
    while len(line) - start > _WINDOW:
        match = pattern.search(line, start, start + _WINDOW)
        # `$` takes a window's end for the line's. So a match that runs into it is left to the next window.
        if match and (match.end() < start + _WINDOW or match.start() < start + _STEP):
            return match
        start += _STEP
    return pattern.search(line, start)


def _excerpt(line: str, column: int) -> str:
    """Returns a line, or if it is very long, the part of it from just before a column."""
    if len(line) <= _WINDOW or column <= _SHOWN_BEFORE:
        return line[:_WINDOW]
    start = column - _SHOWN_BEFORE
    return f"...{line[start : start + _WINDOW]}"


def lines_of(log: str) -> list[str]:
    """Splits a log into stripped lines, without terminal escapes."""
    return [line.strip() for line in _ESCAPES.sub("", log).splitlines()]


class Hints:
    """Finds the signatures of the failures in one grid. A line that passing runs also print is not blamed."""

    def __init__(self, grid: Grid) -> None:
        self._grid = grid
        self._known: list[Signature] = []
        # A green run does not pay for compiling the patterns.
        if any(cell.failing or cell.status is Status.ERROR for cell in grid.cells):
            self._known = known(grid.signatures)
        self._patterns: list[re.Pattern[str]] = []
        for signature in self._known:
            self._patterns += signature.patterns
            for pair in signature.with_context:
                self._patterns += pair
        # These are cached, since thousands of failures share most of their lines.
        self._is_candidate = functools.cache(self._matches_a_pattern)
        self._find = functools.cache(self._find_in)

    def for_cell(self, cell: CellResult) -> Sequence[Match]:
        """Returns the signatures that match a cell's error, if its status is `error`."""
        if cell.status is not Status.ERROR:
            return ()
        return self._find(cell.reason or "", frozenset())

    def for_test(self, suite: str, results: CellResults) -> Iterator[tuple[CellResult, Sequence[Match]]]:
        """Yields each cell where the test failed, with the signatures that match there."""
        passing_output = set()
        for cell, result in results:
            if result.outcome in PASSING:
                passing_output.add(result.output)
                passing_output.add(cell.preambles.get(suite, ""))
        ignored_shapes = frozenset(shape_of(line) for line in self._candidate_lines(passing_output))

        for cell, result in results:
            if result.outcome not in FAILING:
                continue
            lines = self._candidate_lines([result.message, _without_source(result.details), *result.notes])
            for line in self._candidate_lines([result.output, cell.preambles.get(suite, "")]):
                if shape_of(line) not in self._printed_by_passing_cells:
                    lines.append(line)
            yield cell, self._find("\n".join(lines), ignored_shapes)

    @functools.cached_property
    def _printed_by_passing_cells(self) -> set[str]:
        """The shapes of all the lines that passing cells printed, under any test.

        A warning that is given only once lands on whichever test comes first.
        """
        texts: set[str] = set()
        for cell in self._grid.cells:
            if cell.status is Status.PASSED:
                texts.update(cell.preambles.values())
                for results in cell.results.values():
                    texts.update(result.output for result in results.values())
        shapes = set()
        for text in texts:
            for line in lines_of(text):
                shapes.add(shape_of(line))
        return shapes

    def _candidate_lines(self, texts: Iterable[str]) -> list[str]:
        """Returns the lines that match any pattern at all."""
        candidates = []
        for text in texts:
            for line in lines_of(text):
                if self._is_candidate(line):
                    candidates.append(line)
        return candidates

    def _matches_a_pattern(self, line: str) -> bool:
        return any(search(pattern, line) for pattern in self._patterns)

    def _find_in(self, log: str, ignored_shapes: frozenset[str]) -> Sequence[Match]:
        return find(log, self._known, ignored_shapes)


def _without_source(details: str) -> str:
    """Drops the test's source from a traceback, since a message there may be one that the test only expects."""
    return "\n".join(line for line in details.splitlines() if not line.startswith(("    ", ">   ")))
