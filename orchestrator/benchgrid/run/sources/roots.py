"""Decides which folders a cell gets a copy of."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from benchgrid.git import git
from benchgrid.matrix.cell import Matrix, Suite
from benchgrid.run.sources.pytest_settings import SETTINGS_FILES, folders_up_to, nearest_settings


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
        code: set[Path] = set()
        data: set[Path] = set()
        for suite in suites_of(matrix):
            code.update(located(matrix, path) for path in suite.paths)
            data.update(located(matrix, path) for path in suite.data)
        package_paths: set[str] = set()
        for cell in matrix.cells:
            package_paths.update(package.path for package in cell.from_sources)
        packages = frozenset(located(matrix, path) for path in package_paths)
        code |= packages
        home = _home(matrix.folder, code) if matrix.has_file else _top_of_project(matrix.folder)
        return cls(home, frozenset(code), frozenset(data), packages)

    @property
    def root(self) -> Path:
        """The folder at which test ids start. It may be any, even `/`, so only what is named in it is copied."""
        return Path(os.path.commonpath([self.home, *self.code, *self.data]))


def _home(folder: Path, code: set[Path]) -> Path:
    """Returns the folder that is copied whole, given the matrix's folder and the paths of its code."""
    steps_up = git(folder, "rev-parse", "--show-cdup")
    # A folder that the repository around it ignores is on its own.
    if steps_up is None or (steps_up and git(folder, "check-ignore", ".")):
        around = Path(os.path.commonpath([folder, *code]))
        is_project = any((around / name).is_file() for name in (*SETTINGS_FILES, "setup.py", "conftest.py"))
        return around if is_project else folder

    repository = Path(os.path.normpath(folder / steps_up))
    own_code = [path for path in code if path.is_relative_to(repository)]
    home = Path(os.path.commonpath([folder, *own_code]))
    # Bare pytest would look this far up for its settings and its conftest.py files.
    above = folders_up_to(repository, home)
    for parent in above:
        if nearest_settings([parent]):
            return parent
    for parent in reversed(above):
        if (parent / "conftest.py").is_file():
            return parent
    return home


def _top_of_project(folder: Path) -> Path:
    """Returns the same folder wherever in a project its user stands, so that two users' tests have the same ids."""
    steps_up = git(folder, "rev-parse", "--show-cdup")
    if not steps_up or git(folder, "check-ignore", "."):
        return folder
    above = folders_up_to(Path(os.path.normpath(folder / steps_up)), folder)
    for parent in above:
        if (parent / "pyproject.toml").is_file() or (parent / "setup.py").is_file():
            return parent
    return above[-1]


def suites_of(matrix: Matrix) -> list[Suite]:
    """Returns each of a matrix's suites once."""
    by_name = {}
    for cell in matrix.cells:
        for suite in cell.suites:
            by_name[suite.name] = suite
    return list(by_name.values())


def located(matrix: Matrix, path: str) -> Path:
    """Returns the file or the folder that a path in a matrix names, which may be a test's id."""
    return Path(os.path.normpath(matrix.folder / path.partition("::")[0]))
