"""Stand-ins for nvidia-smi and the driver. By default there is an A100, and another split by MIG."""

import os
import subprocess
from pathlib import Path

A100 = "GPU-11111111-aaaa-bbbb-cccc-000000000000"
SPLIT = "GPU-22222222-aaaa-bbbb-cccc-000000000000"
MIG = ["MIG-33333333-aaaa-bbbb-cccc-000000000000", "MIG-44444444-aaaa-bbbb-cccc-000000000000"]

TABLE = f"""0, {A100}, NVIDIA A100-SXM4-40GB, 550.54.15, 8.0
1, {SPLIT}, NVIDIA A100-SXM4-40GB, 550.54.15, 8.0
"""
LISTING = f"""GPU 0: NVIDIA A100-SXM4-40GB (UUID: {A100})
GPU 1: NVIDIA A100-SXM4-40GB (UUID: {SPLIT})
  MIG 3g.20gb     Device  0: (UUID: {MIG[0]})
  MIG 3g.20gb     Device  1: (UUID: {MIG[1]})
"""


def answer(arguments):
    return LISTING if arguments == ["-L"] else TABLE


def stand_in_nvidia_smi(folder, script=None):
    """The variables that put it on the PATH."""
    program = folder / "bin" / "nvidia-smi"
    program.parent.mkdir(exist_ok=True)
    program.write_text(
        "#!/bin/sh\n" + (script or f"[ \"$1\" = -L ] && printf '{LISTING}' || printf '{TABLE}'")
    )
    program.chmod(0o755)
    return {"PATH": f"{program.parent}:{os.environ['PATH']}"}


def uuid_of(index):
    """Each process has GPUs of its own, since their lock files are shared by the whole machine."""
    return f"GPU-{os.getpid():08x}-aaaa-bbbb-cccc-{index:012}"


def stand_in_cards(folder, *cards, mode="Default"):
    """Returns the variables for an nvidia-smi with these cards, each given as `model, capability`."""
    table = listing = states = ""
    for index, card in enumerate(cards):
        model, capability = card.split(", ")
        table += f"{index}, {uuid_of(index)}, {model}, 580.65.06, {capability}\n"
        listing += f"GPU {index}: {model} (UUID: {uuid_of(index)})\n"
        states += f"{uuid_of(index)}, {mode}, 40960 MiB\n"
    script = (
        f"case $1 in -L) printf '{listing}';; *memory.free) printf '{states}';; *) printf '{table}';; esac"
    )
    return stand_in_nvidia_smi(folder, script)


def stand_in_driver(folder, *, knows_contexts=True):
    """Builds a libcuda, which is all that a cell with no framework asks for its GPUs, and returns its folder."""
    (folder / "driver").mkdir()
    command = [
        "cc",
        "-shared",
        "-fPIC",
        Path(__file__).with_name("driver.c"),
        "-o",
        folder / "driver/libcuda.so.1",
    ]
    subprocess.run(command + ([] if knows_contexts else ["-DOLD"]), check=True)
    return folder / "driver"


CARD = """
import ctypes
cuda = ctypes.CDLL("libcuda.so.1")
launch = cuda.stand_in_launch

def allocate(gib):
    if cuda.stand_in_allocate(int(gib * 1024)):
        raise RuntimeError("CUDA out of memory")
"""
"""A module by which tests use the stand-in."""
USES_GPU = "__import__('ctypes').CDLL('libcuda.so.1').stand_in_launch(0)"
