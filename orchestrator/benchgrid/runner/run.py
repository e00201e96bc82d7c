"""A whole run: select the cells, plan their jobs, record the plan, and run them."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from benchgrid.cancel import Cancel
from benchgrid.engines.protocol import Engine
from benchgrid.errors import UsageError, suggest
from benchgrid.execution import sources
from benchgrid.execution.arguments import Arguments
from benchgrid.execution.budget import Budget
from benchgrid.execution.source_roots import SourceRoots
from benchgrid.matrix.cell import Cell, Matrix
from benchgrid.matrix.pairwise import pairwise
from benchgrid.matrix.select import select
from benchgrid.results.store import Manifest, PlannedCell, RunRequest
from benchgrid.runner.job import Context, Job, Listener
from benchgrid.runner.pool import run_jobs
from benchgrid.runner.tasks import Policy, best_single, plan_jobs


class Run:
    def __init__(self, matrix: Matrix, request: RunRequest) -> None:
        """Raises UsageError for a request that names what the matrix does not have."""
        self._matrix, self._request = matrix, request
        self._suites = {suite.name: suite for cell in matrix.cells for suite in cell.suites}
        for name in request.suites:
            if name not in self._suites:
                raise UsageError(f"--suite: no cell has a suite {name!r}. {suggest(name, self._suites)}")
        root = SourceRoots.of(matrix).root
        self._arguments = Arguments.parse(request.pytest_args, matrix.folder, root)
        cwd = matrix.folder.relative_to(root).as_posix()
        chosen = [suite for name, suite in self._suites.items() if name in (request.suites or [name])]
        self.named = self._arguments.tests
        for test in self.named:
            if not any(Arguments(tests=(test,)).targets(suite, cwd) for suite in chosen):
                raise UsageError(f"{test!r} is in no selected suite. Give its path from {root}.")
        wanted = {suite.name for suite in chosen if self._arguments.targets(suite, cwd)}
        cells = select(matrix.cells, request.selectors)
        self.cells = [_with_suites(cell, wanted) for cell in (pairwise(cells) if request.pairwise else cells)]

    def plan(
        self, engine: Engine, policy: Policy, notify: Callable[[str], None], rerun: Callable[[str], list[str]]
    ) -> list[Job]:
        """`rerun` gives the start of the command that runs a cell again."""
        request = self._request
        cells = [best_single(self.cells, engine, policy)] if policy.single else self.cells
        options = [
            *["--repeat", str(request.repeat)] * (request.repeat > 1),
            *["--fresh"] * request.fresh,
            *["--shuffle", str(request.shuffle)] * (request.shuffle is not None),
            *("--", *self._arguments.options),
        ]
        jobs = plan_jobs(self._matrix, cells, engine, policy, notify)
        return [replace(job, rerun=[*rerun(job.cell.name), *options]) for job in jobs]

    def execute(
        self,
        planned: Sequence[Job],
        engine: Engine,
        folder: Path,
        listener: Listener,
        *,
        jobs: int | None = None,
        live: bool = False,
    ) -> bool:
        """Returns False if it was interrupted."""
        cancel = Cancel()
        with contextlib.closing(sources.Snapshot(self._matrix, [folder])) as snapshot:
            budget = Budget(engine.host(), jobs, cancel)
            run_jobs(
                planned,
                Context(
                    folder, engine, snapshot, self._request, self._arguments, budget, cancel, listener, live
                ),
            )
        return not cancel.requested


def manifest_for(
    matrix: Matrix, cells: Sequence[Cell], request: RunRequest, earlier: Manifest | None
) -> Manifest:
    """Resuming with fewer cells keeps the others, and what they found."""
    manifest = earlier.model_copy(update={"attempt": earlier.attempt + 1}) if earlier else Manifest()
    planned = {cell.name: cell for cell in manifest.cells}
    for cell in cells:
        planned[cell.name] = PlannedCell(name=cell.name, axes=dict(cell.axes), values=dict(cell.values))
    manifest.plan = manifest.plan or manifest.id
    manifest.request, manifest.cells = request, list(planned.values())
    manifest.signatures = list(map(dict, matrix.signatures))
    return manifest


def _with_suites(cell: Cell, wanted: set[str]) -> Cell:
    """Its packages stay as they are, so that it keeps its image."""
    return replace(cell, suites=tuple(suite for suite in cell.suites if suite.name in wanted))
