"""Printing. Results go to standard output, and everything about the work to standard error."""

import io
import json
import os
import shlex
import sys
from collections.abc import Iterable
from pathlib import Path

from rich.console import Console
from rich.text import Text

from benchgrid.reports.safe_text import inert

for _stream in (sys.stdout, sys.stderr):
    if isinstance(_stream, io.TextIOWrapper):
        _stream.reconfigure(errors="backslashreplace")

# Under NO_COLOR, Rich alone would keep bold and dim.
_COLOURS = None if os.environ.get("NO_COLOR") else "auto"
out = Console(soft_wrap=True, markup=False, highlight=False, emoji=False, color_system=_COLOURS)  # type: ignore[arg-type]
err = Console(soft_wrap=True, markup=False, highlight=False, emoji=False, color_system=_COLOURS, stderr=True)  # type: ignore[arg-type]


def show(lines: Iterable[Text]) -> None:
    out.print(Text("\n").join(lines))


def show_json(value: object) -> None:
    print(json.dumps(value, indent=1))


def line(text: str, style: str = "") -> None:
    """Prints a result."""
    out.print(Text(inert(text), style))


def notice(text: str, style: str = "") -> None:
    """Prints something about the work."""
    err.print(Text(inert(text), style))


def warn(text: str) -> None:
    err.print(Text.assemble(("warning: ", "bold yellow"), inert(text)))


def error(text: str) -> None:
    err.print(Text.assemble(("error: ", "bold red"), inert(text)))


def short(path: Path) -> str:
    """Returns a path from the current folder, if it lies beneath that."""
    path = path.absolute()
    if path.is_relative_to(Path.cwd()):
        path = path.relative_to(Path.cwd())
    return str(path)


def launcher(command: str) -> list[str]:
    """Returns the words that start a command: through nox, if that is how this one was started."""
    if not os.environ.get("BENCHGRID_UNDER_NOX"):
        return ["benchgrid", command]
    session = "matrix" if command == "run" else command
    return ["nox", "-s", session, "--"]


def command_line(command: str, *words: str) -> str:
    """Returns a command as the user would type it."""
    return shlex.join([*launcher(command), *words]).removesuffix(" --")
