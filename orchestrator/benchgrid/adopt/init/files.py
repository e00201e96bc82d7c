"""Writes the files that it takes to use benchgrid in a repository."""

import os
from collections.abc import Iterator, Sequence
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
    yield _init_matrix(matrix_file, with_runners=github)
    yield _init_noxfile(matrix_file.with_name("noxfile.py"))
    if github:
        yield _init_workflow(Path(".github/workflows/matrix.yml"), matrix_file)


def _init_matrix(path: Path, *, with_runners: bool) -> InitialisedFile:
    if os.path.lexists(path):
        return InitialisedFile(path, is_new=False)
    draft = draft_for(path.parent)
    _write(path, render(draft, with_runners=with_runners))
    return InitialisedFile(path, is_new=True, origin=draft.origin, notes=notes_of(draft))


def _init_noxfile(path: Path) -> InitialisedFile:
    if os.path.lexists(path):
        lacks_sessions = path.is_file() and "benchgrid" not in path.read_text(errors="replace")
        return InitialisedFile(path, is_new=False, lacks_sessions=lacks_sessions)
    _write(path, NOXFILE)
    return InitialisedFile(path, is_new=True)


def _init_workflow(path: Path, matrix_file: Path) -> InitialisedFile:
    if os.path.lexists(path):
        return InitialisedFile(path, is_new=False)
    text = workflow(own_requirement(), matrix_file.as_posix())
    _write(path, text)
    return InitialisedFile(path, is_new=True, lacks_address=UNKNOWN_ADDRESS in text)


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, text)
