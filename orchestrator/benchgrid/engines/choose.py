"""Picks the engine. Each is imported only when chosen, as the Docker SDK takes a while to load."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from benchgrid.errors import EngineError, UsageError, suggest
from benchgrid.hardware.host import Host, this_machine
from benchgrid.notices import notify, silenced
from benchgrid.probe.protocol.facts import Facts

if TYPE_CHECKING:
    from benchgrid.engines.protocol import Engine

NAMES = ("auto", "docker", "local", "current")


class EngineChoice(NamedTuple):
    """The `--engine` and the `--python` that the user gave."""

    name: str | None = None
    python: str | None = None

    def or_as_before(self, earlier: "EngineChoice") -> "EngineChoice":
        """Returns this choice, or that of an earlier run unless this one differs from it."""
        if self.python or self.name not in (None, earlier.name):
            return self
        return earlier

    def or_as_recorded(self, recorded: "EngineChoice") -> "EngineChoice":
        """Does the same for a run that may be from another machine, whose Docker this one may lack."""
        if recorded.name == "docker":
            return self.or_as_before(EngineChoice())
        return self.or_as_before(recorded)

    def open(self, base: str) -> "Engine":
        return choose(engine_name(self.name, self.python), base, self.python)


WITHOUT_DAEMON = EngineChoice("local")
"""For a cluster's nodes, which have no Docker and share the environments through their file system."""


def engine_name(given: str | None, python: str | None = None) -> str:
    """Returns the engine's name from the option, from BENCHGRID_ENGINE, or else `auto`."""
    if python and not given:
        return "current"
    name = (given or os.environ.get("BENCHGRID_ENGINE") or "auto").lower()
    if name not in NAMES:
        origin = "--engine" if given else "BENCHGRID_ENGINE"
        raise UsageError(f"{origin}: there is no engine {name!r}. {suggest(name, NAMES)}")
    if python and name != "current":
        raise UsageError("--python goes with `--engine current`. The other engines install their own Python.")
    return name


def engine_options(engine: "Engine") -> list[str]:
    """Returns the options that choose an engine and its interpreter, whatever the environment says."""
    if engine.python:
        return ["--engine", engine.name, "--python", engine.python]
    return ["--engine", engine.name]


def choose(name: str, base: str, python: str | None) -> "Engine":
    """Opens an engine. `auto` is Docker if that can be used, and otherwise the local engine."""
    if name == "current":
        from benchgrid.engines.current import CurrentEngine

        return CurrentEngine(python)
    if name != "local":
        from benchgrid.engines.docker.engine import DockerEngine

        try:
            return DockerEngine(base, is_required=name == "docker")
        except EngineError as error:
            if name == "docker":
                raise
            notify(f"Using the local engine: {error}")
    from benchgrid.engines.local.engine import LocalEngine

    return LocalEngine()


def detect_host(name: str, base: str) -> Host:
    """Returns the hardware that a run would use, without starting an engine where that is this machine."""
    if name in ("auto", "docker") and not os.environ.get("DOCKER_HOST", "unix:").startswith("unix:"):
        with silenced():
            return choose(name, base, None).host()
    return this_machine()


def python_of_project(given: str | None, folder: Path) -> str:
    """Returns the interpreter in which a user would run the tests of a folder."""
    from benchgrid.engines.current import find_python, usual_python

    return find_python(given or usual_python(folder))


def inspect_python(given: str | None) -> Facts:
    """Returns the facts about an existing interpreter, by default the one on the PATH."""
    from benchgrid.engines.current import find_python, inspect_interpreter

    return inspect_interpreter(find_python(given))


def pin_base(base: str) -> str:
    """Returns the base with its digest, if a Docker daemon is there to ask a registry for it."""
    from benchgrid.engines.docker.bases import pinned

    return pinned(base)
