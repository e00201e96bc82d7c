"""Judges what this machine can do with each cell from the stored locks alone, for `list`, `build` and `plan`."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from benchgrid.axes.base import EMULATED, TF32_SIMULATED, Fit
from benchgrid.axes.cpu import platform_of
from benchgrid.axes.fit import fit
from benchgrid.engines.choose import detect_host, engine_name
from benchgrid.hardware.compatibility import Versions
from benchgrid.hardware.host import Host
from benchgrid.matrix.cell import Cell, Matrix
from benchgrid.matrix.select import pairwise, select


class StoredVersions:
    """The versions in a matrix's locks. They are read only once a cell could have a GPU."""

    def __init__(self, matrix: Matrix, host_platform: str) -> None:
        self._matrix, self._host_platform = matrix, host_platform

    def of(self, cell: Cell, platform: str) -> Versions:
        """Returns the versions in a cell's lock. If that is missing or stale, only its framework is known."""
        return self._by_cell.get((cell.name, platform)) or _unlocked(cell)

    def fit(self, cell: Cell, host: Host, allowed: frozenset[str]) -> Fit:
        """Decides how a host can run a cell with its stored lock."""
        if cell.wants_gpu and host.gpus:
            return fit(cell, host, allowed, self.of(cell, platform_of(cell, host)))
        return fit(cell, host, allowed, _unlocked(cell))

    @functools.cached_property
    def _by_cell(self) -> Mapping[tuple[str, str], Versions]:
        # Imported late, so that `list` stays quick on a machine with no GPU.
        from benchgrid.images.locker import Locker
        from benchgrid.images.targets import image_targets

        targets = image_targets(self._matrix, self._host_platform)
        stored = [target for target in targets.targets if not target.recipe.relock]
        images = Locker(self._matrix, targets).current(stored).images
        versions = {}
        for cell, by_platform in targets.by_cell.items():
            for platform, target in by_platform.items():
                if target.name in images:
                    versions[cell, platform] = images[target.name].lock.versions
        return versions


def _unlocked(cell: Cell) -> Versions:
    return {cell.values["framework"]: ""}


@dataclass(frozen=True)
class CellListing:
    """The selected cells of a matrix, each with how this machine would run it."""

    matrix: Matrix
    host: Host
    cells: Sequence[tuple[Cell, Fit]]

    def to_json(self) -> dict[str, object]:
        """Returns what `list --json` prints. Each of its `cells` has these keys.

        name, axes, suites, images: The cell, its values, and the names of its suites and images.
        available, reason, stand_ins: Whether it can run here, why not, and the stand-ins that it would use.
        """
        from benchgrid.images.targets import image_targets  # Only the JSON names the images.

        images = image_targets(self.matrix, self.host.platform).by_cell
        entries = []
        for cell, fitted in self.cells:
            entry = {
                "name": cell.name,
                "axes": cell.axes,
                "suites": [suite.name for suite in cell.suites],
                "images": [target.name for target in images[cell.name].values()],
                "available": not fitted.reason,
                "reason": fitted.reason,
                "stand_ins": fitted.stand_ins,
            }
            entries.append(entry)
        return {"cells": entries}


def list_cells(matrix: Matrix, selectors: Sequence[str], *, only_pairs: bool, emulate: bool) -> CellListing:
    """Returns the cells that some selectors pick. It locks and builds nothing."""
    cells = select(matrix.cells, selectors)
    if only_pairs:
        cells = pairwise(cells)
    host = detect_host(engine_name(None), cells[0].base)
    stand_ins = frozenset([TF32_SIMULATED, EMULATED] if emulate else [TF32_SIMULATED])
    stored = StoredVersions(matrix, host.platform)
    return CellListing(matrix, host, [(cell, stored.fit(cell, host, stand_ins)) for cell in cells])
