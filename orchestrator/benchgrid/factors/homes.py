"""Compares what two homes hold. Only `why` looks into a home, and only one level at a time."""

import contextlib
import filecmp
import os

_MOST_ENTRIES = 2000


def differing_entries(one: str | None, other: str | None) -> dict[str, tuple[str | None, str | None]]:
    """Returns the path of each entry in two folders, or None where one lacks it. Equal files are left out.

    It returns nothing for a file, and for a folder that is too large to search.
    """
    entries, others = _entries(one), _entries(other)
    found = {}
    for name in sorted(entries.keys() | others.keys()):
        if not _are_equal(entries.get(name), others.get(name)):
            found[name] = entries.get(name), others.get(name)
    return found if len(found) <= _MOST_ENTRIES else {}


def stamp(path: str) -> list[int]:
    """Returns what changes when a file is edited."""
    try:
        status = os.stat(path)
    except OSError:
        return []
    return [] if os.path.isdir(path) else [status.st_size, status.st_mtime_ns]


def _entries(folder: str | None) -> dict[str, str]:
    if folder and os.path.isabs(folder):
        with contextlib.suppress(OSError):
            return {name: os.path.join(folder, name) for name in os.listdir(folder)}
    return {}


def _are_equal(one: str | None, other: str | None) -> bool:
    with contextlib.suppress(OSError):
        return bool(one and other and (os.path.samefile(one, other) or filecmp.cmp(one, other)))
    return False
