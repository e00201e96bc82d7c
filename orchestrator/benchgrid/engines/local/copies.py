"""Lends a sandbox a copy of an environment, where the kernel allows no overlay.

A copy is kept for the next sandbox, which finds every file that a test has touched put back.
"""

import contextlib
import itertools
import marshal
import os
import re
import shutil
import stat
from collections.abc import Iterator
from pathlib import Path

from benchgrid.engines.local import seal
from benchgrid.engines.local.installing import edition_of
from benchgrid.files import BusyError, locked, remove_tree

_RECORD = f"{seal.OWN_FILES}copy"
_LIBRARY = re.compile(r"\.(a|so[.\d]*)$")
_SMALLEST_LINKED = 2**20
"""Libraries of this size are linked and not copied. They are most of the bytes, and installers replace them whole."""


@contextlib.contextmanager
def borrow(prefix: Path) -> Iterator[Path]:
    """Yields the folder of a copy that nothing else uses during the block. `refresh` fills it."""
    for number in itertools.count(1):
        # Its path is as long as the environment's, so that it can take that one's place in a program.
        copy = prefix.with_name(f"{prefix.name[:-5]}-{number:04}")
        with contextlib.ExitStack() as stack:
            try:
                stack.enter_context(locked(copy.with_suffix(".lock")))
            except BusyError:
                continue
            yield copy
            return


def copies_of(prefix: Path) -> list[Path]:
    return sorted(prefix.parent.glob(f"{prefix.name[:-5]}-????"))


def refresh(copy: Path, prefix: Path) -> None:
    """Makes a copy the same as its environment, by copying whatever is not as it was last left."""
    edition, summary, left = _read_record(copy)
    if edition == edition_of(prefix) and summary == seal.summarise(copy):
        return
    if edition != edition_of(prefix):
        remove_tree(copy)
        copy.mkdir()
        left = seal.list_files(prefix)
    found = seal.list_files(copy)
    changed = [path for path in {**left, **found} if found.get(path) != left.get(path)]
    # A folder whose mode has changed may hide its files, which then count as gone and are copied again.
    for path in changed:
        if path in left and stat.S_ISDIR(left[path][0]) and stat.S_ISDIR(found.get(path, [0])[0]):
            (copy / path).chmod(stat.S_IMODE(left[path][0]))
            continue
        _remove(copy / path)
        if path in left:
            _copy(prefix / path, copy / path, os.fsencode(prefix), os.fsencode(copy))
    record = (edition_of(prefix), seal.summarise(copy), seal.list_files(copy))
    (copy / _RECORD).write_bytes(marshal.dumps(record))


def _read_record(copy: Path) -> tuple[int | None, str, dict[str, seal.Status]]:
    """Returns the edition of the environment that a copy was made of, and its summary and files as it was left."""
    try:
        edition, summary, files = marshal.loads((copy / _RECORD).read_bytes())
    except (OSError, EOFError, ValueError, TypeError):
        return None, "", {}
    return edition, summary, files


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        path.chmod(0o700)
        remove_tree(path)
    elif os.path.lexists(path):
        path.unlink()


def _copy(source: Path, target: Path, old_prefix: bytes, new_prefix: bytes) -> None:
    status = source.lstat()
    if stat.S_ISDIR(status.st_mode):
        target.mkdir()
    elif stat.S_ISLNK(status.st_mode):
        target.symlink_to(os.fsdecode(os.readlink(os.fsencode(source)).replace(old_prefix, new_prefix)))
    # A file with one link is the installer's own work, and may hold the environment's path.
    elif status.st_nlink > 1 and status.st_size >= _SMALLEST_LINKED and _LIBRARY.search(source.name):
        target.hardlink_to(source)
    else:
        target.write_bytes(source.read_bytes().replace(old_prefix, new_prefix))
        shutil.copystat(source, target)  # Bytecode is tied to its module's time.
