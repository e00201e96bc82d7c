"""The `isa` axis: the highest instruction set that the libraries may use.

How a library spells its cap depends on its version. So the cell is first observed without any cap, and
`caps_for` makes the variables from what was found.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from benchgrid.axes.base import Axis, Fit, UnfitError
from benchgrid.frameworks import FRAMEWORKS
from benchgrid.hardware import qemu
from benchgrid.hardware.host import ISA_LEVELS, Host

if TYPE_CHECKING:
    from benchgrid.matrix.cell import Cell
    from benchgrid.probe.protocol.facts import Facts

_CAPS = {
    # These two force a kernel rather than cap it, which is why a cap above the host's is refused.
    "OPENBLAS_CORETYPE": {"avx": "Sandybridge", "avx2": "Haswell", "avx512": "SkylakeX"},
    "BLIS_ARCH_TYPE": {"avx": "sandybridge", "avx2": "haswell"},
    "MKL_ENABLE_INSTRUCTIONS": {"avx": "SSE4_2", "avx2": "AVX2", "avx512": "AVX512"},
    "ONEDNN_MAX_CPU_ISA": {"avx": "AVX", "avx2": "AVX2", "avx512": "AVX512_CORE"},
}
_KERNELS = {
    "avx512": "avx512|x86_v4|skylakex|cooperlake|sapphirerapids|skx|zen[45]",
    "avx2": "avx2|x86_v3|^fma|haswell|zen",
    "avx": "avx|f16c|sandybridge",
}
"""The names that the libraries give to the features and kernels of each level. The first match counts."""


class IsaAxis(Axis):
    name = "isa"
    default = "native"
    values = ("native", "avx", "avx2", "avx512")
    aliases = dict.fromkeys(["avx-512", "avx512f"], "avx512")

    def fit(self, cell: Cell, host: Host, allowed: frozenset[str], fit: Fit) -> Fit:
        isa = cell.values["isa"]
        if isa == "native":
            return fit
        machine, highest = "this machine", host.isa
        if fit.emulator:
            machine, highest = "QEMU", qemu.HIGHEST_ISA
        if not highest or cell.values["cpu"] == "arm64":
            raise UnfitError(f"needs {isa}, which Arm CPUs do not have")
        if ISA_LEVELS.index(isa) > ISA_LEVELS.index(highest):
            raise UnfitError(f"needs {isa}; {machine} goes up to {highest}")
        return fit

    def notes(self, cell: Cell, fit: Fit) -> Iterator[str]:
        framework = FRAMEWORKS.get(cell.values["framework"])
        if cell.values["isa"] != "native" and framework and framework.isa_note:
            yield framework.isa_note

    def contradictions(self, cell: Cell, fit: Fit, facts: Facts, env: Mapping[str, str]) -> Iterator[str]:
        isa = cell.values["isa"]
        if isa == "native":
            return
        for library, kernel in _kernels_by_library(facts, cell.values["framework"]):
            if _is_above(kernel, isa):
                yield f"{kernel} in {library}"

    def observations(self, facts: Facts, framework: str) -> Iterator[str]:
        for library, kernel in dict(_kernels_by_library(facts, framework)).items():
            yield f"{library} {kernel}"


def caps_for(isa: str, uncapped: Facts) -> dict[str, str]:
    """Returns the variables that cap each library. Raises NoCapError if one is too old to take a cap."""
    caps = {name: values[isa] for name, values in _CAPS.items() if isa in values}
    features = [feature for feature in uncapped.get("numpy_isa", []) if _is_above(feature, isa)]
    if features:
        caps["NPY_DISABLE_CPU_FEATURES"] = " ".join(features)
    # On AMD, MKL ignores its cap. Its default kernels stop at AVX2, and only this takes it lower.
    if uncapped["cpu"] != "intel" and isa == "avx":
        caps["MKL_CBWR"] = "COMPATIBLE"
    for framework in FRAMEWORKS.values():
        if framework.isa_caps:
            caps.update(framework.isa_caps(isa, uncapped["packages"]))
    return caps


def highest_in(facts: Facts) -> str | None:
    """Returns the highest instruction set that NumPy was seen to use, if that is one of the axis's values."""
    for level, pattern in _KERNELS.items():
        if any(re.search(pattern, feature, re.IGNORECASE) for feature in facts.get("numpy_isa", [])):
            return level
    return None


def with_caps(variables: Mapping[str, str], caps: Mapping[str, str]) -> dict[str, str]:
    """Adds the caps to some variables. A variable overrides its cap, unless it holds a list of flags."""
    env = {**caps, **variables}
    for framework in FRAMEWORKS.values():
        for name in framework.flag_variables:
            if name in caps and env[name] != caps[name]:
                env[name] = f"{caps[name]} {env[name]}"
    return env


def _kernels_by_library(facts: Facts, framework: str) -> Iterator[tuple[str, str]]:
    """Yields each library that was seen to choose kernels, with its name for their instruction set."""
    if facts.get("numpy_isa"):
        yield "numpy", facts["numpy_isa"][-1]
    for pool in facts.get("pools", []):
        kernel = pool.get("kernel")
        if kernel:
            yield pool["library"], kernel
    own = facts.get("framework", {}).get("isa")
    if own:
        yield framework, own


def _is_above(kernel: str, isa: str) -> bool:
    """Checks whether a feature or a kernel needs more than an instruction set."""
    for level, pattern in _KERNELS.items():
        if re.search(pattern, kernel, re.IGNORECASE):
            return ISA_LEVELS.index(level) > ISA_LEVELS.index(isa)
    return False
