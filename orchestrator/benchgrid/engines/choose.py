"""Picks the engine. Each is imported only when chosen, as the Docker SDK takes a while to load."""

import os
from collections.abc import Callable

from benchgrid.engines.protocol import Engine
from benchgrid.errors import EngineError, UsageError, suggest
from benchgrid.hardware.host import Host, this_machine

NAMES = ("auto", "docker", "local", "current")


def engine_name(given: str | None, python: str | None = None) -> str:
    name = (given or ("current" if python else os.environ.get("BENCHGRID_ENGINE")) or "auto").lower()
    if name not in NAMES:
        origin = "--engine" if given else "BENCHGRID_ENGINE"
        raise UsageError(f"{origin}: there is no engine {name!r}. {suggest(name, NAMES)}")
    if python and name != "current":
        raise UsageError("--python goes with `--engine current`. The other engines install their own Python.")
    return name


def choose(name: str, base: str, python: str | None, notify: Callable[[str], None]) -> Engine:
    if name == "current":
        from benchgrid.engines.current import CurrentEngine

        return CurrentEngine(python)
    if name != "local":
        from benchgrid.engines.docker.engine import DockerEngine

        try:
            return DockerEngine(base, notify, insist=name == "docker")
        except EngineError as error:
            if name == "docker":
                raise
            notify(f"Using the local engine: {error}")
    from benchgrid.engines.local import LocalEngine

    return LocalEngine()


def detect_host(name: str, base: str) -> Host:
    """The hardware that a run would use, without the cost of an engine where that is this machine."""
    if name in ("auto", "docker") and not os.environ.get("DOCKER_HOST", "unix:").startswith("unix:"):
        return choose(name, base, None, lambda _: None).host()
    return this_machine()


def pin_base(base: str) -> str:
    """The base with its digest, if a Docker daemon is there to ask a registry for it."""
    from benchgrid.engines.docker.bases import pinned

    return pinned(base)
