"""`doctor`, `base` and `clean`."""

import contextlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

from rich.text import Text
from typer import Option

from benchgrid import settings
from benchgrid.cli import console, options
from benchgrid.errors import EngineError, UsageError


def init(
    github: Annotated[
        bool, Option("--github", help="Also write a workflow for self-hosted runners.")
    ] = False,
    file: options.File = options.MATRIX,
) -> None:
    """Write a matrix for this repository, and the lines that give nox its sessions. Overwrites nothing.

    \b
    Example:
      benchgrid init --github
    """
    from benchgrid.fleet.github import UNKNOWN_ADDRESS, own_requirement, workflow
    from benchgrid.init import NOXFILE, draft_matrix

    file = options.matrix_file(file)
    drafts: dict[Path, Callable[[], str]] = {
        file: lambda: draft_matrix(file.parent, with_runners=github),
        file.with_name("noxfile.py"): lambda: NOXFILE,
    }
    if github:
        drafts[Path(".github/workflows/matrix.yml")] = lambda: workflow(own_requirement(), file.as_posix())
    for path, draft in drafts.items():
        if not os.path.lexists(path):
            text = draft()
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
            console.line(f"Wrote {path}.")
            if UNKNOWN_ADDRESS in text:
                console.warn(
                    f"set REQUIREMENT in {path} to an address that your runners can install benchgrid from."
                )
        elif path.name == "noxfile.py" and "benchgrid" not in path.read_text(errors="replace"):
            console.line(f"Kept {path}. For `nox -s matrix` and `nox -s single`, add to it:\n\n{NOXFILE}")
        else:
            console.line(f"Kept {path}, which is there already.")
    if github and not options.load(file).runners:
        console.line(
            "Add your runners to the matrix, as in `runners: {big: {gpu: a100, labels: [self-hosted, gpu]}}`."
        )
    commands = ["lock", "plan"] if github else ["list", "run"]
    console.line(
        f"Next: {', then '.join(console.command_line(name, *options.same_options(file)) for name in commands)}."
    )


def doctor(file: options.File = options.MATRIX) -> None:
    """Show what this machine can run, and how to get the rest.

    \b
    Example:
      benchgrid doctor
    """
    from benchgrid.reports.text_page import Page
    from benchgrid.runner.doctor import check_up

    matrix = options.load(file) if file != options.MATRIX or file.exists() else None
    page = Page(console.out.width)
    for check in check_up(matrix):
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
    from benchgrid.cancel import Cancel
    from benchgrid.engines.docker import bases
    from benchgrid.engines.protocol import Build

    console.notice(f"Building {bases.OWN_BASE} from Debian's packages. This takes a minute or two.")
    bases.make_own(Build(settings.cache("logs") / "base.log", Cancel(), console.notice))
    console.line(f"Built {bases.OWN_BASE}. It serves whenever the default base cannot be pulled.")


def clean(
    keep: Annotated[
        str, Option(metavar="SIZE", help="Keep the most recently used, up to a size such as 50G.")
    ] = "",
    engine: Annotated[
        str | None, Option(metavar="NAME", help="Only what this engine made: docker or local.")
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only say what would go.")] = False,
) -> None:
    """Remove benchgrid's images, environments and downloads that no run is using.

    Results, locks and the base image stay.

    \b
    Example:
      benchgrid clean --keep 50G
    """
    from benchgrid.engines import cleaning
    from benchgrid.engines.choose import engine_name
    from benchgrid.matrix.fields import parse_size

    try:
        room = int(parse_size(keep)) if keep else 0
    except ValueError as error:
        raise UsageError(f"--keep: {error}") from error
    name = engine_name(engine)
    items = list(cleaning.local_items()) if name != "docker" else []
    if name in ("auto", "docker"):
        from benchgrid.engines.docker.cleaning import docker_items

        with contextlib.suppress(*[EngineError] * (name == "auto")):
            items += docker_items()
    freed = 0
    for item, fate in cleaning.clean(items, room, dry_run=dry_run):
        freed += item.size * (fate == "removed")
        console.line(
            f"{'would go' if dry_run and fate == 'removed' else fate:9}{item.size / 1e9:6.2f} GB  {item.name}"
        )
    console.line(f"{'Would free' if dry_run else 'Freed'} about {freed / 1e9:.2f} GB.")
