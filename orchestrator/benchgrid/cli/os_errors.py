"""Puts an error of the operating system into words that name a place and a remedy."""

import contextlib
import errno
import itertools
import os
import shutil
import stat
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchgrid import settings
from benchgrid.errors import UsageError

_NEARLY_FULL = 2**26
"""In bytes. A command removes what it could not finish, so a disk that was full has some room again."""


def describe(error: OSError, words: Sequence[str]) -> str:
    """Returns the message for an error that has ended the command with these words."""
    reason = error.strerror or str(error)
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        place = error.filename or " or ".join(_full_places(words)) or "a file"
        return f"cannot write to {place} ({reason}). Free some space there, and give the command again."
    return f"{error.filename or 'a file'}: {reason}. Check the path, its permissions and the disk."


def _full_places(words: Sequence[str]) -> Iterator[str]:
    """Yields the places that a command writes to whose disks are full, for an error that names none."""
    with contextlib.suppress(OSError, ValueError):
        output = sys.stdout.fileno()
        if stat.S_ISREG(os.fstat(output).st_mode) and not os.fstatvfs(output).f_bavail:
            yield "standard output"
    full_disks = set()
    for path in _places_written_to(words):
        with contextlib.suppress(OSError):
            path = path.absolute()
            existing = _nearest_existing(path)
            disk = existing.stat().st_dev
            if disk not in full_disks and shutil.disk_usage(existing).free < _NEARLY_FULL:
                full_disks.add(disk)
                yield str(path)


def _places_written_to(words: Sequence[str]) -> list[Path]:
    """Returns the paths that a command's options name, the current folder, the cache and the temporary folder."""
    parts = []
    for word in words:
        parts += word.split("=", 1)
    places = []
    for option, value in itertools.pairwise(parts):
        if option in ("--out", "--run", "-f", "--file"):
            places.append(Path(value))
    places.append(Path())
    with contextlib.suppress(OSError, UsageError):
        places.append(settings.cache())
    places.append(Path(os.environ.get("TMPDIR", "/tmp")))
    return places


def _nearest_existing(path: Path) -> Path:
    while not path.exists():
        path = path.parent
    return path
