"""The recipe of an image: what a cell asks to have installed, and the solvers' inputs that follow from it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from typing import Self

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from benchgrid.axes import DEFAULTS, rules_for
from benchgrid.files import digest
from benchgrid.frameworks.base import Rule
from benchgrid.matrix.cell import Cell
from benchgrid.matrix.changes import Changes, ConstraintsFile, Index, Scoped, Source, said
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
    sources: tuple[Source, ...] = ()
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
        is_lowest = changes.resolution == "lowest"
        machine = MACHINES.get(platform, "")  # A recipe that is only compared has no platform.
        sources = [s for s in changes.sources if marker_holds(s.marker, values["python"], machine)]
        project = canonicalize_name(cell.project.name) if cell.project else ""
        local: set[str] = {canonicalize_name(package.name) for package in cell.local_packages}
        local |= {source.package for source in changes.local if source.is_virtual}
        # A project with sources of its own may be private too, and a plugin or a member may require it.
        if changes.searched or _beyond_pip(sources, changes.pip):
            local |= {project} - {values["framework"], *(p for i in changes.indexes for p in i.packages)}
        to_build = [text for package in cell.from_sources for text in package.build_requirements]
        return cls(
            platform=platform,
            python=values["python"],
            framework=values["framework"],
            cuda=values["cuda"],
            blas=values["blas"],
            pip=tuple(sorted({text for text in _with_own_addresses(changes) if pip_name(text) not in local})),
            conda=tuple(sorted(changes.conda)),
            apt=tuple(sorted(changes.apt)),
            as_of=changes.as_of,
            indexes=tuple(sorted(changes.indexes, key=lambda index: index.name)),
            base=cell.base,
            relock=bool(changes.relock),
            resolution="lowest" if is_lowest else None,
            build_requirements=tuple(to_build) if is_lowest else (),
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
            "indexes": [[i.name, i.url, i.packages] for i in self.indexes],
            "constraints": [file.digest for file in self.constraints if file.digest],
            "sources": [said(source) for source in _beyond_pip(self.sources, self.pip)],
            "searched": [said(index) for index in self.searched],
            "project": "",
        }
        return digest({name: value for name, value in inputs.items() if value})

    @property
    def policy(self) -> tuple[object, ...]:
        """How its versions are chosen. Images that differ in this are meant to differ in any package."""
        held = [file.digest for file in self.constraints if file.digest]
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
    def rules(self) -> list[Rule]:
        """The built-in rules that apply, less those that the matrix overrides by naming a package itself."""
        named = {*map(pip_name, self.pip), *map(conda_name, self.conda), *self.apt}
        values = {"framework": self.framework, "cuda": self.cuda, "blas": self.blas, "python": self.python}
        rules = rules_for(DEFAULTS | values, self.platform)
        return [rule for rule in rules if not named.intersection(rule.unless)]

    @property
    def conda_specs(self) -> list[str]:
        python = f"python {self.python.removesuffix('t')}.*{' *_cp3*t' if self.python.endswith('t') else ''}"
        return [python, *(spec for rule in self.rules for spec in rule.conda), *self.conda]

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
        version = self.python.removesuffix("t")
        return version if version.count(".") > 1 else f"{version}.99"

    def applies(self, requirement: str) -> bool:
        """Checks whether a requirement's marker holds in this image."""
        return not pip_name(requirement) or self.holds(Requirement(requirement).marker)

    def holds(self, marker: object) -> bool:
        return marker_holds(marker, self.python, MACHINES[self.platform])


def _beyond_pip(sources: Sequence[Source], pip: Sequence[str]) -> list[Source]:
    """Returns the sources that say more than the requirements do by their own addresses."""
    addresses = {Requirement(text).url for text in pip if sources and pip_name(text)}
    return [source for source in sources if source.address not in addresses]


def _with_own_addresses(changes: Changes) -> Iterator[str]:
    """Yields the requirements, less the project's address for any package that the matrix takes from elsewhere."""
    of_project = {source.address for source in changes.sources if source.address}
    elsewhere = {package for index in changes.indexes for package in index.packages}
    addressed = {}
    for text in changes.pip if of_project else ():
        if pip_name(text) and (requirement := Requirement(text)).url:
            if requirement.url in of_project:
                addressed[text] = requirement
            else:
                elsewhere.add(canonicalize_name(requirement.name))
    for text in changes.pip:
        if text in addressed and pip_name(text) in elsewhere:
            addressed[text].url = None
            yield str(addressed[text])
        else:
            yield text
