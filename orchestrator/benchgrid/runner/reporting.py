"""Writes the reports of a run beside its results."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchgrid.analysis.findings import Analysis
from benchgrid.errors import Exit
from benchgrid.probe.protocol.ids import overlaps
from benchgrid.reports import formats
from benchgrid.results.merge import load, merge
from benchgrid.results.model import Grid, Status
from benchgrid.results.read import read_own_part


@dataclass(frozen=True)
class RunReport:
    folder: Path
    analysis: Analysis
    unmatched: Sequence[str]
    """The tests that the user named and no cell ran."""
    write_error: OSError | None
    """Why the reports could not be written. The terminal's can still be shown."""

    @property
    def exit_code(self) -> Exit:
        return Exit.INCOMPLETE if self.unmatched or self.write_error else self.analysis.grid.exit_code


def report_run(folder: Path, named: Sequence[str] = ()) -> RunReport:
    """Reports on a run, or on a plan with all its jobs. `named` holds the tests that the user asked for."""
    grid = load([folder])
    return _write(folder, grid, _unmatched(grid, named))


def report_job(folder: Path, cells: Collection[str]) -> RunReport:
    """Reports on one job of a plan. The other jobs answer for their own cells, and for their own tests."""
    return _write(folder, merge([read_own_part(folder, cells)]), ())


def _write(folder: Path, grid: Grid, unmatched: Sequence[str]) -> RunReport:
    analysis = Analysis(grid)
    try:
        formats.write_all(analysis, folder)
    except OSError as error:
        return RunReport(folder, analysis, unmatched, error)
    return RunReport(folder, analysis, unmatched, None)


def _unmatched(grid: Grid, named: Sequence[str]) -> list[str]:
    """Returns the named tests that no cell ran. One may exist in some cells only, so all must have run."""
    if not named or not any(cell.status in (Status.PASSED, Status.FAILED) for cell in grid.cells):
        return []
    ids = {test.id for cell in grid.cells for test, _ in cell.items()}
    # A file that cannot be imported stands for its tests.
    return [test for test in named if not any(overlaps(id, test) for id in ids)]
