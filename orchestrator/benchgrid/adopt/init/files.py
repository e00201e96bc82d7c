"""Writes the files that it takes to use benchgrid in a repository."""

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from benchgrid.adopt.init.draft import draft_for
from benchgrid.adopt.init.render import notes_of, render
from benchgrid.files import write_atomically
from benchgrid.fleet.github import UNKNOWN_ADDRESS, own_requirement, workflow

NOXFILE = 'import benchgrid.nox\n\nbenchgrid.nox.add_sessions("matrix", "single")  # With no names: every command.\n'


class InitialisedFile(NamedTuple):
    path: Path
    is_new: bool
    lacks_address: bool = False
    """Whether it is a workflow that does not say yet where to install benchgrid from."""
    lacks_sessions: bool = False
    """Whether it is a noxfile that was there already, without benchgrid's sessions."""
    origin: str | None = None
    """The part of the CI that a new matrix follows."""
    notes: Sequence[str] = ()
    """What a new matrix does not carry over."""


def init_project(matrix_file: Path, *, github: bool) -> Iterator[InitialisedFile]:
    """Writes a matrix, a noxfile and perhaps a workflow, unless they exist, and yields what became of each."""
    if os.path.lexists(matrix_file):
        yield InitialisedFile(matrix_file, is_new=False)
    else:
        draft = draft_for(matrix_file.parent)
        _write(matrix_file, render(draft, with_runners=github))
        yield InitialisedFile(matrix_file, is_new=True, origin=draft.origin, notes=notes_of(draft))
    noxfile = matrix_file.with_name("noxfile.py")
    texts: dict[Path, Callable[[], str]] = {noxfile: lambda: NOXFILE}
    if github:
        texts[Path(".github/workflows/matrix.yml")] = lambda: workflow(
            own_requirement(), matrix_file.as_posix()
        )
    for path, make_text in texts.items():
        if os.path.lexists(path):
            is_readable = path == noxfile and path.is_file()
            lacks_sessions = is_readable and "benchgrid" not in path.read_text(errors="replace")
            yield InitialisedFile(path, is_new=False, lacks_sessions=lacks_sessions)
        else:
            _write(path, text := make_text())
            yield InitialisedFile(path, is_new=True, lacks_address=UNKNOWN_ADDRESS in text)


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, text)
