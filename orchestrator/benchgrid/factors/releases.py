"""Lists the releases of a package, from wherever the matrix's cells get it."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from packaging.version import Version

from benchgrid.errors import LockError, UsageError
from benchgrid.factors.kind import Resolved
from benchgrid.images import conda, listing
from benchgrid.images.held import held_versions
from benchgrid.images.lock import Image
from benchgrid.images.names import is_version
from benchgrid.images.origins import Origins
from benchgrid.images.recipe import Recipe
from benchgrid.matrix.cell import Cell
from benchgrid.matrix.changes import Index


@dataclass(frozen=True)
class ListedRelease:
    """A release as its index lists it."""

    version: str
    is_yanked: bool = False
    reason_to_skip: str | None = None
    index: Index | None = None
    """Where it comes from, unless that is PyPI or conda-forge."""


def releases_between(package: str, ends: Sequence[str], resolved: Resolved) -> list[ListedRelease]:
    """Returns the releases from the first end to the second, whichever is newer.

    They come from the image's source. For an end that is not there, the sources of the other `cells` are added.
    A pre-release counts if it is an end, or if it comes from where a cell with `prerelease` takes the package.
    """
    known: dict[Version, ListedRelease] = {}
    for listed in _listings(package, resolved):
        for release in listed:
            known.setdefault(Version(release.version), release)
        if all(is_version(end) and Version(end) in known for end in ends):
            break
    if not known:
        raise UsageError(f"the index has no package {package!r}. Check --package.")
    for end in ends:
        _check_end(package, end, known)

    first, last = Version(ends[0]), Version(ends[1])
    image, cells = resolved.image, resolved.draft.matrix.cells
    early = [Recipe.of(cell, image.lock.file.platform) for cell in cells if image and cell.changes.prerelease]
    with_prereleases = {_address(index) for index in _indexes_of(package, early)}
    releases = [known[first]]
    for version in sorted(known, reverse=first > last):
        is_wanted = not version.is_prerelease or _address(known[version].index) in with_prereleases
        if is_wanted and min(first, last) < version < max(first, last):
            releases.append(known[version])
    return [*releases, known[last]]


def usable_releases(package: str, resolved: Resolved) -> list[ListedRelease]:
    """Returns the final releases of a package that a set-up could have, the newest first."""
    usable = []
    for listed in _listings(package, resolved):
        for release in listed:
            if not (Version(release.version).is_prerelease or release.is_yanked or release.reason_to_skip):
                usable.append(release)
        if usable:
            break
    return sorted(usable, key=lambda release: Version(release.version), reverse=True)


def releases_for(package: str, resolved: Resolved, python: str) -> list[ListedRelease]:
    """Returns the releases of a package, as a set-up would find them with another Python."""
    return next(_listings(package, resolved, python), [])


def _listings(package: str, resolved: Resolved, python: str = "") -> Iterator[list[ListedRelease]]:
    """Yields the releases of a package at each place from which a set-up may take it."""
    if resolved.image:
        for index in _sources(package, resolved.image, resolved.draft.matrix.cells):
            yield _releases_on(index, package, resolved.image, python or resolved.image.lock.python)
    elif resolved.wheels:
        yield [ListedRelease(each.version, each.is_yanked) for each in resolved.wheels.releases(package)]


def _sources(package: str, image: Image, cells: Sequence[Cell]) -> Iterator[Index | None]:
    """Yields the indexes that may be asked for a package, with None for PyPI or conda-forge.

    A private package must not be looked for on PyPI, where a stranger may have its name.
    """
    recipes = list(dict.fromkeys(Recipe.of(cell, image.lock.file.platform) for cell in cells))
    # An index of nightly builds holds no releases.
    if image.lock.file.prerelease:
        recipes += [replace(recipe, indexes=()) for recipe in recipes]
    own = listing.index_of(package, image.indexes)
    is_public = package in image.lock.pins and not any(p.name == package and p.url for p in image.lock.pypi)
    seen = set()
    for index in itertools.chain([own] if own or is_public else [], _indexes_of(package, recipes)):
        if _address(index) not in seen:
            seen.add(_address(index))
            yield index
    if not seen:
        raise UsageError(
            f"{package} comes from a path, from an address or from an index that cannot be asked, so its releases "
            "cannot be listed. Name an index that has them under `indexes`."
        )


def _indexes_of(package: str, recipes: Sequence[Recipe]) -> Iterator[Index | None]:
    """Yields the index of a package in each recipe that takes it from one."""
    for recipe in recipes:
        with contextlib.suppress(LockError):
            if package not in (*recipe.local, *held_versions(recipe).addresses):
                yield Origins(recipe).index_for(package)


def _address(index: Index | None) -> str | None:
    return index.url if index else None


def _check_end(package: str, end: str, known: dict[Version, ListedRelease]) -> None:
    """Raises UsageError, with the nearest releases, if the cell cannot get one."""
    wanted = Version(end) if is_version(end) else None
    reason = ""
    if wanted and wanted in known:
        if not known[wanted].reason_to_skip:
            return
        reason = f" ({known[wanted].reason_to_skip})"
    older, newer = [], []
    for version in sorted(known):
        if known[version].reason_to_skip or (version.is_prerelease and not (wanted and wanted.is_prerelease)):
            continue
        if wanted and version >= wanted:
            newer.append(known[version].version)
        else:
            older.append(known[version].version)
    near = ", ".join(older[-3:] + newer[:3])
    raise UsageError(f"{package} has no release {end!r} that this cell can get{reason}. Near it are: {near}.")


def _releases_on(index: Index | None, package: str, image: Image, python: str) -> list[ListedRelease]:
    platform = image.lock.file.platform
    for locked in image.lock.conda:
        if not index and package in (locked.pypi, locked.name):
            return _releases_on_conda_forge(locked.name, platform, python)
    releases = []
    for listed in listing.releases(package, index, platform, python):
        reason = None
        # A release that has wheels but none for this cell would take a compiler and a long time.
        if listed.has_wheels and not listed.has_fitting_wheel:
            reason = "it has no wheel for this Python"
        releases.append(ListedRelease(listed.version, listed.is_yanked, reason, index))
    return releases


def _releases_on_conda_forge(name: str, platform: str, python: str) -> list[ListedRelease]:
    releases = []
    for version, fits in conda.versions(name, platform, python).items():
        if is_version(version):
            reason = None if fits else f"conda-forge has no build of it for Python {python}"
            releases.append(ListedRelease(version, reason_to_skip=reason))
    return releases
