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
    parts = [part for word in words for part in word.split("=", 1)]
    given = [
        Path(value) for name, value in itertools.pairwise(parts) if name in ("--out", "--run", "-f", "--file")
    ]
    given.append(Path())
    with contextlib.suppress(OSError, UsageError):
        given.append(settings.cache())
    disks = set()
    for path in (*given, Path(os.environ.get("TMPDIR", "/tmp"))):
        with contextlib.suppress(OSError):
            path = path.absolute()
            existing = next(each for each in (path, *path.parents) if each.exists())
            if existing.stat().st_dev not in disks and shutil.disk_usage(existing).free < _NEARLY_FULL:
                disks.add(existing.stat().st_dev)
                yield str(path)
