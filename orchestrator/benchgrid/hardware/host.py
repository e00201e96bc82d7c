"""The hardware that an engine runs cells on."""

import functools
import os
import platform
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Self

from benchgrid.hardware import gpus
from benchgrid.hardware.gpus import BrokenGpuError, Gpu

ISA_LEVELS = ("sse", "avx", "avx2", "avx512")
"""The instruction sets of x86-64, lowest first."""
_FLAGS = {"avx512": {"avx512f", "avx512bw", "avx512dq", "avx512vl"}, "avx2": {"avx2", "fma"}, "avx": {"avx"}}
"""The flags in /proc/cpuinfo that make up each level, highest first."""
_VENDORS = {"AuthenticAMD": "amd", "GenuineIntel": "intel"}
_LIMIT_FILES = {"": "memory.max", "memory": "memory.limit_in_bytes"}
"""The file with a cgroup's memory limit, by the name of the hierarchy, which is empty for cgroup v2."""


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
        cores = "1 core" if self.cores == 1 else f"{self.cores} cores"
        if self.gpus:
            counts = Counter(gpu.model for gpu in self.gpus)
            cards = ", ".join(f"{count} x {model}" for model, count in counts.items())
        elif self.gpu_fault:
            cards = "a faulty GPU"
        else:
            cards = "no GPU"
        return f"{self.model}, {cores}, {cards}"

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
        vendor = fields.get("vendor_id", machine)
        model = fields.get("model name", machine)
        isa = _highest_isa(set(fields.get("flags", "").split()))
        return cls(_VENDORS.get(vendor, vendor), model, isa, cores, memory, found, fault)


def _highest_isa(flags: set[str]) -> str:
    for level, needed in _FLAGS.items():
        if needed <= flags:
            return level
    return "sse"


@functools.cache
def this_machine() -> Host:
    """Returns this machine's hardware, within any limits that a container or a scheduler has set."""
    cores = os.cpu_count() or 1
    if hasattr(os, "sched_getaffinity"):  # macOS lacks it.
        cores = len(os.sched_getaffinity(0))
    installed = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    memory = min([installed, *memory_limits(_read("/proc/self/cgroup"))])
    return Host.describe(platform.machine(), _read("/proc/cpuinfo"), cores, memory, gpus.find_here)


def memory_limits(membership: str, mounts: Path = Path("/sys/fs/cgroup")) -> Iterator[int]:
    """Yields the memory limit of a process's own cgroup, and of each above it, from the text of `/proc/self/cgroup`.

    A container may be told its path on the host, while it sees its own cgroup as the root. The root is
    always among those read.
    """
    for line in membership.splitlines():
        _, controllers, own = line.split(":", 2)
        path = PurePosixPath(own).relative_to("/")
        for hierarchy in _LIMIT_FILES.keys() & controllers.split(","):
            for group in (path, *path.parents):
                try:
                    yield int((mounts / hierarchy / group / _LIMIT_FILES[hierarchy]).read_text())
                except (OSError, ValueError):
                    continue  # It is out of sight, or says `max`.


def _read(path: str) -> str:
    try:
        return Path(path).read_text()
    except OSError:
        return ""
