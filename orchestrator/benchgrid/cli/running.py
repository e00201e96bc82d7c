"""`run` and `single`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from benchgrid.cli import console, options
from benchgrid.errors import Exit

if TYPE_CHECKING:
    from benchgrid.run.reporting import RunReport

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
    suite: options.Suites = None,
    jobs: options.Jobs = None,
    resume: Annotated[bool, Option("--resume", help="Finish the run in --out, or the latest.")] = False,
    failed: Annotated[
        bool, Option("--failed", help="Only the tests that failed in the latest run, where they failed.")
    ] = False,
    engine: options.EngineName = None,
    python: options.Python = None,
    repeat: options.Repeat = None,
    fresh: Annotated[bool, Option("--fresh", help="Start a new process for each repeat.")] = False,
    shuffle: Annotated[int | None, Option(metavar="[SEED]", help="Run the tests in a random order.")] = None,
    overrides: Annotated[
        list[str] | None,
        Option("--with", metavar="NAME=VALUE", help="Set a variable, a `seed` or the like for this run."),
    ] = None,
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
    from benchgrid.cli.collections import show_collections
    from benchgrid.cli.progress import TerminalDisplay
    from benchgrid.engines.choose import EngineChoice
    from benchgrid.matrix.overrides import parse_overrides
    from benchgrid.results.store import RunRequest
    from benchgrid.run.collecting import collect_tests
    from benchgrid.run.habits import Habits
    from benchgrid.run.request import RunOptions
    from benchgrid.run.run import run_matrix

    said = {
        "selectors": selectors,
        "suites": suite,
        "pytest_args": context.obj,
        "repeat": repeat,
        "fresh": fresh,
    }
    said |= {"pairwise": pairwise, "emulate": emulate, "locked": locked, "strict": strict}
    said |= {"single": context.info_name == "single", "failed": failed}
    said |= {"overrides": parse_overrides(overrides or [])}
    given = RunRequest.model_validate({name: value for name, value in said.items() if value})
    if shuffle not in (None, ANY_SEED):
        given.shuffle = shuffle
    run_options = RunOptions(
        results=options.results_folder(file),
        given=given,
        shuffle_with_any_seed=shuffle == ANY_SEED,
        engine=EngineChoice(engine, python),
        out=out,
        resume=resume,
        jobs=jobs,
        plan=plan,
        job=job,
    )
    if Habits.take(context.obj)[0].collects_only:
        raise typer.Exit(show_collections(collect_tests(options.load(file), run_options)))
    again = options.single_command(file, engine, python)
    finished = run_matrix(options.load(file), run_options, TerminalDisplay(), again)

    show_report(finished.report, is_live=given.single)
    if finished.is_interrupted:
        words = ["--resume", "--out", console.short(finished.report.folder)]
        resuming = console.command_line("run", *words, *options.same_options(file, engine, python))
        console.notice(f"Interrupted. To go on: {resuming}")
    elif finished.exit_code is Exit.FAILED and not finished.is_job:
        asking = console.command_line("why", "TEST", *options.same_options(file))
        ran = [cell for cell in finished.report.analysis.grid.cells if cell.results]
        caution = "A pattern in the grid may be chance. " if len(ran) > 1 else ""
        console.notice(f"{caution}To find a cause by experiment: {asking}", "dim")
    raise typer.Exit(finished.exit_code)


def show_report(report: "RunReport", *, is_live: bool = False) -> None:
    """Prints the terminal's report, even if the others could not be written."""
    from benchgrid.reports import terminal

    console.notice("")
    where = f"Results: {console.short(report.folder)} (open report.html)"
    console.show(terminal.render(report.analysis, console.out.width, where, summaries=not is_live))
    if report.has_coverage:
        # Given only a folder, coverage.py would look for files that are named after the project's `data_file`.
        console.line(
            f"Coverage: coverage combine {shlex.quote(console.short(report.folder / 'coverage'))}/.coverage.*"
        )
    if report.write_error:
        raise report.write_error
    for test in report.unmatched:
        console.error(f"no cell ran {test}. Check its spelling, and that no option deselects it.")
