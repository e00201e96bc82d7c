"""`run` and `single`."""

import os
import random
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from benchgrid.cli import console, options
from benchgrid.errors import Exit, UsageError

if TYPE_CHECKING:
    from benchgrid.results.model import Grid
    from benchgrid.results.store import Manifest, RunRequest
    from benchgrid.runner.job import Job

ANY_SEED = -1

SINGLE_HELP = """Run one cell, with live output.

Axes that the selectors leave open take the first values that need the fewest stand-ins. Where the hardware
is absent, a CUDA image runs on the CPU and another vendor's CPU is emulated, both labelled.

\b
Example:
  benchgrid single jax-cuda12 amd -- -k attention
"""


def run(
    context: typer.Context,
    selectors: options.Selectors = None,
    file: options.File = options.MATRIX,
    out: options.Out = None,
    suite: Annotated[
        list[str] | None, Option(metavar="NAME", help="Only this suite. May be repeated.")
    ] = None,
    jobs: options.Jobs = None,
    resume: Annotated[bool, Option("--resume", help="Finish the run in --out, or the latest.")] = False,
    engine: options.EngineName = None,
    python: options.Python = None,
    repeat: options.Repeat = None,
    fresh: Annotated[bool, Option("--fresh", help="Start a new process for each repeat.")] = False,
    shuffle: Annotated[int | None, Option(metavar="[SEED]", help="Run the tests in a random order.")] = None,
    pairwise: options.Pairwise = False,
    emulate: options.Emulate = False,
    locked: options.Locked = False,
    strict: Annotated[
        bool, Option("--strict", help="--locked, no stand-ins, and every cell must run.")
    ] = False,
    plan: Annotated[Path | None, Option(metavar="DIR", help="A plan, of which to run one --job.")] = None,
    job: Annotated[str | None, Option(metavar="NAME", help="The job of the --plan to run.")] = None,
) -> None:
    """Run each selected cell that this machine has the hardware for.

    Arguments after `--` go to pytest.

    \b
    Example:
      benchgrid run jax torch mkl --repeat 20 -- -k attention
    """
    from benchgrid.cli import progress
    from benchgrid.engines.choose import choose, engine_name
    from benchgrid.engines.current import find_python
    from benchgrid.fleet.plan import is_plan
    from benchgrid.results import store
    from benchgrid.runner.run import Run, manifest_for
    from benchgrid.runner.tasks import Policy

    matrix = options.load(file)
    out = options.run_to_resume(file, out) if resume else out
    earlier = store.earlier_run(out, resume=resume) if out else None
    if out and is_plan(out):
        raise UsageError(
            f"{out} is a plan of several jobs. Use `submit --resume`, or name a job's own folder."
        )
    given = {
        "selectors": selectors,
        "suites": suite,
        "pytest_args": context.obj,
        "repeat": repeat,
        "fresh": fresh,
    }
    given |= {"pairwise": pairwise, "emulate": emulate, "single": context.info_name == "single"}
    given |= {"locked": locked, "strict": strict}
    # What is not said again stays as the earlier attempt, or the plan, had it.
    start = earlier or _job_of_plan(plan, job)
    request = (start.request if start else store.RunRequest()).model_copy(
        update={k: v for k, v in given.items() if v}
    )
    if shuffle is not None and (shuffle != ANY_SEED or request.shuffle is None):
        request.shuffle = random.randrange(10**6) if shuffle == ANY_SEED else shuffle

    work = Run(matrix, request)
    again = options.same_options(file, engine, python)
    engine, python = options.engine_of(request, engine, python)
    chosen = choose(engine_name(engine, python), matrix.cells[0].base, python, console.notice)
    request.engine, request.python = chosen.name, find_python(python) if chosen.name == "current" else None
    policy = Policy(request.strict, request.locked, request.emulate, request.single)
    planned = work.plan(
        chosen, policy, console.notice, lambda cell: [*console.launcher("single"), cell, *again]
    )
    _announce(planned, chosen.name, request)

    folder = out or store.new_folder(options.results_folder(file))
    with store.claim(folder, resume=resume):
        manifest = manifest_for(matrix, [job.cell for job in planned], request, start)
        manifest.matrix = os.path.relpath(matrix.file, folder)
        store.write_manifest(folder, manifest)
        working = [job.cell.name for job in planned if not job.refusal]
        with progress.display(working, request.repeat, live=request.single) as display:
            finished = work.execute(planned, chosen, folder, display, jobs=jobs, live=request.single)
        # The other jobs of a plan answer for their own cells, and may have the tests that this one lacks.
        own = {job.cell.name for job in planned} if manifest.job else None
        code = conclude(folder, own, work.named if finished and not manifest.job else ())
        code = max(code, Exit.INCOMPLETE if display.unwritten else Exit.OK)
    if code == Exit.FAILED and finished and not manifest.job:
        asking = console.command_line("why", "TEST", *options.same_options(file))
        console.notice(f"A pattern in the grid may be chance. To find a cause by experiment: {asking}", "dim")
    if not finished:
        resuming = console.command_line("run", "--resume", "--out", console.short(folder), *again)
        console.notice(f"Interrupted. To go on: {resuming}")
    raise typer.Exit(code if finished else Exit.INTERRUPTED)


def conclude(folder: Path, cells: Collection[str] | None = None, named: Sequence[str] = ()) -> Exit:
    """Writes every report beside the results, and prints the terminal's even if the disk is full."""
    from benchgrid.analysis.findings import Analysis
    from benchgrid.reports import formats, terminal
    from benchgrid.results.merge import load

    analysis = Analysis(load([folder], cells))
    try:
        formats.write_all(analysis, folder)
    finally:
        console.notice("")
        where = f"Results: {console.short(folder)} (open report.html)"
        console.show(terminal.render(analysis, console.out.width, where))
    unmatched = _unmatched(analysis.grid, named)
    for test in unmatched:
        console.error(f"no cell ran {test}. Check its spelling, and that no option deselects it.")
    return Exit.INCOMPLETE if unmatched else analysis.grid.exit_code


def _unmatched(grid: "Grid", named: Sequence[str]) -> list[str]:
    """A test may exist in some cells only, so a misspelt one shows only when all have run."""
    from benchgrid.probe.selection import is_beneath
    from benchgrid.results.model import Status

    ids = {test.id for cell in grid.cells for test, _ in cell.items()} if named else set()
    has_run = any(cell.status in (Status.PASSED, Status.FAILED) for cell in grid.cells)
    # A file that cannot be imported stands for its tests.
    return [t for t in named if has_run and not any(is_beneath(id, t) or is_beneath(t, id) for id in ids)]


def _job_of_plan(plan: Path | None, job: str | None) -> "Manifest | None":
    """A manifest for the job, as if from an attempt before its first."""
    if not plan and not job:
        return None
    if not plan or not job:
        raise UsageError("--plan and --job go together. `benchgrid plan --out DIR` lists the jobs.")
    from benchgrid.fleet.plan import read_plan
    from benchgrid.results.store import Manifest

    jobs, whole = read_plan(plan)
    request = whole.request.model_copy(update={"selectors": jobs.job(job).cells, "pairwise": False})
    attempt = os.environ.get("GITHUB_RUN_ATTEMPT", "")
    return Manifest(
        plan=whole.plan,
        job=job,
        attempt=int(attempt) - 1 if attempt.isdigit() else 0,
        request=request,
        cells=[cell for cell in whole.cells if cell.name not in jobs.unprovided],
    )


def _announce(planned: Sequence["Job"], engine: str, request: "RunRequest") -> None:
    from benchgrid.reports.wording import STAND_INS

    working = [job for job in planned if not job.refusal]
    for stand_in in dict.fromkeys(stand_in for job in working for stand_in in job.fit.stand_ins):
        console.notice(f"Stand-in ({stand_in}): {STAND_INS[stand_in]}.", "bold yellow")
    if working:
        what = working[0].cell.name if len(working) == 1 else f"{len(working)} of {len(planned)} cells"
        order = f", shuffled with seed {request.shuffle}" * (request.shuffle is not None)
        console.notice(f"Running {what} with the {engine} engine{order}.")
