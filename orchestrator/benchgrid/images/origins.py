"""Decides where each package of an image comes from. The solver, the lock and `bisect` all ask here.

The matrix comes first, then the project's sources, then a lock under `constraints`, then the indexes that
the project or such a file searches, and PyPI last.
"""

import itertools
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import cached_property
from typing import TYPE_CHECKING

from packaging.requirements import Requirement
from packaging.version import Version

from benchgrid.errors import LockError
from benchgrid.files import digest
from benchgrid.frameworks import CPU_BUILDS
from benchgrid.images.lock import Lock, PypiPackage
from benchgrid.images.names import NUMERICS, is_version, name_on_pypi
from benchgrid.images.recipe import Recipe
from benchgrid.matrix.changes import PYPI, Index, PackageSource, Rank
from benchgrid.matrix.constraints import contents
from benchgrid.matrix.requirements import pip_name
from benchgrid.matrix.sources import build_of, index_at

if TYPE_CHECKING:
    from benchgrid.images.listing import Listings

_BUILT_FOR_HARDWARE = [name for name, build in CPU_BUILDS.items() if build.conda]


class Origins:
    """The origins of one recipe's packages. Only `index_for` and `is_private` use the network."""

    def __init__(self, recipe: Recipe) -> None:
        self._recipe = recipe
        self._files = [contents(file) for file in recipe.constraints]
        self._locked: dict[str, list[PackageSource]] = {}
        for file in self._files:
            for source in file.sources:
                # Every lock has the project itself on a path.
                if source.index or source.package != recipe.project:
                    self._locked.setdefault(source.package, []).append(source)

    @cached_property
    def listings(self) -> "Listings":
        from benchgrid.images.listing import Listings  # Slow to load, and a current lock needs none.

        return Listings()

    @property
    def are_all_pypi(self) -> bool:
        """Whether nothing says of any package that it comes from elsewhere."""
        if self._recipe.indexes or self._recipe.sources or self.searched or self._unplaced_hashes:
            return False
        locked = itertools.chain.from_iterable(self._locked.values())
        return all(source.index == PYPI for source in locked)

    @cached_property
    def searched(self) -> list[Index]:
        """The indexes on which a package with no source of its own is looked for, in order."""
        listed = list(self._recipe.searched)
        for file in self._files:
            listed += file.searched
        listed.sort(key=lambda index: index.is_default)
        return [self._named(index) for index in listed]

    @cached_property
    def indexes(self) -> dict[str, Index]:
        """Every index but PyPI, by the name that it has in a lock."""
        named = {index.name: index for index in self._recipe.indexes}
        for index in self._given_indexes:
            own = self._named(index)
            if own != PYPI:
                packages = named[own.name].packages if own.name in named else ()
                named[own.name] = replace(own, packages=packages)
        return named

    def source_of(self, package: str) -> PackageSource | None:
        """Returns the one place that is given for a package, or None if it is to be searched for."""
        recipe = self._recipe
        for index in recipe.indexes:
            if package in index.packages:
                return PackageSource(package, rank=Rank.CHOSEN, index=self.indexes[index.name])
        if package in self._addresses_in_pip:
            return PackageSource(package, rank=Rank.CHOSEN, address=self._addresses_in_pip[package])
        source = self._choose(package, self._project_sources(package))
        if not source or not (source.index or source.address or source.path or source.problem):
            locked = [each for each in self._locked.get(package, []) if recipe.holds(each.marker)]
            source = self._choose(package, locked)
        if source and source.index:
            return replace(source, index=self._named(source.index))
        return source

    def index_for(self, package: str) -> Index | None:
        """Returns the index that a package comes from, or None for PyPI.

        Raises LockError with the remedy if it comes from no index, or from one that cannot be asked.
        """
        source = self.source_of(package)
        if not source:
            index = self._search(package)
            if not index:
                self._check_hashes_on_pypi(package)
            return index
        if source.index:
            # The matrix may name PyPI too, and the machine's mirror then serves it.
            if source.index == PYPI or index_at(source.index.url) == PYPI:
                return None
            return source.index
        reason = source.problem or f"it comes from {source.address}, and not from an index."
        if source.path:
            reason = f"the project takes it from the path {source.path!r}. Add `{package}` to `pip` to install that."
        raise LockError(f"{package} is not taken from PyPI: {reason}")

    def is_private(self, package: str) -> bool:
        """Checks whether a package is another than the public one of its name, which conda-forge builds."""
        recipe, source = self._recipe, self.source_of(package)
        if package in map(name_on_pypi, recipe.conda):
            return False
        if source and source.rank > Rank.LOCKED:
            return source.index != PYPI
        if package in NUMERICS and recipe.blas != "bundled":
            return False
        try:
            index = self.index_for(package)
            return index is not None and not self._has_only_copies(index, package)
        except LockError:
            return True  # The solver reports it, if the package is needed.

    def locked_hashes(
        self, package: PypiPackage, index: Index | None
    ) -> Iterator[tuple[str, Collection[str]]]:
        """Yields the name of each file of constraints that has hashes for a package from an index, with those."""
        if package.name in self._recipe.on_indexes:
            return
        key = package.name, package.url or str(Version(package.version))
        own_url = (index or PYPI).url
        for file in self._files:
            for url, hashes in file.hashes.get(key, {}).items():
                if url in (None, own_url):
                    yield file.path.name, hashes

    def stale_reason(self, lock: Lock) -> str | None:
        """Returns how a stored lock departs from the hashes and the paths in `constraints`, if it does."""
        if not self._files:
            return None
        index_of: dict[str, Index | None] = {}
        for name, packages in lock.file.indexes.items():
            index_of.update(dict.fromkeys(packages, self.indexes.get(name)))
        for package in lock.pypi:
            for file, hashes in self.locked_hashes(package, index_of.get(package.name)):
                if not set(package.hashes) <= set(hashes):
                    return f"{file} has other hashes for {package.name}"
            if not package.url and self._is_locked_to_a_path(package.name):
                return f"`constraints` take {package.name} from a path"
        return None

    def indexes_in(self, lock: Lock) -> tuple[Index, ...]:
        """Returns the matrix's indexes, and the others that a lock uses, each with the packages that it serves."""
        if not lock.file.indexes and not lock.file.searched:
            return self._recipe.indexes
        used = []
        for name, index in self.indexes.items():
            taken = lock.file.indexes.get(name, [])
            if index.packages or taken or name in (lock.file.searched or ()):
                used.append(replace(index, packages=tuple(sorted({*index.packages, *taken}))))
        return tuple(used)

    def passed_over(self, package: str) -> Index | None:
        """Returns an index that is given for a package, but has its builds for other hardware than `cuda` says."""
        indexes = []
        for source in [*self._recipe.sources, *self._locked.get(package, [])]:
            if source.package == package and source.index and self._recipe.holds(source.marker):
                indexes.append(source.index)
        if PYPI in indexes:
            return None
        for index in indexes + self.searched:
            if not self._may_serve(index, package):
                return index
        return None

    # The sources that are given.

    @cached_property
    def _addresses_in_pip(self) -> dict[str, str]:
        addresses = {}
        for text in self._recipe.own_requirements:
            name = pip_name(text)
            if not name:
                continue
            url = Requirement(text).url
            if url:
                addresses[name] = url
        return addresses

    def _project_sources(self, package: str) -> list[PackageSource]:
        """Returns the project's sources that name a package, or else the first whose pattern matches it."""
        named = [source for source in self._recipe.sources if source.package == package]
        if named:
            return named
        for source in self._recipe.sources:
            if fnmatchcase(package, source.package):
                return [source]
        return []

    def _is_locked_to_a_path(self, package: str) -> bool:
        """Checks whether `constraints` take a package from a path, and nothing overrules that."""
        if not any(source.problem for source in self._locked.get(package, [])):
            return False
        source = self.source_of(package)
        return bool(source and source.problem)

    def _choose(self, package: str, sources: Sequence[PackageSource]) -> PackageSource | None:
        """Returns the one of several sources that counts. It has a problem if they disagree."""
        usable = [source for source in sources if not source.index or self._may_serve(source.index, package)]
        if not usable:
            return None
        rank = max(source.rank for source in usable)
        by_place = {_place(source): source for source in usable if source.rank == rank}
        candidates = list(by_place.values())
        if len(candidates) == 1:
            return candidates[0]
        if rank == Rank.LOCKED:
            # A lock has an entry for each of some extras that conflict, and the one from PyPI is for none of them.
            for source in candidates:
                if source.index == PYPI:
                    return source
        if all(source.index and build_of(source.index) for source in candidates):
            return max(candidates, key=self._fitness)
        names = " and ".join(sorted(_name_of_place(source) for source in candidates))
        problem = f"it has several sources, {names}. Choose one by `extras` or `groups`, or under `indexes`."
        return PackageSource(package, rank=rank, problem=problem)

    def _fitness(self, source: PackageSource) -> tuple[bool, tuple[str, ...]]:
        """Ranks indexes of builds for some hardware. One that suits `cuda` wins, and then the last by address."""
        return bool(source.index and self._suits_cuda(source.index)), _place(source)

    def _may_serve(self, index: Index, package: str) -> bool:
        """Checks that an index's build of a package is not for other hardware than the cell's."""
        return package not in _BUILT_FOR_HARDWARE or self._suits_cuda(index)

    def _suits_cuda(self, index: Index) -> bool:
        build, cuda = build_of(index), self._recipe.cuda
        if not build or not re.fullmatch(r"cpu|cu\d+", build):
            return True
        if cuda == "none":
            return build == "cpu"
        return build.startswith(f"cu{cuda.replace('.', '')}")

    # The names of indexes.

    @cached_property
    def _given_indexes(self) -> list[Index]:
        """The indexes of the project and of `constraints` but PyPI, first those that are likely to have names."""
        given = [source.index for source in self._recipe.sources]
        given += self._recipe.searched
        for file in self._files:
            given += file.searched
            given += [source.index for source in file.sources]
        return [index for index in dict.fromkeys(given) if index and index != PYPI]

    def _named(self, index: Index) -> Index:
        """Returns an index under the one name that its address has, which decides its credentials.

        An index of the matrix replaces the address of one that has its name.
        """
        if index == PYPI:
            return index
        for own in self._recipe.indexes:
            if own.name == index.name or own.url.rstrip("/") == index.url.rstrip("/"):
                return replace(index, name=own.name, url=own.url, problem="")
        given = self._given_indexes
        first = next(other for other in given if (other.url, other.problem) == (index.url, index.problem))
        namesake = next(other for other in given if other.name == first.name)
        if namesake.url != first.url:
            return replace(index, name=f"{first.name}-{digest(first.url)[:6]}")
        if not index.url:
            return index
        return replace(index, name=first.name, is_flat=first.is_flat, needs_login=first.needs_login)

    # Asking the indexes.

    def _search(self, package: str) -> Index | None:
        """Returns the first index that has a package, whatever versions the later ones have."""
        allows_pypi = PYPI in self.searched or not any(index.is_default for index in self.searched)
        for index in self.searched:
            is_excluded = any(fnmatchcase(package, pattern) for pattern in index.excluded)
            if is_excluded or not self._may_serve(index, package):
                continue
            if index == PYPI:
                if self.listings.files(package, None):
                    return None
                continue
            if not index.is_default and not self.listings.files(package, index):
                continue
            # An index may hold a few old copies of a public package, which a tool that pools would pass over.
            if not (index.is_merged and allows_pypi and self._has_only_copies(index, package)):
                return index
        is_passed_over = package in _BUILT_FOR_HARDWARE and any(build_of(index) for index in self.searched)
        if not allows_pypi and not is_passed_over:
            raise LockError(f"none of the project's indexes is for {package}. Name one under `indexes`.")
        return None

    def _has_only_copies(self, index: Index, package: str) -> bool:
        """Checks whether each of a package's files on an index is on PyPI too, as on a mirror."""
        own = self._hashes_on(index, package)
        try:
            return bool(own) and "" not in own and own <= self._hashes_on(None, package)
        except LockError:
            return False  # A network that has its own index may bar PyPI.

    def _check_hashes_on_pypi(self, package: str) -> None:
        """Raises LockError if a file that names no index has hashes of a package, and PyPI has none of them.

        That cannot wait for the solution. To find one, uv may run the setup.py of a stranger's release.
        """
        for file, hashes in self._unplaced_hashes.get(package, {}).items():
            on_pypi = self._hashes_on(None, package)
            if "" not in on_pypi and on_pypi.isdisjoint(hashes):
                raise LockError(
                    f"{file} has hashes for {package}, and no file on PyPI has one of them. "
                    f"Name the package's index under `indexes`, or write {file} anew."
                )

    @cached_property
    def _unplaced_hashes(self) -> dict[str, dict[str, set[str]]]:
        """The hashes of releases for which no index is named, by package and then by the name of the file."""
        found: dict[str, dict[str, set[str]]] = {}
        for file in self._files:
            for (package, release), by_index in file.hashes.items():
                # A build with a label, such as `+cpu`, gives way to the one for the cell's hardware.
                if None in by_index and is_version(release) and "+" not in release:
                    found.setdefault(package, {}).setdefault(file.path.name, set()).update(by_index[None])
        return found

    def _hashes_on(self, index: Index | None, package: str) -> set[str]:
        return {file.digests.get("sha256", "") for file in self.listings.files(package, index)}


def _place(source: PackageSource) -> tuple[str, ...]:
    url = source.index.url if source.index else "-"
    return url, source.address, source.path, source.problem


def _name_of_place(source: PackageSource) -> str:
    if source.index:
        return source.index.name
    return source.address or source.path or "a path"
