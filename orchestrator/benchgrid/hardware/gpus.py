"""Finds GPUs with nvidia-smi, matches them by name, and finds their driver's libraries."""

import contextlib
import functools
import os
import re
import shutil
import subprocess
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from benchgrid.errors import tail, tail_in_one_line

VISIBLE_DEVICES = "CUDA_VISIBLE_DEVICES"
_QUERY = "--query-gpu=index,uuid,name,driver_version,compute_cap"
_CSV = "--format=csv,noheader"
_IN_WSL = "/usr/lib/wsl/lib"
_DRIVER_FILES = ("libcuda.so*", "libcudadebugger.so*", "libnvidia-*.so*")
_ROW = re.compile(r"(?m)^(\d+), *(GPU-[\w-]+), *(.+?), *(\d+\.[\d.]+)(?:, *(\d+\.\d+)?.*)?$")
"""A line of the answer to `_QUERY`. The compute capability may be missing, or be `[N/A]`."""
_STATE = re.compile(r"(?m)^(GPU-[\w-]+), *([^,\n]*), *(\d+(?= MiB))?")
_INSTANCE = re.compile(r"MIG +(?:\S*?(\d+)gb)?.*Device +(\d+): \(UUID: (MIG-[\w/-]+)\)")
"""A line of `nvidia-smi -L`. A profile such as 3g.20gb has the memory in its name, rounded up by as much as a tenth."""

Ask = Callable[[Sequence[str]], str]
"""Runs nvidia-smi with some arguments, and returns its output. Raises BrokenGpuError."""


@dataclass(frozen=True)
class Gpu:
    """A GPU, or a MIG instance of one, as nvidia-smi lists it."""

    index: str
    """Its index in nvidia-smi: `1`, or `1:0` for a MIG instance."""
    uuid: str
    model: str
    driver: str
    capability: float | None
    free_memory: int | None = field(default=None, compare=False)
    """In bytes, when it was found."""
    is_exclusive: bool = False
    """Whether its compute mode allows only one process at a time."""

    @property
    def is_mig_instance(self) -> bool:
        return self.uuid.startswith("MIG-")

    def is_model(self, value: str) -> bool:
        """Checks whether this GPU fits a value of the `gpu` axis, which may be `any`."""
        return value == "any" or is_model(self.model, value)


class BrokenGpuError(Exception):
    """There is a GPU, but it does not answer. `output` is what nvidia-smi printed all the same."""

    def __init__(self, reason: str, output: str = "") -> None:
        super().__init__(reason)
        self.output = output


def is_model(model: str, value: str) -> bool:
    """Checks whether a value of the `gpu` axis consists of whole words of a model's name, in their order.

    `a100-80gb` fits `NVIDIA A100-SXM4-80GB`, and `rtx3080` an `RTX 3080`. But `a10` does not fit an `A10G`.
    """
    # Each word may be taken or skipped, so this holds every way in which the value can be partly matched.
    unmatched = {"".join(_words(value))}
    for word in _words(model):
        unmatched |= {rest.removeprefix(word) for rest in unmatched}
    return "" in unmatched


def _words(name: str) -> list[str]:
    return re.findall(r"[a-z\d]+", name.lower())


def visible_devices(gpus: Iterable[Gpu]) -> dict[str, str]:
    """Returns the variable that shows a process only these GPUs."""
    return {VISIBLE_DEVICES: ",".join(gpu.uuid for gpu in gpus)}


def find(ask: Ask, visible: str | None) -> tuple[Gpu, ...]:
    """Returns the visible GPUs that nvidia-smi lists. Raises BrokenGpuError if it lists none at all.

    `visible` is the outer CUDA_VISIBLE_DEVICES.
    """
    try:
        listing = ask(["-L"])
    except BrokenGpuError as error:
        listing = error.output  # Beside a card that has fallen off the bus, it still names the others.
    devices = {card: _devices_of(card, ask, listing) for card in _with_states(_cards(ask, listing), ask)}
    if not any(devices.values()):
        raise BrokenGpuError(
            "MIG is on, but there is no instance. Make one with `nvidia-smi mig`, or turn MIG off"
        )
    chosen: list[Gpu] = []
    if visible is None:
        for of_card in devices.values():
            chosen += of_card
        return tuple(chosen)
    for name in visible.split(","):
        named = _devices_named(name.strip(), devices)
        if not named:
            break  # CUDA too stops at the first name that it does not know.
        chosen += named
    return tuple(dict.fromkeys(chosen))


def _devices_named(name: str, devices: Mapping[Gpu, Sequence[Gpu]]) -> list[Gpu]:
    """Returns the devices that an entry of CUDA_VISIBLE_DEVICES means: a card's index, or the start of a UUID."""
    named: list[Gpu] = []
    for card, of_card in devices.items():
        if name == card.index or (name.startswith("GPU-") and card.uuid.startswith(name)):
            named += of_card
        elif name.startswith("MIG-"):
            named += [device for device in of_card if device.uuid.startswith(name)]
    return named


def _cards(ask: Ask, listing: str) -> list[Gpu]:
    """Returns the cards that answer, each as a whole. `listing` is the output of `nvidia-smi -L`."""
    if "(nvgpu)" in listing:
        raise BrokenGpuError("this is a Jetson, whose GPU benchgrid does not support")
    try:
        table = _table(ask)
    except BrokenGpuError:
        # One faulty card fails the query for all of them, so each is asked by itself.
        table = ""
        for uuid in re.findall(r"\(UUID: (GPU-[\w-]+)\)", listing):
            with contextlib.suppress(BrokenGpuError):
                table += _table(ask, f"--id={uuid}")
        if not table:
            raise
    cards = []
    for index, uuid, model, driver, capability in _ROW.findall(table):
        cards.append(Gpu(index, uuid, model, driver, float(capability) if capability else None))
    if not cards:
        raise BrokenGpuError(f"nvidia-smi lists no usable GPU: {tail(table, 3)}")
    return cards


def _with_states(cards: Sequence[Gpu], ask: Ask) -> list[Gpu]:
    """Adds each card's free memory and compute mode, where nvidia-smi gives those."""
    states = {}
    with contextlib.suppress(BrokenGpuError):
        for uuid, mode, free in _STATE.findall(ask(["--query-gpu=uuid,compute_mode,memory.free", _CSV])):
            states[uuid] = mode, int(free) * 2**20 if free else None
    found = []
    for card in cards:
        mode, free_memory = states.get(card.uuid, ("", None))
        found.append(replace(card, free_memory=free_memory, is_exclusive=mode.startswith("Exclusive")))
    return found


def _table(ask: Ask, *options: str) -> str:
    try:
        return ask([_QUERY, _CSV, *options])
    except BrokenGpuError:
        # Drivers before 510 do not know compute_cap.
        return ask([_QUERY.removesuffix(",compute_cap"), _CSV, *options])


def _devices_of(card: Gpu, ask: Ask, listing: str) -> list[Gpu]:
    """Returns a card, or in MIG mode its instances, since it can then be used only through them."""
    for section in re.split(r"(?m)^(?=GPU \d)", listing):
        instances = []
        for gigabytes, number, uuid in _INSTANCE.findall(section):
            memory = int(0.9 * int(gigabytes) * 2**30) if gigabytes else None
            instances.append(replace(card, index=f"{card.index}:{number}", uuid=uuid, free_memory=memory))
        if instances and card.uuid in section.partition("\n")[0]:
            return instances
    with contextlib.suppress(BrokenGpuError):
        if ask(["--query-gpu=mig.mode.current", _CSV, f"--id={card.uuid}"]).strip() == "Enabled":
            return []
    return [card]


def find_here() -> tuple[Gpu, ...]:
    """Returns this machine's visible GPUs. Raises BrokenGpuError if it has one that cannot be queried."""
    visible = os.environ.get(VISIBLE_DEVICES)
    if visible == "":
        return ()
    program = shutil.which("nvidia-smi") or shutil.which("nvidia-smi", path=_IN_WSL)
    if program:
        return find(functools.partial(_run_nvidia_smi, program), visible)
    if device_files():
        raise BrokenGpuError("this machine has an NVIDIA device, but no nvidia-smi on the PATH")
    return ()


def device_files() -> list[Path]:
    return sorted(Path("/dev").glob("nvidia[0-9]*"))


def _run_nvidia_smi(program: str, arguments: Sequence[str]) -> str:
    try:
        done = subprocess.run([program, *arguments], capture_output=True, text=True, timeout=30)
    except (subprocess.TimeoutExpired, OSError) as error:
        raise BrokenGpuError(f"nvidia-smi does not answer: {error}") from error
    if done.returncode:
        raise BrokenGpuError(f"nvidia-smi fails: {tail_in_one_line(done.stdout + done.stderr)}", done.stdout)
    return done.stdout


def driver_libraries_on_path() -> list[Path]:
    """Returns the driver's libraries where only LD_LIBRARY_PATH leads to them, as on GKE and in Colab.

    Their folder's other files are left out, since they would take the place of an environment's own.
    """
    for entry in os.environ.get("LD_LIBRARY_PATH", "").split(":"):
        folder = Path(entry)
        if folder.is_absolute() and folder.name != "stubs" and os.path.exists(folder / "libcuda.so.1"):
            libraries: list[Path] = []
            for pattern in _DRIVER_FILES:
                libraries += folder.glob(pattern)
            return libraries
    return []
