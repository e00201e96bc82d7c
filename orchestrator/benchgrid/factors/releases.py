"""Lists the releases of a package, from wherever the matrix's cells get it."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from packaging.version import Version

from benchgrid.errors import LockError, UsageError
from benchgrid.images import conda, listing
from benchgrid.images.held import held_versions
from benchgrid.images.lock import Image
from benchgrid.images.names import is_version
from benchgrid.images.origins import Origins
from benchgrid.images.recipe import Recipe
from benchgrid.matrix.cell import Cell
from benchgrid.matrix.changes import Index


@dataclass(frozen=True)
class Listed:
    """A release as its index lists it."""

    version: str
    is_yanked: bool = False
    reason_to_skip: str | None = None
    index: Index | None = None
    """Where it comes from, unless that is PyPI or conda-forge."""


def between(package: str, ends: Sequence[str], image: Image, cells: Sequence[Cell]) -> list[Listed]:
    """Returns the releases from the first end to the second, whichever is newer.

    They come from the image's source. For an end that is not there, the sources of the other `cells` are added.
    A pre-release counts if it is an end, or if it comes from where a cell with `prerelease` takes the package.
    """
    known: dict[Version, Listed] = {}
    for index in _sources(package, image, cells):
        known = {Version(release.version): release for release in _all(package, index, image)} | known
        if all(is_version(end) and Version(end) in known for end in ends):
            break
    if not known:
        raise UsageError(f"the index has no package {package!r}. Check --package.")
    for end in ends:
        release = known.get(Version(end)) if is_version(end) else None
        if not release or release.reason_to_skip:
            raise _no_such_release(package, end, known, release)
    first, last = map(Version, ends)
    platform = image.lock.file.platform
    early = [Recipe.of(cell, platform) for cell in cells if cell.changes.prerelease]
    with_prereleases = set(map(_address, _indexes_of(package, early)))
    inside = [
        version
        for version, release in known.items()
        if min(first, last) < version < max(first, last)
        and (not version.is_prerelease or _address(release.index) in with_prereleases)
    ]
    return [known[version] for version in (first, *sorted(inside, reverse=first > last), last)]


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


def _no_such_release(
    package: str, end: str, known: dict[Version, Listed], release: Listed | None
) -> UsageError:
    wants_prerelease = is_version(end) and Version(end).is_prerelease
    ordered = sorted(
        version
        for version, other in known.items()
        if (wants_prerelease or not version.is_prerelease) and not other.reason_to_skip
    )
    split = sum(version < Version(end) for version in ordered) if is_version(end) else len(ordered)
    near = ", ".join(known[version].version for version in ordered[max(0, split - 3) : split + 3])
    reason = f" ({release.reason_to_skip})" if release else ""
    return UsageError(
        f"{package} has no release {end!r} that this cell can get{reason}. Near it are: {near}."
    )


def _all(package: str, index: Index | None, image: Image) -> list[Listed]:
    platform, python = image.lock.file.platform, image.lock.python
    for locked in () if index else image.lock.conda:
        if package in (locked.pypi, locked.name):
            no_build = f"conda-forge has no build of it for Python {python}"
            return [
                Listed(version, reason_to_skip=None if fits else no_build)
                for version, fits in conda.versions(locked.name, platform, python).items()
                if is_version(version)
            ]
    # A release that has wheels but none for this cell would take a compiler and a long time.
    no_wheel = "it has no wheel for this Python"
    return [
        Listed(r.version, r.is_yanked, no_wheel if r.has_wheels and not r.has_fitting_wheel else None, index)
        for r in listing.releases(package, index, platform, python)
    ]
