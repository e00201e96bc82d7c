"""Finds the matrix and the runs from which `why`, `trace` and `repro` start."""

import contextlib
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
    if run and not run.exists():
        raise UsageError(f"--run: there is no {run}. Name a run's folder, or its zip file.")
    if test.endswith(store.PACKED_SUFFIX) and os.path.isfile(test):
        raise UsageError(f"{test} is no test. To start from that file, write `--run {test}`.")
    results, choice = options.results_folder(file), EngineChoice(engine, python)
    runs = [options.run_folder(run)] if run else store.newest_first(results)
    if file != options.MATRIX or file.exists():
        matrix = options.load(file)
    else:
        start = runs[0] if run else _run_to_start_from(test, runs, hunts=hunts)
        matrix, choice = _matrix_of(start, choice)
        if not (start or matrix.has_file):
            start = _first_run(matrix, test, choice)
        if start and not matrix.has_file:
            runs = [start]
    if not runs:
        raise UsageError(f"there is no run in {results} to start from. Run the matrix, or use --run.")
    return FailureQuery(matrix, runs, test, options.selector_words(cell), choice, hunts)


def _run_to_start_from(test: str, runs: list[Path], *, hunts: bool) -> Path | None:
    """Returns the latest run that has a test's failure, or with no test, the latest run if that ran any."""
    if runs and _matrix_file_of(runs[0]):
        return runs[0]
    for run in runs[: _MOST_RUNS if test else 1]:
        with contextlib.suppress(UsageError):  # A damaged run must not keep a new one from starting.
            grid = load([run])
            # A hunt starts from a pass, and its answer stands for a failure.
            is_hunted = hunts or any(test in answer.test and answer.factors for answer in grid.answers)
            for cell in grid.cells:
                for each in cell.where(FAILING if test and not is_hunted else frozenset(Outcome)):
                    if test in each.id or is_beneath(test, each.id):
                        return run
    return None


def _first_part(run: Path) -> Path:
    return next(iter(store.find_runs(run)), run)


def _matrix_file_of(run: Path) -> Path | None:
    file = _first_part(run) / store.read_manifest(_first_part(run)).matrix
    return Path(os.path.relpath(file)) if file.is_file() else None


def _matrix_of(run: Path | None, choice: EngineChoice) -> tuple[Matrix, EngineChoice]:
    """Returns the matrix and the engine of a run of our own, and otherwise those of a repository without a matrix."""
    manifest = run and store.read_manifest(_first_part(run))
    if not (run and manifest) or manifest.request.is_packed:
        return options.load_or_find(options.MATRIX, choice)
    if file := _matrix_file_of(run):
        return options.load(file), choice
    choice = choice.or_as_recorded(EngineChoice(manifest.request.engine, manifest.request.python))
    return options.load_or_find(options.MATRIX, choice, names_packages=True)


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
