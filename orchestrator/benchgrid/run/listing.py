"""Lists the cells of a matrix, with what this machine can do with each."""

from collections.abc import Sequence
from dataclasses import dataclass

from benchgrid.axes.base import EMULATED, TF32_SIMULATED, Fit
from benchgrid.engines.choose import detect_host, engine_name
from benchgrid.hardware.host import Host
from benchgrid.matrix.cell import Cell, Matrix
from benchgrid.matrix.pairwise import pairwise
from benchgrid.matrix.select import select
from benchgrid.run.stored_versions import StoredVersions


@dataclass(frozen=True)
class Listing:
    matrix: Matrix
    host: Host
    cells: Sequence[tuple[Cell, Fit]]

    def to_json(self) -> dict[str, object]:
        from benchgrid.images.targets import image_targets  # Only the JSON names the images.

        images = image_targets(self.matrix, self.host.platform).by_cell
        entries = [
            {
                "name": cell.name,
                "axes": cell.axes,
                "suites": [suite.name for suite in cell.suites],
                "images": [target.name for target in images[cell.name].values()],
                "available": not fitted.reason,
                "reason": fitted.reason,
                "stand_ins": fitted.stand_ins,
            }
            for cell, fitted in self.cells
        ]
        return {"cells": entries}


def list_cells(matrix: Matrix, selectors: Sequence[str], *, only_pairs: bool, emulate: bool) -> Listing:
    cells = select(matrix.cells, selectors)
    if only_pairs:
        cells = pairwise(cells)
    host = detect_host(engine_name(None), cells[0].base)
    stand_ins = frozenset([TF32_SIMULATED, EMULATED] if emulate else [TF32_SIMULATED])
    stored = StoredVersions(matrix, host.platform)
    return Listing(matrix, host, [(cell, stored.fit(cell, host, stand_ins)) for cell in cells])
