"""Writes the reports of a run beside its results."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from benchgrid.errors import Exit
from benchgrid.files import remove_tree
from benchgrid.findings.analysis import Analysis
from benchgrid.history.stored_runs import StoredRuns
from benchgrid.probe.protocol.ids import overlaps
from benchgrid.reports import formats
from benchgrid.results import coverage_data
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
    has_coverage: bool = False

    @property
    def exit_code(self) -> Exit:
        return Exit.INCOMPLETE if self.unmatched or self.write_error else self.analysis.grid.exit_code


def report_run(folder: Path, checkout: Path, runs: StoredRuns, named: Sequence[str] = ()) -> RunReport:
    """Reports on a run, or on a plan with all its jobs. `named` holds the tests that the user asked for."""
    grid = load([folder])
    return _write(folder, checkout, runs.analyse(grid), _unmatched(grid, named))


def report_job(folder: Path, checkout: Path, cells: Collection[str]) -> RunReport:
    """Reports on one job of a plan. The other jobs answer for their own cells, and for their own tests."""
    run = read_own_part(folder, cells)
    grid = replace(merge([run]), may_be_empty=bool(run.manifest.shards))
    return _write(folder, checkout, Analysis(grid), ())


def _write(folder: Path, checkout: Path, analysis: Analysis, unmatched: Sequence[str]) -> RunReport:
    try:
        formats.write_all(analysis, folder)
        remove_tree(folder / coverage_data.FOLDER)  # An earlier attempt may have run other sources.
        files = coverage_data.export(analysis.grid.cells, checkout, folder / coverage_data.FOLDER)
    except OSError as error:
        return RunReport(folder, analysis, unmatched, error)
    return RunReport(folder, analysis, unmatched, None, has_coverage=files > 0)


def _unmatched(grid: Grid, named: Sequence[str]) -> list[str]:
    """Returns the named tests that no cell ran. One may exist in some cells only, so all must have run."""
    if not named or not any(cell.status in (Status.PASSED, Status.FAILED) for cell in grid.cells):
        return []
    ids = {test.id for cell in grid.cells for test, _ in cell.items()}
    # A file that cannot be imported stands for its tests.
    return [test for test in named if not any(overlaps(id, test) for id in ids)]
