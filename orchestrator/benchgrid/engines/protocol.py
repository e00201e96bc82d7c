"""What every engine offers."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Protocol

from benchgrid.cancel import Cancel
from benchgrid.hardware.gpus import Gpu
from benchgrid.hardware.host import Host
from benchgrid.images.lock import Image
from benchgrid.matrix.cell import Cell

# Starts the supervisor from the folder that follows it on the command line.
SUPERVISE = "import sys; sys.path.insert(0, sys.argv[1]); from benchgrid_probe.supervisor import main; main()"


@dataclass(frozen=True)
class Build:
    """How to report on, and stop, the making of an environment."""

    log: Path
    cancel: Cancel
    announce: Callable[[str], None]


@dataclass(frozen=True)
class Environment:
    id: str
    """Changes whenever its contents do."""
    python: str
    platform: str


@dataclass(frozen=True)
class Limits:
    memory: int | None = None
    network: bool = False
    gpu: Gpu | None = None


class Sandbox(Protocol):
    """A throwaway place with one process, the supervisor, which ends when its input does."""

    root: str

    @property
    def env(self) -> Mapping[str, str]:
        """Variables that the tests need in this engine, PATH among them."""

    def put(self, archive: IO[bytes]) -> None:
        """Unpacks a tar archive under `root`."""

    def start(self) -> None: ...

    def send(self, line: bytes) -> None: ...

    def lines(self) -> Iterator[bytes]:
        """The supervisor's output. Raises EngineError when that ends."""

    def interact(self, command: Sequence[str], env: Mapping[str, str], cwd: str) -> int:
        """Runs a command on the user's terminal, and returns its exit status."""

    def get(self, path: str, destination: Path) -> bool:
        """Copies a file or folder under `root` into a folder here, and says whether there was one."""


class Engine(Protocol):
    name: str
    needs_locks: bool

    def host(self) -> Host: ...

    def unavailable_reason(self, cell: Cell) -> str | None:
        """Why this engine cannot run a cell for which the hardware is there."""

    def caveats(self, cell: Cell) -> list[str]:
        """What the cell asks for that this engine cannot give."""

    def prepare(self, image: Image | None, build: Build) -> AbstractContextManager[Environment]:
        """Builds an environment unless it exists, and keeps `clean` from it while it is in use."""

    def open(self, environment: Environment, limits: Limits) -> AbstractContextManager[Sandbox]: ...
