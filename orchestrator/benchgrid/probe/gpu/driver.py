"""The few calls to libcuda. None of them loads it, starts it, or makes a context, so tests can still fork."""

from __future__ import annotations

import os
from ctypes import CDLL, byref, c_char_p, c_int, c_size_t, c_uint, c_void_p
from typing import Any, Iterator

_LIBRARY = "libcuda.so.1"
_LIBC = CDLL(None)
_LIBC.dlopen.restype = c_void_p
_NEEDED = (
    "cuDeviceGetCount",
    "cuDeviceGet",
    "cuDevicePrimaryCtxGetState",
    "cuDevicePrimaryCtxRetain",
    "cuDevicePrimaryCtxRelease_v2",
    "cuCtxGetCurrent",
    "cuCtxSetCurrent",
    "cuCtxSynchronize",
    "cuGetErrorName",
    "cuGetErrorString",
)
_NO_FAULT = frozenset({0, 2, 3, 4, 201, 709, *range(900, 909)})
"""Success; no memory; a driver that is not started, or is stopped; a context that is gone; and a graph's capture."""


class Driver:
    """libcuda, from the moment at which the tests have loaded it."""

    def __init__(self) -> None:
        self.has_had_context = False
        self._cuda: Any = None

    def fault(self) -> str | None:
        """Waits for the GPU's work, and returns the driver's error if that has left a context unusable."""
        error = 0
        for status in self._each_context():
            # Only an error that comes again is one that every later call will get.
            if status in _NO_FAULT and self._cuda.cuCtxSynchronize() not in _NO_FAULT:
                status = self._cuda.cuCtxSynchronize()
            if status not in _NO_FAULT:
                error = status
        return self._describe(error) if error else None

    def has_context(self) -> bool:
        return bool(list(self._each_context()))

    def memory_in_use(self) -> int:
        """Returns the bytes that all processes hold on the fullest of this one's GPUs."""
        most, free, total = 0, c_size_t(), c_size_t()
        for _ in self._each_context():
            get_info = getattr(self._cuda, "cuMemGetInfo_v2", None)
            if get_info and not get_info(byref(free), byref(total)):
                most = max(most, total.value - free.value)
        return most

    def _each_context(self) -> Iterator[int]:
        """Makes each context current in turn, and yields the status of doing so. It must be run to its end.

        A context is current in one thread only, so one that another thread has used is found through its device.
        """
        cuda, count = self._cuda or self._find(), c_int()
        if not cuda or cuda.cuDeviceGetCount(byref(count)):
            return
        current, primary = c_void_p(), c_void_p()
        device, flags, is_active = c_int(), c_uint(), c_int()
        cuda.cuCtxGetCurrent(byref(current))
        is_left = bool(current)  # PyCUDA, for one, makes contexts of its own.
        for ordinal in range(count.value):
            is_active.value = 0
            cuda.cuDeviceGet(byref(device), ordinal)
            cuda.cuDevicePrimaryCtxGetState(device, byref(flags), byref(is_active))
            if not is_active:
                continue
            self.has_had_context = True
            refusal = cuda.cuDevicePrimaryCtxRetain(byref(primary), device)
            if refusal:
                yield refusal
            elif primary.value == current.value:
                is_left = False
                yield 0
            else:
                yield cuda.cuCtxSetCurrent(primary)
                cuda.cuCtxSetCurrent(current)
            if not refusal:
                cuda.cuDevicePrimaryCtxRelease_v2(device)
        if is_left:
            self.has_had_context = True
            yield 0

    def _find(self) -> Any:
        # `CDLL` takes several times as long to find that it is not there.
        if not _LIBC.dlopen(_LIBRARY.encode(), os.RTLD_NOLOAD | os.RTLD_LAZY):
            return None
        cuda = CDLL(_LIBRARY)
        if all(hasattr(cuda, name) for name in _NEEDED):
            self._cuda = cuda
        return self._cuda

    def _describe(self, error: int) -> str:
        name, text = c_char_p(), c_char_p()
        self._cuda.cuGetErrorName(error, byref(name))
        self._cuda.cuGetErrorString(error, byref(text))
        return f"{(name.value or b'error').decode()} ({error}), {(text.value or b'unknown').decode()}"


def missing_calls() -> list[str]:
    """Returns the calls that the driver lacks. Unlike all else here, this loads it."""
    try:
        cuda = CDLL(_LIBRARY)
    except OSError:
        return [_LIBRARY]  # The GPU is not NVIDIA's.
    return [name for name in _NEEDED if not hasattr(cuda, name)]


def flush_printed() -> None:
    """Writes out what kernels have printed, which waits in the C library's buffer."""
    _LIBC.fflush(None)


DRIVER = Driver()
