"""The recipe of an image: what a cell asks to have installed, and the solvers' inputs that follow from it."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from typing import Self

from packaging.requirements import Requirement

from benchgrid.files import digest
from benchgrid.matrix import builtin
from benchgrid.matrix.cell import Cell
from benchgrid.matrix.changes import ConstraintsFile, Index
from benchgrid.matrix.requirements import conda_name, pip_name

MACHINES = {"linux-64": "x86_64", "linux-aarch64": "aarch64"}


@dataclass(frozen=True)
class Recipe:
    """All that a matrix says about one image. Cells with equal recipes share an image."""

    platform: str
    python: str
    framework: str
    cuda: str
    blas: str
    pip: tuple[str, ...]
    conda: tuple[str, ...]
    apt: tuple[str, ...]
    as_of: date | None
    indexes: tuple[Index, ...]
    base: str
    relock: bool = False
    resolution: str | None = None
    """`lowest`, or None for the highest versions."""
    build_requirements: tuple[str, ...] = ()
    """With `lowest`, those of `pip` that build the project."""
    constraints: tuple[ConstraintsFile, ...] = ()
    prerelease: bool = False
    from_pypi: tuple[str, ...] = ()

    @classmethod
    def of(cls, cell: Cell, platform: str) -> Self:
        values, changes = cell.values, cell.changes
        is_lowest = changes.resolution == "lowest"
        return cls(
            platform=platform,
            python=values["python"],
            framework=values["framework"],
            cuda=values["cuda"],
            blas=values["blas"],
            pip=tuple(sorted(changes.pip)),
            conda=tuple(sorted(changes.conda)),
            apt=tuple(sorted(changes.apt)),
            as_of=changes.as_of,
            indexes=tuple(sorted(changes.indexes, key=lambda index: index.name)),
            base=cell.base,
            relock=bool(changes.relock),
            resolution="lowest" if is_lowest else None,
            build_requirements=cell.project.build_requirements if is_lowest and cell.project else (),
            constraints=tuple(sorted(changes.constraints, key=lambda file: file.digest)),
            prerelease=bool(changes.prerelease),
            from_pypi=tuple(sorted(changes.from_pypi)),
        )

    @property
    def digest(self) -> str:
        """A digest of the recipe, by which a lock is known to be stale.

        It covers only what the matrix says, so that no release of benchgrid makes a lock stale. Empty fields
        are left out, so that a new field leaves old digests as they are.
        """
        inputs = {
            **vars(self),
            "indexes": [[i.name, i.url, i.packages] for i in self.indexes],
            "constraints": [file.digest for file in self.constraints],
        }
        return digest({name: value for name, value in inputs.items() if value})

    @property
    def policy(self) -> tuple[object, ...]:
        """How its versions are chosen. Images that differ in this are meant to differ in any package."""
        held = [file.digest for file in self.constraints]
        return self.as_of, self.resolution, held, self.prerelease, self.indexes, self.relock

    @property
    def on_indexes(self) -> set[str]:
        """The packages that come from one of the matrix's own indexes."""
        return {package for index in self.indexes for package in index.packages}

    @property
    def cutoff(self) -> datetime | None:
        """The last moment of the `as_of` day. The solvers ignore later releases."""
        return datetime.combine(self.as_of, time(23, 59, 59), UTC) if self.as_of else None

    @property
    def rules(self) -> list[builtin.Rule]:
        """The built-in rules that apply, less those that the matrix overrides by naming a package itself."""
        named = {*map(pip_name, self.pip), *map(conda_name, self.conda), *self.apt}
        values = {"framework": self.framework, "cuda": self.cuda, "blas": self.blas, "python": self.python}
        rules = builtin.rules_for(builtin.DEFAULTS | values, self.platform)
        return [rule for rule in rules if not named.intersection(rule.unless)]

    @property
    def conda_specs(self) -> list[str]:
        return [f"python {self.python}.*", *(spec for rule in self.rules for spec in rule.conda), *self.conda]

    @property
    def compilers(self) -> list[str]:
        """The conda packages with which the framework compiles at run time."""
        return [
            rule.compiler for rule in self.rules if rule.compiler and rule.since <= (self.as_of or date.max)
        ]

    @property
    def requirements(self) -> list[str]:
        built_in = [requirement for rule in self.rules for requirement in rule.pip]
        return [*built_in, *self.own_requirements, "pytest>=6.2"]

    @property
    def own_requirements(self) -> list[str]:
        """The matrix's own PyPI requirements, less those whose markers rule this image out."""
        return list(filter(self.applies, self.pip))

    @property
    def limits(self) -> list[str]:
        """The bounds on PyPI packages that apply only if something else brings them in."""
        limits = [limit for rule in self.rules for limit in rule.limits]
        if "." in self.cuda:
            limits += [f"{name}=={self.cuda}.*" for rule in self.rules for name in rule.minor]
        return limits

    @property
    def full_python(self) -> str:
        """The version of Python with its patch, which is the latest unless the matrix names one."""
        return self.python if self.python.count(".") > 1 else f"{self.python}.99"

    def applies(self, requirement: str) -> bool:
        """Checks whether a requirement's marker holds in this image."""
        marker = pip_name(requirement) and Requirement(requirement).marker
        return not marker or marker.evaluate(
            {
                "python_version": ".".join(self.python.split(".")[:2]),
                "python_full_version": self.full_python,
                "implementation_name": "cpython",
                "platform_python_implementation": "CPython",
                "os_name": "posix",
                "sys_platform": "linux",
                "platform_system": "Linux",
                "platform_machine": MACHINES[self.platform],
            }
        )
