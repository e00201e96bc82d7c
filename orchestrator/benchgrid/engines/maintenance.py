"""What `doctor`, `base` and `clean` need of the engines."""

import contextlib
import sys
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from benchgrid import settings
from benchgrid.cancel import Cancel
from benchgrid.engines import cleaning
from benchgrid.engines.choose import engine_name
from benchgrid.engines.protocol import Build
from benchgrid.errors import EngineError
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
    local = Check("local", is_linux, "Runs without Docker or root." if is_linux else "Needs Linux.")
    notices: list[str] = []
    try:
        with sent_to(notices.append):
            engine = DockerEngine(base, is_required=True)
        host = engine.host()
        faults = {gpu: engine.gpu_fault(gpu) for gpu in host.gpus}
    except EngineError as error:
        return [Check("docker", False, str(error)), local], this_machine()
    checks = [Check("docker", True, " ".join(["The daemon answers, and has a base image.", *notices]))]
    for fault in dict.fromkeys(faults.values()):
        indexes = ", ".join(gpu.index for gpu in faults if faults[gpu] == fault)
        if fault:
            checks.append(
                Check(
                    "docker gpu", False, f"No container gets GPU {indexes}: {fault}. Or use `--engine local`."
                )
            )
        else:
            checks.append(
                Check("docker gpu", True, f"A container was started with GPU {indexes}, and saw it.")
            )
    if faults and all(faults.values()) and engine_name(None) in ("auto", "docker"):
        host = replace(host, gpu_fault="Docker cannot attach a GPU")
    return [*checks, local], host


def build_base() -> str:
    """Builds a base image from Debian's packages, and returns its name."""
    from benchgrid.engines.docker import bases

    notify(f"Building {bases.OWN_BASE} from Debian's packages. This takes a minute or two.")
    bases.make_own(Build(settings.cache("logs") / "base.log", Cancel()))
    return bases.OWN_BASE


def clean(engine: str | None, room: int, *, dry_run: bool) -> Iterator[tuple[cleaning.Item, cleaning.Fate]]:
    """Removes what one engine has made, or all of them, except what is in use or fits in `room` bytes."""
    name = engine_name(engine)
    items = [] if name == "docker" else list(cleaning.local_items())
    if name in ("auto", "docker"):
        from benchgrid.engines.docker.cleaning import docker_items

        # A daemon that does not answer is an error only if the user asked for Docker.
        with contextlib.suppress(EngineError) if name == "auto" else contextlib.nullcontext():
            items += docker_items()
    return cleaning.clean(items, room, dry_run=dry_run)
