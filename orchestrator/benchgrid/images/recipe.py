"""The recipe of an image: what a cell asks to have installed, and the solvers' inputs that follow from it."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from typing import Self

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from benchgrid.axes import DEFAULTS, rules_for
from benchgrid.files import digest
from benchgrid.frameworks.base import Rule
from benchgrid.matrix.cell import Cell
from benchgrid.matrix.changes import Changes, ConstraintsFile, Index, PackageSource, Scoped, said
from benchgrid.matrix.requirements import conda_name, marker_holds, pip_name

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
    sources: tuple[PackageSource, ...] = ()
    """Those of the project's sources whose markers hold in this image."""
    searched: tuple[Index, ...] = ()
    overrides: tuple[str, ...] = ()
    scoped: tuple[Scoped, ...] = ()
    project_limits: tuple[str, ...] = ()
    local: tuple[str, ...] = ()
    """The packages that each cell installs from a path, and that the image must not hold."""
    project: str = ""
    """The name of the library under test. The digest leaves it out."""

    @classmethod
    def of(cls, cell: Cell, platform: str) -> Self:
        values, changes = cell.values, cell.changes
        machine = MACHINES.get(platform, "")  # A recipe that is only compared has no platform.
        sources = [s for s in changes.sources if marker_holds(s.marker, values["python"], machine)]
        project = canonicalize_name(cell.project.name) if cell.project else ""
        local = _local_packages(cell, sources, project)
        pip = {text for text in _without_overruled_addresses(changes) if pip_name(text) not in local}
        resolution = None
        build_requirements: list[str] = []
        if changes.resolution == "lowest":
            resolution = "lowest"
            for package in cell.from_sources:
                build_requirements.extend(package.build_requirements)
        return cls(
            platform=platform,
            python=values["python"],
            framework=values["framework"],
            cuda=values["cuda"],
            blas=values["blas"],
            pip=tuple(sorted(pip)),
            conda=tuple(sorted(changes.conda)),
            apt=tuple(sorted(changes.apt)),
            as_of=changes.as_of,
            indexes=tuple(sorted(changes.indexes, key=lambda index: index.name)),
            base=cell.base,
            relock=bool(changes.relock),
            resolution=resolution,
            build_requirements=tuple(build_requirements),
            constraints=tuple(sorted(changes.constraints, key=lambda file: file.digest)),
            prerelease=bool(changes.prerelease),
            from_pypi=tuple(sorted(changes.from_pypi)),
            sources=tuple(sources),
            searched=changes.searched,
            overrides=changes.overrides,
            scoped=changes.scoped,
            project_limits=changes.limits,
            local=tuple(sorted(local)),
            project=project,
        )

    @property
    def digest(self) -> str:
        """A digest of the recipe, by which a lock is known to be stale.

        It covers only what the matrix says, so that no release of benchgrid makes a lock stale. Empty fields
        are left out, so that a new field leaves old digests as they are.
        """
        inputs = {
            **vars(self),
            "indexes": [[index.name, index.url, index.packages] for index in self.indexes],
            "constraints": self._constraint_digests,
            "sources": [said(source) for source in _beyond_pip(self.sources, self.pip)],
            "searched": [said(index) for index in self.searched],
            "project": "",
        }
        return digest({name: value for name, value in inputs.items() if value})

    @property
    def policy(self) -> tuple[object, ...]:
        """How its versions are chosen. Images that differ in this are meant to differ in any package.

        An old Python has only old releases, and must not hold a new one back from those that its users get.
        """
        return (
            self.python.removesuffix("t"),
            self.as_of,
            self.resolution,
            self._constraint_digests,
            self.prerelease,
            self.indexes,
            self.relock,
        )

    @property
    def _constraint_digests(self) -> list[str]:
        return [file.digest for file in self.constraints if file.digest]

    @property
    def on_indexes(self) -> set[str]:
        """The packages that come from one of the matrix's own indexes."""
        return _packages_on(self.indexes)

    @property
    def cutoff(self) -> datetime | None:
        """The last moment of the `as_of` day. The solvers ignore later releases."""
        if not self.as_of:
            return None
        return datetime.combine(self.as_of, time(23, 59, 59), UTC)

    @property
    def rules(self) -> list[Rule]:
        """The built-in rules that apply, less those that the matrix overrides by naming a package itself."""
        named = {*map(pip_name, self.pip), *map(conda_name, self.conda), *self.apt}
        values = {"framework": self.framework, "cuda": self.cuda, "blas": self.blas, "python": self.python}
        rules = rules_for(DEFAULTS | values, self.platform)
        return [rule for rule in rules if not named.intersection(rule.unless)]

    @property
    def conda_specs(self) -> list[str]:
        """What to install from conda-forge, Python first."""
        python = f"python {self.python.removesuffix('t')}.*"
        if self.python.endswith("t"):
            python += " *_cp3*t"
        specs = [python]
        for rule in self.rules:
            specs += rule.conda
        specs += self.conda
        return specs

    @property
    def compilers(self) -> list[str]:
        """The conda packages with which the framework compiles at run time."""
        day = self.as_of or date.max
        return [rule.compiler for rule in self.rules if rule.compiler and rule.since <= day]

    @property
    def requirements(self) -> list[str]:
        """What to install from PyPI."""
        requirements: list[str] = []
        for rule in self.rules:
            requirements += rule.pip
        return [*requirements, *self.own_requirements, "pytest>=6.2"]

    @property
    def own_requirements(self) -> list[str]:
        """The matrix's own PyPI requirements, less those whose markers rule this image out."""
        return self.applying(self.pip)

    @property
    def limits(self) -> list[str]:
        """The bounds on PyPI packages that apply only if something else brings them in."""
        rules = self.rules
        limits: list[str] = []
        for rule in rules:
            limits += rule.limits
        if "." in self.cuda:
            for rule in rules:
                limits += [f"{name}=={self.cuda}.*" for name in rule.minor]
        return limits

    @property
    def full_python(self) -> str:
        """The version of Python with its patch, which is the latest unless the matrix names one."""
        version = self.python.removesuffix("t")
        return version if version.count(".") > 1 else f"{version}.99"

    def applies(self, requirement: str) -> bool:
        """Checks whether a requirement's marker holds in this image."""
        return not pip_name(requirement) or self.holds(Requirement(requirement).marker)

    def applying(self, requirements: Sequence[str]) -> list[str]:
        """Returns the requirements whose markers hold in this image."""
        return [text for text in requirements if self.applies(text)]

    def holds(self, marker: object) -> bool:
        return marker_holds(marker, self.python, MACHINES[self.platform])


def _local_packages(cell: Cell, sources: Sequence[PackageSource], project: str) -> set[str]:
    """Returns the packages that the image must not hold, since each cell installs them from a path."""
    changes = cell.changes
    local: set[str] = {canonicalize_name(package.name) for package in cell.local_packages}
    local |= {source.package for source in changes.local if source.is_virtual}
    # A project with sources of its own may be private too, and a plugin or a member may require it.
    may_be_private = changes.searched or _beyond_pip(sources, changes.pip)
    if (
        may_be_private
        and project != cell.values["framework"]
        and project not in _packages_on(changes.indexes)
    ):
        local.add(project)
    return local


def _packages_on(indexes: Sequence[Index]) -> set[str]:
    packages: set[str] = set()
    for index in indexes:
        packages.update(index.packages)
    return packages


def _beyond_pip(sources: Sequence[PackageSource], pip: Sequence[str]) -> list[PackageSource]:
    """Returns the sources that say more than the requirements do by their own addresses."""
    if not sources:
        return []
    addresses = {Requirement(text).url for text in pip if pip_name(text)}
    return [source for source in sources if source.address not in addresses]


def _without_overruled_addresses(changes: Changes) -> Sequence[str]:
    """Returns the requirements, less the project's address for any package that the matrix takes from elsewhere."""
    of_project = {source.address for source in changes.sources if source.address}
    if not of_project:
        return changes.pip
    named = {text: Requirement(text) for text in changes.pip if pip_name(text)}
    elsewhere = _packages_on(changes.indexes)
    for requirement in named.values():
        if requirement.url and requirement.url not in of_project:
            elsewhere.add(canonicalize_name(requirement.name))

    requirements = []
    for text in changes.pip:
        if text in named and named[text].url in of_project and pip_name(text) in elsewhere:
            without_address = Requirement(text)
            without_address.url = None
            text = str(without_address)
        requirements.append(text)
    return requirements
