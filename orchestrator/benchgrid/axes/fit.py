"""Decides whether a host can run a cell: natively, by a stand-in, or not at all."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from benchgrid.axes import AXES
from benchgrid.axes.base import NO_GPU, Fit, UnfitError
from benchgrid.axes.cpu import platform_of
from benchgrid.axes.cuda import reason_against_driver
from benchgrid.hardware.compatibility import Compatibility, Versions
from benchgrid.hardware.gpus import Gpu
from benchgrid.hardware.host import Host

if TYPE_CHECKING:
    from benchgrid.matrix.cell import Cell


def fit(cell: Cell, host: Host, allowed: frozenset[str], versions: Versions | None = None) -> Fit:
    """Decides how a host can run a cell.

    `allowed` names the stand-ins that may be used. `versions` are those of the cell's packages, if known.
    """
    platform = platform_of(cell, host)
    fitted = Fit(platform)
    try:
        # Several axes have a say in the choice of GPUs, and the others depend on it, so it comes first.
        if cell.wants_gpu:
            compatibility = Compatibility(versions or {}, cell.values["framework"], platform)
            gpus = _choose_gpus(cell, host, allowed, compatibility)
            fitted = replace(fitted, gpus=gpus, ptx_warning=_ptx_warning(gpus, compatibility))
        for axis in AXES.values():
            fitted = axis.fit(cell, host, allowed, fitted)
    except UnfitError as error:
        return Fit(platform, str(error))
    return fitted


def reason_against_card(
    cell: Cell, model: str, capability: float | None, compatibility: Compatibility
) -> str | None:
    """Returns why a cell cannot run on a card, whatever its driver."""
    if not capability:
        return None
    for axis in AXES.values():
        reason = axis.reason_against_card(cell, model, capability)
        if reason:
            return reason
    return compatibility.reason_against(model, capability)


def ptx_warnings(fits: Iterable[Fit]) -> list[str]:
    """Returns each distinct warning about PTX, as a sentence."""
    warnings = [f"{fitted.ptx_warning}." for fitted in fits if fitted.ptx_warning]
    return list(dict.fromkeys(warnings))


def _choose_gpus(
    cell: Cell, host: Host, allowed: frozenset[str], compatibility: Compatibility
) -> tuple[Gpu, ...]:
    """Returns the GPUs that suit a cell, or none if the CPU is to stand in for them.

    The CPU stands in only for a card that is absent, and never for one that is faulty or unfit.
    """
    if host.gpu_fault:
        raise UnfitError(host.gpu_fault)
    model = cell.values["gpu"]
    candidates = [gpu for gpu in host.gpus if gpu.is_model(model)]
    if not candidates and NO_GPU in allowed:
        return ()
    reason = compatibility.reason_for_no_gpu()
    if reason:
        raise UnfitError(reason)
    if not candidates:
        wanted = "an NVIDIA GPU" if model == "any" else f"the GPU {model}"
        present = sorted({gpu.model for gpu in host.gpus})
        raise UnfitError(f"needs {wanted}; this machine has {', '.join(present) or 'none'}")

    suitable, reasons = [], []
    for gpu in candidates:
        reason = reason_against_driver(cell, gpu.driver)
        reason = reason or reason_against_card(cell, gpu.model, gpu.capability, compatibility)
        if reason:
            reasons.append(reason)
        else:
            suitable.append(gpu)
    if not suitable:
        raise UnfitError(reasons[0])
    return _in_full_sets(cell, suitable)


def _in_full_sets(cell: Cell, gpus: Sequence[Gpu]) -> tuple[Gpu, ...]:
    """Returns the GPUs of each model of which there are as many as the cell needs.

    MIG instances serve only alone, since they cannot talk to each other and most drivers show a process only one.
    """
    usable = [gpu for gpu in gpus if cell.gpu_count == 1 or not gpu.is_mig_instance]
    counts = Counter(gpu.model for gpu in usable)
    in_sets = tuple(gpu for gpu in usable if counts[gpu.model] >= cell.gpu_count)
    if not in_sets:
        raise UnfitError(_too_few_gpus(cell, max(counts.values(), default=0), len(gpus)))
    return in_sets


def _too_few_gpus(cell: Cell, largest_set: int, in_all: int) -> str:
    """Says which suite needs more GPUs than there are, and how to run the other suites."""
    largest = max(cell.suites, key=lambda suite: suite.gpu_count)
    kind = "GPUs" if largest_set == in_all else "whole GPUs of one model"
    reason = (
        f"the suite {largest.name} needs {largest.gpu_count} {kind}; "
        f"this machine has {largest_set} that can run it"
    )
    options = [f"--suite {suite.name}" for suite in cell.suites if suite.gpu_count <= max(largest_set, 1)]
    if options:
        reason += f". To run the rest, add `{' '.join(options)}`"
    return reason


def _ptx_warning(gpus: Sequence[Gpu], compatibility: Compatibility) -> str | None:
    for gpu in gpus:
        warning = compatibility.ptx_warning(gpu.model, gpu.capability or 0)
        if warning:
            return warning
    return None
