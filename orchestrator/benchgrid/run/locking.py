"""Checks and updates the locks of a matrix's images, for `lock` and ahead of a run."""

import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchgrid.engines.choose import pin_base
from benchgrid.errors import LockError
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


@dataclass(frozen=True)
class LockCheck:
    """What `lock --check` found."""

    images: int
    """How many were checked."""
    stale: Mapping[str, str]
    """The reason for each image that needs locking."""
    outdated: Sequence[str]
    """The images that work as they are, although this release would write their Dockerfiles otherwise."""
    skipped: Sequence[str]
    """The images with `relock`, which have no lock to check."""


@dataclass(frozen=True)
class LockUpdate:
    """What `lock` did."""

    locks: Locks
    unpinned_bases: set[str]
    """The bases of the images just solved for which no registry gave a digest."""
    removed: Sequence[str]
    """The images that no cell uses any more."""
    differences: Sequence[str]
    """A line for each package that differs between images that are one axis apart."""
    skipped: Sequence[str]
    """The images with `relock`, which each run locks for itself."""


def check_locks(matrix: Matrix, selectors: Sequence[str]) -> LockCheck:
    locker, targets, skipped = _selected(matrix, selectors)
    stale = locker.stale(targets)
    if not selectors:
        stale |= dict.fromkeys(locker.orphans(), "no cell uses it")
    outdated = [name for name in locker.outdated(targets) if name not in stale]
    return LockCheck(len(targets), stale, outdated, skipped)


def update_locks(matrix: Matrix, selectors: Sequence[str], *, upgrade: bool) -> LockUpdate:
    """Solves the selected images that are stale, and writes the files of the others anew if they are outdated."""
    locker, targets, skipped = _selected(matrix, selectors)
    rendered = []
    if not upgrade:
        try:
            rendered = locker.render_again(targets)
        except LockError as error:
            notify(f"Warning: the Dockerfiles stay as they are, since {error}")
    for name in rendered:
        notify(f"Rendered {name} again, with the same versions.")

    locks = locker.update(targets, pin_base, _announce, upgrade=upgrade)
    bases = {locks.images[name].lock.file.base for name in locks.written}
    unpinned = {base for base in bases if "@" not in base}
    locks.written += [name for name in rendered if name in locks.images]
    _warn(targets, locks, _shortcomings)

    removed = []
    # An old folder may hold the only record of the versions that an unsolved image had.
    if not selectors and not locks.errors:
        removed = locker.prune()
    return LockUpdate(locks, unpinned, removed, locker.differences(targets), skipped)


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
    stored, relocked = _split_by_relock(targets)
    locker = Locker(matrix, images)
    locks = locker.current(stored) if locked else locker.update(stored, pin_base, _announce)
    if relocked:
        with tempfile.TemporaryDirectory(prefix="benchgrid-") as scratch:
            locker = Locker(matrix, images, run_folder or Path(scratch))
            locks |= locker.update(relocked, pin_base, lambda name, _: _announce(name, "relock"))
    _warn(targets, locks, surprises)
    return locks


def _selected(matrix: Matrix, selectors: Sequence[str]) -> tuple[Locker, list[Target], list[str]]:
    """Returns the matrix's locker, the selected images that it keeps, and the names of those with `relock`."""
    images = image_targets(matrix, this_machine().platform)
    stored, relocked = _split_by_relock(images.of(select(matrix.cells, selectors)))
    return Locker(matrix, images), stored, [target.name for target in relocked]


def _split_by_relock(targets: Sequence[Target]) -> tuple[list[Target], list[Target]]:
    """Returns the images that the matrix's folder keeps, and those that each run locks for itself."""
    stored, relocked = [], []
    for target in targets:
        if target.recipe.relock:
            relocked.append(target)
        else:
            stored.append(target)
    return stored, relocked


def _announce(name: str, reason: str) -> None:
    notify(f"Locking {name} ({reason}).")


def _warn(targets: Sequence[Target], locks: Locks, find: Callable[[Recipe, Lock], Iterator[str]]) -> None:
    for target in targets:
        if target.name in locks.images:
            for shortcoming in find(target.recipe, locks.images[target.name].lock):
                notify(f"Warning: {target.name} {shortcoming}.")


def _shortcomings(recipe: Recipe, lock: Lock) -> Iterator[str]:
    """Yields what a valid lock cannot do, although one would expect it to."""
    yield from surprises(recipe, lock)
    if recipe.cuda != "none":
        reason = Compatibility(lock.versions, recipe.framework, recipe.platform).reason_for_no_gpu()
        if reason:
            yield f"can use no GPU, since {reason}"
    for compiler in set(recipe.compilers) - lock.versions.keys():
        yield (
            f"lacks {compiler}, which {FRAMEWORKS[recipe.framework].compiler} needs. `lock --upgrade` adds it "
            "if conda-forge has one that fits. If not, add `apt: build-essential`"
        )
