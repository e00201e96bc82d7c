"""Picks the cells and the suites that a request asks for."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from benchgrid.errors import UsageError, suggest
from benchgrid.matrix.cell import Cell, Matrix
from benchgrid.matrix.pairwise import pairwise
from benchgrid.matrix.select import select
from benchgrid.results.store import RunRequest
from benchgrid.run.arguments import Arguments
from benchgrid.run.habits import check_options
from benchgrid.run.sources.roots import SourceRoots


@dataclass(frozen=True)
class Selection:
    cells: Sequence[Cell]
    """Each has only its selected suites. Its packages stay as they are, so that it keeps its image."""
    arguments: Arguments
    root: Path
    """The folder at which test ids start."""
    left_out: Sequence[str] = ()
    """The suites of those cells in which the arguments for pytest select nothing."""


def select_work(matrix: Matrix, request: RunRequest) -> Selection:
    """Returns what a request selects. Raises UsageError if it names what the matrix does not have."""
    suites = {suite.name: suite for cell in matrix.cells for suite in cell.suites}
    for name in request.suites:
        if name not in suites:
            raise UsageError(f"--suite: no cell has a suite {name!r}. {suggest(name, suites)}")
    chosen = [suites[name] for name in request.suites or suites]

    root = SourceRoots.of(matrix).root
    cwd = matrix.folder.relative_to(root).as_posix()
    arguments = Arguments.of(request.pytest_args, matrix, root)
    check_options(arguments.options, arguments.habits, is_live=request.single)
    for test in arguments.tests:
        if not any(Arguments(tests=(test,)).targets(suite, cwd) for suite in chosen):
            raise UsageError(f"{test!r} is in no selected suite. Give its path from {root}.")
    wanted = {suite.name for suite in chosen if arguments.targets(suite, cwd)}

    cells = select(matrix.cells, request.selectors)
    if request.pairwise:
        cells = pairwise(cells)
    in_cells = {suite.name for cell in cells for suite in cell.suites}
    left_out = [suite.name for suite in chosen if suite.name in in_cells - wanted]
    return Selection([_with_suites(cell, wanted, request) for cell in cells], arguments, root, left_out)


def _with_suites(cell: Cell, wanted: set[str], request: RunRequest) -> Cell:
    suites = [suite for suite in cell.suites if suite.name in wanted]
    if request.single:  # Its output is live, so it runs one process at a time.
        suites = [replace(suite, shards=1) for suite in suites]
    return replace(cell, suites=tuple(suites))
