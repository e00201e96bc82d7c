"""Follows a project's requirements to their sources, and through the packages that it takes from paths."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from benchgrid.matrix.cell import Project
from benchgrid.matrix.changes import Changes, Rank, Source
from benchgrid.matrix.limits import MAX_DEPTH, MAX_REQUIREMENTS
from benchgrid.matrix.project import Metadata, extras_in, read_metadata, read_wheel, with_extras_decided
from benchgrid.matrix.requirements import joined_markers, marker_holds, pip_name, with_marker
from benchgrid.matrix.sources import Declared, Entry, at_address, build_of, read_sources

# Every Python and machine that a cell can have.
_IMAGES = [(f"3.{minor}", machine) for minor in range(8, 20) for machine in ("x86_64", "aarch64")]


@dataclass(frozen=True)
class _Package:
    """A project or a wheel on this machine, with what its files say."""

    path: Path
    metadata: Metadata
    declared: Declared

    @property
    def name(self) -> str:
        return canonicalize_name(self.metadata.name)


@dataclass
class _Needs:
    """What has been found so far in following some requirements."""

    pip: list[str] = field(default_factory=list)
    sources: list[Source] = field(default_factory=list)
    local: list[Source] = field(default_factory=list)
    packages: list[_Package] = field(default_factory=list)
    followed: set[tuple[str, frozenset[str], str]] = field(default_factory=set)


class Dependencies:
    """The dependencies of the library under test. Its methods raise ValueError with advice."""

    def __init__(self, folder: Path, path: str, *, is_editable: bool) -> None:
        self._folder = os.path.abspath(folder)
        self._packages: dict[str, _Package] = {}
        self._root = self._package(os.path.abspath(folder / path))
        self.project = self._as_project(self._root, is_editable)
        self._overrides = self._checked(self._root.declared.overrides)
        self._limits = self._checked(self._root.declared.limits)

    @property
    def computed(self) -> list[str]:
        """The names of the packages whose dependencies only running setup.py would tell."""
        read = [package.metadata for package in self._packages.values()]
        return [metadata.name for metadata in read if metadata.dependencies is None]

    def changes(
        self, extras: Sequence[str] = (), groups: Sequence[str] = (), pip: Sequence[str] = ()
    ) -> Changes:
        """Returns what an image needs for the project with these extras and groups.

        It includes the needs of those of the matrix's own requirements, `pip`, that the project has on a path.
        """
        needs = _Needs()
        self._follow(self._root, extras, groups, "", needs, ())
        for text in pip:
            if pip_name(text) and not (requirement := Requirement(text)).url:
                for source in self._sources_of(requirement, self._root, (), ()):
                    if source.path:
                        self._follow_source(source, requirement, needs, ())
        declared, searched = [], []
        for package in needs.packages:
            declared += self._declared(package)
            searched += [i for i in package.declared.searched if package is self._root or not i.is_default]
        # A default index ends the search, so the indexes of the packages on paths come before it.
        searched.sort(key=lambda index: index.is_default)
        is_compiled = any(package.metadata.is_compiled for package in needs.packages)
        return Changes(
            pip=tuple(dict.fromkeys(needs.pip)),
            apt=("build-essential",) if is_compiled else (),
            sources=tuple(dict.fromkeys(map(self._portable, [*needs.sources, *declared]))),
            searched=tuple(dict.fromkeys(searched)),
            overrides=self._overrides,
            scoped=tuple(self._root.declared.scoped),
            limits=self._limits,
            local=tuple(dict.fromkeys(map(self._portable, needs.local))),
        )

    def local_packages(self, changes: Changes, values: Mapping[str, str]) -> tuple[Project, ...]:
        """Returns the packages that a cell takes from paths. The matrix's own indexes and addresses win."""
        if not changes.local:
            return ()
        elsewhere = {package for index in changes.indexes for package in index.packages}
        elsewhere |= {
            pip_name(text) or "" for text in changes.pip if pip_name(text) and Requirement(text).url
        }
        machine = "aarch64" if values["cpu"] == "arm64" else "x86_64"
        chosen: dict[str, Source] = {}
        for source in changes.local:
            if source.package not in elsewhere and marker_holds(source.marker, values["python"], machine):
                chosen[source.package] = max(chosen.get(source.package, source), source, key=lambda s: s.rank)
        projects = []
        for source in chosen.values():
            if not source.is_virtual:
                package = self._package(os.path.abspath(os.path.join(self._folder, source.path)))
                is_editable = source.is_editable and self.project.is_editable and package.path.is_dir()
                projects.append(self._as_project(package, is_editable))
        return tuple(projects)

    def _follow(
        self,
        package: _Package,
        extras: Sequence[str],
        groups: Sequence[str],
        marker: str,
        needs: _Needs,
        dependants: tuple[str, ...],
    ) -> None:
        """Adds a package's requirements, which apply where the marker holds, and those of the paths among them."""
        if len(needs.pip) > MAX_REQUIREMENTS or len(dependants) > MAX_DEPTH:
            limits = f"{MAX_REQUIREMENTS:,} requirements, or that of {MAX_DEPTH} levels"
            raise ValueError(f"the packages that it takes from paths pass the limit of {limits}.")
        needs.packages.append(package)
        requirements, covered = package.metadata.selection(extras, groups)
        covered_groups = _with_included(groups, package.metadata)
        to_build = list(map(package.metadata.checked, package.metadata.build))
        for text in [*self._overridden(requirements), *to_build]:
            text = with_marker(text, marker)
            if not pip_name(text):
                needs.pip.append(text)
                continue
            requirement = Requirement(text)
            sources = self._sources_of(requirement, package, covered, covered_groups)
            if requirement.url and any(source.address != requirement.url for source in sources):
                requirement.url = None
            needs.pip.append(str(requirement))
            for source in sources:
                self._follow_source(source, requirement, needs, (*dependants, package.name))

    def _follow_source(
        self, source: Source, requirement: Requirement, needs: _Needs, dependants: tuple[str, ...]
    ) -> None:
        """Adds a source. If it is a path, it also adds the package there, after all that the package needs."""
        marker = joined_markers(requirement.marker, source.marker)
        if not source.path or not any(marker_holds(marker, *image) for image in _IMAGES):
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
    ) -> list[Source]:
        """Returns the sources of one of a package's requirements. Their markers say where each applies."""
        name = canonicalize_name(requirement.name)
        if name == self._root.name and package is not self._root:
            return [Source(name, rank=Rank.REQUIRED, path=str(self._root.path))]
        entries = package.declared.entries.get(name) or self._root.declared.entries.get(name, [])
        sources = []
        for entry in entries:
            if entry.extra in ("", *extras) and entry.group in ("", *groups):
                named = set(extras_in(entry.source.marker))
                is_chosen = entry.extra or entry.group or named.intersection(extras)
                marker = with_extras_decided(entry.source.marker, extras)
                sources.append(
                    replace(entry.source, marker=marker, rank=Rank.CHOSEN if is_chosen else Rank.REQUIRED)
                )
        marker = str(requirement.marker or "")
        for owner in () if sources else (package, self._root):
            if name in owner.metadata.paths:
                path = os.path.abspath(owner.path / owner.metadata.paths[name])
                return [Source(name, marker, Rank.REQUIRED, path=path)]
        if requirement.url:
            rank = Rank.ORDINARY if sources else Rank.REQUIRED
            return [*sources, replace(at_address(name, requirement.url), marker=marker, rank=rank)]
        return sources or ([Source(name, marker, Rank.ORDINARY)] if entries else [])

    def _declared(self, package: _Package) -> list[Source]:
        """Returns the sources for whatever else may need a package: a dependency, or the matrix's `pip`."""
        sources = []
        for entries in package.declared.entries.values():
            for entry in entries:
                if entry.source.package != self._root.name and not _only_chooses_a_build(entry):
                    named = extras_in(entry.source.marker)
                    marker = with_extras_decided(entry.source.marker, named[:1])
                    sources.append(replace(entry.source, marker=marker))
        return sources

    def _overridden(self, requirements: Sequence[str]) -> list[str]:
        """Returns a package's requirements with the project's overrides in their place."""
        kept = []
        for text in requirements:
            overrides = [Requirement(each) for each in self._overrides if pip_name(each) == pip_name(text)]
            for override in overrides:
                override.extras |= Requirement(text).extras
                kept.append(with_marker(str(override), Requirement(text).marker))
            if not overrides:
                kept.append(text)
        return kept

    def _checked(self, requirements: Sequence[str]) -> tuple[str, ...]:
        """Returns overrides or limits in their normal form. The address or the path in one becomes a source."""
        checked, root = [], self._root
        for text in requirements:
            if not isinstance(text, str) or not pip_name(text := root.metadata.checked(text)):
                raise ValueError("its overrides and constraints must be requirements, each with a name.")
            requirement = Requirement(text)
            name, marker = canonicalize_name(requirement.name), str(requirement.marker or "")
            if requirement.url:
                root.declared.add(Entry(replace(at_address(name, requirement.url), marker=marker)))
                requirement.url = None
            elif name in root.metadata.paths:
                path = os.path.abspath(root.path / root.metadata.paths[name])
                root.declared.add(Entry(Source(name, marker, path=path)))
            checked.append(str(requirement))
        return tuple(checked)

    def _package(self, path: str) -> _Package:
        if path not in self._packages:
            if not os.path.exists(path):
                raise ValueError(f"{path} does not exist. Check it out.")
            if path.endswith(".whl"):
                self._packages[path] = _Package(Path(path), read_wheel(Path(path)), Declared())
            elif path.endswith((".tar.gz", ".zip")):
                raise ValueError(f"{path} is an archive of sources. Unpack it, or build a wheel of it.")
            else:
                metadata = read_metadata(Path(path))
                self._packages[path] = _Package(Path(path), metadata, read_sources(Path(path), metadata))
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

    def _portable(self, source: Source) -> Source:
        """Returns a source with its path from the matrix's folder, so that it is the same on every machine."""
        return replace(source, path=os.path.relpath(source.path, self._folder)) if source.path else source


def _only_chooses_a_build(entry: Entry) -> bool:
    """Checks for a source by which an extra or a group chooses one of a public package's builds for hardware."""
    is_conditional = entry.extra or entry.group or extras_in(entry.source.marker)
    return bool(is_conditional and entry.source.index and build_of(entry.source.index))


def _with_included(groups: Sequence[str], metadata: Metadata) -> set[str]:
    """Returns the normalised names of some groups, and of those that they include."""
    listed = {canonicalize_name(name): entries for name, entries in metadata.groups.items()}
    covered, pending = set[str](), list(groups)
    while pending:
        if (name := canonicalize_name(pending.pop())) not in covered:
            covered.add(name)
            pending += [entry["include-group"] for entry in listed.get(name, []) if isinstance(entry, dict)]
    return covered
