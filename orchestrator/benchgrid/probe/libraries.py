"""The native libraries that this process has really loaded."""

from __future__ import annotations

import contextlib
import ctypes
import os
import re
import uuid
from typing import Any

from .originals import Original
from .protocol.facts import Facts, ThreadPool

_BLAS = {
    "bundled": r"/(numpy|scipy)[./]+libs/lib[^/]*blas",
    "mkl": r"/libmkl_(rt|core)",
    "openblas": r"(?<!\.libs)/libopenblas",
    "blis": r"/libblis",
    "netlib": r"/libblas\.so",  # With any other BLAS this name is only a link.
}


def loaded() -> list[str]:
    """Returns the path of each shared library that is mapped into this process."""
    with Original.open("/proc/self/maps", encoding="utf-8", errors="replace") as maps:
        return list(dict.fromkeys(re.findall(r"(?m) (/.*\.so[.\d]*)$", maps.read())))


def blas(libraries: list[str]) -> str | None:
    """Names the BLAS among some libraries as a value of the `blas` axis, or several joined by `+`."""
    found = []
    for name, pattern in _BLAS.items():
        if any(re.search(pattern, path) for path in libraries):
            found.append(name)
    return "+".join(found) or None


def pools() -> list[ThreadPool]:
    """Returns each BLAS and OpenMP runtime, with its threads and the kernels that it chose."""
    from . import _threadpoolctl  # type: ignore[attr-defined]

    mkl_kernels = re.findall(r"libmkl_(def|mc3?|avx\w*)\.", " ".join(loaded()))
    found: list[ThreadPool] = []
    # threadpoolctl's own order differs from process to process.
    for pool in sorted(_threadpoolctl.threadpool_info(), key=lambda p: (p["internal_api"], p["filepath"])):
        library = pool["internal_api"]
        kernel = pool.get("architecture")
        if library == "mkl":
            kernel = "+".join(mkl_kernels)  # MKL has a file for each instruction set.
        found.append(
            {
                "library": library,
                "version": pool.get("version"),
                "kernel": kernel,
                "threads": pool["num_threads"],
            }
        )
    return found


def threads_named(prefix: str) -> int:
    """Counts this process's threads whose names start in some way."""
    count = 0
    for thread in os.listdir("/proc/self/task"):
        # A thread may have ended since it was listed.
        with contextlib.suppress(OSError), open(f"/proc/self/task/{thread}/comm", encoding="utf-8") as name:
            if name.read().startswith(prefix):
                count += 1
    return count


def cuda() -> Facts:
    """Asks the loaded CUDA libraries for their versions, since pip's list can differ from what was loaded."""
    facts: Facts = {}
    for path in loaded():
        name = os.path.basename(path).partition(".so")[0]
        with contextlib.suppress(OSError, AttributeError):
            if name == "libcudart":
                version = _int_result(ctypes.CDLL(path).cudaRuntimeGetVersion)
                if version:
                    facts["cuda"] = f"{version // 1000}.{version % 1000 // 10}"
            elif name == "libcublas":
                facts["cublas"] = _version(ctypes.CDLL(path).cublasGetProperty)
            elif name == "libcudnn":
                facts["cudnn"] = _version(ctypes.CDLL(path).cudnnGetProperty)
            elif name == "libcuda" and ".so." in path:
                facts["driver"] = path.rpartition(".so.")[2]
    return facts


def has_cuda_device() -> bool:
    """Asks libcuda whether a GPU is visible."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return not driver.cuInit(0) and _int_result(driver.cuDeviceGetCount) > 0


def gpu_uuids() -> Facts:
    """Asks libcuda, which must have been started, for the UUIDs of the visible GPUs."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
        get_uuid = driver.cuDeviceGetUuid_v2  # Only this version tells MIG instances from their card.
    except (OSError, AttributeError):
        return {}
    found = []
    for ordinal in range(_int_result(driver.cuDeviceGetCount)):
        device, value = ctypes.c_int(), ctypes.create_string_buffer(16)
        if driver.cuDeviceGet(ctypes.byref(device), ordinal) or get_uuid(value, device):
            return {}
        found.append(str(uuid.UUID(bytes=value.raw)))
    return {"gpu_uuids": found}


def _version(get_property: Any) -> str:
    return ".".join(str(_int_result(get_property, part)) for part in range(3))


def _int_result(function: Any, *arguments: int) -> int:
    """Calls a C function that stores an integer through its last argument, and returns that integer."""
    value = ctypes.c_int()
    function(*arguments, ctypes.byref(value))
    return value.value
