"""Finds the failure that the user means in the stored runs."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from benchgrid.errors import UsageError, nearest
from benchgrid.investigate.history import History
from benchgrid.matrix.cell import Cell, Matrix, Suite
from benchgrid.matrix.select import select
from benchgrid.probe.protocol.execution import FAILING, PASSING
from benchgrid.probe.protocol.ids import TestId
from benchgrid.probe.protocol.patterns import names_test
from benchgrid.results.merge import load
from benchgrid.results.model import CellResult, Result, TestKey
from benchgrid.results.read import read_executions
from benchgrid.results.store import RunRequest, find_runs, read_manifest

_MOST_RUNS = 20


class NoFailureError(UsageError):
    """This run does not have the failure, though another may."""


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
    passing_cells: Sequence[Cell]
    """The other cells in which it passed, the nearest first."""
    passing_suites: Sequence[Suite]
    """The other suites in which it passed."""

    @property
    def is_flaky(self) -> bool:
        """Whether it also passed in this cell and suite."""
        return self.result.failures < self.result.runs

    @property
    def seconds_a_run(self) -> float:
        return max(self.result.duration / (self.result.runs or 1), 0.001)

    @functools.cached_property
    def history(self) -> History:
        return History(self.suite.name, self.test, read_executions(self.record), self.suite.driver)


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
    matrix: Matrix, runs: Sequence[Path], typed: str, selectors: Sequence[str]
) -> RecordedFailure:
    """Returns the failure from the first run that has it, since the newest is often a try at one test by hand."""
    errors = []
    for run in runs[:_MOST_RUNS]:
        try:
            return _failure_in(matrix, run, typed, selectors)
        except NoFailureError as error:
            errors.append(error)
    raise errors[0]


def axes_apart(one: Cell, other: Cell) -> list[str]:
    axes = dict.fromkeys([*one.axes, *other.axes, *one.values])
    return [axis for axis in axes if one.values.get(axis) != other.values.get(axis)]


def _failure_in(matrix: Matrix, folder: Path, typed: str, selectors: Sequence[str]) -> RecordedFailure:
    grid, request = load([folder]), read_manifest(find_runs(folder)[0]).request
    cells = {cell.name: cell for cell in matrix.cells}
    records = [record for record in grid.cells if record.name in cells]
    selected_names = {cell.name for cell in select(matrix.cells, selectors)}
    selected = [record for record in records if record.name in selected_names]
    failing = [test for record in selected for test in record.where(FAILING)]
    test = find_test(typed, [test for record in records for test, _ in record.items()], failing)

    failed = [
        (record, result) for record in selected if (result := record.get(test)) and result.outcome in FAILING
    ]
    if not failed:
        where = "those cells" if selectors else "any cell"
        raise NoFailureError(
            f"{test.id} did not fail in {where} of {folder}. "
            "Name another run with --run, or hunt a rare failure with `run --repeat`."
        )
    passes = [
        (record, suite)
        for record in records
        for suite, results in record.results.items()
        if record.is_true and test.id in results and results[test.id].outcome in PASSING
    ]

    def distance(one: CellResult, other: CellResult) -> int:
        return len(axes_apart(cells[one.name], cells[other.name]))

    def difficulty(pair: tuple[CellResult, Result]) -> tuple[object, ...]:
        record, result = pair
        to_nearest_pass = min((distance(record, other) for other, _ in passes), default=0)
        return len(record.stand_ins), -result.failures / (result.runs or 1), to_nearest_pass

    record, result = min(failed, key=difficulty)
    cell = cells[record.name]
    passes.sort(key=lambda pair: (distance(record, pair[0]), len(pair[0].stand_ins)))
    passing_cells = {other.name: cells[other.name] for other, _ in passes if other.name != cell.name}
    passing_suites = {
        name: suite
        for other, name in passes
        for suite in cells[other.name].suites
        if suite.name == name != test.suite
    }
    return RecordedFailure(
        TestId(test.id),
        cell,
        _suite_of(cell, test.suite),
        folder,
        request,
        record,
        result,
        list(passing_cells.values()),
        list(passing_suites.values()),
    )


def _suite_of(cell: Cell, name: str) -> Suite:
    for suite in cell.suites:
        if suite.name == name:
            return suite
    raise UsageError(f"the matrix no longer runs the suite {name!r} in {cell.name}. Run it again.")
