"""Reads the entries of a matrix into values: its changes, suites, runners and project."""

import glob
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from packaging.utils import canonicalize_name

from benchgrid.axes import AXES, spell_value
from benchgrid.matrix.cell import Driver, Project, Runner, Suite
from benchgrid.matrix.changes import Changes, ConstraintsFile, Index
from benchgrid.matrix.constraints import hashes_in, read_constraints
from benchgrid.matrix.dependencies import Dependencies
from benchgrid.matrix.model import (
    AdditionsEntry,
    ChangesEntry,
    IndexEntry,
    MatrixFile,
    ProjectEntry,
    RunnerEntry,
    SuiteEntry,
)
from benchgrid.matrix.problems import Place, Problems
from benchgrid.matrix.reading import MAX_REQUIREMENTS, nearest_path
from benchgrid.matrix.requirements import RequirementsFileError, file_named_by, read_requirements

_SOURCES_OF_TESTS = ("path", "pyargs", "scripts", "command")
_NO_GPU = ("none", "false", "no", "0")


class EntryReader:
    """Turns validated entries into values, and records an error for each file or name that is wrong."""

    def __init__(self, file: MatrixFile, problems: Problems) -> None:
        self._file = file
        self._problems = problems
        self._folder = problems.file.parent
        self._requirements_files: dict[str, Changes] = {}
        self._requirement_count = 0
        self._dependencies: Dependencies | None = None
        self.project: Project | None = None
        self.project_changes = Changes()
        """What an image needs in order to build and import the project."""
        if file.project:
            self._read_project(file.project)

    # The project

    def _read_project(self, entry: ProjectEntry) -> None:
        if not self._check_exists(entry.path, ("project",)):
            return
        try:
            dependencies = Dependencies(self._folder, entry.path, is_editable=entry.install == "editable")
            self.project_changes = dependencies.changes(extras=entry.extras, groups=entry.groups)
        except (ValueError, LookupError) as error:
            self._problems.error(("project",), f"project: {error}")
            return
        self._dependencies = dependencies
        self.project = dependencies.project
        if self._file.pip:  # The user has followed the advice below.
            return
        for name in dependencies.computed:
            who = "the project" if name == self.project.name else name
            message = f"{who} computes its dependencies, so they cannot be locked. List them under `pip`."
            self._problems.warn(("project",), message)

    def local_packages(self, changes: Changes, values: Mapping[str, str]) -> tuple[Project, ...]:
        """Returns the packages that a cell takes from paths, dependencies first."""
        if not self._dependencies:
            return ()
        return self._dependencies.local_packages(changes, values)

    # Changes

    def changes(self, entry: ChangesEntry, place: Place) -> Changes:
        """Returns the changes of the top level, of a value or of an include."""
        packages = self.packages(entry, place)
        return replace(
            packages,
            env={name: str(value) for name, value in entry.env.items()},
            resolution=entry.resolution,
            constraints=packages.constraints + self._constraints(entry.constraints, (*place, "constraints")),
            prerelease=entry.prerelease,
            indexes=self._indexes(entry.indexes, (*place, "indexes")),
            from_pypi=tuple(map(canonicalize_name, entry.from_pypi)),
            relock=entry.relock,
            args=(tuple(entry.args),) if entry.args else (),
            allow_failure=entry.allow_failure,
        )

    def packages(self, entry: AdditionsEntry, place: Place) -> Changes:
        """Returns what an entry installs, with each `-r FILE` written out. That is all that a suite changes."""
        pip: list[str] = []
        hashes: list[ConstraintsFile] = []
        for requirement in entry.pip:
            added = self._written_out(requirement, (*place, "pip", requirement))
            self._count(added.pip, (*place, "pip"))
            pip += added.pip
            hashes += added.constraints
        own = Changes(
            pip=tuple(pip),
            conda=tuple(entry.conda),
            apt=tuple(entry.apt),
            as_of=entry.as_of,
            constraints=tuple(hashes),
        )
        of_project = self._of_project(entry, pip, place)
        if of_project == Changes():
            return own
        return Changes.combine([of_project, own])

    def _written_out(self, requirement: str, place: Place) -> Changes:
        """Returns a requirement, or those of a `-r FILE` with their hashes. Each file is read only once."""
        file = file_named_by(requirement)
        if not file:
            return Changes(pip=(requirement,))
        if file in self._requirements_files:
            return self._requirements_files[file]
        contents = Changes()
        if self._check_exists(file, place):
            try:
                requirements = tuple(read_requirements(self._folder / file))
                contents = Changes(pip=requirements, constraints=hashes_in(self._absolute(file)))
            except RequirementsFileError as error:
                for message in error.args:
                    self._problems.error(place, message)
        self._requirements_files[file] = contents
        return contents

    def _of_project(self, entry: AdditionsEntry, pip: Sequence[str], place: Place) -> Changes:
        """Returns what the project adds for an entry's extras, groups and `pip`, less what every cell has."""
        parts = []
        # They are asked for one by one, so that an error is on the line of its own key.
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
        """Counts requirements against the limit for the whole matrix."""
        self._requirement_count += len(requirements)
        if self._requirement_count > MAX_REQUIREMENTS:
            message = f"the matrix passes the limit of {MAX_REQUIREMENTS:,} requirements here."
            raise self._problems.fatal(place, message)

    def _constraints(self, paths: Sequence[str], place: Place) -> tuple[ConstraintsFile, ...]:
        files = []
        for path in paths:
            if not self._check_exists(path, (*place, path)):
                continue
            try:
                files.append(read_constraints(self._absolute(path)))
            except RequirementsFileError as error:
                for message in error.args:
                    self._problems.error((*place, path), message)
        return tuple(files)

    def _indexes(self, entries: Mapping[str, IndexEntry], place: Place) -> tuple[Index, ...]:
        indexes = []
        taken: set[str] = set()
        for name, entry in entries.items():
            packages = set(map(canonicalize_name, entry.packages))
            for package in sorted(packages & taken):
                self._problems.error((*place, name), f"{package!r} is on two indexes. Keep one.")
            taken |= packages
            indexes.append(Index(name, entry.url, tuple(sorted(packages))))
        return tuple(indexes)

    # Suites

    def suite(self, name: str, entry: SuiteEntry) -> Suite:
        place = ("suites", name)
        self._check_kind(name, entry)
        paths = [self._checked_path(path, (*place, "path", path)) for path in entry.path]
        driver = Driver.PYTEST
        if entry.scripts:
            driver = Driver.SCRIPTS
            for pattern in entry.scripts:
                paths += self._scripts(pattern, (*place, "scripts", pattern))
            paths = list(dict.fromkeys(paths))  # Two globs may match one script.
        if entry.command:
            driver = Driver.COMMAND
        return Suite(
            name=name,
            paths=tuple(paths),
            pyargs=tuple(entry.pyargs),
            args=tuple(entry.args),
            data=tuple(self._checked_path(path, (*place, "data", path)) for path in entry.data),
            artifacts=tuple(entry.artifacts),
            env=entry.env,
            timeout=entry.timeout or self._file.timeout,
            gpu_count=entry.gpu_count,
            driver=driver,
            command=entry.command or "",
            shards=1 if entry.shards == "auto" else entry.shards,
            has_auto_shards=entry.shards == "auto",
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
        if entry.command and entry.shards != 1:
            message = "a `command` is one test, and cannot be split. Remove `shards`."
            problems.error((*place, "shards"), message)

    def _scripts(self, pattern: str, place: Place) -> list[str]:
        """Returns the Python files that a path or a glob names, relative to the matrix."""
        if os.path.isdir(self._folder / pattern):
            example = f"{pattern.rstrip('/')}/*.py"
            self._problems.error(place, f"{pattern!r} is a folder. Name its scripts, as in {example!r}.")
            return []
        if os.path.exists(self._folder / pattern) or not glob.has_magic(pattern):
            return [self._checked_path(pattern, place)]
        files = []
        for path in sorted(glob.glob(pattern, root_dir=self._folder, recursive=True)):
            if path.endswith(".py") and os.path.isfile(self._folder / path):
                files.append(self._relative(path))
        if not files:
            self._problems.error(place, f"{pattern!r} matches no Python file. Paths start at the matrix.")
        return files

    # Runners

    def runners(self) -> tuple[Runner, ...]:
        """Returns the matrix's runners, with their values in their normal spelling."""
        return tuple(self._runner(name, entry) for name, entry in self._file.runners.items())

    def _runner(self, name: str, entry: RunnerEntry) -> Runner:
        place, problems = ("runners", name), self._problems
        cpu = self._runner_value("cpu", entry.cpu, place)
        isa = self._runner_value("isa", entry.isa, place)
        cuda = tuple(self._runner_value("cuda", major, place) for major in entry.cuda)
        if not entry.labels and entry.slurm is None and not problems.has_error(place):
            message = f"the runner {name!r} needs `labels` for GitHub Actions, or `slurm` options."
            problems.error(place, message)

        gpu = entry.gpu
        if gpu and gpu.lower() in _NO_GPU:
            gpu = None
        if gpu and re.fullmatch(r"\d\d?", gpu):
            message = f"`gpu` names a model. For a number, write `gpu: any` and `gpu_count: {gpu}`."
            problems.warn((*place, "gpu"), message)
        if entry.gpu_count and not gpu and not problems.has_error(place):
            message = "`gpu_count` needs `gpu` beside it. Add `gpu: any`, or the model."
            problems.error((*place, "gpu_count"), message)

        return Runner(
            name=name,
            cpu=cpu,
            isa=isa,
            cores=entry.cores,
            gpu=gpu,
            gpu_count=entry.gpu_count,
            cuda=cuda,
            labels=tuple(entry.labels),
            slurm=None if entry.slurm is None else tuple(entry.slurm),
        )

    def _runner_value(self, axis: str, typed: str, place: Place) -> str:
        """Returns a runner's value in its normal spelling, and records an error unless it names hardware."""
        value = spell_value(axis, typed)
        if value not in AXES[axis].values or value in ("native", "none"):
            message = f"a runner cannot have {axis}: {typed}. {AXES[axis].advice(typed)}"
            self._problems.error((*place, axis), message)
        return value

    # Paths

    def _checked_path(self, typed: str, place: Place) -> str:
        """Returns a path relative to the matrix, keeping any `::test`. Records an error if it is missing."""
        path, colons, test = typed.partition("::")
        self._check_exists(path, place)
        return self._relative(path) + colons + test

    def _check_exists(self, path: str, place: Place) -> bool:
        if os.path.exists(self._folder / path):
            return True
        near = nearest_path(self._folder, Path(path))
        advice = f"Did you mean {str(near)!r}?" if near else "Paths start at the matrix."
        self._problems.error(place, f"{path!r} does not exist. {advice}")
        return False

    def _relative(self, path: str) -> str:
        return os.path.relpath(self._folder / path, self._folder)

    def _absolute(self, path: str) -> Path:
        return Path(os.path.abspath(self._folder / path))
