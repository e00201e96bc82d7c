"""Decides which folders a cell gets a copy of."""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from benchgrid.errors import UsageError, tail
from benchgrid.matrix.cell import Matrix

# The files that hold pytest's settings, each with the text that marks it as one.
_SETTINGS = {
    **dict.fromkeys(("pytest.toml", ".pytest.toml", "pytest.ini", ".pytest.ini"), b""),
    "pyproject.toml": b"[tool.pytest",
    "tox.ini": b"[pytest]",
    "setup.cfg": b"[tool:pytest]",
}


@dataclass(frozen=True)
class SourceRoots:
    """The folders of the user's that are copied."""

    home: Path
    """The matrix's folder, or as much of the project around it as its tests need. All of it is copied."""
    code: frozenset[Path]
    """The suites and the project."""
    data: frozenset[Path]

    @classmethod
    def of(cls, matrix: Matrix) -> Self:
        def located(path: str) -> Path:
            return Path(os.path.normpath(matrix.folder / path.partition("::")[0]))

        suites = {suite.name: suite for cell in matrix.cells for suite in cell.suites}.values()
        code = {located(path) for suite in suites for path in suite.paths}
        code |= {located(project.path) for project in [matrix.cells[0].project] if project}
        data = {located(path) for suite in suites for path in suite.data}
        return cls(_home(matrix.folder, code), frozenset(code), frozenset(data))

    @property
    def root(self) -> Path:
        """The folder at which test ids start. It may be any, even `/`, so only what is named in it is copied."""
        return Path(os.path.commonpath([self.home, *self.code, *self.data]))

    def holds(self, real_path: Path) -> bool:
        return any(real_path.is_relative_to(top.resolve()) for top in (self.home, *self.code, *self.data))


def _home(folder: Path, code: set[Path]) -> Path:
    steps_up = git(folder, "rev-parse", "--show-cdup")
    if steps_up is None or (steps_up and git(folder, "check-ignore", ".")):
        around = Path(os.path.commonpath([folder, *code]))
        is_project = any((around / name).is_file() for name in (*_SETTINGS, "setup.py", "conftest.py"))
        return around if is_project else folder
    repository = Path(os.path.normpath(folder / steps_up))
    home = Path(os.path.commonpath([folder, *(path for path in code if path.is_relative_to(repository))]))
    # Bare pytest would look this far up for its settings and its conftest.py files.
    above = [parent for parent in (home, *home.parents) if parent.is_relative_to(repository)]
    with_conftest = [parent for parent in reversed(above) if (parent / "conftest.py").is_file()]
    return next(iter([*filter(_has_settings, above), *with_conftest]), home)


def _has_settings(folder: Path) -> bool:
    files = {folder / name: mark for name, mark in _SETTINGS.items()}
    return any(os.access(file, os.R_OK) and mark in file.read_bytes() for file, mark in files.items())


def git(folder: Path, *arguments: str) -> str | None:
    """Runs git and returns its output, or None outside a repository or without git."""
    try:
        done = subprocess.run(["git", "--no-optional-locks", "-C", folder, *arguments], capture_output=True)
    except FileNotFoundError:
        return None
    if b"dubious ownership" in done.stderr:
        raise UsageError(f"git will not say which files it ignores:\n{tail(os.fsdecode(done.stderr))}")
    return None if done.returncode else os.fsdecode(done.stdout).strip("\n")
