"""Writes the files that it takes to use benchgrid in a repository."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from benchgrid.adopt.init.draft import draft_for
from benchgrid.adopt.init.locking import make_lockable
from benchgrid.adopt.init.render import notes_of, render
from benchgrid.files import write_atomically
from benchgrid.fleet.plan import cells_of
from benchgrid.fleet.workflows import UNKNOWN_ADDRESS, Side, own_requirement, workflow
from benchgrid.git import git
from benchgrid.matrix.load import load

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
    """Writes a matrix, a noxfile and perhaps workflows, unless they exist, and yields what became of each."""
    yield _init_matrix(matrix_file, with_runners=github)
    yield _init_noxfile(matrix_file.with_name("noxfile.py"))
    if github:
        matrix = load(matrix_file)
        for side in Side:
            if cells_of(side, matrix, matrix.cells):
                yield _init_workflow(side, matrix_file)


def _init_matrix(path: Path, *, with_runners: bool) -> InitialisedFile:
    if os.path.lexists(path):
        return InitialisedFile(path, is_new=False)
    draft = make_lockable(draft_for(path.parent), path)
    _write(path, render(draft, with_runners=with_runners))
    return InitialisedFile(path, is_new=True, origin=draft.origin, notes=notes_of(draft))


def _init_noxfile(path: Path) -> InitialisedFile:
    if os.path.lexists(path):
        lacks_sessions = path.is_file() and "benchgrid" not in path.read_text(errors="replace")
        return InitialisedFile(path, is_new=False, lacks_sessions=lacks_sessions)
    _write(path, NOXFILE)
    return InitialisedFile(path, is_new=True)


def _init_workflow(side: Side, matrix_file: Path) -> InitialisedFile:
    # GitHub reads workflows only at the top of the repository, and runs their steps there.
    top = Path(git(matrix_file.parent, "rev-parse", "--show-toplevel") or ".").resolve()
    path = Path(os.path.relpath(top / side.file))
    if os.path.lexists(path):
        return InitialisedFile(path, is_new=False)
    default_branch = git(top, "symbolic-ref", "refs/remotes/origin/HEAD")
    branches = [default_branch.removeprefix("refs/remotes/origin/")] if default_branch else ["main", "master"]
    from_top = os.path.relpath(matrix_file.parent.resolve() / matrix_file.name, top)
    has_submodules = (top / ".gitmodules").exists()
    text = workflow(side, own_requirement(), from_top, branches, has_submodules=has_submodules)
    _write(path, text)
    return InitialisedFile(path, is_new=True, lacks_address=UNKNOWN_ADDRESS in text)


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, text)
