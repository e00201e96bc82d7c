"""Reads the entries of a matrix that name files: changes, suites and the project."""

import glob
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from packaging.utils import canonicalize_name

from benchgrid.matrix.cell import Driver, Project, Suite
from benchgrid.matrix.changes import Changes, ConstraintsFile, Index
from benchgrid.matrix.constraints import hashes_in, read_constraints
from benchgrid.matrix.dependencies import Dependencies
from benchgrid.matrix.limits import MAX_REQUIREMENTS
from benchgrid.matrix.model import (
    AdditionsEntry,
    ChangesEntry,
    IndexEntry,
    MatrixFile,
    ProjectEntry,
    SuiteEntry,
)
from benchgrid.matrix.paths import nearest_path
from benchgrid.matrix.problems import Place, Problems
from benchgrid.matrix.requirements import RequirementsFileError, file_named_by, read_requirements

_SOURCES_OF_TESTS = ("path", "pyargs", "scripts", "command")


class EntryReader:
    """Turns validated entries into values, and records an error for each file or name that is wrong."""

    def __init__(self, file: MatrixFile, problems: Problems) -> None:
        self._file, self._problems = file, problems
        self._folder = problems.file.parent
        self._requirements_by_file: dict[str, list[str]] = {}
        self._hashes_by_file: dict[str, tuple[ConstraintsFile, ...]] = {}
        self._requirement_count = 0
        self._dependencies: Dependencies | None = None
        self.project: Project | None = None
        self.project_changes = Changes()
        """What an image needs in order to build and import the project."""
        if file.project:
            self._read_project(file.project)

    def changes(self, entry: ChangesEntry, place: Place) -> Changes:
        packages = self.packages(entry, place)
        return replace(
            packages,
            env={name: str(value) for name, value in entry.env.items()},
            resolution=entry.resolution,
            constraints=(
                *packages.constraints,
                *self._constraints(entry.constraints, (*place, "constraints")),
            ),
            prerelease=entry.prerelease,
            indexes=self._indexes(entry.indexes, (*place, "indexes")),
            from_pypi=tuple(map(canonicalize_name, entry.from_pypi)),
            relock=entry.relock,
            args=(tuple(entry.args),) if entry.args else (),
            allow_failure=entry.allow_failure,
        )

    def packages(self, entry: AdditionsEntry, place: Place) -> Changes:
        pip: list[str] = []
        hashes: list[ConstraintsFile] = []
        for requirement in entry.pip:
            file = file_named_by(requirement)
            added = self._requirements(file, (*place, "pip", requirement)) if file else [requirement]
            self._count(added, (*place, "pip"))
            pip += added
            hashes += self._hashes_by_file.get(file or "", ())
        own = Changes(tuple(pip), tuple(entry.conda), tuple(entry.apt), as_of=entry.as_of)
        own = replace(own, constraints=tuple(hashes))
        of_project = self._of_project(entry, pip, place)
        return own if of_project == Changes() else Changes.combine([of_project, own])

    def local_packages(self, changes: Changes, values: Mapping[str, str]) -> tuple[Project, ...]:
        """Returns the packages that a cell takes from paths, dependencies first."""
        return self._dependencies.local_packages(changes, values) if self._dependencies else ()

    def suite(self, name: str, entry: SuiteEntry) -> Suite:
        place = ("suites", name)
        self._check_kind(name, entry)
        paths = [self._checked_path(path, (*place, "path", path)) for path in entry.path]
        for pattern in entry.scripts:
            paths += self._scripts(pattern, (*place, "scripts", pattern))
        return Suite(
            name=name,
            paths=tuple(dict.fromkeys(paths) if entry.scripts else paths),
            pyargs=tuple(entry.pyargs),
            args=tuple(entry.args),
            data=tuple(self._checked_path(path, (*place, "data", path)) for path in entry.data),
            artifacts=tuple(entry.artifacts),
            env=entry.env,
            timeout=entry.timeout or self._file.timeout,
            gpu_count=entry.gpu_count,
            driver=Driver.COMMAND if entry.command else Driver.SCRIPTS if entry.scripts else Driver.PYTEST,
            command=entry.command or "",
            shards=entry.shards,
        )

    def _check_kind(self, name: str, entry: SuiteEntry) -> None:
        """Checks that a suite says in just one way what its tests are, and has no key that way cannot use."""
        place, problems = ("suites", name), self._problems
        given = [key for key in _SOURCES_OF_TESTS if getattr(entry, key)]
        if not given and not any(problems.has_error((*place, key)) for key in _SOURCES_OF_TESTS):
            problems.error(place, f"the suite {name!r} needs a `path`, `pyargs`, `scripts` or a `command`.")
        if len(given) > 1 and given != ["path", "pyargs"]:
            message = f"the suite {name!r} has both `{given[0]}` and `{given[-1]}`. Make it two suites."
            problems.error((*place, given[-1]), message)
        if entry.command and entry.args:
            problems.error((*place, "args"), "a `command` takes no `args`. Write them into the command.")
        if entry.command and entry.shards > 1:
            problems.error(
                (*place, "shards"), "a `command` is one test, and cannot be split. Remove `shards`."
            )

    def _scripts(self, pattern: str, place: Place) -> list[str]:
        """Returns the Python files that a path or a glob names, relative to the matrix."""
        if os.path.isdir(self._folder / pattern):
            example = f"{pattern.rstrip('/')}/*.py"
            self._problems.error(place, f"{pattern!r} is a folder. Name its scripts, as in {example!r}.")
            return []
        if os.path.exists(self._folder / pattern) or not glob.has_magic(pattern):
            return [self._checked_path(pattern, place)]
        matches = sorted(glob.glob(pattern, root_dir=self._folder, recursive=True))
        files = [path for path in matches if os.path.isfile(self._folder / path) and path.endswith(".py")]
        if not files:
            self._problems.error(place, f"{pattern!r} matches no Python file. Paths start at the matrix.")
        return [os.path.relpath(self._folder / path, self._folder) for path in files]

    def _of_project(self, entry: AdditionsEntry, pip: Sequence[str], place: Place) -> Changes:
        """Returns what the project adds for an entry's extras, groups and `pip`, less what every cell has."""
        parts = []
        for key, names in (("extras", entry.extras), ("groups", entry.groups), ("pip", pip)):
            if not names:
                continue
            if self._dependencies:
                try:
                    parts.append(self._dependencies.changes(**{key: names}))
                except (ValueError, LookupError) as error:
                    self._problems.error((*place, key), f"{key}: {error}")
            elif key != "pip" and not self._problems.has_error(("project",)):
                self._problems.error((*place, key), f"`{key}` are those of the project. Add `project: .`.")
        added = Changes.combine(parts).without(self.project_changes)
        self._count(added.pip, place)
        return added

    def _count(self, requirements: Sequence[str], place: Place) -> None:
        self._requirement_count += len(requirements)
        if self._requirement_count > MAX_REQUIREMENTS:
            message = f"the matrix passes the limit of {MAX_REQUIREMENTS:,} requirements here."
            raise self._problems.fatal(place, message)

    def _constraints(self, paths: Sequence[str], place: Place) -> tuple[ConstraintsFile, ...]:
        files = []
        for path in paths:
            try:
                if self._check_exists(path, (*place, path)):
                    files.append(read_constraints(Path(os.path.abspath(self._folder / path))))
            except RequirementsFileError as error:
                for message in error.args:
                    self._problems.error((*place, path), message)
        return tuple(files)

    def _indexes(self, entries: Mapping[str, IndexEntry], place: Place) -> tuple[Index, ...]:
        indexes, taken = [], set[str]()
        for name, entry in entries.items():
            packages = sorted({str(canonicalize_name(package)) for package in entry.packages})
            for package in taken.intersection(packages):
                self._problems.error((*place, name), f"{package!r} is on two indexes. Keep one.")
            taken.update(packages)
            indexes.append(Index(name, entry.url, tuple(packages)))
        return tuple(indexes)

    def _requirements(self, file: str, place: Place) -> list[str]:
        if file not in self._requirements_by_file:
            self._requirements_by_file[file] = []
            try:
                if self._check_exists(file, place):
                    self._requirements_by_file[file] = list(read_requirements(self._folder / file))
                    self._hashes_by_file[file] = hashes_in(Path(os.path.abspath(self._folder / file)))
            except RequirementsFileError as error:
                for message in error.args:
                    self._problems.error(place, message)
        return self._requirements_by_file[file]

    def _checked_path(self, typed: str, place: Place) -> str:
        """Returns a path relative to the matrix, keeping any `::test`. Records an error if it is missing."""
        path, colons, test = typed.partition("::")
        self._check_exists(path, place)
        return os.path.relpath(self._folder / path, self._folder) + colons + test

    def _check_exists(self, path: str, place: Place) -> bool:
        if os.path.exists(self._folder / path):
            return True
        near = nearest_path(self._folder, Path(path))
        advice = f"Did you mean {str(near)!r}?" if near else "Paths start at the matrix."
        self._problems.error(place, f"{path!r} does not exist. {advice}")
        return False

    def _read_project(self, entry: ProjectEntry) -> None:
        if not self._check_exists(entry.path, ("project",)):
            return
        try:
            dependencies = Dependencies(self._folder, entry.path, is_editable=entry.install == "editable")
            self.project_changes = dependencies.changes(extras=entry.extras, groups=entry.groups)
        except (ValueError, LookupError) as error:
            self._problems.error(("project",), f"project: {error}")
            return
        self._dependencies, self.project = dependencies, dependencies.project
        for name in dependencies.computed if not self._file.pip else ():
            who = "the project" if name == self.project.name else name
            message = f"{who} computes its dependencies, so they cannot be locked. List them under `pip`."
            self._problems.warn(("project",), message)
