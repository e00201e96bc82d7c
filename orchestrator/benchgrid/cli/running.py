"""`run` and `single`."""

import contextlib
import shlex
import sys
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from benchgrid.cli import console, options
from benchgrid.errors import BenchgridError, Exit, UsageError

if TYPE_CHECKING:
    from benchgrid.run.collecting import CollectedCell
    from benchgrid.run.run import FinishedRun, RunReport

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
    out: Annotated[
        Path | None,
        Option(
            metavar="DIR",
            help="Where the results go. NAME.zip gives one file to send.  [default: results/<time>]",
        ),
    ] = None,
    record: Annotated[
        bool, Option("--record", help="Also keep the array operations of the tests that fail.")
    ] = False,
    confirm: Annotated[
        str | None, Option(metavar="DATA", help="--record, and try the results that `trace` has sent back.")
    ] = None,
    suite: options.Suites = None,
    jobs: options.Jobs = None,
    resume: Annotated[bool, Option("--resume", help="Finish the run in --out, or the latest.")] = False,
    failed: Annotated[
        bool, Option("--failed", help="Only the tests that failed in the latest run, where they failed.")
    ] = False,
    since: options.Since = None,
    engine: options.EngineName = None,
    python: options.Python = None,
    repeat: options.Repeat = None,
    fresh: Annotated[bool, Option("--fresh", help="Start a new process for each repeat.")] = False,
    shuffle: Annotated[int | None, Option(metavar="[SEED]", help="Run the tests in a random order.")] = None,
    overrides: Annotated[
        list[str] | None,
        Option("--with", metavar="NAME=VALUE", help="Change an axis, a package, a variable or a `seed`."),
    ] = None,
    pairwise: options.Pairwise = False,
    emulate: options.Emulate = False,
    locked: options.Locked = False,
    strict: Annotated[
        bool, Option("--strict", help="--locked, no stand-ins, and every cell must run.")
    ] = False,
    plan: Annotated[Path | None, Option(metavar="DIR", help="A plan, of which to run one --job.")] = None,
    job: Annotated[str | None, Option(metavar="NAME", help="The job of the --plan to run.")] = None,
    json: options.Json = False,
) -> None:
    """Run each selected cell that this machine has the hardware for.

    With no matrix, it runs what pytest would, in your own interpreter. Arguments after `--` go to pytest.

    \b
    Example:
      benchgrid run jax torch mkl --repeat 20 -- -k attention
      benchgrid run --since main
      benchgrid run --record --out failure.zip -- tests/test_attention.py
    """
    from benchgrid.cli.outputs import Outputs
    from benchgrid.cli.progress import TerminalDisplay
    from benchgrid.engines.choose import EngineChoice
    from benchgrid.reports import json_report
    from benchgrid.results.store import RunRequest
    from benchgrid.run.arguments import COLLECT_ONLY
    from benchgrid.run.collecting import collect_tests
    from benchgrid.run.request import RunOptions
    from benchgrid.run.run import run_matrix

    said = {
        "selectors": selectors,
        "suites": suite,
        "pytest_args": context.obj,
        "repeat": repeat,
        "fresh": fresh,
        "pairwise": pairwise,
        "emulate": emulate,
        "locked": locked,
        "strict": strict,
        "single": context.info_name == "single",
        "failed": failed,
    }
    # What is not said stays unset, so that a resumed run keeps the value that it had.
    given = RunRequest.model_validate({name: value for name, value in said.items() if value})
    if shuffle not in (None, ANY_SEED):
        given.shuffle = shuffle
    matrix, choice = options.load_or_find(file, EngineChoice(engine, python), names_packages=bool(overrides))
    if since:
        given.since = options.base_of(file, since)
    outputs = Outputs.of(out, record=record, confirm=confirm)
    run_options = RunOptions(
        results=options.results_folder(file),
        given=given,
        with_words=overrides or [],
        shuffle_with_any_seed=shuffle == ANY_SEED,
        engine=choice,
        out=None if outputs.file else out,
        resume=resume,
        jobs=jobs,
        plan=plan,
        job=job,
    )
    if any(word in COLLECT_ONLY for word in context.obj):
        if json:
            raise UsageError("--json prints results, and pytest's --collect-only gives none. Drop one.")
        raise typer.Exit(_show_collected(collect_tests(matrix, run_options)))

    # With --json, all that is for people goes to standard error, live output too.
    with contextlib.redirect_stdout(sys.stderr if json else sys.stdout):
        finished = run_matrix(matrix, run_options, TerminalDisplay(), options.single_command(file))
        show_report(finished.report, is_live=given.single, only_where=json)
        if finished.is_interrupted:
            words = ["--resume", "--out", console.short(outputs.file or finished.report.folder)]
            words += ["--record"] * outputs.records + options.same_options(file, engine, python)
            console.notice(f"Interrupted. To go on: {console.command_line('run', *words)}")
        else:
            outputs.write(finished.report, matrix)
            if not outputs.file:
                _suggest_why(finished, file)
    if json:
        sys.stdout.writelines(json_report.render(finished.report.analysis, has_passes=False))
    raise typer.Exit(finished.exit_code)


def _suggest_why(finished: "FinishedRun", file: Path) -> None:
    if finished.exit_code is Exit.FAILED and not finished.is_job:
        asking = console.command_line("why", *options.same_options(file))
        ran = [cell for cell in finished.report.analysis.grid.cells if cell.results]
        caution = "A pattern in the grid may be chance. " if len(ran) > 1 else ""
        console.notice(f"{caution}To find the causes by experiment: {asking}", "dim")


def _show_collected(cells: Sequence["CollectedCell"]) -> Exit:
    """Prints each list of tests once, with the cells that have it. Only the ids go to standard output."""
    from benchgrid.findings.words import abridged, plural
    from benchgrid.reports.safe_text import inert
    from benchgrid.results.model import headline

    if not cells:
        raise BenchgridError("this machine can run none of the selected cells. `benchgrid list` says why.")
    cells_by_ids: dict[tuple[str, ...], list[str]] = defaultdict(list)
    cells_by_problem: dict[str, list[str]] = defaultdict(list)
    for cell in cells:
        title = cell.task.title
        cells_by_ids[tuple(cell.ids)].append(title)
        for failure in cell.failures:
            cells_by_problem[f"{failure.id}: {headline(failure.message)}"].append(title)
        for error in cell.errors:
            cells_by_problem[error].append(title)
    for ids, titles in cells_by_ids.items():
        print("".join(f"{inert(id)}\n" for id in ids), end="", flush=True)
        console.notice(f"{plural(len(ids), 'test')} in {abridged(titles)}.", "bold")
    for problem, titles in cells_by_problem.items():
        console.error(f"in {abridged(titles)}: {problem}")
    return max(cell.exit_code for cell in cells)


def show_report(report: "RunReport", *, is_live: bool = False, only_where: bool = False) -> None:
    """Prints the terminal's report, even if the others could not be written."""
    from benchgrid.reports import terminal

    console.notice("")
    where = f"Results: {console.short(report.folder)} (open report.html)"
    if only_where:
        console.line(where)
    else:
        console.show(
            terminal.render(report.analysis, console.out.width, where, summaries=not is_live, is_brief=True)
        )
    if report.has_coverage:
        # Given only a folder, coverage.py would look for files that are named after the project's `data_file`.
        console.line(
            f"Coverage: coverage combine {shlex.quote(console.short(report.folder / 'coverage'))}/.coverage.*"
        )
    if report.write_error:
        raise report.write_error
    for test in report.unmatched:
        console.error(f"no cell ran {test}. Check its spelling, and that no option deselects it.")
