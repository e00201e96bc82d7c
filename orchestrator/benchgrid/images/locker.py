"""Brings a matrix's folder of images up to date, solving only what is missing or stale."""

import contextlib
import os
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from benchgrid import settings
from benchgrid.errors import LockError
from benchgrid.files import digest, locked
from benchgrid.images import folder, levelling
from benchgrid.images.folder import StoredImage
from benchgrid.images.lock import Image, Lock, Pins
from benchgrid.images.targets import ImageTargets, Target
from benchgrid.matrix.cell import Matrix


@dataclass
class Locks:
    """The usable images and the errors, both by image name, and the names of the images just written."""

    images: dict[str, Image] = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)
    written: list[str] = field(default_factory=list)

    def __or__(self, other: "Locks") -> "Locks":
        return Locks(self.images | other.images, self.errors | other.errors, self.written + other.written)


class Locker:
    """Reads, updates and prunes a folder of images.

    The matrix's own folder holds all images but those with `relock`. A `run_folder` holds only those.
    """

    def __init__(self, matrix: Matrix, plan: ImageTargets, run_folder: Path | None = None) -> None:
        self._matrix = matrix
        self._root = run_folder / "images" if run_folder else matrix.images
        self._owner = Path(os.path.relpath(matrix.file, matrix.images / "image")).as_posix()
        self._targets = {t.name: t for t in plan.targets if t.recipe.relock == bool(run_folder)}
        self._stored: dict[str, StoredImage] = {}
        self._refusals: dict[str, str] = {}
        """Why each folder that must not be replaced must not."""
        self._read()

    def current(self, targets: Sequence[Target]) -> Locks:
        """Returns the locks as they are on disk, with an error for each that is stale."""
        locks = Locks()
        for target in targets:
            name, stored = target.name, self._stored[target.name]
            image = stored.image(target)
            if image:
                locks.images[name] = image
            elif name in self._refusals:
                locks.errors[name] = self._refusals[name]
            else:
                reason = stored.stale_reason(target)
                locks.errors[name] = f"the lock of {name} is stale ({reason}). Run `benchgrid lock`."
        return locks

    def stale(self, targets: Sequence[Target]) -> dict[str, str]:
        """Returns the reason why each stale target needs locking, by name. It does not use the network."""
        reasons = {}
        for target in targets:
            reason = self._refusals.get(target.name) or self._stored[target.name].stale_reason(target)
            if reason:
                reasons[target.name] = reason
        return reasons

    def outdated(self, targets: Sequence[Target]) -> list[str]:
        """Returns the names of the valid locks whose Dockerfile or installer this release writes otherwise."""
        from benchgrid.images.render import is_up_to_date

        names = []
        for target, lock in self._valid_locks(targets):
            if not lock.file.installer or not is_up_to_date(target, lock, self._stored[target.name].files):
                names.append(target.name)
        return names

    def differences(self, targets: Sequence[Target]) -> list[str]:
        """Returns a line for each package whose version differs along an axis without being meant to."""
        pins = [(target, lock.pins) for target, lock in self._valid_locks(targets)]
        return levelling.summarise(levelling.differences(pins))

    def orphans(self) -> dict[str, Lock]:
        """Returns the locks in this matrix's folders that no cell uses any more, by folder name."""
        found = {}
        for path in sorted(self._root.glob("*/lock.json")):
            if path.parent.name in self._targets:
                continue
            with contextlib.suppress(LockError):
                lock = folder.read(path.parent).lock
                if lock and lock.file.matrix == self._owner:
                    found[path.parent.name] = lock
        return found

    def prune(self) -> list[str]:
        """Removes the folders that no cell uses any more, and returns their names."""
        names = list(self.orphans())
        for name in names:
            folder.remove(self._root / name)
        return names

    def update(
        self,
        targets: Sequence[Target],
        pin_base: Callable[[str], str],
        announce: Callable[[str, str], None],
        *,
        upgrade: bool = False,
    ) -> Locks:
        """Solves and writes the stale locks, or with `upgrade` all of them, and returns the targets' locks.

        `pin_base` adds a digest to a base image's name where it can. `announce` is called with each image's
        name and the reason for solving it.
        """
        if not upgrade and not self.stale(targets):
            return self.current(targets)
        # Slow to load, and a run with current locks solves nothing.
        from benchgrid.images.conflicts import explain

        try:
            folder.check_installer_is_ours(self._root)
        except LockError as error:
            locks = Locks() if upgrade else self.current(targets)
            for target in targets:
                if target.name not in locks.images:
                    locks.errors[target.name] = str(error)
            return locks
        with self._alone():
            solver = self._solve(targets, pin_base, announce, upgrade)
            written = self._store(solver.solved)
            written += self._store_again(self._lacking_installer())
        locks = self.current(targets)
        locks.written = [name for name in written if name in locks.images]
        for name, failure in solver.errors.items():
            reason = explain(failure, self._targets[name].recipe, self._matrix)
            locks.errors[name] = f"{name} cannot be locked: {reason}"
        return locks

    def render_again(self, targets: Sequence[Target]) -> list[str]:
        """Writes the outdated Dockerfiles and the installer anew, and returns the names of their images.

        It moves no version and uses no network. A new installer also takes along the other images that use it.
        """
        if not self.outdated(targets):
            return []
        with self._alone():
            written = self._store_again(self.outdated(targets))
            return written + self._store_again(self._lacking_installer())

    @contextlib.contextmanager
    def _alone(self) -> Iterator[None]:
        """Keeps other processes from writing during the block, and first reads what they have written."""
        with locked(settings.cache("locks") / digest(self._matrix.images), wait=lambda: time.sleep(0.1)):
            self._read()
            yield

    def _read(self) -> None:
        self._refusals = {}
        for name in self._targets:
            try:
                self._stored[name] = folder.read(self._root / name)
            except LockError as error:
                self._stored[name] = StoredImage()
                self._refusals[name] = str(error)

    def _solve(
        self,
        targets: Sequence[Target],
        pin_base: Callable[[str], str],
        announce: Callable[[str, str], None],
        upgrade: bool,
    ) -> "_LevellingSolver":
        reasons = {}
        for target in targets:
            reason = "upgrading" if upgrade else self._stored[target.name].reason_to_solve(target)
            if reason and target.name not in self._refusals:
                reasons[target.name] = reason
        valid = self._valid_locks(self._targets.values())
        solver = _LevellingSolver(valid, self._previous_locks(reasons), pin_base, upgrade)
        for name, reason in reasons.items():
            announce(name, reason)
            solver.add(self._targets[name])
        solver.level_versions()
        return solver

    def _store(self, locks: dict[str, Lock]) -> list[str]:
        """Writes some images' folders, and returns the names of those that have changed."""
        before = dict(self._stored)
        for name, lock in locks.items():
            folder.store(self._root / name, self._targets[name], lock, self._owner)
        self._read()
        return [name for name in locks if self._stored[name].files != before[name].files]

    def _store_again(self, names: Collection[str]) -> list[str]:
        valid = self._valid_locks([self._targets[name] for name in names])
        return self._store({target.name: lock for target, lock in valid})

    def _lacking_installer(self) -> list[str]:
        return [name for name, stored in self._stored.items() if stored.lacks_installer]

    def _valid_locks(self, targets: Collection[Target]) -> list[tuple[Target, Lock]]:
        """Returns those of some targets that need no solving, each with its lock."""
        valid = []
        for target in targets:
            stored = self._stored[target.name]
            if stored.lock and not stored.reason_to_solve(target):
                valid.append((target, stored.lock))
        return valid

    def _previous_locks(self, names: Collection[str]) -> dict[str, Lock]:
        """Returns the previous lock of some images, which a new axis may have left under another name."""
        renamed = {lock.file.inputs: lock for lock in self.orphans().values()}
        previous = {}
        for name in names:
            lock = self._stored[name].lock or renamed.get(self._targets[name].recipe.digest)
            if lock:
                previous[name] = lock
        return previous


class _LevellingSolver:
    """Solves images in matrix order, each preferring its earlier lock and then its neighbours' versions."""

    def __init__(
        self,
        valid: Sequence[tuple[Target, Lock]],
        previous: dict[str, Lock],
        pin_base: Callable[[str], str],
        upgrade: bool,
    ) -> None:
        self.solved: dict[str, Lock] = {}
        self.errors: dict[str, LockError] = {}
        self._pin_base = pin_base
        self._stored_bases: dict[str, str] = {}
        """The bases that the stored locks pin by digest, by their names."""
        for lock in [lock for _, lock in valid] + list(previous.values()):
            name, _, base_digest = lock.file.base.partition("@")
            if base_digest:
                self._stored_bases[name] = lock.file.base

        self._previous: dict[str, Lock] = {}
        self._known: dict[str, levelling.Locked] = {}
        self._bases: dict[str, str] = {}
        if not upgrade:
            self._previous = previous
            self._known = {target.name: (target, lock.pins) for target, lock in valid}
            self._bases = dict(self._stored_bases)

    def add(self, target: Target) -> None:
        own = levelling.kept_versions(target, self._previous.get(target.name))
        from_neighbours = levelling.preferred_versions(target, list(self._known.values()))
        try:
            self._keep(target, self._solve(target, from_neighbours | own, own))
        except LockError as error:
            self.errors[target.name] = error

    def level_versions(self) -> None:
        for names in levelling.groups(list(self._known.values())):
            self._level_group([self._known[name] for name in names])

    def _level_group(self, group: Sequence[levelling.Locked]) -> None:
        """Solves a group of images again with the lower of the versions that differ.

        A package that only some of the images can lower would create new differences, so it stays as it was.
        """
        before = {difference.key for difference in levelling.differences(group)}
        differing = {package for package, _, _ in before}
        while differing:
            lowered = self._with_lower_versions(group, differing)
            attempt = []
            for target, pins in group:
                if target.name in lowered:
                    pins = lowered[target.name].pins
                attempt.append((target, pins))
            after = {difference.key for difference in levelling.differences(attempt)}
            if after < before:
                for name, lock in lowered.items():
                    self._keep(self._known[name][0], lock)
                return
            worsened = differing & {package for package, _, _ in after - before}
            if not worsened:
                return
            differing -= worsened

    def _with_lower_versions(self, group: Sequence[levelling.Locked], packages: set[str]) -> dict[str, Lock]:
        """Returns new locks for the images just solved that have some packages higher than the group does."""
        locks = {}
        for target, pins in group:
            if target.name not in self.solved:
                continue
            lower = levelling.lower_versions(target, pins, group, packages)
            if lower:
                with contextlib.suppress(LockError):
                    locks[target.name] = self._solve(target, {**pins, **lower}, pins)
        return locks

    def _keep(self, target: Target, lock: Lock) -> None:
        self.solved[target.name] = lock
        self._known[target.name] = (target, lock.pins)

    def _solve(self, target: Target, preferred: Pins, own: Pins) -> Lock:
        from benchgrid.images.solve import solve

        return solve(target.recipe, preferred, self._pinned(target.recipe.base), own=own)

    def _pinned(self, base: str) -> str:
        """Returns a base with its digest. If no registry answers, a stored digest is better than none."""
        if base not in self._bases:
            pinned = self._pin_base(base)
            if "@" not in pinned:
                pinned = self._stored_bases.get(base, base)
            self._bases[base] = pinned
        return self._bases[base]
