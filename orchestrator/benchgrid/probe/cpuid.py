"""Asks the CPU for its vendor and model. Under QEMU, /proc/cpuinfo would describe the host."""

from __future__ import annotations

import contextlib
import ctypes
import mmap
import platform
import re
import struct

_VENDORS = {"AuthenticAMD": "amd", "GenuineIntel": "intel"}
# void cpuid(uint32 leaf, uint32 out[4]): saves rbx, runs CPUID, and stores eax, ebx, ecx and edx.
_CODE = bytes.fromhex("53 89f8 31c9 0fa2 8906 895e04 894e08 89560c 5b c3")


def identify() -> tuple[str, str]:
    """Returns the value of the `cpu` axis, and the model's name."""
    if platform.machine() in ("aarch64", "arm64"):
        return "arm64", platform.machine()
    if platform.machine() == "x86_64":
        with contextlib.suppress(OSError):  # A hardened kernel refuses executable memory.
            _, first, third, second = struct.unpack("4s" * 4, _cpuid(0))
            vendor = (first + second + third).decode()
            model = b"".join(map(_cpuid, range(0x80000002, 0x80000005))).decode().strip("\0 ")
            return _VENDORS.get(vendor, vendor), model
    with open("/proc/cpuinfo") as file:
        fields = dict(re.findall(r"(?m)^(vendor_id|model name)\s*: (.*)", file.read()))
    vendor = fields.get("vendor_id", platform.machine())
    return _VENDORS.get(vendor, vendor), fields.get("model name", "")


def _cpuid(leaf: int) -> bytes:
    page = mmap.mmap(-1, mmap.PAGESIZE, prot=mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC)
    page.write(_CODE)
    address = ctypes.addressof(ctypes.c_char.from_buffer(page))
    registers = ctypes.create_string_buffer(16)
    ctypes.CFUNCTYPE(None, ctypes.c_uint32, ctypes.c_void_p)(address)(leaf, registers)
    return registers.raw
