"""Finds the failure that the user means in the stored runs."""

import contextlib
import functools
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from benchgrid.errors import BenchgridError, UsageError, nearest
from benchgrid.investigate.history import History
from benchgrid.matrix.cell import Cell, Matrix, Suite
from benchgrid.matrix.overrides import with_overrides
from benchgrid.matrix.select import select
from benchgrid.probe.protocol.execution import FAILING, PASSING, Outcome
from benchgrid.probe.protocol.ids import TestId, is_beneath, is_test
from benchgrid.probe.protocol.patterns import names_test
from benchgrid.results.merge import load
from benchgrid.results.model import CellResult, Result, TestKey
from benchgrid.results.read import read_executions
from benchgrid.results.store import RunRequest, find_runs, newest_first, read_manifest

_MOST_RUNS = 20


class NoFailureError(UsageError):
    """This run does not have the failure, though another may."""


class RecordedPass(NamedTuple):
    """A cell and a suite of a run in which a test passed."""

    folder: Path
    record: CellResult
    suite: str


@dataclass(frozen=True)
class RecordedFailure:
    """A test that failed in a run, and all that the run recorded about it."""

    test: TestId
    cell: Cell
    suite: Suite
    folder: Path
    """The run's folder."""
    request: RunRequest
    record: CellResult
    result: Result
    matrix: Matrix
    """The matrix as that run had it, with what `--with` changed."""
    passes_in_run: Sequence[RecordedPass]
    failing_cells: Collection[str]

    @property
    def is_hunt(self) -> bool:
        """Whether the test passed in the run, and a failure is still to be found."""
        return self.result.outcome not in FAILING

    @functools.cached_property
    def passes(self) -> list[RecordedPass]:
        """Where the test has passed: in its own run first, and then in the other stored runs, the newest first."""
        others = [
            run for run in newest_first(self.matrix.folder / "results") if not run.samefile(self.folder)
        ]
        found = list(self.passes_in_run)
        for run in others[:_MOST_RUNS]:
            with contextlib.suppress(BenchgridError):  # A damaged run is no lead.
                found += _passes_of(self.test, run, load([run]).cells, self.matrix)
        return found

    @functools.cached_property
    def passing_cells(self) -> list[Cell]:
        """The other cells in which it passed, the nearest first. Those of other runs come after its own run's."""
        cells = {cell.name: cell for cell in self.matrix.cells if cell.name != self.cell.name}

        def remoteness(found: RecordedPass) -> tuple[bool, int, int]:
            apart = axes_apart(self.cell, cells[found.record.name])
            return found.folder != self.folder, len(apart), len(found.record.stand_ins)

        elsewhere = [
            found
            for found in self.passes
            if found.record.name in cells
            and (found.folder == self.folder or found.record.name not in self.failing_cells)
        ]
        return list(
            {
                found.record.name: cells[found.record.name] for found in sorted(elsewhere, key=remoteness)
            }.values()
        )

    @functools.cached_property
    def passing_suites(self) -> list[Suite]:
        """The other suites in which it passed."""
        names = {found.suite for found in self.passes} - {self.suite.name}
        suites = (
            suite for cell in (self.cell, *self.matrix.cells) for suite in cell.suites if suite.name in names
        )
        return list({suite.name: suite for suite in reversed(list(suites))}.values())[::-1]

    @property
    def passes_in_other_runs(self) -> list[RecordedPass]:
        """Its passes in this cell and suite of other runs."""
        here = (self.cell.name, self.suite.name)
        return [
            each
            for each in self.passes
            if each.folder != self.folder and (each.record.name, each.suite) == here
        ]

    @property
    def is_flaky(self) -> bool:
        """Whether it also passed in this cell and suite."""
        return 0 < self.result.failures < self.result.runs

    @property
    def is_pytest_test(self) -> bool:
        """Whether it is a test that pytest runs, and not a file's import, a phase, a script or a command."""
        return is_test(self.test)

    @property
    def has_xdist(self) -> bool:
        return "pytest-xdist" in self.record.observed.get("packages", {})

    @property
    def seconds_a_run(self) -> float:
        return max(self.result.duration / (self.result.runs or 1), 0.001)

    @functools.cached_property
    def history(self) -> History:
        return self.history_in(self.record)

    def history_in(self, record: CellResult) -> History:
        return History(self.suite.name, self.test, read_executions(record), self.suite.driver)


def find_test(typed: str, tests: Sequence[TestKey], failing: Sequence[TestKey]) -> TestKey:
    """Returns the test with an id, or the one that a part of an id fits. Failing tests are tried first."""
    for pool in (failing, tests):
        found = (
            [test for test in pool if test.id == typed]
            or [test for test in pool if names_test(typed, test.id)]
            or [test for test in pool if typed in test.id]
        )
        ids = list(dict.fromkeys(test.id for test in found))
        if len(ids) == 1:
            return found[0]
        if ids:
            listing = "".join(f"\n  {id}" for id in ids[:10])
            raise UsageError(f"{typed!r} fits {len(ids)} tests. Name one of them:{listing}")
    near = nearest(typed, [test.id for test in (failing or tests)[:5000]], count=5, cutoff=0)
    raise NoFailureError(
        f"the run has no test {typed!r}. The nearest are:" + "".join(f"\n  {id}" for id in near)
    )


def find_failure(
    matrix: Matrix, runs: Sequence[Path], typed: str, selectors: Sequence[str], *, hunts: bool = False
) -> RecordedFailure:
    """Returns the failure from the first run that has it, since the newest is often a try at one test by hand.

    A run with `--with` comes last, as it has probably shown an earlier answer. A hunt also starts from a pass.
    """
    errors = []
    for run in sorted(runs[:_MOST_RUNS], key=_has_overrides):
        try:
            return _failure_in(matrix, run, typed, selectors, hunts=hunts)
        except NoFailureError as error:
            errors.append(error)
    raise errors[0]


def _has_overrides(run: Path) -> bool:
    try:
        return any(read_manifest(each).request.overrides for each in find_runs(run)[:1])
    except BenchgridError:
        return False  # It is reported if its turn comes.


def axes_apart(one: Cell, other: Cell) -> list[str]:
    axes = dict.fromkeys([*one.axes, *other.axes, *one.values])
    return [axis for axis in axes if one.values.get(axis) != other.values.get(axis)]


def _failure_in(
    matrix: Matrix, folder: Path, typed: str, selectors: Sequence[str], *, hunts: bool
) -> RecordedFailure:
    grid, request = load([folder]), read_manifest(find_runs(folder)[0]).request
    selected_names = {cell.name for cell in select(matrix.cells, selectors)}
    matrix = with_overrides(matrix, request.overrides)
    cells = {cell.name: cell for cell in matrix.cells}
    records = [record for record in grid.cells if record.name in cells]
    selected = [record for record in records if record.name in selected_names]
    failing = [test for record in selected for test in record.where(FAILING)]
    test = find_test(typed, [test for record in records for test, _ in record.items()], failing)
    if test not in failing:
        # Where its file cannot be imported, that is what has failed.
        test = next((key for key in failing if key.suite == test.suite and is_beneath(test.id, key.id)), test)

    def with_outcome(outcomes: Collection[Outcome]) -> list[tuple[CellResult, Result]]:
        return [
            (each, result) for each in selected if (result := each.get(test)) and result.outcome in outcomes
        ]

    if not (starts := with_outcome(FAILING) or (with_outcome(PASSING) if hunts else [])):
        where = "those cells" if selectors else "any cell"
        advice = "Name another run with --run" + (
            "." if hunts else ", or look for a way to make it fail with --hunt."
        )
        raise NoFailureError(
            f"{test.id} did not {'run' if hunts else 'fail'} in {where} of {folder}. {advice}"
        )
    passes = _passes_of(TestId(test.id), folder, records, matrix)

    def difficulty(pair: tuple[CellResult, Result]) -> tuple[object, ...]:
        record, result = pair
        distances = (len(axes_apart(cells[record.name], cells[each.record.name])) for each in passes)
        return len(record.stand_ins), -result.failures / (result.runs or 1), min(distances, default=0)

    record, result = min(starts, key=difficulty)
    cell = cells[record.name]
    failing_cells = {each.name for each in records if (own := each.get(test)) and own.outcome in FAILING}
    return RecordedFailure(
        TestId(test.id),
        cell,
        _suite_of(cell, test.suite),
        folder,
        request,
        record,
        result,
        matrix,
        passes,
        failing_cells,
    )


def _passes_of(
    test: TestId, folder: Path, records: Sequence[CellResult], matrix: Matrix
) -> list[RecordedPass]:
    """Returns where a test passed in a run. A file or a folder has passed where tests were collected from it."""

    def has_passed(results: Mapping[str, Result]) -> bool:
        if test in results:
            return results[test].outcome in PASSING
        return not is_test(test) and any(is_test(id) and is_beneath(id, test) for id in results)

    names = {cell.name for cell in matrix.cells}
    return [
        RecordedPass(folder, record, suite)
        for record in records
        for suite, results in record.results.items()
        if record.is_true and record.name in names and has_passed(results)
    ]


def _suite_of(cell: Cell, name: str) -> Suite:
    for suite in cell.suites:
        if suite.name == name:
            return suite
    raise UsageError(f"the matrix no longer runs the suite {name!r} in {cell.name}. Run it again.")
