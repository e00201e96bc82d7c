"""Finds out what this machine can run, and what it would take to run the rest."""

import shutil
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from benchgrid import settings
from benchgrid.axes import AXES, DEFAULTS
from benchgrid.axes.base import TF32_SIMULATED
from benchgrid.axes.fit import fit, ptx_warnings
from benchgrid.engines.maintenance import Check, check_engines
from benchgrid.hardware import qemu
from benchgrid.hardware.host import Host
from benchgrid.matrix.cell import DEFAULT_BASE, Cell, Matrix
from benchgrid.run.listing import StoredVersions


def check_machine(matrix: Matrix | None) -> Iterator[Check]:
    engine_checks, host = check_engines(matrix.cells[0].base if matrix else DEFAULT_BASE)
    yield from engine_checks
    free = shutil.disk_usage(settings.cache()).free / 1e9
    yield Check(
        "cache", free > 10, f"{settings.cache()}, with {free:.0f} GB free. A CUDA image takes about 8 GB."
    )
    limit = f", instructions up to {host.isa}" if host.isa else ""
    yield Check(
        "cpu", True, f"{host.model} ({host.cpu}), {host.cores} cores, {host.memory / 2**30:.0f} GiB{limit}."
    )
    for cpu in (cpu for cpu in AXES["cpu"].values if cpu not in ("any", host.cpu)):
        try:
            qemu.find(cpu, host)
            yield Check(f"cpu={cpu}", True, "Under QEMU, with --emulate.")
        except qemu.NoEmulatorError as error:
            yield Check(f"cpu={cpu}", False, f"{error}.")
    yield from _gpus(host)
    if matrix:
        stored = StoredVersions(matrix, host.platform)
        fits = [stored.fit(cell, host, frozenset([TF32_SIMULATED])) for cell in matrix.cells]
        reasons = Counter(fitted.reason for fitted in fits)
        yield Check("matrix", None in reasons, f"{reasons[None]} of {len(matrix.cells)} cells can run here.")
        yield from (Check("", False, f"{count}: {reason}.") for reason, count in reasons.items() if reason)
        yield from (Check("", False, warning) for warning in ptx_warnings(fits))


def _gpus(host: Host) -> Iterator[Check]:
    if host.gpu_fault and not host.gpus:
        remedy = "Look to NVIDIA's driver. If this machine has no card, set CUDA_VISIBLE_DEVICES to nothing."
        yield Check("gpu", False, f"{host.gpu_fault.rstrip('.')}. {remedy}")
    elif not host.gpus:
        yield Check(
            "gpu",
            False,
            "None. `single` runs a CUDA image on the CPU, and `precision: tf32` simulates a GPU's rounding.",
        )
    for gpu in host.gpus:
        yield Check(
            f"gpu {gpu.index}",
            True,
            f"{gpu.model}, driver {gpu.driver}, compute capability {gpu.capability or 'unknown'}.",
        )
    for cuda in (cuda for cuda in AXES["cuda"].values if cuda != "none" and host.gpus):
        fitted = fit(Cell({}, DEFAULTS | {"cuda": cuda}), replace(host, gpu_fault=None), frozenset())
        able = f"The driver supports it on GPU {', '.join(gpu.index for gpu in fitted.gpus)}"
        yield Check(f"cuda={cuda}", not fitted.reason, f"{fitted.reason or able}.")
