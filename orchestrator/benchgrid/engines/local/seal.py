"""Records what an environment's files were when it was installed, and finds those that have changed since."""

import contextlib
import hashlib
import json
import operator
import os
import stat
import subprocess
import uuid
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from benchgrid.files import write_atomically

OWN_FILES = "benchgrid-"
"""Starts the names of the files that benchgrid keeps at the top of an environment."""
SEAL = f"{OWN_FILES}seal"

Status = tuple[int, int, int, int, int, int]
"""A file's mode, size, time of modification and inode, and then its count of links and its time of change."""
_STATUS_OF = operator.attrgetter("st_mode", "st_size", "st_mtime_ns", "st_ino", "st_nlink", "st_ctime_ns")


class Sealed(NamedTuple):
    """What a seal says of one file."""

    status: Status
    contents: str
    """A file's SHA-256, a link's target, or nothing for a folder."""

    def still_holds(self, now: Status) -> bool:
        """Checks whether a file is known to be unchanged without reading it.

        A program can put a time of modification back, but not a time of change. That also moves when another
        environment links to the file, and the installer of that one has then checked it.
        """
        is_newly_linked = stat.S_ISREG(now[0]) and now[4] > self.status[4]
        return now == self.status or (is_newly_linked and now[:4] == self.status[:4])


def list_files(folder: Path) -> dict[str, Status]:
    """Returns the status of everything in an environment, by its path there. A folder comes before its files."""
    found: dict[str, Status] = {}
    folders = [""]
    for parent in folders:
        # Another process may be removing things. What is then missing counts as changed.
        with contextlib.suppress(OSError):
            # Looking files up from an open folder is a third faster than by their whole paths.
            descriptor = os.open(f"{folder}/{parent}", os.O_RDONLY | os.O_DIRECTORY)
            try:
                for name in os.listdir(descriptor):
                    if parent or not _is_own(name):
                        status = os.lstat(name, dir_fd=descriptor)
                        found[parent + name] = _STATUS_OF(status)
                        if stat.S_ISDIR(status.st_mode):
                            folders.append(f"{parent}{name}/")
            finally:
                os.close(descriptor)
    return found


def read_files(prefix: Path, known: Mapping[str, Sealed]) -> dict[str, Sealed]:
    """Returns what a seal would say of an environment as it is. It reads no file for which `known` still holds."""
    files, unread = {}, []
    for path, status in list_files(prefix).items():
        if path in known and known[path].still_holds(status):
            files[path] = Sealed(status, known[path].contents)
        else:
            files[path] = Sealed(status, "")
            unread.append(path)

    def read(paths: list[str]) -> None:
        for path in paths:
            files[path] = Sealed(files[path].status, _contents(f"{prefix}/{path}", files[path].status))

    threads = min(8, len(os.sched_getaffinity(0)))
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(read, [unread[start::threads] for start in range(threads)]))
    return files


def write(prefix: Path, summary: str, files: Mapping[str, Sealed]) -> None:
    """Seals an environment. The summary must have been taken before the files were read."""
    write_atomically(prefix / SEAL, f"{summary}\n{json.dumps(files)}")


def read(prefix: Path) -> dict[str, Sealed]:
    """Returns what an environment's seal says, which is nothing if it has none."""
    try:
        stored = json.loads((prefix / SEAL).read_bytes().partition(b"\n")[2])
    except (OSError, ValueError):
        return {}
    return {path: Sealed(tuple(status), contents) for path, (status, contents) in stored.items()}


def changed_files(prefix: Path) -> list[str]:
    """Returns the paths that are no longer as the seal has them, with those that are new or gone.

    If the seal itself is gone, that is the one path.
    """
    summary = summarise(prefix)
    with contextlib.suppress(OSError), (prefix / SEAL).open() as seal:
        if seal.readline().strip() == summary:
            return []
    sealed = read(prefix)
    if not sealed:
        return [SEAL]
    files = read_files(prefix, sealed)
    # Python leaves these if a user starts the environment's interpreter by hand.
    for path in sorted(files.keys() - sealed.keys(), reverse=True):
        if "__pycache__" in path.split("/"):
            is_folder = stat.S_ISDIR(files.pop(path).status[0])
            with contextlib.suppress(OSError):
                if is_folder:
                    os.rmdir(prefix / path)
                else:
                    os.unlink(prefix / path)
    changed = list(sealed.keys() ^ files.keys())
    for path in sealed.keys() & files.keys():
        before, now = sealed[path], files[path]
        if now.contents != before.contents or now.status[0] != before.status[0]:
            changed.append(path)
    if not changed:
        with contextlib.suppress(OSError):  # The cache may be another user's.
            write(prefix, summary, files)
    return sorted(changed)


def summarise(folder: Path) -> str:
    """Returns a digest that differs after any change to an environment, and also after some that do no harm.

    It is taken before and after each trial, and `find` takes half as long as Python does.
    """
    try:
        names = [f"./{name}" for name in sorted(os.listdir(folder)) if not _is_own(name)]
        command = ["find", *names, "-printf", "%i %C@ "]
        listing = subprocess.run(command, cwd=folder, capture_output=True, check=True).stdout
        return hashlib.sha256(listing).hexdigest()
    except (OSError, subprocess.CalledProcessError):
        return uuid.uuid4().hex  # It equals no other, so the files are then compared one by one.


def _is_own(name: str) -> bool:
    return name.lstrip(".").startswith(OWN_FILES)  # A draft's name starts with a dot.


def _contents(path: str, status: Status) -> str:
    try:
        if stat.S_ISLNK(status[0]):
            return os.readlink(path)
        if not stat.S_ISREG(status[0]):
            return ""
        digest = hashlib.sha256()
        with open(path, "rb", buffering=0) as file:
            while data := file.read(min(status[1] + 1, 2**20)):
                digest.update(data)
        return digest.hexdigest()
    except OSError:
        return "unreadable"
