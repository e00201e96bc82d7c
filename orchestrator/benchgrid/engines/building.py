"""The build steps that the engines share: one builder at a time, retries, and the log's end on failure."""

import contextlib
import re
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from importlib.resources import files
from pathlib import Path

from benchgrid import settings
from benchgrid.cancel import Cancel, run_logged
from benchgrid.engines.protocol import Build
from benchgrid.errors import EngineError, tail
from benchgrid.files import locked
from benchgrid.images.lock import INSTALLER, Image, index_variable
from benchgrid.probe.output import describe_exit

_RETRY_DELAYS = (2, 8)
_TRANSIENT_ERROR = (
    r"timed out|network timeout|connection (reset|refused|closed|aborted)|temporary failure|dns error|unexpected eof"
    r"|error (sending request|decoding response)|\b50[234] \w|server error|429 Too Many|incomplete message"
    r"|end of file before message"
)
_NETWORK_FAULT = "a download kept failing. Check the network and the mirrors"
_CAUSES = {
    r"no space left|quota exceeded|os error 28": "the disk is full. `benchgrid clean` frees space",
    r"(hash|checksum|sha256) mismatch|does not match the expected": "a download does not have the locked hash",
    r"certificate.verif|(invalid peer|self.signed|issuer|SSL) certificate|certificate signed by": (
        "a certificate was not trusted. Point SSL_CERT_FILE at your CA bundle"
    ),
    r"Cannot connect to the Docker daemon|error reading from server|rpc error: code = Unavailable": (
        "the Docker daemon went away"
    ),
    r"404 Not Found|no version of": "a locked file is not on the index. `benchgrid lock --upgrade` moves on",
    _TRANSIENT_ERROR: _NETWORK_FAULT,
}


@contextlib.contextmanager
def leased(key: str, exists: Callable[[], bool], make: Callable[[], None], cancel: Cancel) -> Iterator[None]:
    """Calls `make` unless the thing exists, and marks the thing as in use during the block.

    It is made only once, however many runs want it.
    """
    with locked(lease_file(key), shared=True, wait=cancel.sleep):
        lease_file(key).touch()  # `clean` removes the least recently used first.
        if not exists():
            with locked(settings.cache("locks") / f"{key}.build", wait=cancel.sleep):
                if not exists():
                    make()
        yield


def lease_file(key: str) -> Path:
    """Returns the file that is locked while a thing is in use, so that `clean` leaves the thing alone."""
    return settings.cache("locks") / f"{key}.lease"


@contextlib.contextmanager
def downloading(build: Build) -> Iterator[Path]:
    """Yields the cache of downloads, and keeps `clean` from removing it during the block."""
    with locked(lease_file("downloads"), shared=True, wait=build.cancel.sleep):
        yield settings.cache("downloads")


@contextlib.contextmanager
def context_of(image: Image) -> Iterator[Path]:
    """Yields a temporary folder with the image's files, which no other run can change during the build."""
    with tempfile.TemporaryDirectory(prefix="benchgrid-") as folder:
        image.write_context(Path(folder))
        yield Path(folder)


def run_step(what: str, command: Sequence[str | Path], env: Mapping[str, str], build: Build) -> None:
    """Runs one command of a build, and retries it after a network fault.

    Raises EngineError with the likely cause and the end of the log.
    """
    delays = list(_RETRY_DELAYS)
    while True:
        status, output = run_logged(command, env, build.log, build.cancel)
        if not status:
            return
        ending = tail(output)
        cause = _likely_cause(ending)
        if not cause:
            raise EngineError(f"{what} failed: it {describe_exit(status)}. The log ends:\n{ending}")
        if cause != _NETWORK_FAULT or not delays:
            raise EngineError(f"{what} failed: {cause}. The log ends:\n{ending}")
        build.announce("retrying after a network fault")
        build.cancel.sleep(delays.pop(0))


def _likely_cause(log: str) -> str | None:
    for pattern, cause in _CAUSES.items():
        if re.search(pattern, log, re.IGNORECASE):
            return cause
    return None


def install_step(
    what: str, arguments: Sequence[str | Path], build: Build, env: Mapping[str, str] = {}
) -> None:
    """Runs a step of `install.py`, the script that Dockerfiles run, directly on this machine."""
    script = str(files("benchgrid.images") / "templates" / INSTALLER)
    run_step(what, [sys.executable, "-P", script, *arguments], settings.download_env() | dict(env), build)


def split_locks(what: str, image: Image, context: Path, build: Build) -> Path:
    """Cuts the locks in an image's context into a list for each layer, and returns the folder of those."""
    indexes = {index_variable(index): index.url for index in image.indexes}
    install_step(what, ["split", context, context / "layers"], build, indexes)
    return context / "layers"


def announce_build(image: Image, build: Build) -> None:
    size = image.lock.file.download_size
    amount = f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.0f} MB"
    build.announce(f"building {image.name} (up to {amount} to download)")
