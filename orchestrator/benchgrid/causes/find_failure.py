"""Finds the failure that the user means in the stored runs."""

from collections.abc import Collection, Sequence
from pathlib import Path

from benchgrid.causes.failure import MOST_RUNS, RecordedFailure, axes_apart, passes_of
from benchgrid.errors import BenchgridError, UsageError, nearest
from benchgrid.matrix.cell import Cell, Matrix, Suite
from benchgrid.matrix.overrides import with_overrides
from benchgrid.matrix.select import select
from benchgrid.probe.protocol.execution import FAILING, PASSING, Outcome
from benchgrid.probe.protocol.ids import TestId, is_beneath, names_test
from benchgrid.results.merge import load
from benchgrid.results.model import CellResult, Result, TestKey
from benchgrid.results.store import find_runs, read_manifest


class NoFailureError(UsageError):
    """This run does not have the failure, though another may."""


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
    for run in sorted(runs[:MOST_RUNS], key=_has_overrides):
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
        where = f"in {'those cells' if selectors else 'any cell'} of {folder}. Name another run with --run"
        if hunts:
            raise NoFailureError(f"{test.id} did not run {where}.")
        raise NoFailureError(
            f"{test.id} did not fail {where}, or look for a way to make it fail with `why --hunt`."
        )
    passes = passes_of(TestId(test.id), folder, records, matrix)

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


def _suite_of(cell: Cell, name: str) -> Suite:
    for suite in cell.suites:
        if suite.name == name:
            return suite
    raise UsageError(f"the matrix no longer runs the suite {name!r} in {cell.name}. Run it again.")
