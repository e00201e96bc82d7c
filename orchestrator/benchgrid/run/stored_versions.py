"""Reads what the stored locks hold, for commands that judge cells without locking them."""

import functools
from collections.abc import Mapping

from benchgrid.axes.base import Fit
from benchgrid.axes.cpu import platform_of
from benchgrid.axes.fit import fit
from benchgrid.hardware.compatibility import Versions
from benchgrid.hardware.host import Host
from benchgrid.matrix.cell import Cell, Matrix


class StoredVersions:
    """The versions in a matrix's locks. They are read only once a cell could have a GPU."""

    def __init__(self, matrix: Matrix, host_platform: str) -> None:
        self._matrix, self._host_platform = matrix, host_platform

    def of(self, cell: Cell, platform: str) -> Versions:
        """Returns the versions in a cell's lock. If that is missing or stale, only its framework is known."""
        return self._by_cell.get((cell.name, platform)) or _unlocked(cell)

    def fit(self, cell: Cell, host: Host, allowed: frozenset[str]) -> Fit:
        """Decides how a host can run a cell with its stored lock."""
        may_have_gpu = cell.wants_gpu and host.gpus
        versions = self.of(cell, platform_of(cell, host)) if may_have_gpu else _unlocked(cell)
        return fit(cell, host, allowed, versions)

    @functools.cached_property
    def _by_cell(self) -> Mapping[tuple[str, str], Versions]:
        # Imported late, so that `list` stays quick on a machine with no GPU.
        from benchgrid.images.locker import Locker
        from benchgrid.images.targets import image_targets

        targets = image_targets(self._matrix, self._host_platform)
        stored = [target for target in targets.targets if not target.recipe.relock]
        images = Locker(self._matrix, targets).current(stored).images
        versions = {name: image.lock.versions for name, image in images.items()}
        return {
            (cell, platform): versions.get(target.name, {})
            for cell, by_platform in targets.by_cell.items()
            for platform, target in by_platform.items()
        }


def _unlocked(cell: Cell) -> Versions:
    return {cell.values["framework"]: ""}
