"""Runs a matrix on a Slurm cluster: plans its jobs, builds their environments, submits them and merges."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from benchgrid.engines.choose import WITHOUT_DAEMON
from benchgrid.errors import Exit, UsageError
from benchgrid.fleet import slurm
from benchgrid.fleet.plan import plan_request, under_slurm
from benchgrid.fleet.slurm_commands import require_slurm
from benchgrid.hardware.host import this_machine
from benchgrid.history.stored_runs import StoredRuns
from benchgrid.matrix.cell import Cell, Matrix, Runner
from benchgrid.notices import notify
from benchgrid.probe.protocol.execution import Outcome
from benchgrid.results import plan_file, store
from benchgrid.results.merge import load
from benchgrid.results.model import Status
from benchgrid.results.plan_file import Plan, PlannedJob
from benchgrid.results.store import RunRequest
from benchgrid.run.build import build_images
from benchgrid.run.reporting import RunReport, report_run
from benchgrid.run.selection import select_work
from benchgrid.run.sources.roots import SourceRoots

_BUILDS_AT_ONCE = 2
"""A login node has many cores, but allows each user few threads."""


@dataclass(frozen=True)
class FinishedSubmission:
    report: RunReport
    is_interrupted: bool

    @property
    def exit_code(self) -> Exit:
        return Exit.INTERRUPTED if self.is_interrupted else self.report.exit_code


def submit(
    matrix: Matrix,
    request: RunRequest,
    results: Path,
    out: Path | None,
    on_error: Callable[[str], None],
    *,
    resume: bool,
) -> FinishedSubmission:
    """Submits a new plan, or with `resume` the unfinished jobs of the plan in `out` or the latest."""
    runners = [under_slurm(runner) for runner in matrix.runners if runner.slurm is not None]
    draft = None
    if resume:
        out = store.folder_to_resume(results, out)
        plan = plan_file.read_plan(out)
    else:
        draft = plan_request(matrix, request, _of_this_architecture(runners), "slurm")
        plan = draft.plan
    if gone := {job.runner for job in plan.jobs} - {runner.name for runner in runners}:
        raise UsageError(
            f"the plan uses the runner {min(gone)!r}, which the matrix no longer has. Put it back."
        )
    require_slurm()

    folder = out or store.new_folder(results)
    with store.claim(folder, resume=resume):
        if draft:
            draft.manifest.matrix = os.path.relpath(matrix.file, folder)
            draft.write(folder)
        jobs = _unfinished_jobs(plan, folder)
        cells = _cells_of(jobs, matrix, store.read_manifest(folder).request)
        # A job whose environment failed is still sent: its cells then report the reason.
        engine = WITHOUT_DAEMON.open(matrix.cells[0].base)
        for reason in build_images(
            matrix, cells, engine, jobs=_BUILDS_AT_ONCE, run_folder=folder
        ).errors.values():
            on_error(reason)
        has_finished = slurm.Submission(replace(matrix, cells=cells), folder, jobs).run()
        report = report_run(folder, SourceRoots.of(matrix).root, StoredRuns(results, matrix.file))
        return FinishedSubmission(report, not has_finished)


def _of_this_architecture(runners: list[Runner]) -> list[Runner]:
    """Leaves out the runners that could not start this machine's Python, which is what a job runs."""
    is_arm = this_machine().cpu == "arm64"
    others = [runner for runner in runners if runner.cpu != "any" and (runner.cpu == "arm64") != is_arm]
    if others:
        names = ", ".join(runner.name for runner in others)
        reason = f"this machine's Python cannot run on {names}. Run `submit` on a node of that architecture."
        if others == runners:
            raise UsageError(reason)
        notify(f"Warning: {reason}")
    return [runner for runner in runners if runner not in others]


def _cells_of(jobs: list[PlannedJob], matrix: Matrix, request: RunRequest) -> tuple[Cell, ...]:
    """Returns the jobs' cells with their selected suites, as the matrix has them now."""
    names = {name for job in jobs for name in job.cells}
    if gone := names - {cell.name for cell in matrix.cells}:
        raise UsageError(
            f"the plan has the cell {min(gone)}, which the matrix no longer has. Put it back, or submit anew."
        )
    cells = select_work(matrix, RunRequest(suites=request.suites, pytest_args=request.pytest_args)).cells
    return tuple(cell for cell in cells if cell.name in names)


def _unfinished_jobs(plan: Plan, folder: Path) -> list[PlannedJob]:
    unfinished = {
        cell.name
        for cell in load([folder]).cells
        if cell.status in (Status.MISSING, Status.ERROR) or cell.counts[Outcome.NOT_RUN]
    }
    return [job for job in plan.jobs if unfinished.intersection(job.cells)]
