"""`plan` and `submit`."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from benchgrid.cli import console, options
from benchgrid.errors import BenchgridError, Exit, UsageError

if TYPE_CHECKING:
    from benchgrid.fleet.plan import Plan
    from benchgrid.matrix.cell import Matrix, Runner
    from benchgrid.results.store import Manifest, RunRequest


def plan(
    context: typer.Context,
    selectors: options.Selectors = None,
    file: options.File = options.MATRIX,
    pairwise: options.Pairwise = False,
    repeat: options.Repeat = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="Write the plan here, for `run --plan`.")] = None,
    github: Annotated[
        bool, Option("--github", help="Give the jobs to GitHub Actions, as the step's `matrix`.")
    ] = False,
    json: options.Json = False,
) -> None:
    """Split the cells into jobs for the matrix's `runners`. Arguments after `--` go to pytest in each.

    \b
    Example:
      benchgrid plan cuda12 --pairwise
    """
    from benchgrid.fleet.github import job_matrix
    from benchgrid.fleet.plan import write_plan
    from benchgrid.results import store

    if github and not (out and os.environ.get("GITHUB_OUTPUT")):
        raise UsageError(
            "--github is for a step of a workflow, with --out. `benchgrid init --github` writes one."
        )
    matrix = options.load(file)
    runners = [runner for runner in matrix.runners if runner.labels or not github]
    request = store.RunRequest(
        selectors=selectors or [], pairwise=pairwise, repeat=repeat or 1, pytest_args=context.obj
    )
    made, manifest = _make(matrix, request, runners, "labels")
    if out:
        # The same id when a workflow is run again, so that the later attempt replaces the earlier.
        manifest.plan = f"github-{os.environ.get('GITHUB_RUN_ID')}" if github else manifest.id
        with store.claim(out, resume=False):
            write_plan(out, made, manifest)
    if json:
        by_name = {runner.name: runner for runner in runners}
        jobs = [{**job.model_dump(), "labels": by_name[job.runner].labels} for job in made.jobs]
        console.show_json({"jobs": jobs, "unprovided": made.unprovided})
    else:
        _show(made)
    if not made.jobs:
        raise BenchgridError("no runner provides any of these cells. Add one under `runners`.")
    if github:
        with open(os.environ["GITHUB_OUTPUT"], "a") as outputs:
            outputs.write(f"matrix={job_matrix(made, runners)}\n")


def submit(
    context: typer.Context,
    selectors: options.Selectors = None,
    file: options.File = options.MATRIX,
    out: options.Out = None,
    resume: Annotated[
        bool, Option("--resume", help="Submit only the unfinished jobs of --out, or the latest.")
    ] = False,
    pairwise: options.Pairwise = False,
    repeat: options.Repeat = None,
) -> None:
    """Run the matrix on a Slurm cluster, and merge the results.

    Environments are prepared here, where there is a network. The cache, the sources and the results must be
    on a file system that the nodes share.

    \b
    Example:
      benchgrid submit cuda12 -- -k attention
    """
    from benchgrid.cli.running import conclude
    from benchgrid.engines.local import LocalEngine
    from benchgrid.fleet import slurm
    from benchgrid.fleet.plan import read_plan, write_plan
    from benchgrid.results import store
    from benchgrid.results.merge import load
    from benchgrid.results.model import Outcome, Status
    from benchgrid.runner.build import build_images

    matrix = options.load(file)
    runners = [runner for runner in matrix.runners if runner.slurm is not None]
    request = store.RunRequest(
        selectors=selectors or [], pairwise=pairwise, repeat=repeat or 1, pytest_args=context.obj
    )
    if resume and request != store.RunRequest():
        raise UsageError(
            "--resume goes on with the plan as it was. Drop the selectors and the other options."
        )
    out = options.run_to_resume(file, out) if resume else out
    made, manifest = read_plan(out) if resume and out else _make(matrix, request, runners, "slurm")
    if gone := {job.runner for job in made.jobs} - {runner.name for runner in runners}:
        raise UsageError(
            f"the plan uses the runner {min(gone)!r}, which the matrix no longer has. Put it back."
        )
    slurm.require_slurm()

    folder = out or store.new_folder(options.results_folder(file))
    with store.claim(folder, resume=resume):
        if not resume:
            manifest.matrix = os.path.relpath(matrix.file, folder)
            write_plan(folder, made, manifest)
        unfinished = {
            cell.name
            for cell in load([folder]).cells
            if cell.status in (Status.MISSING, Status.ERROR) or cell.counts[Outcome.NOT_RUN]
        }
        jobs = [job for job in made.jobs if unfinished.intersection(job.cells)]
        wanted = [cell for cell in matrix.cells if any(cell.name in job.cells for job in jobs)]
        # A job whose environment failed is still sent: its cells then report the reason.
        for reason in build_images(matrix, wanted, LocalEngine(), console.notice)[1].values():
            console.error(reason)
        finished = slurm.Submission(matrix, folder, console.notice).run(jobs)
        code = conclude(folder)
    if code == Exit.INCOMPLETE or not finished:
        again = console.command_line(
            "submit", "--resume", "--out", console.short(folder), *options.same_options(file)
        )
        console.notice(
            f"The jobs' own logs are in {console.short(folder / 'logs')}. To submit what is unfinished: {again}"
        )
    raise typer.Exit(code if finished else Exit.INTERRUPTED)


def _make(
    matrix: "Matrix", request: "RunRequest", runners: Sequence["Runner"], key: str
) -> tuple["Plan", "Manifest"]:
    from benchgrid.fleet.plan import make_plan
    from benchgrid.hardware.host import this_machine
    from benchgrid.runner.run import Run, manifest_for

    if not runners:
        example = "labels: [self-hosted, gpu]" if key == "labels" else "slurm: --partition=gpu"
        raise UsageError(
            f"the matrix has no runner with `{key}`. Add one: `runners: {{big: {{gpu: a100, {example}}}}}`."
        )
    cells = Run(matrix, request).cells
    return make_plan(matrix, cells, runners, this_machine().platform), manifest_for(
        matrix, cells, request, None
    )


def _show(made: "Plan") -> None:
    for job in made.jobs:
        console.line(job.name, "bold")
        console.line("\n".join(f"  {cell}" for cell in job.cells))
    for cell, reason in made.unprovided.items():
        console.line(f"{cell}: {reason}", "yellow")
    cells = sum(len(job.cells) for job in made.jobs)
    console.line(f"\nJobs: {len(made.jobs)}. Cells in them: {cells}. Cells left out: {len(made.unprovided)}.")
