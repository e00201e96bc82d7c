"""The records with which a framework describes itself."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date

from packaging.version import InvalidVersion, Version

from benchgrid.errors import BenchgridError


class NoCapError(BenchgridError):
    """A library in the cell is too old to be capped to an instruction set."""


@dataclass(frozen=True)
class Rule:
    """The packages and variables that a cell gets when its values match `when`."""

    when: Mapping[str, str | Sequence[str]] = field(default_factory=dict)
    """One or more values for each of some axes, or for `platform`. `cuda` matches by its major version."""
    pip: Sequence[str] = ()
    conda: Sequence[str] = ()
    compiler: str | None = None
    """A conda package for compiling at run time. A lock without it is still valid."""
    since: date = date.min
    """Images whose `as_of` is earlier get no compiler."""
    unless: Sequence[str] = ()
    """The rule gives way if the matrix itself names one of these packages, under `pip`, `conda` or `apt`."""
    limits: Sequence[str] = ()
    """Bounds on PyPI packages, which apply if something else brings them in."""
    minor: Sequence[str] = ()
    """PyPI packages that are held to the minor version, when `cuda` has one."""
    env: Mapping[str, str] = field(default_factory=dict)
    """Variables, which the matrix can override. The Dockerfile sets them too."""
    impossible: str | None = None
    """Why no such image exists."""

    def matches(self, values: Mapping[str, str]) -> bool:
        for name, wanted in self.when.items():
            allowed = [wanted] if isinstance(wanted, str) else wanted
            if values[name] not in allowed:
                return False
        return True


@dataclass(frozen=True)
class CpuBuild:
    """What a cell without CUDA takes in place of a package that PyPI builds for GPUs, whatever asks for it."""

    conda: str | None = None
    """conda-forge's CPU build."""
    wheel: str | None = None
    """Another package on PyPI, for x86-64."""
    extras: Sequence[str] = ()
    """The patterns of the extras that bring in CUDA."""
    cpu_extra: str | None = None
    """The extra that takes their place."""
    plugins: Sequence[str] = ()
    """The packages that only those extras need."""


@dataclass(frozen=True)
class Framework:
    """All that the host knows about one framework. What runs inside a cell is in `probe/frameworks/`.

    Its variables are set in every cell, whatever the cell's `framework`, since a suite may import several.
    Only `rules` are limited to its own cells.
    """

    name: str
    """Its value of the `framework` axis, which is also the name of its module."""
    title: str
    """Its name in a sentence."""
    packages: Sequence[str]
    """The packages on PyPI under which it is released."""
    rules: Sequence[Rule]
    """What its cells install and set."""
    aliases: Sequence[str] = ()
    """Other spellings of `name`."""

    # Its packages.
    nightlies: Sequence[str] = ()
    runtime: str | None = None
    """The package with its compiled code, if that is a separate one."""
    other_names: Sequence[str] = ()
    """The names of its packages outside PyPI."""
    companions: Sequence[str] = ()
    """The packages that its instructions install beside it, so that projects list them without using them."""
    cpu_builds: Mapping[str, CpuBuild] = field(default_factory=dict)
    """By the name of each package that PyPI builds for GPUs."""
    first_with_cuda_13: str = "0"
    """Its first release for CUDA 13."""
    compiler: str = "its compiler"
    """The feature that needs the `compiler` of its rules."""

    # How it is made to obey the other axes.
    thread_variables: Sequence[str] = ()
    """The variables that take the number of threads."""
    cpu_variables: Mapping[str, str] = field(default_factory=dict)
    """The variables that keep it from looking for a GPU."""
    preallocation: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    """For each variable, the value that stops it from reserving most of a GPU, and the one that lets it."""
    precision_variables: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """The variables for each value of `precision`, on a GPU."""
    simulates_tf32: bool = False
    """Whether the probe can round its products on a CPU."""
    isa_caps: Callable[[str, Mapping[str, str]], Mapping[str, str]] | None = None
    """Takes a value of `isa` and the installed versions, and returns the variables. May raise NoCapError."""
    flag_variables: Sequence[str] = ()
    """The variables that hold a list of flags, so that the matrix's are added to a cap and do not replace it."""
    cache_variables: Mapping[str, str] = field(default_factory=dict)
    """The variables that make it keep what it compiles. `{folder}` stands for the place."""

    # Where an axis does less than its name suggests.
    blas_note: str | None = None
    blas_note_with_cuda: str | None = None
    """Takes the place of `blas_note` in a cell with `cuda`."""
    isa_note: str | None = None

    @property
    def comes_from_conda(self) -> bool:
        """Whether a cell without CUDA takes it from conda-forge."""
        return self.name in self.cpu_builds and self.cpu_builds[self.name].conda is not None

    def lacks_cuda(self, major: str) -> bool:
        """Checks whether no release of it is built for a major version of CUDA."""
        return any(rule.impossible and rule.when == {"cuda": major} for rule in self.rules)

    def may_have_cuda_13(self, version: str) -> bool:
        """Checks whether a release may be built for CUDA 13. Text that is no version stands for any release."""
        if self.lacks_cuda("13"):
            return False
        try:
            return Version(version) >= Version(self.first_with_cuda_13)
        except InvalidVersion:
            return True
