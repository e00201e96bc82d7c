"""Decides which folders a cell gets a copy of."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from benchgrid.git import git
from benchgrid.matrix.cell import Matrix
from benchgrid.run.sources import pytest_settings
from benchgrid.run.sources.pytest_settings import SETTINGS_FILES


@dataclass(frozen=True)
class SourceRoots:
    """The folders of the user's that are copied."""

    home: Path
    """The matrix's folder, or as much of the project around it as its tests need. All of it is copied."""
    code: frozenset[Path]
    """The suites and the packages."""
    data: frozenset[Path]
    packages: frozenset[Path] = frozenset()
    """The project, and the dependencies that it takes from a folder or a wheel."""

    @classmethod
    def of(cls, matrix: Matrix) -> Self:
        suites = {suite.name: suite for cell in matrix.cells for suite in cell.suites}.values()
        code = {located(matrix, path) for suite in suites for path in suite.paths}
        packages = {located(matrix, each.path) for cell in matrix.cells for each in cell.from_sources}
        code |= packages
        data = {located(matrix, path) for suite in suites for path in suite.data}
        return cls(_home(matrix.folder, code), frozenset(code), frozenset(data), frozenset(packages))

    @property
    def root(self) -> Path:
        """The folder at which test ids start. It may be any, even `/`, so only what is named in it is copied."""
        return Path(os.path.commonpath([self.home, *self.code, *self.data]))


def _home(folder: Path, code: set[Path]) -> Path:
    steps_up = git(folder, "rev-parse", "--show-cdup")
    if steps_up is None or (steps_up and git(folder, "check-ignore", ".")):
        around = Path(os.path.commonpath([folder, *code]))
        is_project = any((around / name).is_file() for name in (*SETTINGS_FILES, "setup.py", "conftest.py"))
        return around if is_project else folder
    repository = Path(os.path.normpath(folder / steps_up))
    home = Path(os.path.commonpath([folder, *(path for path in code if path.is_relative_to(repository))]))
    # Bare pytest would look this far up for its settings and its conftest.py files.
    above = [parent for parent in (home, *home.parents) if parent.is_relative_to(repository)]
    with_conftest = [parent for parent in reversed(above) if (parent / "conftest.py").is_file()]
    return next(iter([*filter(_has_settings, above), *with_conftest]), home)


def _has_settings(folder: Path) -> bool:
    return any(pytest_settings.read(folder / name) is not None for name in SETTINGS_FILES)


def located(matrix: Matrix, path: str) -> Path:
    """Returns the file or the folder that a path in a matrix names, which may be a test's id."""
    return Path(os.path.normpath(matrix.folder / path.partition("::")[0]))
