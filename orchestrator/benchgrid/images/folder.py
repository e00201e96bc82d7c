"""Reads and writes the generated folder of one image. It never touches one that benchgrid did not write."""

import contextlib
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from benchgrid.errors import LockError
from benchgrid.files import digest, write_atomically
from benchgrid.images.lock import FORMAT, Image, Lock
from benchgrid.images.origins import Origins
from benchgrid.images.targets import Target

_FILES = ("Dockerfile", "install.py", "requirements.txt", "lock.json")
_MARKER = re.compile(r'Written by `benchgrid lock`|"generator": "benchgrid"')


@dataclass(frozen=True)
class FolderContents:
    """The lock and the files that an image's folder holds, if any."""

    lock: Lock | None = None
    files: Mapping[str, str] | None = None
    damage_reason: str | None = None
    """The reason why the folder's lock cannot be trusted, if there is one."""

    def stale_reason(self, target: Target) -> str | None:
        """Returns the reason why the target needs locking, or None if this lock is current."""
        if self.lock and self.lock.file.inputs != target.recipe.digest:
            return "the matrix changed"
        if self.damage_reason or not self.lock:
            return self.damage_reason or "not locked yet"
        return Origins(target.recipe).stale_reason(self.lock)

    def image(self, target: Target) -> Image | None:
        """Returns the stored image, or None if its lock is missing or stale."""
        if not self.lock or not self.files or self.stale_reason(target):
            return None
        return Image(target.name, self.lock, self.files, Origins(target.recipe).indexes_in(self.lock))


def seal(target: Target, lock: Lock, files: Mapping[str, str], owner: str) -> Image:
    """Returns the image, adding to its files a `lock.json` that holds their digest."""
    file = lock.file.model_copy(update={"matrix": owner, "files": _files_digest(files, lock)})
    lock = replace(lock, file=file)
    return Image(
        target.name, lock, {**files, "lock.json": lock.file.text()}, Origins(target.recipe).indexes_in(lock)
    )


def read(folder: Path) -> FolderContents:
    """Reads an image's folder, which need not exist. Raises LockError for one that must not be replaced."""
    files = {
        # Git may have checked them out with CRLF, which reading as text undoes.
        name: (folder / name).read_text("utf-8-sig", errors="replace")
        for name in _FILES
        if (folder / name).is_file()
    }
    if not any(map(_MARKER.search, files.values())):
        if folder.is_file() or (
            folder.is_dir() and any(not p.name.startswith(".") for p in folder.iterdir())
        ):
            raise LockError(f"{folder} was not written by benchgrid. Move it, or set `images` in the matrix.")
        return FolderContents()
    try:
        found = json.loads(files["lock.json"])["format"]
        if found > FORMAT:
            raise LockError(f"{folder} is in lock format {found}, from a newer benchgrid. Upgrade benchgrid.")
        lock = Lock.parse(files["lock.json"], files.get("requirements.txt", ""))
    except (KeyError, TypeError, ValueError):
        return FolderContents(damage_reason="its lock.json is missing or damaged")
    is_intact = lock.file.files == _files_digest(files, lock)
    return FolderContents(lock, files, None if is_intact else "its files were edited")


def write(folder: Path, image: Image) -> None:
    """Writes an image's files into its folder.

    `lock.json` goes last, so an interrupted write leaves a folder that is seen to be stale.
    """
    folder.mkdir(parents=True, exist_ok=True)
    for name in _FILES:
        write_atomically(folder / name, image.files[name])


def remove(folder: Path) -> None:
    """Removes the generated files, and then the folder unless someone else put a file there."""
    for name in _FILES:
        (folder / name).unlink(missing_ok=True)
    with contextlib.suppress(OSError):
        folder.rmdir()


def _files_digest(files: Mapping[str, str], lock: Lock) -> str:
    conda = [[package.file, package.sha256] for package in lock.conda]
    return digest([conda, *(files.get(name) for name in _FILES if name != "lock.json")])
