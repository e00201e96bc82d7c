"""Writes and locks files so that a crash or a second run does no harm."""

import contextlib
import fcntl
import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from benchgrid.errors import UsageError


def digest(value: object) -> str:
    """Returns the SHA-256 of a value's JSON, whatever the order of its keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()


@contextlib.contextmanager
def naming(path: Path) -> Iterator[None]:
    """Puts a path into any OSError of the block. That of a failed write, as on a full disk, has none."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error


def write_atomically(path: Path, text: str | bytes | Iterable[str]) -> None:
    """Replaces a file by the whole of a text, or raises an OSError that names it and leaves it as it was."""
    target = Path(os.path.realpath(path))  # A link stays a link.
    draft = target.with_name(f".{target.name[:50]}.{uuid.uuid4().hex[:8]}")
    with naming(path):
        try:
            if isinstance(text, bytes):
                draft.write_bytes(text)
            else:
                with draft.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
                    file.writelines([text] if isinstance(text, str) else text)
            with contextlib.suppress(OSError):  # The file may be new, or on a disk that has no modes.
                shutil.copymode(target, draft)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


def append_whole(path: Path, text: str) -> None:
    """Adds all of a text to a file, or raises an OSError that names it and adds nothing."""
    data = text.encode(errors="backslashreplace")
    with naming(path), path.open("ab", buffering=0) as file:
        size = os.fstat(file.fileno()).st_size
        try:
            while data:
                data = data[file.write(data) :]
        except OSError:
            with contextlib.suppress(OSError):  # A pipe cannot be cut back.
                file.truncate(size)
            raise


def remove_tree(folder: Path) -> None:
    """Removes a folder, even if a test left parts of it read-only."""
    shutil.rmtree(folder, ignore_errors=True)
    for parent, folders, _ in os.walk(folder):
        for name in folders:
            path = Path(parent, name)
            if not path.is_symlink():
                with contextlib.suppress(OSError):
                    path.chmod(0o700)
    shutil.rmtree(folder, ignore_errors=True)


class BusyError(Exception):
    """Another process holds the lock."""


@contextlib.contextmanager
def locked(path: Path, *, shared: bool = False, wait: Callable[[], object] | None = None) -> Iterator[None]:
    """Holds a file lock during the block. The system releases it if this process dies.

    While another process holds it, calls `wait` over and over. Without `wait`, raises BusyError. The filelock
    package is not used, since it has no such shared lock.
    """
    try:
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
    except PermissionError:
        descriptor = os.open(path, os.O_RDONLY)  # Another user made it.
    kind = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
    with open(descriptor, "rb") as file:
        while True:
            try:
                fcntl.flock(file, kind | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if wait is None:
                    raise BusyError(path) from None
                wait()
            except OSError as error:
                raise UsageError(
                    f"cannot lock {path} ({error.strerror}). Keep the cache and the results on a file system "
                    "that supports flock, with BENCHGRID_CACHE and --out."
                ) from error
        yield
