"""`init`, `doctor`, `base` and `clean`."""

import itertools
from typing import TYPE_CHECKING, Annotated

from rich.text import Text
from typer import Option

from benchgrid.cli import console, options
from benchgrid.errors import UsageError

if TYPE_CHECKING:
    from benchgrid.adopt.init.files import InitialisedFile


def init(
    github: Annotated[bool, Option("--github", help="Also write the workflows for GitHub Actions.")] = False,
    file: options.File = options.MATRIX,
) -> None:
    """Write a matrix for this repository, and the lines that give nox its sessions. Overwrites nothing.

    It reads the project's packaging, pytest's settings, and its workflows, tox or nox files, and runs none of them.

    \b
    Example:
      benchgrid init --github
    """
    from benchgrid.adopt.init.files import NOXFILE, init_project
    from benchgrid.fleet.plan import cells_of
    from benchgrid.fleet.workflows import Side

    file = options.matrix_file(file)
    notes: list[str] = []
    for each in init_project(file, github=github):
        _show_file(each, NOXFILE)
        notes += each.notes
    if notes:
        listed = "".join(f"  - {note}\n" for note in notes)
        console.line(f"\nNot carried over:\n{listed}")
    lock, plan, run = [
        console.command_line(name, *options.same_options(file)) for name in ("lock", "plan", "run")
    ]
    if not github:
        console.line(f"Next: {run}")
        return
    matrix = options.load(file)
    if cells_of(Side.SELF_HOSTED, matrix, matrix.cells) and not any(
        runner.labels for runner in matrix.runners
    ):
        console.line(
            "Some cells need hardware that GitHub's runners lack. They are left out until the matrix has your own, "
            "as in `runners: {big: {gpu: a100, labels: [self-hosted, gpu]}}`."
        )
    console.line(f"Next: {lock}, and commit {console.short(matrix.images)} too. To see the jobs: {plan}")


def _show_file(file: "InitialisedFile", noxfile: str) -> None:
    """Says what `init` did about one file, and what is left for the user to do."""
    if file.is_new and file.origin:
        console.line(f"Wrote {file.path}, which follows {file.origin}.")
    elif file.is_new:
        console.line(f"Wrote {file.path}.")
    elif file.lacks_sessions:
        console.line(f"Kept {file.path}. For `nox -s matrix` and `nox -s single`, add to it:\n\n{noxfile}")
    else:
        console.line(f"Kept {file.path}, which is there already.")
    if file.lacks_address:
        console.warn(
            f"set REQUIREMENT in {file.path} to an address that your runners can install benchgrid from."
        )


def doctor(file: options.File = options.MATRIX) -> None:
    """Show what this machine can run, and how to get the rest.

    \b
    Example:
      benchgrid doctor
    """
    from benchgrid.reports.text_page import Page
    from benchgrid.run.doctor import check_machine

    matrix = options.load(file) if file != options.MATRIX or file.exists() else None
    page = Page(console.out.width)
    for check in check_machine(matrix):
        start = len(page.lines)
        page.paragraph(check.text, indent=16)
        mark = ("ok  ", "green") if check.is_fine else ("--  ", "yellow")
        page.lines[start] = Text.assemble(mark, (check.subject.ljust(12), "bold"), page.lines[start][16:])
    console.show(page.lines)


def base() -> None:
    """Build a base image from Debian's packages, for a machine that reaches no image registry.

    \b
    Example:
      benchgrid base
    """
    from benchgrid.engines.maintenance import build_base

    console.line(f"Built {build_base()}. It serves whenever the default base cannot be pulled.")


def clean(
    keep: Annotated[
        str, Option(metavar="SIZE", help="Keep the most recently used, up to a size such as 50G.")
    ] = "",
    engine: Annotated[
        str | None, Option(metavar="NAME", help="Only what this engine made: docker or local.")
    ] = None,
    results: Annotated[
        int | None,
        Option(min=0, metavar="N", help="Also remove all but the newest N runs beside the matrix."),
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only say what would go.")] = False,
    file: options.File = options.MATRIX,
) -> None:
    """Remove benchgrid's images, environments and downloads that no run is using.

    Locks and the base image stay, and so do results, unless you give --results.

    \b
    Example:
      benchgrid clean --keep 50G --results 20
    """
    from benchgrid.cli.history import stored_runs
    from benchgrid.engines import cleaning, maintenance
    from benchgrid.engines.cleaning import Fate
    from benchgrid.matrix.fields import parse_size
    from benchgrid.run.old_runs import old_runs

    try:
        room = int(parse_size(keep)) if keep else 0
    except ValueError as error:
        raise UsageError(f"--keep: {error}") from error
    fates = maintenance.clean(engine, room, dry_run=dry_run)
    if results is not None:
        runs = old_runs(stored_runs(file), results)
        fates = itertools.chain(cleaning.clean(runs, 0, dry_run=dry_run), fates)
    freed = 0
    for item, fate in fates:
        if fate is Fate.REMOVED:
            freed += item.size
        shown = "would go" if dry_run and fate is Fate.REMOVED else fate
        console.line(f"{shown:9}{item.size / 1e9:6.2f} GB  {item.name}")
    verb = "Would free" if dry_run else "Freed"
    console.line(f"{verb} about {freed / 1e9:.2f} GB.")
