"""The commands `plan` and `submit`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Option

from benchgrid.cli import console, options
from benchgrid.errors import BenchgridError, Exit, UsageError

if TYPE_CHECKING:
    from benchgrid.results.plan_file import Plan


def plan(
    context: typer.Context,
    selectors: options.Selectors = None,
    file: options.File = options.MATRIX,
    suite: options.Suites = None,
    pairwise: options.Pairwise = False,
    repeat: options.Repeat = None,
    since: options.Since = None,
    on: Annotated[
        Literal["hosted", "self-hosted"] | None,
        Option(metavar="SIDE", help="Only one workflow's cells: hosted or self-hosted."),
    ] = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="Write the plan here, for `run --plan`.")] = None,
    github: Annotated[
        bool, Option("--github", help="Give the jobs to GitHub Actions, as the step's `matrix`.")
    ] = False,
    json: options.Json = False,
) -> None:
    """Split the cells into jobs for the matrix's `runners`, or else for GitHub's.

    Arguments after `--` go to pytest in each job.

    \b
    Example:
      benchgrid plan cuda12 --pairwise
    """
    from benchgrid.fleet.plan import plan_matrix
    from benchgrid.fleet.workflows import Side
    from benchgrid.results.store import RunRequest

    if github and not out:
        raise UsageError(
            "--github is for a step of a workflow, with --out. `benchgrid init --github` writes one."
        )
    matrix = options.load(file)
    request = RunRequest(
        selectors=selectors or [],
        suites=suite or [],
        pairwise=pairwise,
        repeat=repeat or 1,
        since=options.base_of(file, since),
        pytest_args=context.obj,
    )
    made, runners = plan_matrix(matrix, request, out, for_github=github, side=Side(on) if on else None)
    if json:
        labels = {runner.name: runner.labels for runner in runners}
        jobs = [{**job.model_dump(), "labels": labels[job.runner]} for job in made.jobs]
        console.show_json({"jobs": jobs, "unprovided": made.left_out})
    else:
        _show_plan(made)
    if not made.jobs:
        raise BenchgridError("no runner provides any of these cells. Add one under `runners`.")


def submit(
    context: typer.Context,
    selectors: options.Selectors = None,
    file: options.File = options.MATRIX,
    out: options.Out = None,
    resume: Annotated[
        bool, Option("--resume", help="Submit only the unfinished jobs of --out, or the latest.")
    ] = False,
    suite: options.Suites = None,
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
    from benchgrid.cli.running import show_report
    from benchgrid.fleet.submit import submit
    from benchgrid.results.store import RunRequest

    request = RunRequest(
        selectors=selectors or [],
        suites=suite or [],
        pairwise=pairwise,
        repeat=repeat or 1,
        pytest_args=context.obj,
    )
    if resume and request != RunRequest():
        raise UsageError(
            "--resume goes on with the plan as it was. Drop the selectors and the other options."
        )
    matrix, results = options.load(file), options.results_folder(file)
    finished = submit(matrix, request, results, out, console.error, resume=resume)

    show_report(finished.report)
    if finished.exit_code in (Exit.INCOMPLETE, Exit.INTERRUPTED):
        folder = finished.report.folder
        logs = console.short(folder / "logs")
        again = console.command_line(
            "submit", "--resume", "--out", console.short(folder), *options.same_options(file)
        )
        console.notice(f"The jobs' own logs are in {logs}. To submit what is unfinished: {again}")
    raise typer.Exit(finished.exit_code)


def _show_plan(made: "Plan") -> None:
    planned_cells = set()
    for job in made.jobs:
        title = job.name
        if job.gpu_count > 1:
            title += f" ({job.gpu_count} GPUs)"
        console.line(title, "bold")
        for cell in job.cells:
            console.line(f"  {cell}")
            planned_cells.add(cell)
    for cell, reason in made.left_out.items():
        console.line(f"{cell}: {reason}", "yellow")
    console.line(
        f"\nJobs: {len(made.jobs)}. Cells in them: {len(planned_cells)}. Cells left out: {len(made.left_out)}."
    )
