"""`why`, `trace`, `bisect`, `repro`, `shell` and `capture`."""

import sys
import time
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from benchgrid.cli import console, options
from benchgrid.errors import Exit, UsageError

if TYPE_CHECKING:
    from benchgrid.causes.answer import Answer
    from benchgrid.run.tasks import Task

Test = Annotated[
    str, Argument(help="A test's id, or enough of it to tell it from the others.", show_default=False)
]
TestOrAll = Annotated[
    str | None,
    Argument(help="A test's id, or enough of it to tell it from the others.  [default: all that failed]"),
]
ResumableBudget = Annotated[
    str, Option(metavar="TIME", help="Stop after this long. The same command then goes on.")
]
RunFolder = Annotated[
    Path | None,
    Option(
        "--run",
        metavar="DIR",
        help="The run in which it failed, or its zip file.  [default: the latest such]",
    ),
]
Cell = Annotated[
    list[str] | None, Option("--cell", metavar="SEL", help="Start from a cell that this selects.")
]


def why(
    context: typer.Context,
    test: TestOrAll = None,
    run: RunFolder = None,
    cell: Cell = None,
    budget: ResumableBudget = "30m",
    hunt: Annotated[
        bool, Option("--hunt", help="For a test that passes: look for a way to make it fail.")
    ] = False,
    named: Annotated[
        list[str] | None,
        Option(
            "--with", metavar="NAME=VALUE", help="Add a package or a variable to the set-up of a zip file."
        ),
    ] = None,
    verbose: Annotated[
        bool, Option("--verbose", "-v", help="Also print the evidence, and what was ruled out.")
    ] = False,
    file: options.File = options.MATRIX,
    engine: options.RecordedEngineName = None,
    python: options.Python = None,
    json: options.Json = False,
) -> None:
    """Find the cause of a failure by experiment, or of every failure of a run.

    \b
    Example:
      benchgrid why
      benchgrid why test_attention --cell mkl --budget 10m
      benchgrid why --run failure.zip
    """
    from benchgrid.causes.whole_run import why_run
    from benchgrid.causes.why import why
    from benchgrid.cli.failure_query import failure_query
    from benchgrid.cli.why_answer import show_answer, show_answers, showing_steps
    from benchgrid.factors.overrides import factors_of, parse_overrides
    from benchgrid.history.stored_runs import StoredRuns
    from benchgrid.run.run import rewrite_reports
    from benchgrid.trace.after_why import trace_answers

    def trace_command(answer: "Answer") -> str:
        failure, used = answer.failure, answer.oracle.runner.executor.engine
        words = [failure.test, "--cell", failure.cell.name]
        if run:
            words += ["--run", str(run)]
        words += options.same_options(file, used.name, used.python)
        return console.command_line("trace", *words, "--", *query.arguments)

    if hunt and test is None:
        raise UsageError("--hunt needs a test. Name the one that is to fail.")
    seconds, started = budget_in_seconds(budget), time.monotonic()
    query = failure_query(test or "", run, cell, file, engine, python, hunts=hunt)
    query = replace(
        query, arguments=context.obj, named=factors_of(parse_overrides(named or [], query.matrix, set))
    )
    stored_runs = StoredRuns(query.matrix.folder / "results", query.matrix.file)
    if test is None:
        with showing_steps(verbose=verbose):
            found = why_run(query, seconds, options.single_command(file))
            trace_answers(query, found.answers, started + seconds)
        rewrite_reports(found.folder, stored_runs)
        if json:
            console.show_json({"answers": [answer.to_json() for answer in found.answers]})
        else:
            show_answers(found, console.short(run or found.folder), trace_command, verbose=verbose)
        raise typer.Exit(Exit.OK if found.is_conclusive else Exit.FAILED)

    with showing_steps(verbose=verbose):
        answer = why(query, seconds, options.single_command(file))
        if answer.fails_only_elsewhere:
            trace_answers(query, [answer], started + seconds)
    rewrite_reports(answer.failure.folder, stored_runs)
    if json:
        console.show_json(answer.to_json())
    else:
        show_answer(answer, trace_command(answer), verbose=verbose)
    raise typer.Exit(Exit.OK if answer.is_conclusive else Exit.FAILED)


def trace(
    context: typer.Context,
    test: Test,
    run: RunFolder = None,
    cell: Cell = None,
    against: Annotated[
        list[str] | None,
        Option(
            metavar="SEL", help="Compare with a cell that this selects.  [default: the nearest that passed]"
        ),
    ] = None,
    budget: Annotated[str, Option(metavar="TIME", help="Stop after this long, with what is known.")] = "30m",
    file: options.File = options.MATRIX,
    engine: options.RecordedEngineName = None,
    python: options.Python = None,
    json: options.Json = False,
) -> None:
    """Find the operation that makes a test fail in one cell and pass in another.

    \b
    Example:
      benchgrid trace test_attention --cell mkl --against openblas
      benchgrid trace test_attention --run failure.zip
    """
    from benchgrid.cli.failure_query import failure_query
    from benchgrid.cli.trace_answer import show_trace
    from benchgrid.trace.trace import trace

    seconds, query = budget_in_seconds(budget), failure_query(test, run, cell, file, engine, python)
    answer = trace(replace(query, arguments=context.obj), options.selector_words(against), seconds)
    if json:
        console.show_json(answer.to_json())
    else:
        show_trace(answer)
    raise typer.Exit(Exit.OK if answer.causes or answer.varying else Exit.FAILED)


def bisect(
    test: Test,
    good: Annotated[str, Option(metavar="V", help="A release, a date or a commit at which it passes.")],
    bad: Annotated[
        str, Option(metavar="V", help="One at which it fails. If this is the older, find the fix.")
    ],
    package: Annotated[
        str | None, Option(metavar="P", help="The package to vary. Without it, V is a date or a commit.")
    ] = None,
    cell: Cell = None,
    fresh: Annotated[bool, Option("--fresh", help="Give each repeat of a flaky test a new process.")] = False,
    slower: Annotated[
        float | None,
        Option(metavar="RATIO", help="Find where a benchmark became this many times slower than at --good."),
    ] = None,
    file: options.File = options.MATRIX,
    engine: options.EngineName = None,
    json: options.Json = False,
) -> None:
    """Find the release, the day or the commit that broke or fixed a test, or slowed a benchmark.

    \b
    Example:
      benchgrid bisect tests/test_io.py::test_rows --package numpy --good 1.26.4 --bad 2.2.6
      benchgrid bisect test_matmul --good v1.4 --bad main --slower 1.5
    """
    from benchgrid.causes.bisect import BisectOptions, bisect_test
    from benchgrid.cli.bisect_answer import show_bisect
    from benchgrid.engines.choose import EngineChoice

    matrix, choice = options.load_or_find(file, EngineChoice(engine))
    results = options.results_folder(file)
    given = BisectOptions(
        test, good, bad, package, options.selector_words(cell), fresh, choice, results, slower
    )
    answer = bisect_test(matrix, given)
    if json:
        console.show_json(answer.to_json())
    else:
        show_bisect(answer)
    raise typer.Exit(Exit.OK if answer.before else Exit.FAILED)


def repro(
    test: Test,
    run: RunFolder = None,
    cell: Cell = None,
    out: Annotated[Path, Option(metavar="DIR", help="A new folder.")] = Path("repro"),
    file: options.File = options.MATRIX,
    engine: options.RecordedEngineName = None,
) -> None:
    """Write a folder that shows a failure with Docker alone, and a summary for a bug report.

    \b
    Example:
      benchgrid repro test_attention --out attention-bug
    """
    from benchgrid.causes.repro import write_reproducer
    from benchgrid.cli.failure_query import failure_query

    query = failure_query(test, run, cell, file, engine, None)
    if not write_reproducer(query, out).has_failed:
        console.warn("it did not fail when that was tried here. `benchgrid why` may find what it takes.")
    console.line(f"Wrote {out}, with a copy of the sources: look through it before you share it.")
    console.line(f"{out / 'README.md'} has the commands, and a summary to paste into a report.")


def shell(
    context: typer.Context,
    selectors: options.Selectors = None,
    file: options.File = options.MATRIX,
    engine: options.EngineName = None,
) -> None:
    """Open a shell in a cell, on a copy of the sources. A command after `--` runs in its place.

    \b
    Example:
      benchgrid shell jax-cpu mkl
    """
    from benchgrid.cli.progress import announce_stand_ins
    from benchgrid.engines.choose import EngineChoice
    from benchgrid.run.shell import run_in_cell

    def on_ready(task: "Task") -> None:
        announce_stand_ins([task])
        console.notice(f"In {task.cell.name}. Changes to files here are lost when you leave.")

    matrix, command = options.load(file), context.obj or ["bash", "--norc"]
    raise typer.Exit(run_in_cell(matrix, selectors or [], EngineChoice(engine), command, on_ready))


def capture(
    listing: Annotated[
        Path | None,
        Argument(
            metavar="FILE", help="A pasted report or `pip freeze`, or - for standard input.", allow_dash=True
        ),
    ] = None,
    python: Annotated[
        str | None, Option(metavar="PATH", help="The interpreter.  [default: python on the PATH]")
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Write to this new file instead of printing.")
    ] = None,
    as_of: Annotated[
        str | None, Option(metavar="DATE", help="Take all that is not pinned as it was on this day.")
    ] = None,
) -> None:
    """Turn an environment, or a pasted report of one, into a matrix that holds no secret or personal path.

    \b
    Example:
      benchgrid capture --python .venv/bin/python --out matrix.yaml
      benchgrid capture report.md --as-of 2024-06-30
    """
    from datetime import date

    from benchgrid.adopt.capture import capture
    from benchgrid.files import write_atomically

    if out and out.exists():
        raise UsageError(f"{out} exists already. Choose a new --out.")
    try:
        day = None if as_of is None else date.fromisoformat(as_of)
    except ValueError as error:
        raise UsageError(f"--as-of: {as_of!r} is not a date. Write it as YYYY-MM-DD.") from error
    matrix = capture(options.read_pasted(listing) if listing else None, python, day)
    if not out:
        sys.stdout.write(matrix)
        return
    try:
        write_atomically(out, matrix)
    except OSError as error:
        raise UsageError(f"cannot write {out} ({error.strerror}). Choose another --out.") from error


def budget_in_seconds(budget: str) -> float:
    from benchgrid.matrix.fields import parse_seconds

    try:
        return parse_seconds(budget)
    except ValueError as error:
        raise UsageError(f"--budget: {error}") from error
