"""Finds the matrix and the runs from which `why`, `trace` and `repro` start."""

import os
from pathlib import Path

from benchgrid.causes.why import FailureQuery
from benchgrid.cli import console, options
from benchgrid.cli.progress import TerminalDisplay
from benchgrid.engines.choose import EngineChoice
from benchgrid.errors import BenchgridError, Exit, UsageError
from benchgrid.matrix.cell import Matrix
from benchgrid.probe.protocol.execution import FAILING, Outcome
from benchgrid.probe.protocol.ids import is_beneath
from benchgrid.results import store
from benchgrid.results.merge import load
from benchgrid.results.model import Status
from benchgrid.results.store import RunRequest
from benchgrid.run.request import RunOptions
from benchgrid.run.run import FinishedRun, run_matrix

_MOST_RUNS = 5


def failure_query(
    test: str,
    run: Path | None,
    cell: list[str] | None,
    file: Path,
    engine: str | None,
    python: str | None,
    *,
    hunts: bool = False,
) -> FailureQuery:
    """Reads the options that name a failure. With no matrix here, it takes that of the run, or does without."""

    results = options.results_folder(file)
    if run and not run.exists():
        raise UsageError(f"--run: there is no {run}. Name a run's folder, or its zip file.")
    runs = [options.run_folder(run)] if run else store.newest_first(results)
    choice, is_own_run = EngineChoice(engine, python), False
    if runs and file == options.MATRIX and not file.exists():
        manifest = store.read_manifest(next(iter(store.find_runs(runs[0])), runs[0]))
        is_own_run = not manifest.request.is_packed
        if is_own_run and (runs[0] / manifest.matrix).is_file():
            file = Path(os.path.relpath(runs[0] / manifest.matrix))
        elif is_own_run:
            choice = choice.or_as_recorded(EngineChoice(manifest.request.engine, manifest.request.python))
    matrix, choice = options.load_or_find(file, choice, names_packages=is_own_run)

    if not (matrix.has_file or run or _has_run(test, runs, must_fail=not hunts)):
        runs.insert(0, _first_run(matrix, test, choice))
    if not runs:
        raise UsageError(f"there is no run in {results} to start from. Run the tests first, or use --run.")
    return FailureQuery(matrix, runs, test, options.selector_words(cell), choice, hunts)


def _has_run(test: str, runs: list[Path], *, must_fail: bool) -> bool:
    """Checks whether one of the latest runs has a test, or with no test, whether there is a run."""
    if not test:
        return bool(runs)
    for run in runs[:_MOST_RUNS]:
        for cell in load([run]).cells:
            for each in cell.where(FAILING if must_fail else frozenset(Outcome)):
                if test in each.id or is_beneath(test, each.id):
                    return True
    return False


def _first_run(matrix: Matrix, test: str, choice: EngineChoice) -> Path:
    """Runs the tests for `why`, and returns the run's folder."""

    def run(*words: str) -> FinishedRun:
        given = RunOptions(matrix.folder / "results", RunRequest(pytest_args=list(words)), engine=choice)
        finished = run_matrix(matrix, given, TerminalDisplay(), options.single_command(options.MATRIX))
        if finished.is_interrupted:
            raise KeyboardInterrupt
        for cell in finished.report.analysis.grid.cells:
            if cell.reason and not cell.counts and cell.status is not Status.PASSED:
                raise BenchgridError(f"the tests could not be run: {cell.reason}")
        return finished

    # The test by itself is quickest. Only if it passes so must the whole suite be run.
    file = test.partition("::")[0]
    if test and (os.path.isfile(file) or test.isidentifier()):
        console.notice(f"Running {test} first, since no stored run has its failure.")
        finished = run(test) if os.path.isfile(file) else run("-k", test)
        if finished.exit_code is Exit.FAILED:
            return finished.report.folder
    console.notice("Running all the tests first.")
    return run().report.folder
