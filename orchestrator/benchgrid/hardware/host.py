"""The hardware that an engine runs cells on."""

import functools
import os
import platform
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from benchgrid.hardware import cgroups, gpus
from benchgrid.hardware.gpus import BrokenGpuError, Gpu

ISA_LEVELS = ("sse", "avx", "avx2", "avx512")
_FLAGS = {"avx": {"avx"}, "avx2": {"avx2", "fma"}, "avx512": {"avx512f", "avx512bw", "avx512dq", "avx512vl"}}
_VENDORS = {"AuthenticAMD": "amd", "GenuineIntel": "intel"}


@dataclass(frozen=True)
class Host:
    """The CPU, memory and GPUs of the machine that runs cells."""

    cpu: str
    """The kind of CPU as a value of the `cpu` axis, or the vendor's id if it is none of those."""
    model: str
    isa: str | None
    """The highest of ISA_LEVELS that the CPU has, or None on Arm."""
    cores: int
    memory: int
    gpus: tuple[Gpu, ...] = ()
    gpu_fault: str | None = None
    """The reason why a GPU that is present cannot be used."""

    def __str__(self) -> str:
        models = Counter(gpu.model for gpu in self.gpus)
        gpus = ", ".join(f"{count} x {model}" for model, count in models.items())
        cores = "1 core" if self.cores == 1 else f"{self.cores} cores"
        return f"{self.model}, {cores}, {gpus or ('a faulty GPU' if self.gpu_fault else 'no GPU')}"

    @property
    def platform(self) -> str:
        return "linux-aarch64" if self.cpu == "arm64" else "linux-64"

    @classmethod
    def describe(
        cls, machine: str, cpuinfo: str, cores: int, memory: int, find_gpus: Callable[[], tuple[Gpu, ...]]
    ) -> Self:
        """Builds a host from its architecture, the text of its /proc/cpuinfo, and a search for its GPUs."""
        fields = dict(re.findall(r"(?m)^(vendor_id|model name|flags)\s*: (.*)", cpuinfo))
        try:
            found, fault = find_gpus(), None
        except BrokenGpuError as error:
            found, fault = (), str(error)
        if machine in ("aarch64", "arm64"):
            return cls("arm64", fields.get("model name", "Arm"), None, cores, memory, found, fault)
        flags = set(fields.get("flags", "").split())
        isa = next((level for level in reversed(_FLAGS) if _FLAGS[level] <= flags), "sse")
        vendor = fields.get("vendor_id", machine)
        return cls(
            _VENDORS.get(vendor, vendor), fields.get("model name", machine), isa, cores, memory, found, fault
        )


@functools.cache
def this_machine() -> Host:
    """Returns this machine's hardware, within any limits that a container or a scheduler has set."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    installed = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    memory = min([installed, *cgroups.memory_limits(_read("/proc/self/cgroup"))])
    return Host.describe(platform.machine(), _read("/proc/cpuinfo"), cores, memory, gpus.find_here)


def _read(path: str) -> str:
    try:
        return Path(path).read_text()
    except OSError:
        return ""
