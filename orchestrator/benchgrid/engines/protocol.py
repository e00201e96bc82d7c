"""What every engine offers, and what enters each of its sandboxes."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Protocol

from benchgrid import probe
from benchgrid.cancel import Cancel
from benchgrid.hardware.gpus import Gpu
from benchgrid.hardware.host import Host
from benchgrid.images.lock import Image
from benchgrid.images.single_package import Wheels
from benchgrid.matrix.cell import Cell
from benchgrid.notices import notify

USER_ID = 10001
"""The user and the group that run the tests in benchgrid's images."""
SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"
"""Where a sandbox on this machine finds the programs that its environment lacks."""

# Starts the supervisor from the folder that follows it on the command line.
SUPERVISE = (
    "import sys; sys.path.insert(0, sys.argv[1]); from benchgrid_probe.supervisor.main import main; main()"
)


def probe_files() -> Iterator[tuple[str, Path]]:
    """Yields each file of the probe with its name in a sandbox.

    They are copied in from our own installation, so that no image holds a part of benchgrid.
    """
    import threadpoolctl  # Most commands start no sandbox.

    package = Path(probe.__file__).parent
    for path in sorted(package.rglob("*.py")):
        yield f"{probe.NAME_IN_CELL}/{path.relative_to(package)}", path
    # Under a private name, so that a test which imports threadpoolctl gets the cell's own, or none.
    yield f"{probe.NAME_IN_CELL}/_threadpoolctl.py", Path(threadpoolctl.__file__)


@dataclass(frozen=True)
class Build:
    """How to report on, and stop, the making of an environment."""

    log: Path
    cancel: Cancel
    announce: Callable[[str], None] = notify


@dataclass(frozen=True)
class Environment:
    """An image as one engine installs it."""

    id: str
    """Changes whenever its contents do."""
    python: str
    platform: str

    @property
    def name(self) -> str:
        """Its id, without any path of this machine."""
        return os.path.basename(self.id)


@dataclass(frozen=True)
class Limits:
    """What a sandbox may use."""

    memory: int | None = None
    network: bool = False
    gpus: tuple[Gpu, ...] = ()


class Sandbox(Protocol):
    """A throwaway place with one process, the supervisor, which ends when its input does."""

    root: str
    python: str
    """The environment's interpreter, as the sandbox has it."""

    @property
    def env(self) -> Mapping[str, str]:
        """Variables that the tests need in this engine, PATH among them."""

    def put(self, archive: IO[bytes]) -> None:
        """Unpacks a tar archive under `root`."""

    def link(self, folder: Path, name: str) -> bool:
        """Gives it a folder of this machine under `root`, with no copy. Returns False if it cannot reach one."""

    def start(self) -> None: ...

    def restart(self) -> None:
        """Starts again with the environment as it was installed, an empty home, and the other files as they are."""

    def damage(self) -> str | None:
        """Returns how the files that it shares with other sandboxes have changed since it started, if they have."""

    def send(self, line: bytes) -> None: ...

    def lines(self) -> Iterator[bytes]:
        """Yields the supervisor's output. Raises EngineError when that ends."""

    def interact(self, command: Sequence[str], env: Mapping[str, str], cwd: str) -> int:
        """Runs a command on the user's terminal, and returns its exit status."""

    def get(self, path: str, destination: Path) -> bool:
        """Copies a file or folder under `root` into a folder here, and says whether there was one."""


class Engine(Protocol):
    """A way to install images and start sandboxes."""

    name: str
    needs_locks: bool
    """Whether it installs images. If not, it is given None in place of one."""
    isolates: bool
    """Whether each sandbox has files, ports and processes of its own, unless its cell asks for the network."""
    python: str | None
    """The interpreter that the user chose, if the engine takes one."""
    wheels: Wheels | None
    """In an engine that installs no images, how to get another release of a single package."""

    def host(self) -> Host:
        """Returns the hardware that its sandboxes run on."""

    def unavailable_reason(self, cell: Cell) -> str | None:
        """Returns why this engine cannot run a cell for which the hardware is there."""

    def standing_note(self, cell: Cell) -> str | None:
        """Returns what this engine lacks in every run, if the cell would otherwise have it."""

    def caveats(self, cell: Cell) -> list[str]:
        """Returns what the cell asks for that this engine cannot give."""

    def installed_versions(self) -> Mapping[str, str]:
        """Returns the packages that every cell has, in an engine that installs none."""

    def inherited_variables(self) -> Mapping[str, str]:
        """Returns this machine's variables that reach every test and could change its outcome."""

    def machine(self) -> Mapping[str, str]:
        """Returns the settings that its sandboxes take from this machine, as `probe/machine.py` names them."""

    def environment(self, image: Image | None, cancel: Cancel) -> Environment:
        """Returns the environment for an image, which need not have been built."""

    def prepare(self, image: Image | None, build: Build) -> AbstractContextManager[Environment]:
        """Builds an environment unless it is intact, and keeps `clean` from it while it is in use."""

    def open(self, environment: Environment, limits: Limits) -> AbstractContextManager[Sandbox]:
        """Makes a sandbox, and removes it when the block ends."""
