"""Finds out what this machine can run, and what it would take to run the rest."""

import shutil
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace

from benchgrid import settings
from benchgrid.axes import AXES, DEFAULTS, claims
from benchgrid.axes.base import TF32_SIMULATED
from benchgrid.axes.fit import fit, ptx_warnings
from benchgrid.engines.maintenance import Check, check_engines
from benchgrid.findings.words import abridged
from benchgrid.hardware import qemu
from benchgrid.hardware.host import Host
from benchgrid.matrix.cell import DEFAULT_BASE, Cell, Matrix
from benchgrid.run.listing import StoredVersions

_LEAST_FREE_GB = 10


def check_machine(matrix: Matrix | None) -> Iterator[Check]:
    """Yields the checks of `doctor`, in the order in which it prints them."""
    engine_checks, host = check_engines(matrix.cells[0].base if matrix else DEFAULT_BASE)
    yield from engine_checks
    yield _check_cache()
    yield from _check_cpus(host)
    yield from _check_gpus(host)
    if host.gpus:
        yield from _check_cuda(host)
    if matrix:
        yield from _check_matrix(matrix, host)


def _check_cache() -> Check:
    folder = settings.cache()
    free = shutil.disk_usage(folder).free / 1e9
    text = f"{folder}, with {free:.0f} GB free. A CUDA image takes about 8 GB."
    return Check("cache", free > _LEAST_FREE_GB, text)


def _check_cpus(host: Host) -> Iterator[Check]:
    """Yields the host's own CPU, and whether QEMU can stand in for each of the others."""
    text = f"{host.model} ({host.cpu}), {host.cores} cores, {host.memory / 2**30:.0f} GiB"
    if host.isa:
        text += f", instructions up to {host.isa}"
    yield Check("cpu", True, f"{text}.")
    for cpu in AXES["cpu"].values:
        if cpu in ("any", host.cpu):
            continue
        try:
            qemu.find(cpu, host)
        except qemu.NoEmulatorError as error:
            yield Check(f"cpu={cpu}", False, f"{error}.")
        else:
            yield Check(f"cpu={cpu}", True, "Under QEMU, with --emulate.")


def _check_gpus(host: Host) -> Iterator[Check]:
    if host.gpus:
        for gpu in host.gpus:
            text = f"{gpu.model}, driver {gpu.driver}, compute capability {gpu.capability or 'unknown'}."
            yield Check(f"gpu {gpu.index}", True, text)
    elif host.gpu_fault:
        remedy = "Look to NVIDIA's driver. If this machine has no card, set CUDA_VISIBLE_DEVICES to nothing."
        yield Check("gpu", False, f"{host.gpu_fault.rstrip('.')}. {remedy}")
    else:
        stand_ins = "`single` runs a CUDA image on the CPU, and `precision: tf32` simulates a GPU's rounding."
        yield Check("gpu", False, f"None. {stand_ins}")


def _check_cuda(host: Host) -> Iterator[Check]:
    """Yields whether the cards and their driver support each major version of CUDA."""
    # An engine that cannot attach the GPUs has said so in a check of its own.
    host = replace(host, gpu_fault=None)
    for cuda in AXES["cuda"].values:
        if cuda == "none":
            continue
        fitted = fit(Cell({}, DEFAULTS | {"cuda": cuda}), host, frozenset())
        if fitted.reason:
            yield Check(f"cuda={cuda}", False, f"{fitted.reason}.")
        else:
            indexes = ", ".join(gpu.index for gpu in fitted.gpus)
            yield Check(f"cuda={cuda}", True, f"The driver supports it on GPU {indexes}.")


def _check_matrix(matrix: Matrix, host: Host) -> Iterator[Check]:
    """Yields how many cells can run here, each reason why the others cannot, and the axes that have little effect."""
    stored = StoredVersions(matrix, host.platform)
    fits = [stored.fit(cell, host, frozenset([TF32_SIMULATED])) for cell in matrix.cells]
    reasons = Counter(fitted.reason for fitted in fits)
    able = reasons.pop(None, 0)
    yield Check("matrix", able > 0, f"{able} of {len(matrix.cells)} cells can run here.")
    for reason, count in reasons.items():
        yield Check("", False, f"{count}: {reason}.")
    for warning in ptx_warnings(fits):
        yield Check("", False, warning)
    cells_by_note = defaultdict(list)
    for cell, fitted in zip(matrix.cells, fits, strict=True):
        for note in () if fitted.reason else claims.idle_axes(cell, fitted):
            cells_by_note[note].append(cell.name)
    for note, names in cells_by_note.items():
        yield Check("", True, f"In {abridged(names, 2)}, {note}.")
