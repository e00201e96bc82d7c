"""A sandbox that is a container. Files travel through the API, so the daemon may be on another machine."""

import contextlib
import os
import socket
import sys
import tarfile
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

import docker
from docker.errors import DockerException, NotFound
from docker.utils.socket import STDOUT, SocketError, frames_iter

from benchgrid.cancel import run_in_foreground
from benchgrid.engines.docker import daemon
from benchgrid.engines.docker.gpu_access import GpuAccess
from benchgrid.engines.protocol import Limits
from benchgrid.errors import EngineError, tail

PYTHON = "/opt/env/bin/python"
OWNER_LABEL = f"{daemon.LABEL}.owner"
# torch's data loaders die in Docker's default of 64 MB. Pages count only once they are used.
_SHM_BYTES = 8 * 2**30


class Container:
    """The sandbox of one cell in a container, which benchgrid talks to over its standard streams."""

    root = "/work"
    python = PYTHON

    def __init__(
        self, client: docker.APIClient, create: Callable[[str | None], str], env: Mapping[str, str]
    ) -> None:
        """`create` makes a container, which takes over the files of the one that it is given."""
        self.env = env
        self._client, self._create = client, create
        self._ids = [create(None)]
        """Its containers so far. The last is the one in use."""
        self._stream: Any = None
        self._lines = self._read()

    def put(self, archive: IO[bytes]) -> None:
        with daemon.attempting("copy the sources in"):
            self._client.put_archive(self._id, self.root, iter(lambda: archive.read(1 << 20), b""))

    def link(self, folder: Path, name: str) -> bool:
        return False

    def start(self) -> None:
        with daemon.attempting("start the container"):
            streams = {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1}
            self._stream = self._client.attach_socket(self._id, streams)
            self._socket.settimeout(None)  # A test may be quiet for any length of time.
            self._client.start(self._id)

    def restart(self) -> None:
        successor = self._create(self._id)
        self._stop()
        self._ids.append(successor)
        self._lines = self._read()
        self.start()

    def damage(self) -> str | None:
        return None  # What a container writes never reaches its image.

    def send(self, line: bytes) -> None:
        with contextlib.suppress(OSError):  # The next read reports what went wrong.
            self._socket.sendall(line)

    def lines(self) -> Iterator[bytes]:
        return self._lines

    def interact(self, command: Sequence[str], env: Mapping[str, str], cwd: str) -> int:
        """Runs a command in the container on the user's terminal, and returns its exit status.

        `docker exec` handles the terminal. Variables from this process's environment are passed by name, so
        that their values stay off its command line.
        """
        client = ["docker", "exec", "--interactive", f"--workdir={cwd}"]
        if sys.stdin.isatty():
            client.append("--tty")
        for name, value in env.items():
            is_inherited = os.environ.get(name) == value
            client.append(f"--env={name}" if is_inherited else f"--env={name}={value}")
        return run_in_foreground([*client, self._id, *command], daemon.client_env())

    def get(self, path: str, destination: Path) -> bool:
        with tempfile.TemporaryFile() as archive:
            with daemon.attempting(f"copy {path} out"):
                try:
                    archive.writelines(self._client.get_archive(self._id, f"{self.root}/{path}")[0])
                except NotFound:
                    return False
            archive.seek(0)
            _unpack_files(archive, destination)
        return True

    def close(self) -> None:
        self._stop()
        for id in self._ids:
            remove(self._client, id)

    def _stop(self) -> None:
        with contextlib.suppress(DockerException, OSError):
            self._client.kill(self._id)
        if self._stream:
            with contextlib.suppress(OSError):
                self._socket.close()
                self._stream.close()

    @property
    def _id(self) -> str:
        return self._ids[-1]

    @property
    def _socket(self) -> Any:
        return getattr(self._stream, "_sock", self._stream)

    def _read(self) -> Iterator[bytes]:
        unfinished, errors = b"", b""
        with contextlib.suppress(SocketError, OSError):
            for stream, data in frames_iter(self._stream, tty=False):
                if stream == STDOUT:
                    *lines, unfinished = (unfinished + data).split(b"\n")
                    yield from lines
                else:
                    errors = (errors + data)[-10_000:]
        try:
            self._client.ping()
        except (DockerException, OSError):
            raise EngineError("the Docker daemon went away while the cell ran. Start it again.") from None
        stderr_tail = tail(errors.decode(errors="replace"))
        raise EngineError(f"the container was stopped while the cell ran.\n{stderr_tail}".strip())


def _unpack_files(archive: IO[bytes], destination: Path) -> None:
    """Writes an archive's regular files one by one, so that they are the user's and none leads elsewhere."""
    with tarfile.open(fileobj=archive) as tar:
        for member in tar:
            if not member.isfile() or ".." in Path(member.name).parts:
                continue
            data = tar.extractfile(member)
            assert data
            target = destination / member.name.lstrip("/")
            target.parent.mkdir(parents=True, exist_ok=True)
            with target.open("wb") as file:
                file.writelines(data)


def create(
    client: docker.APIClient,
    image: str,
    command: Sequence[str],
    limits: Limits,
    gpu: GpuAccess,
    user: str | None,
    predecessor: str | None,
) -> str:
    """Creates a container, and returns its id.

    Its files are on a volume, which it takes over from any predecessor. It ends, and is removed, when we stop
    listening to it, even if we are killed.
    """
    with daemon.attempting("create the container"):
        host_config = client.create_host_config(
            auto_remove=True,
            network_mode="bridge" if limits.network else "none",
            shm_size=_SHM_BYTES,
            mem_limit=limits.memory,
            memswap_limit=limits.memory,
            cap_drop=["ALL"],
            security_opt=["no-new-privileges"],
            log_config=docker.types.LogConfig(type="none"),
            volumes_from=[predecessor] if predecessor else None,
            **gpu.host_config,
        )
        created = client.create_container(
            image,
            entrypoint=list(command),
            command=[],
            user=user,
            volumes=None if predecessor else [Container.root],
            stdin_open=True,
            # Without a network, only this name resolves, and libraries look up their own.
            hostname="localhost",
            environment=dict(gpu.env),
            labels={daemon.LABEL: "cell", OWNER_LABEL: f"{socket.gethostname()} {os.getpid()}"},
            host_config=host_config,
            use_config_proxy=limits.network,
        )
    return str(created["Id"])


def remove(client: docker.APIClient, id: str) -> None:
    """Removes a container and waits until it is gone, since the daemon may be removing it already."""
    deadline = time.monotonic() + 20
    with contextlib.suppress(DockerException, OSError):  # NotFound ends the wait.
        while time.monotonic() < deadline:
            with contextlib.suppress(docker.errors.APIError):
                client.remove_container(id, force=True, v=True)
            client.inspect_container(id)
            time.sleep(0.05)


def sweep(client: docker.APIClient) -> None:
    """Removes the containers of runs on this machine that were killed before they could start them."""
    with daemon.attempting("list its containers"):
        containers = client.containers(all=True, filters={"label": OWNER_LABEL})
    for container in containers:
        if container["State"] != "running" and _is_dead(container["Labels"][OWNER_LABEL]):
            remove(client, container["Id"])


def _is_dead(owner: str) -> bool:
    machine, _, pid = owner.rpartition(" ")
    if machine != socket.gethostname() or not pid.isdigit():
        return False
    try:
        os.kill(int(pid), 0)
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False
