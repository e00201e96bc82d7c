"""`why`, `bisect`, `repro`, `shell` and `capture`."""

import contextlib
import json as json_module
import os
import sys
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from benchgrid.cli import console, options
from benchgrid.errors import BenchgridError, Exit, UsageError

if TYPE_CHECKING:
    from benchgrid.investigate.inquiry import Inquiry
    from benchgrid.investigate.lab import Lab
    from benchgrid.matrix.cell import Matrix

Test = Annotated[
    str, Argument(help="A test's id, or enough of it to tell it from the others.", show_default=False)
]
RunFolder = Annotated[
    Path | None,
    Option("--run", metavar="DIR", help="The run in which it failed.  [default: the latest such]"),
]
Cell = Annotated[
    list[str] | None, Option("--cell", metavar="SEL", help="Start from a cell that this selects.")
]


def why(
    test: Test,
    run: RunFolder = None,
    cell: Cell = None,
    budget: Annotated[
        str, Option(metavar="TIME", help="Stop after this long. The same command then goes on.")
    ] = "30m",
    file: options.File = options.MATRIX,
    engine: options.EngineName = None,
    python: options.Python = None,
    json: options.Json = False,
) -> None:
    """Find the cause of a failure by experiment.

    \b
    Example:
      benchgrid why test_attention --cell mkl --budget 10m
    """
    from benchgrid.cli import verdicts
    from benchgrid.files import write_atomically
    from benchgrid.investigate.why import why
    from benchgrid.matrix.fields import parse_seconds

    try:
        seconds = parse_seconds(budget)
    except ValueError as error:
        raise UsageError(f"--budget: {error}") from error
    with _inquiry(test, run, cell, file, engine, python) as inquiry, inquiry.lab.within(seconds):
        console.notice(f"Why does {inquiry.subject.test.id} fail in {inquiry.subject.cell.name}?")
        verdict = why(inquiry)
    command = verdicts.command(inquiry, options.same_options(file, engine, python))
    answer = verdicts.why_json(inquiry, command)
    write_atomically(_answer_file(inquiry), json_module.dumps(answer, indent=1))
    console.show_json(answer) if json else verdicts.show_why(inquiry, command)
    raise typer.Exit(Exit.OK if verdict.is_answer else Exit.FAILED)


def bisect(
    test: Test,
    good: Annotated[str, Option(metavar="V", help="A release, or a date, on which it passes.")],
    bad: Annotated[
        str, Option(metavar="V", help="One on which it fails. If this is the older, find the fix.")
    ],
    package: Annotated[
        str | None, Option(metavar="P", help="The package to vary. Without it, V is a date.")
    ] = None,
    cell: Cell = None,
    fresh: Annotated[bool, Option("--fresh", help="Give each repeat of a flaky test a new process.")] = False,
    file: options.File = options.MATRIX,
    engine: options.EngineName = None,
    json: options.Json = False,
) -> None:
    """Find the release, or the day, that broke or fixed a test.

    \b
    Example:
      benchgrid bisect tests/test_io.py::test_rows --package numpy --good 1.26.4 --bad 2.2.6
    """
    from packaging.utils import canonicalize_name

    from benchgrid.cli import verdicts
    from benchgrid.investigate import bisection
    from benchgrid.investigate.locate import locate

    matrix = options.load(file)
    with _lab(matrix, options.results_folder(file) / "bisect", engine, None) as lab:
        if not lab.engine.needs_locks:
            raise UsageError(
                "bisect installs other versions, which the current engine cannot. Choose another."
            )
        start, suite, id = locate(lab, test, _words(cell), options.results_folder(file))
        console.notice(f"Bisecting {id} in {start.title}.")
        question = bisection.Question(lab, start, suite, id, fresh)
        if package:
            answer = bisection.by_release(question, canonicalize_name(package), good, bad)
        else:
            answer = bisection.by_date(question, good, bad)
    console.show_json(verdicts.bisect_json(answer)) if json else verdicts.show_bisect(answer)
    raise typer.Exit(Exit.OK if answer.before else Exit.FAILED)


def repro(
    test: Test,
    run: RunFolder = None,
    cell: Cell = None,
    out: Annotated[Path, Option(metavar="DIR", help="A new folder.")] = Path("repro"),
    file: options.File = options.MATRIX,
    engine: options.EngineName = None,
) -> None:
    """Write a folder that shows a failure with Docker alone, and a summary for a bug report.

    \b
    Example:
      benchgrid repro test_attention --out attention-bug
    """
    from benchgrid.investigate import repro

    if out.is_file() or (out.exists() and any(out.iterdir())):
        raise UsageError(f"{out} exists already. Choose a new --out.")
    with _inquiry(test, run, cell, file, engine, None) as inquiry:
        found = json_module.loads(_answer_file(inquiry).read_text()) if _answer_file(inquiry).exists() else {}
        steps = repro.choose(inquiry, (found.get("cause") or {}).get("tests"))
        repro.write(inquiry, steps, out)
    if not (steps.count and steps.count.failures) and steps.repeat == 1:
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
    from benchgrid import settings
    from benchgrid.investigate.setups import Setup
    from benchgrid.matrix.cell import Suite
    from benchgrid.matrix.select import select
    from benchgrid.reports.wording import STAND_INS
    from benchgrid.runner.tasks import Policy, best_single, plan_jobs

    matrix, policy = options.load(file), Policy(single=True)
    cells = select(matrix.cells, selectors or [])
    with _lab(matrix, settings.cache("shell"), engine, None, policy.stand_ins) as lab:
        (job,) = plan_jobs(
            matrix, [best_single(cells, lab.engine, policy)], lab.engine, policy, console.notice
        )
        if job.refusal:
            raise BenchgridError(f"{job.cell.name} cannot run here: {job.refusal['reason']}")
        for stand_in in job.fit.stand_ins:
            console.notice(f"Stand-in ({stand_in}): {STAND_INS[stand_in]}.", "bold yellow")
        with lab.open(Setup(job.cell.name, job.cell)) as connection:
            console.notice(f"In {job.cell.name}. Changes to files here are lost when you leave.")
            code = connection.interact(Suite("shell"), context.obj or ["bash", "--norc"])
    raise typer.Exit(code)


def capture(
    listing: Annotated[
        Path | None,
        Argument(metavar="FILE", help="A pasted `pip freeze`, or - for standard input.", allow_dash=True),
    ] = None,
    python: Annotated[
        str | None, Option(metavar="PATH", help="The interpreter.  [default: python on the PATH]")
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Write to this new file instead of printing.")
    ] = None,
) -> None:
    """Turn an environment, or a list of its packages, into a matrix that holds no secret or personal path.

    \b
    Example:
      benchgrid capture --python .venv/bin/python --out matrix.yaml
    """
    from benchgrid.engines.current import find_python, inspect_interpreter
    from benchgrid.export import capture

    if out and out.exists():
        raise UsageError(f"{out} exists already. Choose a new --out.")
    if listing:
        captured = capture.from_listing(options.read_pasted(listing))
    else:
        captured = capture.from_interpreter(inspect_interpreter(find_python(python)), os.environ)
    matrix = capture.as_matrix(captured)
    out.write_text(matrix) if out else sys.stdout.write(matrix)


@contextlib.contextmanager
def _lab(
    matrix: "Matrix", folder: Path, engine: str | None, python: str | None, stand_ins: Collection[str] = ()
) -> Iterator["Lab"]:
    from benchgrid.engines.choose import choose, engine_name
    from benchgrid.execution.sources import Snapshot
    from benchgrid.investigate.lab import Lab
    from benchgrid.investigate.sampling import CannotRunError

    chosen = choose(engine_name(engine, python), matrix.cells[0].base, python, console.notice)
    with contextlib.closing(Snapshot(matrix)) as snapshot:
        try:
            yield Lab(
                matrix, chosen, snapshot, folder, lambda text: console.notice(f"  {text}", "dim"), stand_ins
            )
        except CannotRunError as error:
            raise BenchgridError(f"the cell cannot run here: {error}") from error


@contextlib.contextmanager
def _inquiry(
    test: str, run: Path | None, cell: list[str] | None, file: Path, engine: str | None, python: str | None
) -> Iterator["Inquiry"]:
    from benchgrid.investigate.inquiry import Inquiry
    from benchgrid.investigate.subject import from_runs
    from benchgrid.results import store

    if not (runs := [run] if run else store.newest_first(options.results_folder(file))):
        raise UsageError(
            f"there is no run in {options.results_folder(file)} to start from. Run the matrix, or use --run."
        )
    if file == options.MATRIX and not file.exists():
        file = Path(os.path.relpath(runs[0] / store.read_manifest(runs[0]).matrix))
    matrix = options.load(file)
    subject = from_runs(matrix, runs, test, _words(cell))
    if subject.folder != runs[0]:
        console.notice(f"Starting from {console.short(subject.folder)}, the latest run in which it failed.")
    # The run's own engine, unless it was Docker on another machine and this one has none.
    ran_with = subject.record.engine if subject.record.engine != "docker" else None
    engine, python = options.engine_of(
        subject.request.model_copy(update={"engine": ran_with}), engine, python
    )
    with _lab(matrix, subject.folder / "experiments", engine, python, subject.record.stand_ins) as lab:
        if lab.snapshot.digest != subject.record.origin.get("sources"):
            console.warn("the sources have changed since that run. The experiments use them as they are now.")
        yield Inquiry(lab, subject)


def _answer_file(inquiry: "Inquiry") -> Path:
    from benchgrid.files import digest

    subject = inquiry.subject
    return subject.folder / "experiments" / f"why-{digest([subject.test, subject.cell.name])[:12]}.json"


def _words(selectors: list[str] | None) -> list[str]:
    return [word for selector in selectors or [] for word in selector.split()]
