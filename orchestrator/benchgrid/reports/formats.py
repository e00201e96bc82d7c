"""The formats by name, and the files that a run leaves beside its results."""

import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from benchgrid.files import naming, write_atomically
from benchgrid.findings.analysis import Analysis
from benchgrid.reports import html, json_report, junit, markdown, terminal


def _plain(analysis: Analysis) -> Iterator[str]:
    for line in terminal.render(analysis, 80):
        yield f"{line.plain}\n"


FORMATS: dict[str, tuple[str, Callable[[Analysis], Iterable[str]]]] = {
    "terminal": ("report.txt", _plain),
    "html": ("report.html", html.render),
    "markdown": ("report.md", markdown.render),
    "junit": ("junit.xml", junit.render),
    "json": ("report.json", json_report.render),
}
"""Each format's usual file name, and the function that renders it."""


def render(analysis: Analysis, format: str) -> Iterable[str]:
    """Returns a report's text in parts, since that of a large grid is long."""
    _, renderer = FORMATS[format]
    return renderer(analysis)


def write(analysis: Analysis, format: str, path: Path) -> None:
    """Writes a report in one format to a path."""
    write_text(render(analysis, format), path)


def write_text(parts: Iterable[str], path: Path) -> None:
    """Writes text to a path.

    A file is replaced only by the whole text. A device, such as /dev/stdout, is written in place.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    # Even where a shell has sent it to a file, a descriptor's name stands for the stream.
    is_stream = path.is_symlink() and os.path.abspath(path).startswith(("/dev/std", "/dev/fd/", "/proc/"))
    if is_stream or (path.exists() and not path.is_file()):
        with naming(path), path.open("w", encoding="utf-8") as file:
            file.writelines(parts)
    else:
        write_atomically(path, parts)


def write_all(analysis: Analysis, folder: Path) -> None:
    """Writes the report into a folder in every format, each under its usual name."""
    for format, (name, _) in FORMATS.items():
        write(analysis, format, folder / name)
