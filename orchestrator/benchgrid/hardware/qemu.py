"""Stands in for another vendor's CPU with QEMU's user mode. It needs no root and no binfmt entry."""

import shlex
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from benchgrid.hardware.host import Host

SLOWDOWN = 20
"""The factor by which time limits grow under emulation. Most code runs 10 to 15 times slower."""
HIGHEST_ISA = "avx2"

_MODELS = {"amd": "EPYC,check=off", "intel": "Haswell,check=off", "arm64": "neoverse-n1"}


class NoEmulatorError(Exception):
    """QEMU or the guest's C library is missing. The message says what to install."""


@dataclass(frozen=True)
class Emulator:
    """A QEMU binary, and the CPU model that it emulates."""

    binary: Path
    model: str
    libc: Path | None
    """The guest's C library, if its architecture is not the host's."""

    def files(self) -> Iterator[tuple[str, Path]]:
        """Yields each file that a cell needs, as its name under the emulator's folder and its path here.

        An image holds none of them.
        """
        yield "qemu", self.binary
        if not self.libc:
            return
        for library in sorted(self.libc.glob("*.so.*")):
            yield f"root/lib/{library.name}", library
            if library.name.startswith("ld-"):
                yield f"root/lib64/{library.name}", library

    def launcher(self, folder: str, python: str) -> str:
        """Returns a shell script that runs Python under QEMU.

        It becomes `sys.executable`, which keeps child processes emulated too.
        """
        command = [f"{folder}/qemu", "-cpu", self.model]
        if self.libc:
            command += ["-L", f"{folder}/root"]
        command += ["-0", f"{folder}/bin/python", python]
        return f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n'


def find(cpu: str, host: Host) -> Emulator:
    """Returns the emulator for a value of the `cpu` axis. Raises NoEmulatorError if it is not installed."""
    machine, debian = ("aarch64", "arm64") if cpu == "arm64" else ("x86_64", "amd64")
    binary = shutil.which(f"qemu-{machine}-static") or shutil.which(f"qemu-{machine}")
    packages = "qemu-user-static"
    libc = None
    if (cpu == "arm64") != (host.cpu == "arm64"):
        packages += f" libc6-{debian}-cross"
        libc = Path(f"/usr/{machine}-linux-gnu/lib")
    if not binary or (libc and not (libc / "libc.so.6").exists()):
        raise NoEmulatorError(f"emulating {cpu} needs QEMU: apt-get install {packages}")
    return Emulator(Path(binary).resolve(), _MODELS[cpu], libc)
