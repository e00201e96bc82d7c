"""The `precision` axis: whether products of float32 values round their inputs to TF32.

On a GPU, variables switch TF32 on or off. On a CPU, the instrument `tf32` stands in for it.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from benchgrid.axes.base import TF32_SIMULATED, Axis, Fit, UnfitError
from benchgrid.frameworks import FRAMEWORKS

if TYPE_CHECKING:
    from benchgrid.hardware.host import Host
    from benchgrid.matrix.cell import Cell
    from benchgrid.probe.protocol.facts import Facts

_FIRST_WITH_TF32 = 8.0
"""The compute capability of Ampere."""
_OVERRIDE = "NVIDIA_TF32_OVERRIDE"
"""It reaches cuBLAS and cuDNN under every framework, but not the kernels that a framework's compiler makes."""


class PrecisionAxis(Axis):
    name = "precision"
    default = "default"
    values = ("default", "highest", "tf32")

    def reason_against_card(self, cell: Cell, model: str, capability: float) -> str | None:
        if cell.values["precision"] == "tf32" and capability < _FIRST_WITH_TF32:
            return f"TF32 needs compute capability {_FIRST_WITH_TF32}; the {model} has {capability}"
        return None

    def fit(self, cell: Cell, host: Host, allowed: frozenset[str], fit: Fit) -> Fit:
        if cell.values["precision"] != "tf32" or fit.gpus:
            return fit
        able = [name for name, framework in FRAMEWORKS.items() if framework.simulates_tf32]
        if cell.values["framework"] not in able:
            names = f"{', '.join(able[:-1])} and {able[-1]}"
            raise UnfitError(f"TF32 is simulated only in {names}; set `framework`")
        if TF32_SIMULATED not in allowed:
            raise UnfitError("needs a GPU with TF32; on a CPU it is only simulated")
        return fit.with_stand_in(TF32_SIMULATED)

    def notes(self, cell: Cell, fit: Fit) -> Iterator[str]:
        if cell.values["precision"] == "highest" and not fit.gpus:
            yield "precision=highest is what a CPU does anyway"

    def variables(self, cell: Cell, fit: Fit) -> dict[str, str]:
        if not fit.gpus:
            return {}
        precision = cell.values["precision"]
        env = {}
        if precision == "highest":
            env[_OVERRIDE] = "0"
        for framework in FRAMEWORKS.values():
            env.update(framework.precision_variables.get(precision, {}))
        return env

    def instruments(self, cell: Cell, fit: Fit) -> list[str]:
        if cell.values["precision"] == "highest":
            return ["full_precision"]
        if TF32_SIMULATED in fit.stand_ins:
            return ["tf32"]
        return []

    def contradictions(self, cell: Cell, fit: Fit, facts: Facts, env: Mapping[str, str]) -> Iterator[str]:
        if not fit.gpus or facts["device"] != "gpu":
            return  # On a CPU, the instrument has proved that it rounds.
        precision, rounded = cell.values["precision"], facts.get("tf32", {})
        if precision == "highest":
            if any(rounded.values()):
                yield "inputs rounded to TF32"
            if facts.get("tf32_compiled"):
                yield "inputs rounded to TF32 in a compiled product"
        # cuDNN may pick a full-precision convolution although TF32 is allowed, so only the product must round.
        elif precision == "tf32" and rounded and not rounded["matmul"]:
            yield "a product in full precision"

    def watched_variables(self, cell: Cell, fit: Fit, env: Mapping[str, str]) -> dict[str, str] | None:
        precision = cell.values["precision"]
        if fit.gpus and precision != "default":
            return {_OVERRIDE: env.get(_OVERRIDE, "")}
        if precision == "tf32":
            return {}  # Only the framework's own switch can undo the simulation.
        return None

    def observations(self, facts: Facts, framework: str) -> Iterator[str]:
        for operation, is_rounded in facts.get("tf32", {}).items():
            yield f"{operation} rounded to TF32" if is_rounded else f"{operation} in float32"
