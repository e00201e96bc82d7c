"""The `cpu` axis: the vendor or the architecture of the processor. QEMU can stand in for it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from benchgrid.axes.base import EMULATED, Axis, Fit, UnfitError
from benchgrid.hardware import qemu

if TYPE_CHECKING:
    from benchgrid.hardware.host import Host
    from benchgrid.matrix.cell import Cell
    from benchgrid.probe.protocol.facts import Facts

_DESCRIPTIONS = {"amd": "an AMD CPU", "intel": "an Intel CPU", "arm64": "an Arm CPU"}


class CpuAxis(Axis):
    name = "cpu"
    default = "any"
    values = ("amd", "intel", "arm64", "any")
    aliases = dict.fromkeys(["aarch64", "arm"], "arm64")

    def fit(self, cell: Cell, host: Host, allowed: frozenset[str], fit: Fit) -> Fit:
        cpu = cell.values["cpu"]
        if cpu in ("any", host.cpu):
            return fit
        needs = f"needs {_DESCRIPTIONS[cpu]}; this machine has {_DESCRIPTIONS.get(host.cpu, host.model)}"
        if EMULATED not in allowed:
            raise UnfitError(needs)
        if fit.gpus:
            raise UnfitError(f"{needs}, and a GPU cannot be used under emulation")
        try:
            emulator = qemu.find(cpu, host)
        except qemu.NoEmulatorError as error:
            raise UnfitError(str(error)) from error
        return replace(fit, emulator=emulator).with_stand_in(EMULATED)

    def contradictions(self, cell: Cell, fit: Fit, facts: Facts, env: Mapping[str, str]) -> Iterator[str]:
        if cell.values["cpu"] not in ("any", facts["cpu"]):
            yield f"{facts['cpu']} ({facts['cpu_model']})"

    def observations(self, facts: Facts, framework: str) -> Iterator[str | None]:
        yield facts.get("cpu")
        yield facts.get("cpu_model")


def platform_of(cell: Cell, host: Host) -> str:
    """Returns the platform of the image in which a host would run a cell."""
    if cell.values["cpu"] == "any":
        return host.platform
    return "linux-aarch64" if cell.values["cpu"] == "arm64" else "linux-64"
