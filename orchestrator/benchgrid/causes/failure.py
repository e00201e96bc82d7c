"""A failure as a run recorded it, and where the same test has passed."""

import contextlib
import functools
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from benchgrid.causes.history import History
from benchgrid.errors import BenchgridError
from benchgrid.matrix.cell import Cell, Matrix, Suite
from benchgrid.probe.protocol.execution import FAILING, PASSING
from benchgrid.probe.protocol.ids import TestId, is_beneath, is_test
from benchgrid.results.merge import load
from benchgrid.results.model import CellResult, Result
from benchgrid.results.read import read_executions
from benchgrid.results.store import RunRequest, newest_first

MOST_RUNS = 20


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
        for run in others[:MOST_RUNS]:
            with contextlib.suppress(BenchgridError):  # A damaged run is no lead.
                found += passes_of(self.test, run, load([run]).cells, self.matrix)
        return found

    @functools.cached_property
    def passing_cells(self) -> list[Cell]:
        """The other cells in which it passed, the nearest first. Those of other runs come after its own run's."""
        cells = {cell.name: cell for cell in self.matrix.cells if cell.name != self.cell.name}

        def remoteness(found: RecordedPass) -> tuple[bool, int, int]:
            apart = axes_apart(self.cell, cells[found.record.name])
            return found.folder != self.folder, len(apart), len(found.record.stand_ins)

        # Where a cell has failed since, its earlier pass says nothing about the axes.
        elsewhere = [found for found in self.passes if found.record.name in cells]
        elsewhere = [
            found
            for found in elsewhere
            if found.folder == self.folder or found.record.name not in self.failing_cells
        ]
        names = dict.fromkeys(found.record.name for found in sorted(elsewhere, key=remoteness))
        return [cells[name] for name in names]

    @functools.cached_property
    def passing_suites(self) -> list[Suite]:
        """The other suites in which it passed."""
        names = {found.suite for found in self.passes} - {self.suite.name}
        suites = {suite.name: suite for cell in (*self.matrix.cells, self.cell) for suite in cell.suites}
        return [suite for name, suite in suites.items() if name in names]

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


def axes_apart(one: Cell, other: Cell) -> list[str]:
    axes = dict.fromkeys([*one.axes, *other.axes, *one.values])
    return [axis for axis in axes if one.values.get(axis) != other.values.get(axis)]


def passes_of(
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
