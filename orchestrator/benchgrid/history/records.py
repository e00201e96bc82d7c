"""Condenses a run into a short record: each result's outcome and margin, and the conditions of each cell."""

import argparse
import base64
import json
import shlex
from array import array
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Self
from urllib.parse import parse_qsl, urlencode

from benchgrid.errors import UsageError
from benchgrid.history.catalog import ListedRun
from benchgrid.matrix.overrides import as_options
from benchgrid.probe.protocol.execution import FAILING
from benchgrid.results import journal, plan_file
from benchgrid.results.merge import collector_paused, merge
from benchgrid.results.model import LETTERS, CellResult, Grid, Status, headline, versions_of
from benchgrid.results.read import StoredRun, read_run
from benchgrid.results.store import RunRequest

ABSENT = " "
"""The letter for a test of which a run has no result."""
NO_MARGIN = -1.0
OUTCOMES = {letter: outcome for outcome, letter in LETTERS.items()}
_LISTS_OF_SUITES = ("suites", "replaced")


class TestNumbers:
    """Gives the tests of each suite the numbers 0, 1, 2 and so on, by which records refer to them."""

    def __init__(self) -> None:
        self.by_suite: dict[str, dict[str, int]] = {}

    def unknown(self, ids: Mapping[str, Iterable[str]]) -> dict[str, list[str]]:
        """Returns the ids of each suite that have no number yet."""
        found = {suite: [id for id in ids[suite] if id not in self.of(suite)] for suite in ids}
        return {suite: ids for suite, ids in found.items() if ids}

    def add(self, ids: Mapping[str, Iterable[str]]) -> None:
        for suite in ids:
            numbers = self.of(suite)
            for id in ids[suite]:
                numbers.setdefault(id, len(numbers))

    def of(self, suite: str) -> dict[str, int]:
        return self.by_suite.setdefault(suite, {})


class Conditions(NamedTuple):
    """All that is known to bear on a cell's outcomes. `sources`, `lock` and `settings` are digests."""

    sources: str | None
    lock: str | None
    settings: str | None
    arguments: str
    """Those given to pytest that can change an outcome."""
    versions: str
    """The version of each package and native library, as a query string, which is quick to load and compare."""
    machine: str
    engine: str | None
    passed: str = ""
    """`NAME=MARK` for each value of `pass_env` that is no credential. The first release did not record them."""

    def versions_by_name(self) -> dict[str, str]:
        return dict(parse_qsl(self.versions))


@dataclass
class SuiteRecord:
    """What one run found in one suite of one cell."""

    cell: str
    variant: str
    """What keeps it apart from the cell's ordinary results, such as a stand-in or `--with`. Mostly empty."""
    suite: str
    conditions: Conditions
    commit: str | None
    is_dirty: bool
    repeat: int
    allow_failure: bool
    is_whole: bool
    """Whether every test of the suite was to run, and the cell ran to its end."""
    letters: str
    """The letter of each test's outcome, at the test's number."""
    packed_margins: str
    """The margins likewise, as 32-bit floats in Base64. It is empty if no test has one."""
    headlines: dict[str, str]
    """The first line of each failure, by the test's id."""

    @property
    def label(self) -> str:
        return f"{self.cell} ({self.variant})" if self.variant else self.cell

    def margins(self) -> "array[float]":
        return array("f", base64.b64decode(self.packed_margins))


@dataclass
class RunRecord:
    suites: Sequence[SuiteRecord] = ()
    replaced: Sequence[SuiteRecord] = ()
    """Those of the attempts at a job that a later attempt has replaced."""
    all_suites: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The suites of each cell that ran all that it has."""
    all_cells: Sequence[str] | None = None
    """The cells of the matrix, if the run selected every one."""
    unfinished: Sequence[str] = ()
    """The cells that are missing or in error."""
    damage: Sequence[str] = ()
    """A sentence on each part that was left out because it cannot be read."""
    is_readable: bool = True

    @property
    def commit(self) -> str | None:
        return next(filter(None, (record.commit for record in self.suites)), None)

    def to_json(self) -> str:
        """Returns it as JSON. The versions are most of its size, so those that cells share are stored once."""
        places: dict[str, int] = {}

        def fields_of(record: SuiteRecord) -> dict[str, Any]:
            place = places.setdefault(record.conditions.versions, len(places))
            return vars(record) | {"conditions": record.conditions._asdict() | {"versions": place}}

        suites = {name: list(map(fields_of, vars(self)[name])) for name in _LISTS_OF_SUITES}
        return json.dumps([vars(self) | suites, list(places)], separators=(",", ":"))

    @classmethod
    def from_json(cls, text: bytes) -> Self:
        fields, versions = json.loads(text)

        def record_of(own: dict[str, Any]) -> SuiteRecord:
            conditions = own.pop("conditions")
            conditions["versions"] = versions[conditions["versions"]]
            return SuiteRecord(conditions=Conditions(**conditions), **own)

        return cls(**fields | {name: list(map(record_of, fields[name])) for name in _LISTS_OF_SUITES})


def pack_margins(margins: Iterable[float]) -> str:
    return base64.b64encode(array("f", margins)).decode()


NumberTests = Callable[[Mapping[str, Sequence[str]]], TestNumbers]
"""Returns numbers for all the given ids of each suite."""


def condense_run(run: ListedRun, number_tests: NumberTests) -> RunRecord:
    """Returns a run's record. A folder that cannot be read is named in it, and left out."""
    parts, damage = [], []
    with collector_paused():
        for folder in run.folders:
            try:
                parts.append(_read_undamaged(folder))
            except UsageError as error:
                damage.append(str(error))
        try:
            if not all(plan_file.is_plan(part.folder) for part in parts):
                return _condense_parts(parts, damage, number_tests)
        except (LookupError, TypeError, ValueError, AttributeError):
            damage.append(f"{run.folders[0]} is damaged. Copy it again, or remove it.")
    return RunRecord(damage=damage, is_readable=False)


def condense_cell(cell: CellResult, numbers: TestNumbers) -> Iterator[SuiteRecord]:
    """Yields a record for each of a cell's suites."""
    conditions, origin = _conditions(cell), cell.origin
    for suite, results in cell.results.items():
        number_of = numbers.of(suite)
        letters, margins = [ABSENT] * len(number_of), [NO_MARGIN] * len(number_of)
        for id, result in results.items():
            letters[number_of[id]] = LETTERS[result.outcome]
            if result.margin is not None:
                margins[number_of[id]] = result.margin
        yield SuiteRecord(
            cell=cell.name,
            variant=_variant(cell),
            suite=suite,
            conditions=conditions,
            commit=str(origin["commit"]) if origin.get("commit") else None,
            is_dirty=bool(origin.get("dirty")),
            repeat=cell.request.repeat,
            allow_failure=cell.allow_failure,
            is_whole=_is_whole(cell),
            letters="".join(letters),
            packed_margins=pack_margins(margins) if max(margins, default=NO_MARGIN) >= 0 else "",
            headlines={id: headline(each.message) for id, each in results.items() if each.outcome in FAILING},
        )


def _read_undamaged(folder: Path) -> StoredRun:
    """Reads a run's folder. Raises UsageError if a line of a journal is lost, since it may have held a failure."""
    run = read_run(folder)
    for cell in run.cells:
        file = cell.folders[0] / journal.FILE
        if journal.DAMAGED_LINE in (cell.reason or "") or (
            cell.status is Status.MISSING and _is_garbage(file)
        ):
            raise UsageError(f"{file} is damaged. Copy it again, or remove it.")
    return run


def _is_garbage(file: Path) -> bool:
    """Checks whether a journal has whole lines, of which none is an event."""
    return file.is_file() and b"\n" in file.read_bytes() and not any(journal.read_objects(file.parent))


def _condense_parts(parts: Sequence[StoredRun], damage: list[str], number_tests: NumberTests) -> RunRecord:
    grid = merge(parts)
    kept = {manifest.id for manifest in grid.manifests}
    # A job that fails, and passes when it is run again, is how a flaky test mostly shows in CI.
    replaced = {part.manifest.id: part for part in parts if part.manifest.id not in kept}
    attempts = sorted(replaced.values(), key=lambda part: (part.manifest.attempt, part.manifest.created))
    earlier = Grid([cell for attempt in attempts for cell in attempt.cells])
    number_tests(earlier.ids)
    numbers = number_tests(grid.ids)
    is_of_all_cells = any(_selects_all_cells(manifest.request) for manifest in grid.manifests)
    return RunRecord(
        suites=[record for cell in grid.cells for record in condense_cell(cell, numbers)],
        replaced=[record for cell in earlier.cells for record in condense_cell(cell, numbers)],
        all_suites={
            cell.name: list(cell.results)
            for cell in grid.cells
            if _is_whole(cell) and cell.label == cell.name and not (cell.request.suites or _variant(cell))
        },
        all_cells=[cell.name for cell in grid.cells] if is_of_all_cells else None,
        unfinished=[cell.label for cell in grid.cells if cell.status in (Status.ERROR, Status.MISSING)],
        damage=damage,
    )


def _is_whole(cell: CellResult) -> bool:
    has_ended = cell.status in (Status.PASSED, Status.FAILED)
    return has_ended and not cell.request.failed and selects_all(cell.request.pytest_args)


def _selects_all_cells(request: RunRequest) -> bool:
    is_narrowed = request.selectors or request.suites or request.single or request.pairwise or request.failed
    return not is_narrowed and selects_all(request.pytest_args)


def _variant(cell: CellResult) -> str:
    words = [
        f"stand-in: {', '.join(cell.stand_ins)}" if cell.stand_ins else "",
        shlex.join(as_options(dict(sorted(cell.request.overrides.items())))),
        "" if cell.is_true else "not confirmed",
    ]
    return "; ".join(filter(None, words))


def _conditions(cell: CellResult) -> Conditions:
    sources, lock, settings = (cell.origin.get(name) for name in ("sources", "lock", "settings"))
    return Conditions(
        sources=str(sources) if sources else None,
        lock=str(lock) if lock else None,
        settings=str(settings) if settings else None,
        arguments=changing_outcomes(cell.request.pytest_args),
        versions=urlencode(sorted(versions_of(cell).items())),
        machine=cell.hardware,
        engine=cell.engine,
        passed=str(cell.origin.get("passed") or ""),
    )


_DISPLAY_FLAGS = ("-q", "--quiet", "-v", "--verbose", "-s", "-l", "--showlocals", "--no-header")
_DISPLAY_OPTIONS = ("-r", "--tb", "--color", "--durations", "--durations-min")
_SELECTION_FLAGS = ("-x", "--exitfirst", "--lf", "--last-failed", "--ff", "--failed-first")
_SELECTION_OPTIONS = ("-k", "-m", "--maxfail", "--deselect", "--ignore", "--ignore-glob")


def changing_outcomes(arguments: Sequence[str]) -> str:
    """Returns the arguments that are not known only to choose tests or to change what is printed."""
    rest = _without(arguments, _DISPLAY_FLAGS + _SELECTION_FLAGS, _DISPLAY_OPTIONS + _SELECTION_OPTIONS)
    # A plain word names tests, unless it may be the value of the option before it.
    return " ".join(
        word
        for before, word in zip(["", *rest], rest, strict=False)
        if word.startswith("-") or (before.startswith("-") and "=" not in before)
    )


def selects_all(arguments: Sequence[str]) -> bool:
    """Checks whether no argument can have left a test out. A plugin's option might."""
    return not _without(arguments, _DISPLAY_FLAGS, _DISPLAY_OPTIONS)


def _without(arguments: Sequence[str], flags: Sequence[str], options: Sequence[str]) -> Sequence[str]:
    if not arguments:
        return arguments
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    parser.add_argument(*flags, action="count")
    parser.add_argument(*options)
    try:
        return parser.parse_known_args(arguments)[1]
    except argparse.ArgumentError:
        return arguments
