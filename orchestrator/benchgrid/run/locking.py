"""Checks and updates the locks of a matrix's images, for `lock` and ahead of a run."""

import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from benchgrid.engines.choose import pin_base
from benchgrid.frameworks import FRAMEWORKS
from benchgrid.hardware.compatibility import Compatibility
from benchgrid.hardware.host import this_machine
from benchgrid.images.lock import Lock
from benchgrid.images.locker import Locker, Locks
from benchgrid.images.recipe import Recipe
from benchgrid.images.surprises import surprises
from benchgrid.images.targets import ImageTargets, Target, image_targets
from benchgrid.matrix.cell import Matrix
from benchgrid.matrix.select import select
from benchgrid.notices import notify

_Finder = Callable[[Recipe, Lock], Iterator[str]]


class LockCheck(NamedTuple):
    images: int
    """How many were checked."""
    stale: Mapping[str, str]
    """The reason for each image that is not up to date."""
    skipped: Sequence[str] = ()
    """The images with `relock`, which have no lock to check."""


@dataclass(frozen=True)
class LockUpdate:
    locks: Locks
    removed: Sequence[str]
    """The images that no cell uses any more."""
    differences: Sequence[str]
    """A line for each package that differs between images that are one axis apart."""
    skipped: Sequence[str] = ()
    """The images with `relock`, which each run locks for itself."""

    @property
    def unpinned_bases(self) -> set[str]:
        bases = {
            image.lock.file.base for name, image in self.locks.images.items() if name in self.locks.written
        }
        return {base for base in bases if "@" not in base}


def check_locks(matrix: Matrix, selectors: Sequence[str]) -> LockCheck:
    locker, targets, skipped = _selected(matrix, selectors)
    orphans = [] if selectors else locker.orphans()
    return LockCheck(len(targets), locker.stale(targets) | dict.fromkeys(orphans, "no cell uses it"), skipped)


def update_locks(matrix: Matrix, selectors: Sequence[str], *, upgrade: bool) -> LockUpdate:
    locker, targets, skipped = _selected(matrix, selectors)
    locks = locker.update(targets, pin_base, _announce, upgrade=upgrade)
    _warn(targets, locks, _shortcomings)
    # An old folder may hold the only record of the versions that an unsolved image had.
    removed = [] if selectors or locks.errors else locker.prune()
    return LockUpdate(locks, removed, locker.differences(targets), skipped)


def lock_images(
    matrix: Matrix,
    images: ImageTargets,
    wanted: Sequence[Target],
    *,
    locked: bool,
    run_folder: Path | None = None,
) -> Locks:
    """Returns the locks of some images. Unless `locked`, it first solves those that are missing or stale.

    An image with `relock` is read from `run_folder`, or else solved and written there, whatever `locked` says.
    Without that folder its lock is not kept.
    """
    names = {target.name for target in wanted}
    targets = [target for target in images.targets if target.name in names]
    stored = [target for target in targets if not target.recipe.relock]
    locker = Locker(matrix, images)
    locks = locker.current(stored) if locked else locker.update(stored, pin_base, _announce)
    if relocked := [target for target in targets if target.recipe.relock]:
        with tempfile.TemporaryDirectory(prefix="benchgrid-") as scratch:
            locker = Locker(matrix, images, run_folder or Path(scratch))
            locks |= locker.update(relocked, pin_base, lambda name, _: notify(f"Locking {name} (relock)."))
    _warn(targets, locks, surprises)
    return locks


def _warn(targets: Sequence[Target], locks: Locks, find: _Finder) -> None:
    for target in targets:
        if image := locks.images.get(target.name):
            for shortcoming in find(target.recipe, image.lock):
                notify(f"Warning: {target.name} {shortcoming}.")


def _shortcomings(recipe: Recipe, lock: Lock) -> Iterator[str]:
    """Yields what a valid lock cannot do, although one would expect it to."""
    yield from surprises(recipe, lock)
    if recipe.cuda != "none":
        compatibility = Compatibility(lock.versions, recipe.framework, recipe.platform)
        if reason := compatibility.reason_for_no_gpu():
            yield f"can use no GPU, since {reason}"
    for compiler in set(recipe.compilers) - lock.versions.keys():
        yield (
            f"lacks {compiler}, which {FRAMEWORKS[recipe.framework].compiler} needs. `lock --upgrade` adds it "
            "if conda-forge has one that fits. If not, add `apt: build-essential`"
        )


def _selected(matrix: Matrix, selectors: Sequence[str]) -> tuple[Locker, list[Target], list[str]]:
    """Returns the matrix's locker, the selected images that it keeps, and the names of those with `relock`."""
    images = image_targets(matrix, this_machine().platform)
    targets = images.of(select(matrix.cells, selectors))
    relocked = [target.name for target in targets if target.recipe.relock]
    return Locker(matrix, images), [target for target in targets if not target.recipe.relock], relocked


def _announce(name: str, reason: str) -> None:
    notify(f"Locking {name} ({reason}).")
