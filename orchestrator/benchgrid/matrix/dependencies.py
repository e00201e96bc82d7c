"""Follows a project's requirements to their sources, and through the packages that it takes from paths."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from benchgrid.matrix.cell import Project
from benchgrid.matrix.changes import Changes, Index, PackageSource, Rank
from benchgrid.matrix.project import Metadata, extras_in, read_metadata, read_wheel, with_extras_decided
from benchgrid.matrix.reading import MAX_DEPTH, MAX_REQUIREMENTS
from benchgrid.matrix.requirements import joined_markers, marker_holds, pip_name, with_marker
from benchgrid.matrix.sources import Declarations, DeclaredSource, at_address, build_of
from benchgrid.matrix.tool_tables import read_declarations


@dataclass(frozen=True)
class _Package:
    """A project or a wheel on this machine, with what its files say."""

    path: Path
    metadata: Metadata
    declared: Declarations

    @property
    def name(self) -> str:
        return canonicalize_name(self.metadata.name)

    def path_of(self, name: str) -> str | None:
        """Returns the absolute path of a package that this one requires by a `file:` address."""
        if name not in self.metadata.paths:
            return None
        return os.path.abspath(self.path / self.metadata.paths[name])


@dataclass
class _Needs:
    """What has been found so far in following some requirements."""

    pip: list[str] = field(default_factory=list)
    sources: list[PackageSource] = field(default_factory=list)
    local: list[PackageSource] = field(default_factory=list)
    packages: list[_Package] = field(default_factory=list)
    followed: set[tuple[str, frozenset[str], str]] = field(default_factory=set)
    """The path, the extras and the marker of each package whose requirements have been added."""


class Dependencies:
    """The dependencies of the library under test. Its methods raise ValueError with advice."""

    def __init__(self, folder: Path, path: str, *, is_editable: bool) -> None:
        self._folder = os.path.abspath(folder)
        self._packages: dict[str, _Package] = {}
        self._root = self._package(os.path.abspath(folder / path))
        self.project = self._as_project(self._root, is_editable)
        self._overrides = tuple(map(self._checked_rule, self._root.declared.overrides))
        self._limits = tuple(map(self._checked_rule, self._root.declared.limits))

    @property
    def computed(self) -> list[str]:
        """The names of the packages whose dependencies only running setup.py would tell."""
        packages = self._packages.values()
        return [package.metadata.name for package in packages if package.metadata.dependencies is None]

    def changes(
        self, extras: Sequence[str] = (), groups: Sequence[str] = (), pip: Sequence[str] = ()
    ) -> Changes:
        """Returns what an image needs for the project with these extras and groups.

        It includes the needs of those of the matrix's own requirements, `pip`, that the project has on a path.
        """
        needs = _Needs()
        self._follow(self._root, extras, groups, "", needs, ())
        for text in pip:
            self._follow_if_on_a_path(text, needs)
        sources = list(needs.sources)
        for package in needs.packages:
            sources += self._sources_for_others(package)
        is_compiled = any(package.metadata.is_compiled for package in needs.packages)
        return Changes(
            pip=tuple(dict.fromkeys(needs.pip)),
            apt=("build-essential",) if is_compiled else (),
            sources=tuple(dict.fromkeys(map(self._portable, sources))),
            searched=self._searched(needs.packages),
            overrides=self._overrides,
            scoped=tuple(self._root.declared.scoped),
            limits=self._limits,
            local=tuple(dict.fromkeys(map(self._portable, needs.local))),
        )

    def local_packages(self, changes: Changes, values: Mapping[str, str]) -> tuple[Project, ...]:
        """Returns the packages that a cell takes from paths. The matrix's own indexes and addresses win."""
        if not changes.local:
            return ()
        elsewhere = _taken_from_elsewhere(changes)
        machine = "aarch64" if values["cpu"] == "arm64" else "x86_64"
        chosen: dict[str, PackageSource] = {}
        for source in changes.local:
            if source.package in elsewhere or not marker_holds(source.marker, values["python"], machine):
                continue
            if source.package not in chosen or source.rank > chosen[source.package].rank:
                chosen[source.package] = source
        projects = []
        for source in chosen.values():
            if not source.is_virtual:
                package = self._package(os.path.abspath(os.path.join(self._folder, source.path)))
                is_editable = source.is_editable and self.project.is_editable and package.path.is_dir()
                projects.append(self._as_project(package, is_editable))
        return tuple(projects)

    def _searched(self, packages: Sequence[_Package]) -> tuple[Index, ...]:
        """Returns the indexes of some packages. Only the project's own default counts, and it ends the search."""
        further, defaults = [], []
        for package in packages:
            for index in package.declared.searched:
                if not index.is_default:
                    further.append(index)
                elif package is self._root:
                    defaults.append(index)
        return tuple(dict.fromkeys(further + defaults))

    def _follow_if_on_a_path(self, text: str, needs: _Needs) -> None:
        """Follows one of the matrix's own requirements, if the project has that package on a path."""
        if not pip_name(text):
            return
        requirement = Requirement(text)
        if requirement.url:
            return
        for source in self._sources_of(requirement, self._root, (), ()):
            if source.path:
                self._follow_source(source, requirement, needs, ())

    def _follow(
        self,
        package: _Package,
        extras: Sequence[str],
        groups: Sequence[str],
        marker: str,
        needs: _Needs,
        dependants: tuple[str, ...],
    ) -> None:
        """Adds a package's requirements, which apply where the marker holds, and those of the paths among them.

        `dependants` are the packages through which it was reached.
        """
        if len(needs.pip) > MAX_REQUIREMENTS or len(dependants) > MAX_DEPTH:
            limits = f"{MAX_REQUIREMENTS:,} requirements, or that of {MAX_DEPTH} levels"
            raise ValueError(f"the packages that it takes from paths pass the limit of {limits}.")
        needs.packages.append(package)
        requirements, covered = package.metadata.selection(extras, groups)
        covered_groups = package.metadata.with_included(groups)
        to_build = list(map(package.metadata.checked, package.metadata.build))
        for text in [*self._overridden(requirements), *to_build]:
            text = with_marker(text, marker)
            if not pip_name(text):
                needs.pip.append(text)
                continue
            requirement = Requirement(text)
            sources = self._sources_of(requirement, package, covered, covered_groups)
            # A source from the project's tables overrules the requirement's own address.
            if requirement.url and any(source.address != requirement.url for source in sources):
                requirement.url = None
            needs.pip.append(str(requirement))
            for source in sources:
                self._follow_source(source, requirement, needs, (*dependants, package.name))

    def _follow_source(
        self, source: PackageSource, requirement: Requirement, needs: _Needs, dependants: tuple[str, ...]
    ) -> None:
        """Adds a source. If it is a path, it also adds the package there, after all that the package needs."""
        marker = joined_markers(requirement.marker, source.marker)
        if not source.path or not _can_hold(marker):
            needs.sources.append(source)
            return
        try:
            package = self._package(source.path)
        except ValueError as error:
            # That is no error yet, since the matrix may take the package from elsewhere.
            problem = (
                f"the project takes it from a path, but {error} Or name an index for it under `indexes`."
            )
            needs.sources.append(replace(source, path="", problem=problem))
            return
        needs.sources.append(source)
        extras = frozenset(map(canonicalize_name, requirement.extras))
        # In a cycle, the marker only narrows one that has been followed already.
        key = (source.path, extras, "" if source.package in dependants else marker)
        if key in needs.followed:
            return
        needs.followed.add(key)
        known = [extra for extra in package.metadata.extras if canonicalize_name(extra) in extras]
        self._follow(package, known, (), marker, needs, dependants)
        if package is not self._root and source.package not in dependants:
            uv = package.metadata.pyproject.get("tool", {}).get("uv", {})
            is_virtual = source.is_virtual or uv.get("package") is False
            needs.local.append(replace(source, marker=marker, is_virtual=is_virtual))

    def _sources_of(
        self, requirement: Requirement, package: _Package, extras: Collection[str], groups: Collection[str]
    ) -> list[PackageSource]:
        """Returns the sources of one of a package's requirements. Their markers say where each applies."""
        name = canonicalize_name(requirement.name)
        if name == self._root.name and package is not self._root:
            return [PackageSource(name, rank=Rank.REQUIRED, path=str(self._root.path))]
        declared = package.declared.sources.get(name) or self._root.declared.sources.get(name, [])
        sources = _applicable(declared, extras, groups)
        marker = str(requirement.marker or "")
        if sources:
            if requirement.url:  # The address still serves wherever their markers do not hold.
                sources.append(replace(at_address(name, requirement.url), marker=marker, rank=Rank.ORDINARY))
            return sources
        path = package.path_of(name) or self._root.path_of(name)
        if path:
            return [PackageSource(name, marker, Rank.REQUIRED, path=path)]
        if requirement.url:
            return [replace(at_address(name, requirement.url), marker=marker, rank=Rank.REQUIRED)]
        if declared:  # They are all for other extras or groups, so it comes from the searched indexes.
            return [PackageSource(name, marker, Rank.ORDINARY)]
        return []

    def _sources_for_others(self, package: _Package) -> list[PackageSource]:
        """Returns a package's sources for whatever else may need them: a dependency, or the matrix's `pip`."""
        sources = []
        for alternatives in package.declared.sources.values():
            for declared in alternatives:
                source = declared.source
                if source.package != self._root.name and not _only_chooses_a_build(declared):
                    first_extra = extras_in(source.marker)[:1]
                    sources.append(replace(source, marker=with_extras_decided(source.marker, first_extra)))
        return sources

    def _overridden(self, requirements: Sequence[str]) -> list[str]:
        """Returns a package's requirements with the project's overrides in their place."""
        kept = []
        for text in requirements:
            overrides = [Requirement(rule) for rule in self._overrides if pip_name(rule) == pip_name(text)]
            if not overrides:
                kept.append(text)
            for override in overrides:
                original = Requirement(text)
                override.extras |= original.extras
                kept.append(with_marker(str(override), original.marker))
        return kept

    def _checked_rule(self, rule: object) -> str:
        """Returns an override or a limit in its normal form. The address or the path in it becomes a source."""
        text = self._root.metadata.checked(rule) if isinstance(rule, str) else None
        if not text or not pip_name(text):
            raise ValueError("its overrides and constraints must be requirements, each with a name.")
        requirement = Requirement(text)
        name = canonicalize_name(requirement.name)
        marker = str(requirement.marker or "")
        path = self._root.path_of(name)
        if requirement.url:
            self._root.declared.add(replace(at_address(name, requirement.url), marker=marker))
            requirement.url = None
        elif path:
            self._root.declared.add(PackageSource(name, marker, path=path))
        return str(requirement)

    def _package(self, path: str) -> _Package:
        if path not in self._packages:
            self._packages[path] = _read_package(path)
        return self._packages[path]

    def _as_project(self, package: _Package, is_editable: bool) -> Project:
        metadata = package.metadata
        system = metadata.pyproject.get("build-system", {})
        return Project(
            name=metadata.name,
            path=os.path.relpath(package.path, self._folder),
            backend=system.get("build-backend", "setuptools.build_meta:__legacy__"),
            backend_paths=tuple(system.get("backend-path", ())),
            build_requirements=tuple(map(metadata.checked, metadata.build)),
            is_compiled=metadata.is_compiled,
            is_editable=is_editable,
        )

    def _portable(self, source: PackageSource) -> PackageSource:
        """Returns a source with its path from the matrix's folder, so that it is the same on every machine."""
        if not source.path:
            return source
        return replace(source, path=os.path.relpath(source.path, self._folder))


def _read_package(path: str) -> _Package:
    if not os.path.exists(path):
        raise ValueError(f"{path} does not exist. Check it out.")
    if path.endswith((".tar.gz", ".zip")):
        raise ValueError(f"{path} is an archive of sources. Unpack it, or build a wheel of it.")
    if path.endswith(".whl"):
        return _Package(Path(path), read_wheel(Path(path)), Declarations())
    metadata = read_metadata(Path(path))
    return _Package(Path(path), metadata, read_declarations(Path(path), metadata))


def _applicable(
    alternatives: Sequence[DeclaredSource], extras: Collection[str], groups: Collection[str]
) -> list[PackageSource]:
    """Returns the sources that apply with these extras and groups. Those that one of them chooses rank higher."""
    sources = []
    for declared in alternatives:
        if declared.extra and declared.extra not in extras:
            continue
        if declared.group and declared.group not in groups:
            continue
        source = declared.source
        is_chosen = declared.extra or declared.group or set(extras_in(source.marker)).intersection(extras)
        rank = Rank.CHOSEN if is_chosen else Rank.REQUIRED
        sources.append(replace(source, marker=with_extras_decided(source.marker, extras), rank=rank))
    return sources


def _only_chooses_a_build(declared: DeclaredSource) -> bool:
    """Checks for a source by which an extra or a group chooses one of a public package's builds for hardware."""
    is_conditional = declared.extra or declared.group or extras_in(declared.source.marker)
    index = declared.source.index
    return bool(is_conditional and index and build_of(index))


def _can_hold(marker: str) -> bool:
    """Checks whether a marker holds for any Python and machine that a cell can have."""
    for minor in range(8, 20):
        for machine in ("x86_64", "aarch64"):
            if marker_holds(marker, f"3.{minor}", machine):
                return True
    return False


def _taken_from_elsewhere(changes: Changes) -> set[str]:
    """Returns the packages for which the matrix names an index or an address."""
    packages: set[str] = set()
    for index in changes.indexes:
        packages.update(index.packages)
    for text in changes.pip:
        name = pip_name(text)
        if name and Requirement(text).url:
            packages.add(name)
    return packages
