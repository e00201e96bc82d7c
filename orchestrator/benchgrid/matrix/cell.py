"""The values that a matrix expands to. A cell is self-contained: it need not be in any matrix."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Any

from benchgrid.axes import value_label
from benchgrid.matrix.changes import Changes
from benchgrid.probe.protocol import ids

DEFAULT_BASE = "python:3.12-slim-bookworm"
DEFAULT_TIMEOUT = 300.0


class Driver(StrEnum):
    """What runs a suite."""

    PYTEST = "pytest"
    SCRIPTS = "scripts"
    COMMAND = "command"

    def is_test(self, id: str) -> bool:
        """Checks whether an id is a test's, and not that of a phase or of a file's import."""
        return ids.is_test(id) or (self is not Driver.PYTEST and not ids.is_phase(id))


@dataclass(frozen=True)
class Suite:
    """A set of tests, with its arguments and settings."""

    name: str
    paths: tuple[str, ...] = ()
    """What pytest is to collect, or the scripts."""
    pyargs: tuple[str, ...] = ()
    args: tuple[str, ...] = ()
    data: tuple[str, ...] = ()
    artifacts: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    timeout: float = DEFAULT_TIMEOUT
    gpu_count: int = 1
    driver: Driver = Driver.PYTEST
    command: str = ""
    shards: int = 1
    has_auto_shards: bool = False
    """Whether each run chooses `shards` for its machine."""
    instruments: Mapping[str, dict[str, Any]] = field(default_factory=dict)
    """The settings of each optional instrument that `--with` or an experiment asks for."""

    @property
    def may_be_split(self) -> bool:
        return self.shards > 1 or self.has_auto_shards


@dataclass(frozen=True)
class Expectation:
    """A known failure, from `expect` in the matrix."""

    test: str
    reason: str


@dataclass(frozen=True)
class Project:
    """A package that is installed from the sources: the library under test, or one that it takes from a path."""

    name: str
    path: str
    """Its folder, or a wheel, from the matrix's folder."""
    backend: str
    backend_paths: tuple[str, ...]
    build_requirements: tuple[str, ...]
    is_compiled: bool
    is_editable: bool = True
    """Whether the tests import its working tree. If not, they import the wheel that is built from that."""


@dataclass(frozen=True)
class Runner:
    """A kind of machine, and how to ask GitHub Actions or Slurm for it."""

    name: str
    cpu: str = "any"
    isa: str = "avx2"
    cores: int | None = None
    gpu: str | None = None
    gpu_count: int | None = None
    cuda: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()
    slurm: tuple[str, ...] | None = None


@dataclass(frozen=True)
class Cell:
    """One combination of axis values, with all that is needed to build it and run its suites."""

    axes: Mapping[str, str]
    """The values that make up its name, in order."""
    values: Mapping[str, str]
    """The values in `axes`, and a value for every other built-in axis."""
    stated: frozenset[str] = frozenset()
    """The axes that the matrix sets, in any way. The others only have their defaults."""
    changes: Changes = field(default_factory=Changes)
    """All the changes that apply to it. They include its suites' packages, but not their variables."""
    suites: tuple[Suite, ...] = ()
    base: str = DEFAULT_BASE
    memory: int | None = None
    network: bool = False
    pass_env: tuple[str, ...] = ()
    expectations: tuple[Expectation, ...] = ()
    project: Project | None = None
    local_packages: tuple[Project, ...] = ()
    """The dependencies that the project takes from its workspace or from a path. No lock holds them."""
    compile_cache: bool = False
    keeps_versions_of: "Cell | None" = None
    """For a cell that `--with` or an experiment has changed, the one whose locked versions it keeps where it can."""
    other_releases: Mapping[str, str | None] = field(default_factory=dict)
    """The specifier that `--with` or an experiment has given to some packages, or None to do without one."""
    is_as_found: bool = False
    """Whether the axes that it does not state are left as the machine has them, as they are under bare pytest."""

    @property
    def name(self) -> str:
        return name_of(self.axes)

    @property
    def from_sources(self) -> tuple[Project, ...]:
        """All that is installed from the sources. The project comes last, since building it may need the others."""
        if not self.project:
            return self.local_packages
        return (*self.local_packages, self.project)

    @property
    def threads(self) -> int:
        return int(self.values["threads"])

    @property
    def wants_gpu(self) -> bool:
        return self.values["cuda"] != "none"

    @property
    def gpu_count(self) -> int:
        """How many GPUs it holds while it runs: the most that any of its suites needs."""
        if not self.wants_gpu:
            return 0
        return max((suite.gpu_count for suite in self.suites), default=1)

    @property
    def shards(self) -> int:
        """The number of parts that it runs in: the most shards that any of its suites has."""
        return max((suite.shards for suite in self.suites), default=1)

    def arguments_of(self, suite: Suite) -> tuple[str, ...]:
        """Returns a suite's arguments in this cell. The cell's own are for pytest alone, and come first."""
        arguments: list[str] = []
        if suite.driver is Driver.PYTEST:
            for words in self.changes.args:
                arguments += words
        return (*arguments, *suite.args)


@dataclass(frozen=True)
class Matrix:
    """A loaded matrix file: its cells, and the settings that belong to no single cell."""

    file: Path
    cells: tuple[Cell, ...]
    images: Path
    """The folder for the generated Dockerfiles and locks."""
    image_axes: frozenset[str]
    """The axes whose values change what is installed."""
    platforms: tuple[str, ...] = ()
    signatures: tuple[Mapping[str, Any], ...] = ()
    """The user's own failure signatures, in the form of the built-in ones."""
    runners: tuple[Runner, ...] = ()
    top_changes: Changes = field(default_factory=Changes)
    value_changes: Mapping[tuple[str, str], Changes] = field(default_factory=dict)
    """The changes of each value, by axis and value.

    With these an experiment can make a cell that the matrix does not have.
    """
    warnings: tuple[str, ...] = ()

    @property
    def folder(self) -> Path:
        return self.file.parent

    @property
    def has_file(self) -> bool:
        """False for the one cell that stands in for the matrix of a repository which has none."""
        return not self.cells[0].is_as_found


def name_of(axes: Mapping[str, str]) -> str:
    """Returns the name of the cell that has these values: their labels, joined by dashes."""
    return "-".join(value_label(axis, value) for axis, value in axes.items()) or "default"
