"""The `gpu` axis: the model of the card on which a cell with `cuda` runs."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from benchgrid.axes.base import Axis, Fit
from benchgrid.hardware.gpus import is_model

if TYPE_CHECKING:
    from benchgrid.matrix.cell import Cell
    from benchgrid.probe.protocol.facts import Facts


class GpuAxis(Axis):
    name = "gpu"
    default = "any"
    values = ("any",)
    pattern = r"[a-z0-9][a-z0-9_.-]{0,39}"
    example = "words of a model's name, such as a100 or rtx3080"

    def notes(self, cell: Cell, fit: Fit) -> Iterator[str]:
        if cell.values["gpu"] != "any" and not cell.wants_gpu:
            yield "gpu has no effect without cuda"

    def contradictions(self, cell: Cell, fit: Fit, facts: Facts, env: Mapping[str, str]) -> Iterator[str]:
        claimed, model = cell.values["gpu"], facts.get("gpu")
        if fit.gpus and model and claimed != "any" and not is_model(model, claimed):
            yield model

    def observations(self, facts: Facts, framework: str) -> Iterator[str | None]:
        yield facts.get("gpu")
