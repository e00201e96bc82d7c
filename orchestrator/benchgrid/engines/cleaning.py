"""Removes what benchgrid made, unless a run holds a lease on it."""

import contextlib
import functools
import os
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from enum import StrEnum
from pathlib import Path

from benchgrid import settings
from benchgrid.engines import subprocess_sandbox
from benchgrid.engines.building import lease_file
from benchgrid.engines.local import copies, installing
from benchgrid.files import BusyError, locked, remove_tree

_KEPT_FOR_SANDBOXES = {
    "compiled": "compile cache",
    "ptx": "kernels that the driver compiled",
    "rewritten": "bytecode of tests",
    "probe": "probe",
    "projects": "built project",
    "packages": "package for an experiment",
    "received": "run from a file",
}


class Fate(StrEnum):
    KEPT = "kept"
    IN_USE = "in use"
    REMOVED = "removed"


@dataclass(frozen=True)
class Removable:
    """Something that benchgrid has made and can remove."""

    name: str
    size: int
    remove: Callable[[], object]
    """Raises BusyError if the thing turns out to be in use."""
    lease: Path
    is_litter: bool = False
    """Whether it is never worth keeping."""

    @property
    def last_used(self) -> float:
        with contextlib.suppress(FileNotFoundError):
            return self.lease.stat().st_mtime
        return 0


def clean(items: Iterable[Removable], room: int, *, dry_run: bool) -> Iterator[tuple[Removable, Fate]]:
    """Removes items, and yields each with its fate. The most recently used are kept, while they fit."""
    for item in sorted(items, key=lambda item: -item.last_used):
        if not item.is_litter and 0 < item.size <= room:
            room -= item.size
            yield item, Fate.KEPT
            continue
        try:
            with locked(item.lease):
                if not dry_run:
                    item.remove()
        except FileNotFoundError:
            continue  # A sandbox has ended since it was listed, and has taken its folder with it.
        except BusyError:
            room -= item.size
            yield item, Fate.IN_USE
        else:
            yield item, Fate.REMOVED


def local_items() -> Iterator[Removable]:
    """Yields what lies on this machine's disk, by our own names, as the cache may hold other things too."""
    seen: set[int] = set()
    for prefix in sorted(settings.cache("envs").glob(installing.ENVIRONMENTS)):
        yield _environment(prefix, seen)
    for kind in ("conda", "uv", "repodata", "bytecode"):
        folder = settings.cache("downloads") / kind
        if folder.exists():
            yield _folder(f"downloads ({kind})", folder, lease_file("downloads"), seen)
    for kind, name in _KEPT_FOR_SANDBOXES.items():
        for folder in settings.cache(kind).glob("[0-9a-f]" * 20):
            yield _folder(name, folder, lease_file(f"{kind}-{folder.name}"), seen)
    for folder in Path(tempfile.gettempdir()).glob(f"{subprocess_sandbox.PREFIX}*"):
        lease = folder / subprocess_sandbox.IN_USE
        with contextlib.suppress(OSError):
            # A sandbox makes this file a moment before it locks it.
            if lease.stat().st_uid == os.getuid() and time.time() - lease.stat().st_mtime > 1:
                yield replace(_folder(f"sandbox {folder}", folder, lease, seen), is_litter=True)


def _folder(name: str, folder: Path, lease: Path, seen: set[int]) -> Removable:
    return Removable(name, size_of(folder, seen), functools.partial(remove_tree, folder), lease)


def _environment(prefix: Path, seen: set[int]) -> Removable:
    marker = prefix / installing.COMPLETE
    is_complete = marker.exists()
    name = marker.read_text() if is_complete else "half built"
    size = size_of(prefix, seen)
    for copy in copies.copies_of(prefix):
        size += size_of(copy, seen)
    remove = functools.partial(_remove_environment, prefix)
    title = f"environment {name} ({prefix.name[:8]})"
    return Removable(title, size, remove, lease_file(prefix.name), is_litter=not is_complete)


def _remove_environment(prefix: Path) -> None:
    installing.remove(prefix)
    for copy in copies.copies_of(prefix):
        remove_tree(copy)


def size_of(folder: Path, seen: set[int]) -> int:
    """Returns a folder's bytes. A file counts once, however many environments link to it."""
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with contextlib.suppress(OSError):
                stat = os.lstat(os.path.join(parent, name))
                if stat.st_ino not in seen:
                    total += stat.st_size
                seen.add(stat.st_ino)
    return total
