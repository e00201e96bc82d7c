"""A Python package's version.

A value is a specifier such as `<2`, for a package that stays with its source, or a `Release` with its own source.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from benchgrid.errors import UsageError
from benchgrid.factors.kind import Candidate, Cost, Draft, Kind, Resolved, Typed, ValueRange, Values
from benchgrid.factors.setup import Difference, Factor, Value, difference
from benchgrid.images.lock import Image
from benchgrid.matrix.cell import Matrix
from benchgrid.matrix.changes import Changes, Index
from benchgrid.matrix.constraints import contents
from benchgrid.matrix.requirements import conda_name, pip_name
from benchgrid.results.model import CellResult, versions_of

_FREE_THE_PINS, _MOVE_THE_COMPANIONS = 1, 2
"""The later attempts. The matrix's other pins hold, unless a release cannot be installed with them."""


class Release(NamedTuple):
    """A version with its source: an address, an index, or with neither, PyPI or conda-forge."""

    version: str
    address: str = ""
    index_name: str = ""
    index_url: str = ""

    @classmethod
    def on(cls, index: Index | None, version: str) -> "Release":
        if index:
            return cls(version, "", index.name, index.url)
        return cls(version)

    @property
    def source(self) -> Index | None:
        if self.index_name:
            return Index(self.index_name, self.index_url)
        return None


class PackageKind(Kind):
    name = "package"
    verdict = "package"
    cost = Cost.BUILD
    moves_together = True
    attempts = 3

    def apply(self, values: Values, draft: Draft) -> None:
        """Pins packages, or with None stops asking for them. The others keep their versions where they can."""
        specifiers: dict[str, str | None] = {}
        releases = {}
        for factor, value in values.items():
            if isinstance(value, tuple):
                releases[factor.name] = Release(*value)
                specifiers[factor.name] = f"=={releases[factor.name].version}"
            else:
                specifiers[factor.name] = value

        sources: dict[str, Index | None] = {}
        if draft.attempt >= _MOVE_THE_COMPANIONS:
            for name, release in releases.items():
                sources |= _companions(name, release.source, draft)
        changes = draft.cell.changes
        free = _pinned(changes) if draft.attempt >= _FREE_THE_PINS else frozenset()
        changes = _with_specifiers(changes, specifiers, free)
        for name, release in releases.items():
            changes = _with_address(changes, name, release.address)
            sources[name] = release.source
        if sources:
            changes = _with_sources(changes, sources)
        draft.cell = replace(
            draft.cell, changes=changes, keeps_versions_of=draft.cell, other_releases=specifiers
        )

    def read(self, resolved: Resolved) -> Values:
        return {Factor(self.name, name): release for name, release in releases_of(resolved).items()}

    def differences(self, passing: Resolved, failing: Resolved) -> list[Difference]:
        """Returns the packages that differ, with those that the matrix asks for first."""
        wanted = set(failing.draft.cell.changes.pip)
        asked_apart = {pip_name(text) for text in wanted ^ set(passing.draft.cell.changes.pip)}
        asked = {pip_name(text) for text in wanted}
        found = difference(releases_of(passing), releases_of(failing))
        first, second, last = [], [], []
        for name in sorted(found):
            good, bad = found[name]
            # A package that only one side has comes and goes with another, unless the matrix asks for it.
            if not (good and bad) and name not in asked_apart:
                continue
            # conda-forge's build and PyPI's wheel of one release are for an axis to tell apart.
            if good and bad and (good.version, good.address) == (bad.version, bad.address):
                continue
            change = Difference(Factor(self.name, name), good, bad)
            if name in asked_apart:
                first.append(change)
            elif name in asked:
                second.append(change)
            else:
                last.append(change)
        return first + second + last

    def recorded(self, cell: CellResult) -> Values:
        return {Factor(self.name, name): f"=={version}" for name, version in versions_of(cell).items()}

    def parse(self, typed: Typed, matrix: Matrix) -> Values:
        if typed.sign == "=":
            return {}
        try:
            requirement = Requirement("".join(typed))
        except InvalidRequirement:
            requirement = None
        if not requirement or requirement.extras or requirement.marker:
            raise UsageError(
                f"--with takes a package with its versions, as in numpy==1.26.4 or 'numpy<2', not {''.join(typed)!r}."
            )
        return {Factor(self.name, canonicalize_name(requirement.name)): str(requirement.specifier)}

    def spell(self, factor: Factor, value: Value) -> str | None:
        if isinstance(value, tuple):
            return f"{factor.name}=={value[0]}"
        return value and factor.name + value

    def show(self, value: Value) -> str | None:
        if isinstance(value, tuple):
            return value[0]
        return value and value.removeprefix("==")

    def describe(self, factor: Factor, value: Value) -> str:
        if value is None:
            return f"no {factor.name}"
        return f"{factor.name} {self.show(value)}"

    def can_bisect(self, whole: Difference) -> bool:
        # An index has no releases of a package that comes from an address, unless they are a stranger's.
        for value in (whole.passing, whole.failing):
            if isinstance(value, tuple) and Release(*value).address:
                return False
        return True

    def between(
        self, factor: Factor, good: str | None, bad: str | None, resolved: Resolved
    ) -> ValueRange | None:
        # Imported late, since it loads the clients of the indexes, which `--with` does not need.
        from benchgrid.factors.releases import releases_between

        if not (good and bad and (resolved.image or resolved.wheels)):
            return None
        steps: list[Candidate] = []
        for listed in releases_between(factor.name, (good, bad), resolved):
            release = Release.on(listed.index, listed.version)
            weight = _weight(steps[-1].label, listed.version) if steps else 1
            steps.append(Candidate(listed.version, release, listed.is_yanked, listed.reason_to_skip, weight))
        if Version(good) == Version(bad):
            raise UsageError("--good and --bad are the same release. Name two.")
        return ValueRange(factor, steps, is_backwards=Version(good) > Version(bad))


def _weight(before: str, after: str) -> float:
    """Returns how likely a step between two releases is to break something. Few patch releases do."""
    if Version(before).release[:2] != Version(after).release[:2]:
        return 10
    return 3 if Version(after).major == 0 else 1


def releases_of(resolved: Resolved) -> dict[str, Release]:
    """Returns the packages of which a set-up could have other releases."""
    if not resolved.wheels:
        return releases_in(resolved.image)
    releases = {}
    for name in {*resolved.wheels.from_index, *resolved.draft.cell.other_releases}:
        if name in resolved.packages:
            releases[name] = Release(resolved.packages[name])
    return releases


def releases_in(image: Image | None) -> dict[str, Release]:
    """Returns the Python packages of an image."""
    if not image:
        return {}
    releases = {}
    for built in image.lock.conda:
        if built.pypi:
            releases[built.pypi] = Release(built.version)
    indexes = _indexes_by_package(image.indexes)
    for package in image.lock.pypi:
        if package.url:
            releases[package.name] = Release(package.version, package.url)
        else:
            releases[package.name] = Release.on(indexes.get(package.name), package.version)
    return releases


def _indexes_by_package(indexes: tuple[Index, ...]) -> dict[str, Index]:
    return {package: index for index in indexes for package in index.packages}


def _pinned(changes: Changes) -> frozenset[str]:
    """Returns the packages whose versions the matrix may limit."""
    requirements = list(changes.pip)
    for file in changes.constraints:
        requirements += contents(file).requirements
    return frozenset(filter(None, map(pip_name, requirements)))


def _with_specifiers(changes: Changes, specifiers: Mapping[str, str | None], free: frozenset[str]) -> Changes:
    """Replaces what the matrix says of some packages' versions, and drops what it says of those that are `free`.

    A package keeps any address that it has, since a stranger may have published its name.
    """
    loosened = free.union(specifiers)
    pip = []
    for text in changes.pip:
        name = pip_name(text)
        if name not in loosened:
            pip.append(text)
        elif name not in specifiers or specifiers[name] is not None:
            requirement = Requirement(text)
            requirement.specifier = SpecifierSet()
            pip.append(str(requirement))
    for name, specifier in specifiers.items():
        if specifier:
            pip.append(name + specifier)

    conda = []
    for spec in changes.conda:
        conda.append(conda_name(spec) if conda_name(spec) in loosened else spec)
    return replace(
        changes,
        pip=tuple(dict.fromkeys(pip)),
        conda=tuple(conda),
        # The versions that are kept stand for the date and the resolution, which would bar another release.
        as_of=None,
        resolution=None,
        constraints=tuple(contents(file).without(specifiers, free) for file in changes.constraints),
    )


def _with_address(changes: Changes, package: str, address: str) -> Changes:
    """Takes a package from a commit or an archive, or with no address, from its index."""
    pip = []
    if address:
        pip.append(f"{package} @ {address}")
    for text in changes.pip:
        if pip_name(text) == package and Requirement(text).url:
            requirement = Requirement(text)
            requirement.url = None
            text = str(requirement)
        pip.append(text)
    return replace(changes, pip=tuple(pip))


def _with_sources(changes: Changes, sources: Mapping[str, Index | None]) -> Changes:
    """Takes packages from other indexes, or with None from PyPI or conda-forge."""
    origins: dict[str, Index | None] = {}
    for package, own in _indexes_by_package(changes.indexes).items():
        if package not in sources:
            origins[package] = own
    # The new sources come last, so that the cell's own indexes keep their names.
    origins |= sources

    indexes: dict[str, Index] = {}
    for package, index in origins.items():
        if not index:
            continue
        name = index.name
        if name in indexes and indexes[name].url != index.url:
            name += "-other"
        packages = [package]
        if name in indexes:
            packages += indexes[name].packages
        indexes[name] = Index(name, index.url, tuple(sorted(packages)))
    return replace(changes, indexes=tuple(indexes.values()))


def _companions(package: str, index: Index | None, draft: Draft) -> dict[str, Index | None]:
    """Returns new sources for the packages that may have to follow one to or from an index of nightly builds."""
    own = _indexes_by_package(draft.cell.changes.indexes).get(package)
    if (own and own.url) == (index and index.url):
        return {}
    companions: dict[str, Index | None] = {}
    if index:
        for cell in draft.matrix.cells:
            for other in cell.changes.indexes:
                if other.url == index.url:
                    companions |= dict.fromkeys(other.packages, index)
    elif own and draft.image_of:
        # Only nightly builds go back. Any other package of that index may be a private one.
        for name, release in releases_in(draft.image_of(draft.cell)).items():
            if name in own.packages and Version(release.version).is_prerelease:
                companions[name] = None
    return companions


KIND = PackageKind()
