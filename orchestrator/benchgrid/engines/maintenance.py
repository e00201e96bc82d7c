"""What `doctor`, `base` and `clean` need of the engines."""

import sys
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from benchgrid import settings
from benchgrid.cancel import Cancel
from benchgrid.engines import cleaning
from benchgrid.engines.choose import engine_name
from benchgrid.engines.protocol import Build
from benchgrid.errors import EngineError
from benchgrid.hardware.gpus import Gpu
from benchgrid.hardware.host import Host, this_machine
from benchgrid.notices import notify, sent_to


class Check(NamedTuple):
    """One line of `doctor`."""

    subject: str
    is_fine: bool
    text: str


def check_engines(base: str) -> tuple[list[Check], Host]:
    """Tries the engines. Returns what was found, and the hardware that a run could use."""
    from benchgrid.engines.docker.engine import DockerEngine

    is_linux = sys.platform == "linux"
    local = Check("local", False, "Needs Linux.")
    if is_linux:
        local = Check("local", True, "Runs without Docker or root. It cannot keep tests off the network.")
    current = Check("current", True, "Uses your interpreter as it is: no lock, and no network isolation.")
    notices: list[str] = []
    try:
        with sent_to(notices.append):
            engine = DockerEngine(base, is_required=True)
        host = engine.host()
        faults = {gpu: engine.gpu_fault(gpu) for gpu in host.gpus}
    except EngineError as error:
        return [Check("docker", False, str(error)), local, current], this_machine()
    checks = [Check("docker", True, " ".join(["The daemon answers, and has a base image.", *notices]))]
    checks += _gpu_checks(faults)
    if faults and all(faults.values()) and engine_name(None) in ("auto", "docker"):
        host = replace(host, gpu_fault="Docker cannot attach a GPU")
    return [*checks, local, current], host


def _gpu_checks(faults: Mapping[Gpu, str | None]) -> Iterator[Check]:
    """Yields a line for the GPUs that work in a container, and one for each fault that others have."""
    by_fault: dict[str | None, list[str]] = {}
    for gpu, fault in faults.items():
        by_fault.setdefault(fault, []).append(gpu.index)
    for fault, indexes in by_fault.items():
        gpus = f"GPU {', '.join(indexes)}"
        if fault:
            yield Check("docker gpu", False, f"No container gets {gpus}: {fault}. Or use `--engine local`.")
        else:
            yield Check("docker gpu", True, f"A container was started with {gpus}, and saw it.")


def build_base() -> str:
    """Builds a base image from Debian's packages, and returns its name."""
    from benchgrid.engines.docker import bases

    notify(f"Building {bases.OWN_BASE} from Debian's packages. This takes a minute or two.")
    bases.make_own(Build(settings.cache("logs") / "base.log", Cancel()))
    return bases.OWN_BASE


def clean(
    engine: str | None, room: int, *, dry_run: bool
) -> Iterator[tuple[cleaning.Removable, cleaning.Fate]]:
    """Removes what one engine has made, or all of them, except what is in use or fits in `room` bytes."""
    name = engine_name(engine)
    items: list[cleaning.Removable] = []
    if name != "docker":
        items += cleaning.local_items()
    if name in ("auto", "docker"):
        from benchgrid.engines.docker.cleaning import docker_items

        try:
            items += docker_items()
        except EngineError:
            # A daemon that does not answer is an error only if the user asked for Docker.
            if name == "docker":
                raise
    return cleaning.clean(items, room, dry_run=dry_run)
