"""The `cuda` axis: the version of CUDA in the image, and with it the need for a GPU."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from typing import TYPE_CHECKING

from benchgrid.axes.base import NO_GPU, Axis, Fit
from benchgrid.frameworks import FRAMEWORKS, PREALLOCATION
from benchgrid.frameworks.base import Rule
from benchgrid.hardware.gpus import VISIBLE_DEVICES

if TYPE_CHECKING:
    from benchgrid.hardware.host import Host
    from benchgrid.matrix.cell import Cell
    from benchgrid.probe.protocol.events import ProcessFacts
    from benchgrid.probe.protocol.facts import Facts

# By major version, from NVIDIA's release notes for CUDA 12.0 and 13.0.
# hardware/compatibility.yaml has what the locked libraries need beyond that.
_LEAST_DRIVER = {"12": 525, "13": 580}
_LEAST_CAPABILITY = {"13": 7.5}


class CudaAxis(Axis):
    name = "cuda"
    default = "none"
    values = ("none", "12", "13")
    pattern = r"1[23]\.\d{1,2}"
    example = "a minor such as 12.8"
    aliases = dict.fromkeys(["cpu", "no", "off", "false"], "none")
    prefix = "cuda"
    owns = ("nvidia-*", "cuda-*")
    rules = (
        Rule(
            {"cuda": "12"},
            minor=[
                "nvidia-cuda-runtime-cu12",
                "nvidia-cuda-nvrtc-cu12",
                "nvidia-cuda-nvcc-cu12",
                "nvidia-cuda-cupti-cu12",
                "nvidia-nvjitlink-cu12",
                "nvidia-cublas-cu12",
            ],
        ),
        Rule({"cuda": "12", "framework": "none"}, pip=["nvidia-cuda-runtime-cu12"]),
        Rule(
            {"cuda": "13"},
            minor=["nvidia-cuda-runtime", "nvidia-cuda-nvrtc", "nvidia-cuda-nvcc", "nvidia-cuda-cupti"],
        ),
        Rule({"cuda": "13", "framework": "none"}, pip=["nvidia-cuda-runtime>=13,<14"]),
        # Frameworks that each reserve most of a GPU cannot share it.
        Rule({"cuda": ["12", "13"]}, env={name: off for name, (off, _) in PREALLOCATION.items()}),
    )

    def label(self, value: str) -> str:
        return "cpu" if value == "none" else super().label(value)

    def reason_against_card(self, cell: Cell, model: str, capability: float) -> str | None:
        cuda = cell.values["cuda"]
        least = _LEAST_CAPABILITY.get(major_of(cuda), 0)
        if capability >= least:
            return None
        return (
            f"CUDA {cuda} needs compute capability {least}; the {model} has {capability}. "
            "To use it, choose an earlier `cuda`"
        )

    def fit(self, cell: Cell, host: Host, allowed: frozenset[str], fit: Fit) -> Fit:
        # If that stand-in were not allowed, the search for GPUs would have failed.
        if cell.wants_gpu and not fit.gpus:
            return fit.with_stand_in(NO_GPU)
        return fit

    def notes(self, cell: Cell, fit: Fit) -> Iterator[str]:
        variables = set(cell.changes.env)
        for suite in cell.suites:
            variables.update(suite.env)
        if fit.gpus and chooses_own_gpus(cell, variables):
            yield f"the matrix sets {VISIBLE_DEVICES}, so its GPUs may be another cell's; use `gpu_count`"

    def variables(self, cell: Cell, fit: Fit) -> dict[str, str]:
        if fit.gpus:
            return {}
        env = {VISIBLE_DEVICES: ""}
        for framework in FRAMEWORKS.values():
            env.update(framework.cpu_variables)
        return env

    def contradictions(self, cell: Cell, fit: Fit, facts: Facts, env: Mapping[str, str]) -> Iterator[str]:
        is_on_gpu = facts["device"] == "gpu"
        if is_on_gpu != bool(fit.gpus):
            yield f"a computation on the {facts['device'].upper()}"
        elif is_on_gpu:
            cuda = cell.values["cuda"]
            if "cuda" in facts and not f"{facts['cuda']}.".startswith(f"{cuda}."):
                yield f"CUDA {facts['cuda']}"
            if "cublas" in facts and major_of(facts["cublas"]) != major_of(cuda):
                yield f"cuBLAS {facts['cublas']}"

    def broken_by_tests(self, cell: Cell, fit: Fit, facts: ProcessFacts) -> str | None:
        if fit.gpus and facts.sees_gpu is False:
            return "ran with no GPU in sight"
        return None

    def observations(self, facts: Facts, framework: str) -> Iterator[str]:
        if facts.get("device"):
            yield f"computed on the {facts['device'].upper()}"
        for library in ("cuda", "cublas", "cudnn", "driver"):
            version = facts.get(library)
            if version:
                yield f"{library} {version}"


def major_of(version: str) -> str:
    return version.partition(".")[0]


def reason_against_driver(cell: Cell, driver: str) -> str | None:
    """Returns why a version of NVIDIA's driver is too old for a cell's CUDA."""
    cuda = cell.values["cuda"]
    least = _LEAST_DRIVER[major_of(cuda)]
    if int(major_of(driver)) < least:
        reason = f"CUDA {cuda} needs driver {least} or later; this machine has {driver}"
        able = [major for major, needed in _LEAST_DRIVER.items() if needed <= int(major_of(driver))]
        return f"{reason}. To use it, select `cuda{able[-1]}`" if able else reason
    return None


def chooses_own_gpus(cell: Cell, variables: Collection[str]) -> bool:
    """Checks whether the matrix overrules the choice of GPUs, in some variables or through `pass_env`."""
    return VISIBLE_DEVICES in variables or VISIBLE_DEVICES in cell.pass_env
