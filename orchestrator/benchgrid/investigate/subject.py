"""The test under investigation, and what a run recorded about it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from benchgrid.errors import UsageError, nearest
from benchgrid.matrix.cell import Cell, Matrix, Suite
from benchgrid.matrix.select import select
from benchgrid.results.merge import load
from benchgrid.results.model import DEATHS, FAILING, PASSING, CellResult, Result, TestKey
from benchgrid.results.read import is_test
from benchgrid.results.store import RunRequest, find_runs, read_manifest

_MOST_RUNS = 20


class NoFailureError(UsageError):
    """This run does not have the failure, though another may."""


@dataclass(frozen=True)
class Subject:
    test: TestKey
    cell: Cell
    """Where it failed."""
    folder: Path
    request: RunRequest
    record: CellResult
    result: Result
    passing: Sequence[Cell]
    """Where it passed, the nearest first."""

    @property
    def suite(self) -> Suite:
        return suite_of(self.cell, self.test.suite)

    @property
    def predecessors(self) -> list[str]:
        """The tests that ran before it in its process, in order."""
        results = self.record.results[self.test.suite]
        ids = list(results)
        before = ids[: ids.index(self.test.id)]
        return [id for id in before if "::" in id and results[id].process == self.result.process]

    @property
    def files(self) -> list[str]:
        """pytest imports them all before it runs any test."""
        results = self.record.results[self.test.suite]
        ids = [id for id, result in results.items() if "::" in id or result.outcome not in DEATHS]
        return [file for file in dict.fromkeys(map(file_of, ids)) if not file.startswith("(")]


def file_of(id: str) -> str:
    return id.partition("::")[0]


def suite_of(cell: Cell, name: str) -> Suite:
    found = [suite for suite in cell.suites if suite.name == name]
    if not found:
        raise UsageError(f"the matrix no longer runs the suite {name!r} in {cell.name}. Run it again.")
    return found[0]


def find_test(typed: str, tests: Sequence[TestKey], failing: Sequence[TestKey]) -> TestKey:
    """By its id, or any whole part of it that fits one failing test."""
    for pool in (failing, tests):
        found = [test for test in pool if test.id == typed] or [
            test for test in pool if is_test(typed, test.id)
        ]
        found = list(dict.fromkeys(found or [test for test in pool if typed in test.id]))
        if len({test.id for test in found}) == 1:
            return found[0]
        if found:
            listing = "".join(f"\n  {test.id}" for test in found[:10])
            raise UsageError(f"{typed!r} fits {len(found)} tests. Name one of them:{listing}")
    near = nearest(typed, [test.id for test in (failing or tests)[:5000]], count=5, cutoff=0)
    raise NoFailureError(
        f"the run has no test {typed!r}. The nearest are:" + "".join(f"\n  {id}" for id in near)
    )


def from_runs(matrix: Matrix, runs: Sequence[Path], typed: str, selectors: Sequence[str]) -> Subject:
    """From the first in which it failed, since the newest is often a try at one test by hand."""
    errors = []
    for run in runs[:_MOST_RUNS]:
        try:
            return from_run(matrix, run, typed, selectors)
        except NoFailureError as error:
            errors.append(error)
    raise errors[0]


def from_run(matrix: Matrix, folder: Path, typed: str, selectors: Sequence[str]) -> Subject:
    grid, request = load([folder]), read_manifest(find_runs(folder)[0]).request
    cells = {cell.name: cell for cell in matrix.cells}
    chosen = {cell.name for cell in select(matrix.cells, selectors)}
    records = [record for record in grid.cells if record.name in cells]
    failing = [test for record in records if record.name in chosen for test in record.where(FAILING)]
    test = find_test(typed, [test for record in records for test, _ in record.items()], failing)

    results = [(record, result) for record in records if (result := record.get(test))]
    failed = [
        (record, result) for record, result in results if result.outcome in FAILING and record.name in chosen
    ]
    if not failed:
        where = "those cells" if selectors else "any cell"
        raise NoFailureError(
            f"{test.id} did not fail in {where} of {folder}. "
            "Name another run with --run, or hunt a rare failure with `run --repeat`."
        )
    passed = [
        cells[record.name] for record, result in results if result.outcome in PASSING and record.is_true
    ]

    def distance(one: Cell, other: Cell) -> int:
        return len(axes_apart(one, other))

    def promise(pair: tuple[CellResult, Result]) -> tuple[object, ...]:
        record, result = pair
        nearest_pass = min((distance(cells[record.name], cell) for cell in passed), default=0)
        return len(record.stand_ins), -result.failures / (result.runs or 1), nearest_pass

    record, result = min(failed, key=promise)
    cell = cells[record.name]
    stand_ins = {record.name: len(record.stand_ins) for record in records}
    passed.sort(key=lambda other: (distance(cell, other), stand_ins[other.name]))
    return Subject(test, cell, folder, request, record, result, passed)


def axes_apart(one: Cell, other: Cell) -> list[str]:
    axes = dict.fromkeys([*one.axes, *other.axes, *one.values])
    return [axis for axis in axes if one.values.get(axis) != other.values.get(axis)]
