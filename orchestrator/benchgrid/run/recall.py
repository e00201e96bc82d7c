"""Looks up what a run needs of earlier runs, and narrows its work to what failed in them."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from benchgrid.errors import Exit, NothingToDoError, UsageError
from benchgrid.matrix.cell import Cell, Driver, Suite
from benchgrid.probe.protocol.ids import TestId, file_of, is_phase, is_test
from benchgrid.results import store
from benchgrid.results.earlier import EarlierResults, failures_in, last_results, milliseconds_of
from benchgrid.results.merge import load
from benchgrid.results.store import RunRequest
from benchgrid.run.habits import Habits
from benchgrid.run.selection import Selection
from benchgrid.run.trial import Trial


def latest_run(results: Path) -> Path:
    if not (latest := store.latest(results)):
        raise UsageError(f"--failed: there is no run in {results}. Run the matrix first.")
    return latest


def failures_of(run: Path) -> EarlierResults:
    """Returns what failed in a run. Raises NothingToDoError if nothing did."""
    grid = load([run])
    failures = {cell.name: failures_in(cell.results) for cell in grid.cells if cell.failing}
    if failures:
        return EarlierResults(failures=failures)
    if grid.exit_code is Exit.INCOMPLETE:
        raise NothingToDoError(
            f"No test failed in {run}, but it is incomplete. Use --resume.", Exit.INCOMPLETE
        )
    raise NothingToDoError(f"No test failed in {run}.", Exit.OK)


def recall(earlier: EarlierResults, results: Path, selection: Selection, request: RunRequest) -> None:
    """Adds what the selected cells need from the runs in `results`, unless an earlier attempt has."""
    habits = selection.arguments.habits
    wants_failures = (habits.last_failed or habits.failed_first) and not request.failed
    failing = [cell for cell in selection.cells if wants_failures and cell.name not in earlier.failures]
    timed = [cell for cell in selection.cells if cell.shards > 1 and cell.name not in earlier.milliseconds]
    last = last_results(
        results, {(cell.name, suite.name) for cell in (*failing, *timed) for suite in cell.suites}
    )
    for cell in failing:
        earlier.failures[cell.name] = failures_in(last.get(cell.name, {}))
    for cell in timed:
        # A cell that has not run yet goes by another cell's durations.
        sources = [last.get(cell.name, {}), *last.values()]
        earlier.milliseconds[cell.name] = {
            suite.name: milliseconds_of(next(filter(None, (each.get(suite.name) for each in sources)), {}))
            for suite in cell.suites
            if suite.shards > 1
        }


def narrow_to_failures(selection: Selection, earlier: EarlierResults, request: RunRequest) -> Selection:
    """Leaves out the cells that `--failed` or `--lf` has no test for, and for `--failed` such suites too."""
    habits = selection.arguments.habits
    if not (request.failed or habits.last_failed):
        return selection
    cells = []
    for cell in selection.cells:
        suites = _failed_suites(cell, earlier)
        if suites and request.failed:
            cells.append(replace(cell, suites=tuple(suites)))
        elif suites:
            # It keeps all its suites, in one shard, for the case that none of the failed tests is there any more.
            cells.append(replace(cell, suites=tuple(replace(suite, shards=1) for suite in cell.suites)))
        elif not request.failed and habits.without_failures == "all":
            cells.append(cell)
    if not cells:
        raise NothingToDoError("No test failed in the selected cells and suites.", Exit.OK)
    return replace(selection, cells=cells)


def suites_to_run(suites: Sequence[Suite], failures: Collection[str], habits: Habits) -> list[Suite]:
    """Returns a cell's suites, or under `--lf` those of them that are among some that have failed."""
    failed = [suite for suite in suites if suite.name in failures]
    return failed if failed and habits.last_failed else list(suites)


def with_failures(trial: Trial, failed: Sequence[str], habits: Habits, request: RunRequest) -> Trial:
    """Returns a suite's trial with only the ids that failed, or with those first, if the user asked for that."""
    ids = tuple(TestId("." if is_phase(id) else id) for id in failed)
    if not ids or not (request.failed or habits.last_failed):
        return replace(trial, first=ids if habits.failed_first else ())
    # As under pytest's own --lf, the other files are not even imported.
    names_files = trial.driver is Driver.PYTEST and all(is_test(id) or id.endswith(".py") for id in ids)
    return replace(trial, only=ids, files=tuple(sorted(set(map(file_of, ids)))) if names_files else None)


def _failed_suites(cell: Cell, earlier: EarlierResults) -> list[Suite]:
    return [suite for suite in cell.suites if suite.name in earlier.failures.get(cell.name, {})]
