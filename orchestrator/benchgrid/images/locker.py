"""Brings a matrix's generated folder up to date, solving only what is missing or stale."""

import contextlib
import os
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from benchgrid import settings
from benchgrid.errors import LockError
from benchgrid.files import digest, locked
from benchgrid.images import align, folder
from benchgrid.images.lock import Image, Lock, Pins
from benchgrid.images.targets import ImageTargets, Target
from benchgrid.matrix.cell import Matrix


@dataclass
class Locks:
    """The usable images and the errors, both by image name, and the names of the folders just written."""

    images: dict[str, Image] = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)
    written: list[str] = field(default_factory=list)

    def __or__(self, other: "Locks") -> "Locks":
        return Locks(self.images | other.images, self.errors | other.errors, self.written + other.written)


class Locker:
    """The manager of a folder of locks: it reads, updates and prunes them.

    The matrix's generated folder holds all images but those with `relock`. A `run_folder` holds only those.
    """

    def __init__(self, matrix: Matrix, plan: ImageTargets, run_folder: Path | None = None) -> None:
        self._matrix = matrix
        self._root = run_folder / "images" if run_folder else matrix.images
        self._owner = Path(os.path.relpath(matrix.file, matrix.images / "image")).as_posix()
        self._targets = {t.name: t for t in plan.targets if t.recipe.relock == bool(run_folder)}
        self._contents: dict[str, folder.FolderContents] = {}
        self._folder_errors: dict[str, str] = {}
        self._read()

    def stale(self, targets: Sequence[Target]) -> dict[str, str]:
        """Returns the reason why each stale target needs locking, by name. It does not use the network."""
        reasons = {
            t.name: self._folder_errors.get(t.name) or self._contents[t.name].stale_reason(t) for t in targets
        }
        return {name: reason for name, reason in reasons.items() if reason}

    def orphans(self) -> dict[str, Lock]:
        """Returns the locks in this matrix's folders that no cell uses any more, by folder name."""
        found = {}
        for path in sorted(self._root.glob("*/lock.json")):
            if path.parent.name not in self._targets:
                with contextlib.suppress(LockError):
                    if (lock := folder.read(path.parent).lock) and lock.file.matrix == self._owner:
                        found[path.parent.name] = lock
        return found

    def prune(self) -> list[str]:
        """Removes the folders that no cell uses any more, and returns their names."""
        for name in (orphans := self.orphans()):
            folder.remove(self._root / name)
        return list(orphans)

    def current(self, targets: Sequence[Target]) -> Locks:
        """Returns the locks as they are on disk, with an error for each that is stale."""
        errors = {
            name: self._folder_errors.get(name)
            or f"the lock of {name} is stale ({reason}). Run `benchgrid lock`."
            for name, reason in self.stale(targets).items()
        }
        images = {t.name: image for t in targets if (image := self._contents[t.name].image(t))}
        return Locks(images, errors)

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
        # Imported late, since loading is slow and a run with current locks solves and renders nothing.
        from benchgrid.images.conflicts import explain
        from benchgrid.images.render import render

        with locked(settings.cache("locks") / digest(self._matrix.images), wait=lambda: time.sleep(0.1)):
            self._read()
            reasons = (
                dict.fromkeys((t.name for t in targets), "upgrading") if upgrade else self.stale(targets)
            )
            pending = [t for t in targets if t.name in reasons and t.name not in self._folder_errors]
            solver = _AligningSolver(self._valid_locks(), self._previous_locks(pending), pin_base, upgrade)
            for target in pending:
                announce(target.name, reasons[target.name])
                solver.add(target)
            solver.align_versions()
            written = []
            for name, lock in solver.solved.items():
                image = render(self._targets[name], lock, self._owner)
                if image.files != self._contents[name].files:
                    folder.write(self._root / name, image)
                    written.append(name)
            self._read()
        locks = self.current(targets)
        errors = {
            name: f"{name} cannot be locked: {explain(error, self._targets[name].recipe, self._matrix)}"
            for name, error in solver.errors.items()
        }
        return replace(locks, errors=locks.errors | errors, written=written)

    def differences(self, targets: Sequence[Target]) -> list[str]:
        """Returns a line for each package whose version differs along an axis without being meant to."""
        return align.summarise(
            align.differences([(t, lock.pins) for t, lock in self._valid_locks() if t in targets])
        )

    def _read(self) -> None:
        self._folder_errors = {}
        for name in self._targets:
            try:
                self._contents[name] = folder.read(self._root / name)
            except LockError as error:
                self._contents[name], self._folder_errors[name] = folder.FolderContents(), str(error)

    def _valid_locks(self) -> list[tuple[Target, Lock]]:
        return [(t, image.lock) for t in self._targets.values() if (image := self._contents[t.name].image(t))]

    def _previous_locks(self, targets: Sequence[Target]) -> dict[str, Lock]:
        """Returns each target's previous lock, which a new axis may have left under another name."""
        renamed = {lock.file.inputs: lock for lock in self.orphans().values()}
        found = {t.name: self._contents[t.name].lock or renamed.get(t.recipe.digest) for t in targets}
        return {name: lock for name, lock in found.items() if lock}


class _AligningSolver:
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
        self._previous_locks = {} if upgrade else previous
        self._known = {} if upgrade else {target.name: (target, lock.pins) for target, lock in valid}
        self._pin_base = pin_base
        bases = [lock.file.base for lock in (*(lock for _, lock in valid), *previous.values())]
        self._pinned = {base.partition("@")[0]: base for base in bases if "@" in base}
        self._bases = {} if upgrade else dict(self._pinned)

    def add(self, target: Target) -> None:
        own = align.kept_versions(target, self._previous_locks.get(target.name))
        from_neighbours = align.preferred_versions(target, list(self._known.values()))
        try:
            self._keep(target, self._solve(target, {**from_neighbours, **own}, own))
        except LockError as error:
            self.errors[target.name] = error

    def align_versions(self) -> None:
        for names in align.groups(list(self._known.values())):
            self._align_group([self._known[name] for name in names])

    def _align_group(self, group: Sequence[align.Locked]) -> None:
        """Solves a group of images again with the lower of the versions that differ.

        A package that only some of the images can lower would create new differences, so it stays as it was.
        """
        before = {difference.key for difference in align.differences(group)}
        differing = {package for package, _, _ in before}
        while differing:
            retried = {}
            for target, pins in group:
                if target.name in self.solved and (
                    lower := align.lower_versions(target, pins, group, differing)
                ):
                    with contextlib.suppress(LockError):
                        retried[target.name] = self._solve(target, {**pins, **lower}, pins)
            trial = [(t, retried[t.name].pins if t.name in retried else pins) for t, pins in group]
            after = {difference.key for difference in align.differences(trial)}
            if after < before:
                for name, lock in retried.items():
                    self._keep(self._known[name][0], lock)
                return
            worsened = differing & {package for package, _, _ in after - before}
            differing = differing - worsened if worsened else set()

    def _keep(self, target: Target, lock: Lock) -> None:
        self.solved[target.name] = lock
        self._known[target.name] = (target, lock.pins)

    def _solve(self, target: Target, preferred: Pins, own: Pins) -> Lock:
        from benchgrid.images.solve import solve

        base = target.recipe.base
        if base not in self._bases:
            pinned = self._pin_base(base)
            self._bases[base] = pinned if "@" in pinned else self._pinned.get(base, base)
        return solve(target.recipe, preferred, self._bases[base], own=own)
