"""Condenses a run into a short record: each result's outcome and margin, and the conditions of each cell."""

import argparse
import base64
import json
import shlex
from array import array
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Self
from urllib.parse import parse_qsl, urlencode

from benchgrid.errors import UsageError
from benchgrid.factors.overrides import spelt
from benchgrid.files import digest
from benchgrid.history.catalog import ListedRun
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
"""The fields of a RunRecord that hold SuiteRecords."""

# pytest's arguments that only change what is printed, and those that only choose tests.
_DISPLAY_FLAGS = ("-q", "--quiet", "-v", "--verbose", "-s", "-l", "--showlocals", "--no-header")
_DISPLAY_OPTIONS = ("-r", "--tb", "--color", "--durations", "--durations-min")
_SELECTION_FLAGS = ("-x", "--exitfirst", "--lf", "--last-failed", "--ff", "--failed-first")
_SELECTION_OPTIONS = ("-k", "-m", "--maxfail", "--deselect", "--ignore", "--ignore-glob")


class TestNumbers:
    """Gives the tests of each suite the numbers 0, 1, 2 and so on, by which records refer to them."""

    def __init__(self) -> None:
        self.by_suite: dict[str, dict[str, int]] = {}

    def of(self, suite: str) -> dict[str, int]:
        return self.by_suite.setdefault(suite, {})

    def add(self, ids_by_suite: Mapping[str, Iterable[str]]) -> None:
        for suite, ids in ids_by_suite.items():
            numbers = self.of(suite)
            for id in ids:
                numbers.setdefault(id, len(numbers))

    def unknown(self, ids_by_suite: Mapping[str, Iterable[str]]) -> dict[str, list[str]]:
        """Returns the ids of each suite that have no number yet."""
        unknown = {}
        for suite, ids in ids_by_suite.items():
            numbers = self.of(suite)
            new_ids = [id for id in ids if id not in numbers]
            if new_ids:
                unknown[suite] = new_ids
        return unknown


NumberTests = Callable[[Mapping[str, Sequence[str]]], TestNumbers]
"""Gives a number to each of some suites' ids that has none, and returns all the numbers."""


class Conditions(NamedTuple):
    """All that is known to bear on a cell's outcomes. `sources`, `lock` and `settings` are digests."""

    sources: str | None
    lock: str | None
    settings: str | None
    arguments: str
    """The arguments for pytest that can change an outcome."""
    versions: str
    """The version of each package and native library, as a query string, which is quick to load and compare."""
    machine: str
    engine: str | None
    passed: str
    """`NAME=MARK` for each value of `pass_env` that is no credential, as far as the run recorded them."""
    machine_settings: str
    """The machine's settings and variables and the interpreter, as a query string."""
    shuffle: int | None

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
    order: str
    """A digest of the tests in the order in which they ran."""
    was_busy: bool
    values: dict[str, str]
    """The cell's value of each axis."""
    matrix_axes: list[str]
    """The axes that the names of its matrix's cells were made of."""

    @property
    def label(self) -> str:
        return f"{self.cell} ({self.variant})" if self.variant else self.cell

    def margins(self) -> "array[float]":
        return array("f", base64.b64decode(self.packed_margins))


@dataclass
class RunRecord:
    """What the history keeps of one run. After changing it or its parts, raise `_LAYOUT` in `index.py`."""

    suites: Sequence[SuiteRecord] = ()
    replaced: Sequence[SuiteRecord] = ()
    """The records of the attempts at a job that a later attempt has replaced."""
    all_suites: dict[str, list[str]] = field(default_factory=dict)
    """The suites of each cell that ran all that it has."""
    all_cells: Sequence[str] | None = None
    """The cells of the matrix, if the run selected every one."""
    unfinished: list[str] = field(default_factory=list)
    """The cells that are missing or in error."""
    damage: Sequence[str] = ()
    """A sentence on each part that was left out because it cannot be read."""
    is_readable: bool = True

    @property
    def commit(self) -> str | None:
        for record in self.suites:
            if record.commit:
                return record.commit
        return None

    @property
    def is_dirty(self) -> bool:
        return any(record.is_dirty for record in self.suites)

    def to_json(self) -> str:
        """Returns it as JSON. The versions are most of its size, so those that cells share are stored once."""
        fields = dict(vars(self))
        positions: dict[str, int] = {}
        for name in _LISTS_OF_SUITES:
            fields[name] = []
            for record in getattr(self, name):
                conditions = record.conditions._asdict()
                conditions["versions"] = positions.setdefault(conditions["versions"], len(positions))
                fields[name].append(vars(record) | {"conditions": conditions})
        return json.dumps([fields, list(positions)], separators=(",", ":"))

    @classmethod
    def from_json(cls, text: bytes) -> Self:
        fields, versions = json.loads(text)
        for name in _LISTS_OF_SUITES:
            records = []
            for stored in fields[name]:
                conditions = stored.pop("conditions")
                conditions["versions"] = versions[conditions["versions"]]
                records.append(SuiteRecord(conditions=Conditions(**conditions), **stored))
            fields[name] = records
        return cls(**fields)


def condense_run(run: ListedRun, number_tests: NumberTests) -> RunRecord:
    """Reads a run's journals, and returns its record. A folder that cannot be read is named in it, and left out."""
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


def _read_undamaged(folder: Path) -> StoredRun:
    """Reads a run's folder. Raises UsageError if a line of a journal is lost, since it may have held a failure."""
    run = read_run(folder)
    for cell in run.cells:
        file = cell.folders[0] / journal.FILE
        has_lost_a_line = journal.DAMAGED_LINE in (cell.reason or "")
        if has_lost_a_line or (cell.status is Status.MISSING and _is_garbage(file)):
            raise UsageError(f"{file} is damaged. Copy it again, or remove it.")
    return run


def _is_garbage(file: Path) -> bool:
    """Checks whether a journal has whole lines, of which none is an event."""
    return file.is_file() and b"\n" in file.read_bytes() and not any(journal.read_objects(file.parent))


def _condense_parts(parts: Sequence[StoredRun], damage: list[str], number_tests: NumberTests) -> RunRecord:
    grid = merge(parts)
    replaced = _replaced_attempts(parts, grid)
    number_tests(replaced.ids)
    numbers = number_tests(grid.ids)
    record = RunRecord(condense_grid(grid, numbers), condense_grid(replaced, numbers), damage=damage)
    for cell in grid.cells:
        if _ran_all_its_suites(cell):
            record.all_suites[cell.name] = list(cell.results)
        if cell.status in (Status.ERROR, Status.MISSING):
            record.unfinished.append(cell.label)
    if any(_selects_all_cells(manifest.request) for manifest in grid.manifests):
        record.all_cells = [cell.name for cell in grid.cells]
    return record


def _replaced_attempts(parts: Sequence[StoredRun], merged: Grid) -> Grid:
    """Returns the cells of the attempts that a merge has dropped for later ones, oldest first.

    They are kept because a job that fails, and passes when it is run again, is how a flaky test mostly shows in CI.
    """
    kept = {manifest.id for manifest in merged.manifests}
    # They go by their ids, since an attempt may have been unpacked twice.
    dropped = {part.manifest.id: part for part in parts if part.manifest.id not in kept}
    cells: list[CellResult] = []
    for attempt in sorted(dropped.values(), key=lambda part: (part.manifest.attempt, part.manifest.created)):
        cells += attempt.cells
    return Grid(cells)


def condense_grid(grid: Grid, numbers: TestNumbers) -> list[SuiteRecord]:
    records: list[SuiteRecord] = []
    axes = _axes_of_matrix(grid)
    for cell in grid.cells:
        records += _condense_cell(cell, numbers, axes)
    return records


def _axes_of_matrix(grid: Grid) -> list[str]:
    for manifest in grid.manifests:
        if manifest.axes:
            return manifest.axes
    # Some stored runs do not say, and an `include` may have given an axis to only some cells.
    axes: set[str] = set()
    for cell in grid.cells:
        axes.update(cell.axes)
    return sorted(axes)


def _condense_cell(cell: CellResult, numbers: TestNumbers, matrix_axes: list[str]) -> Iterator[SuiteRecord]:
    """Yields a record for each of a cell's suites."""
    conditions = _conditions(cell)
    for suite, results in cell.results.items():
        number_of = numbers.of(suite)
        letters = [ABSENT] * len(number_of)
        margins = [NO_MARGIN] * len(number_of)
        headlines = {}
        for id, result in results.items():
            letters[number_of[id]] = LETTERS[result.outcome]
            if result.margin is not None:
                margins[number_of[id]] = result.margin
            if result.outcome in FAILING:
                headlines[id] = headline(result.message)
        yield SuiteRecord(
            cell=cell.name,
            variant=_variant(cell),
            suite=suite,
            conditions=conditions,
            commit=_origin(cell, "commit"),
            is_dirty=bool(cell.origin.get("dirty")),
            repeat=cell.request.repeat,
            allow_failure=cell.allow_failure,
            is_whole=_is_whole(cell),
            letters="".join(letters),
            packed_margins=_packed(margins),
            headlines=headlines,
            order=digest(list(results))[:12],
            was_busy=cell.observed.get("machine", {}).get("load") == "busy",
            values=dict(cell.values),
            matrix_axes=matrix_axes,
        )


def _conditions(cell: CellResult) -> Conditions:
    machine = cell.machine
    if machine and cell.request.python:
        machine["interpreter"] = cell.request.python
    return Conditions(
        sources=_origin(cell, "sources"),
        lock=_origin(cell, "lock"),
        settings=_origin(cell, "settings"),
        arguments=arguments_that_matter(cell.request.pytest_args),
        versions=urlencode(sorted(versions_of(cell).items())),
        machine=cell.hardware,
        engine=cell.engine,
        passed=_origin(cell, "passed") or "",
        machine_settings=urlencode(sorted(machine.items())),
        shuffle=cell.request.shuffle,
    )


def _origin(cell: CellResult, name: str) -> str | None:
    """Returns one part of a cell's origin as text, if the run recorded it."""
    value = cell.origin.get(name)
    return str(value) if value else None


def _variant(cell: CellResult) -> str:
    parts = []
    if cell.stand_ins:
        parts.append(f"stand-in: {', '.join(cell.stand_ins)}")
    options = spelt(dict(sorted(cell.request.overrides.items())))
    if options:
        parts.append(shlex.join(options))
    if not cell.is_true:
        parts.append("not confirmed")
    return "; ".join(parts)


def _packed(margins: Sequence[float]) -> str:
    if max(margins, default=NO_MARGIN) >= 0:
        return base64.b64encode(array("f", margins)).decode()
    return ""


def _is_whole(cell: CellResult) -> bool:
    has_ended = cell.status in (Status.PASSED, Status.FAILED)
    return has_ended and not cell.request.failed and selects_all_tests(cell.request.pytest_args)


def _ran_all_its_suites(cell: CellResult) -> bool:
    is_ordinary = cell.label == cell.name and not _variant(cell)
    return is_ordinary and _is_whole(cell) and not cell.request.suites


def _selects_all_cells(request: RunRequest) -> bool:
    is_narrowed = request.selectors or request.suites or request.single or request.pairwise or request.failed
    return not is_narrowed and selects_all_tests(request.pytest_args)


def selects_all_tests(arguments: Sequence[str]) -> bool:
    """Checks whether no argument for pytest can have left a test out. An option of a plugin might."""
    return not _without(arguments, _DISPLAY_FLAGS, _DISPLAY_OPTIONS)


def arguments_that_matter(arguments: Sequence[str]) -> str:
    """Returns the arguments for pytest, except those that only choose tests or change what is printed."""
    kept = []
    may_be_a_value = False
    for word in _without(arguments, _DISPLAY_FLAGS + _SELECTION_FLAGS, _DISPLAY_OPTIONS + _SELECTION_OPTIONS):
        is_option = word.startswith("-")
        # A plain word names tests, unless it may be the value of the option before it.
        if is_option or may_be_a_value:
            kept.append(word)
        may_be_a_value = is_option and "=" not in word
    return " ".join(kept)


def _without(arguments: Sequence[str], flags: Sequence[str], options: Sequence[str]) -> Sequence[str]:
    """Returns the arguments without some flags, and without some options and their values."""
    if not arguments:
        return arguments
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    parser.add_argument(*flags, action="count")
    parser.add_argument(*options)
    try:
        _, others = parser.parse_known_args(arguments)
    except argparse.ArgumentError:
        return arguments
    return others
