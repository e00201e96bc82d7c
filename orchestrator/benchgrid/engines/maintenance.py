"""What `doctor`, `base` and `clean` need of the engines."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from typing import NamedTuple

from benchgrid import settings
from benchgrid.cancel import Cancel
from benchgrid.engines import cleaning
from benchgrid.engines.choose import choose, engine_name
from benchgrid.engines.protocol import Build
from benchgrid.errors import EngineError
from benchgrid.hardware.host import Host, this_machine


class Check(NamedTuple):
    """One line of `doctor`."""

    subject: str
    is_fine: bool
    text: str


def check_engines(base: str) -> tuple[list[Check], Host]:
    """Tries the engines. Returns what was found, and the hardware on which a run would be made."""
    host, notices = this_machine(), list[str]()
    try:
        host = choose("docker", base, None, notices.append).host()
        docker = Check("docker", True, " ".join(["The daemon answers, and has a base image.", *notices]))
    except EngineError as error:
        docker = Check("docker", False, str(error))
    is_linux = sys.platform == "linux"
    return [
        docker,
        Check("local", is_linux, "Runs without Docker or root." if is_linux else "Needs Linux."),
    ], host


def build_base(notify: Callable[[str], None]) -> str:
    """Builds a base image from Debian's packages, and returns its name."""
    from benchgrid.engines.docker import bases

    notify(f"Building {bases.OWN_BASE} from Debian's packages. This takes a minute or two.")
    bases.make_own(Build(settings.cache("logs") / "base.log", Cancel(), notify))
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
