"""Reads and writes a folder of images. It never touches a file that benchgrid did not write.

    images/
        install.py
        jax-cpu-mkl-linux-64/
            Dockerfile  lock.json  requirements.txt

An image's folder may instead have an `install.py` of its own, as releases before 0.2 wrote it.
"""

import contextlib
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from benchgrid.errors import LockError
from benchgrid.files import digest, write_atomically
from benchgrid.images.lock import FORMAT, INSTALLER, Image, Lock
from benchgrid.images.origins import Origins
from benchgrid.images.targets import Target

_IMAGE_FILES = ("Dockerfile", "requirements.txt", "lock.json")
"""`lock.json` is written last, so an interrupted write leaves a folder that is seen to be stale."""
_MARKER = re.compile(r'Written by `benchgrid lock`|"generator": "benchgrid"')
_FOLDER_IN_DOCKERFILE = re.compile(r"(?<= )\S+/(?=(Dockerfile|lock\.json|requirements\.txt) )")


@dataclass(frozen=True)
class StoredImage:
    """What an image's folder holds, which may be nothing."""

    lock: Lock | None = None
    files: Mapping[str, str] = field(default_factory=dict)
    """The text of its files and of the installer, by name."""
    damage_reason: str | None = None
    """Why the lock cannot be trusted."""

    @property
    def lacks_installer(self) -> bool:
        """Whether the installer beside the folder is not the one that its Dockerfile was written for."""
        if not self.lock or not self.lock.file.installer:
            return False
        return self.lock.file.installer != digest(self.files.get(INSTALLER))

    def reason_to_solve(self, target: Target) -> str | None:
        """Returns why the lock's versions will not do for a target, or None if they will."""
        if self.lock and self.lock.file.inputs != target.recipe.digest:
            return "its requirements changed"
        if self.damage_reason:
            return self.damage_reason
        if not self.lock:
            return "not locked yet"
        return Origins(target.recipe).stale_reason(self.lock)

    def stale_reason(self, target: Target) -> str | None:
        """Returns why a target cannot be built from this folder, or None if it can."""
        reason = self.reason_to_solve(target)
        if reason:
            return reason
        if self.lacks_installer:
            return f"{INSTALLER} is missing or has changed"
        return None

    def image(self, target: Target) -> Image | None:
        """Returns the stored image, or None if it is missing or stale."""
        if not self.lock or self.stale_reason(target):
            return None
        return _image(target, self.lock, self.files)


def read(folder: Path) -> StoredImage:
    """Reads an image's folder, which need not exist. Raises LockError for one that must not be replaced."""
    files = _read_files(folder, *_IMAGE_FILES, INSTALLER)
    if not any(_MARKER.search(text) for text in files.values()):
        if _is_occupied(folder):
            raise _not_ours(folder)
        return StoredImage()
    try:
        found = json.loads(files["lock.json"])["format"]
        if found > FORMAT:
            raise LockError(f"{folder} is in lock format {found}, from a newer benchgrid. Upgrade benchgrid.")
        lock = Lock.parse(files["lock.json"], files.get("requirements.txt", ""))
    except (KeyError, TypeError, ValueError):
        return StoredImage(damage_reason="its lock.json is missing or damaged")
    if lock.file.installer:
        files.pop(INSTALLER, None)
        files |= _read_files(folder.parent, INSTALLER)
    if lock.file.files != _files_digest(lock, files):
        return StoredImage(lock, files, "its files were edited")
    return StoredImage(lock, files)


def store(folder: Path, target: Target, lock: Lock, owner: str = "") -> Image:
    """Writes a lock and its Dockerfile into a folder, and the installer beside that. Returns their image.

    `owner` is the path from the folder to the matrix that may remove it.
    """
    from benchgrid.images.render import render  # Jinja is slow to load, and a current lock needs none.

    check_installer_is_ours(folder.parent)
    files = render(target, lock, folder.name)
    lock = _with_fields(lock, matrix=owner, installer=digest(files[INSTALLER]))
    lock = _with_fields(lock, files=_files_digest(lock, files))
    files["lock.json"] = lock.file.text()

    folder.mkdir(parents=True, exist_ok=True)
    _write_if_changed(folder.parent / INSTALLER, files[INSTALLER])
    for name in _IMAGE_FILES:
        _write_if_changed(folder / name, files[name])
    _remove_installer(folder)
    return _image(target, lock, files)


def remove(folder: Path) -> None:
    """Removes an image's files, and then its folder unless the user has put something there."""
    for name in _IMAGE_FILES:
        (folder / name).unlink(missing_ok=True)
    _remove_installer(folder)
    with contextlib.suppress(OSError):
        folder.rmdir()
    if not any(folder.parent.glob("*/lock.json")):
        _remove_installer(folder.parent)


def generated_paths(root: Path) -> list[Path]:
    """Returns what benchgrid has written in a folder of images: each image's folder, and the installer."""
    paths = [lock.parent for lock in root.glob("*/lock.json")]
    if _has_our_installer(root):
        paths.append(root / INSTALLER)
    return paths


def check_installer_is_ours(root: Path) -> None:
    """Raises LockError if something of the user's is where the installer of a folder of images goes."""
    if (root / INSTALLER).exists() and not _has_our_installer(root):
        raise _not_ours(root / INSTALLER)


def _image(target: Target, lock: Lock, files: Mapping[str, str]) -> Image:
    # A stored Dockerfile finds its locks in the image's folder. An image has all its files side by side.
    context = {**files, "Dockerfile": _FOLDER_IN_DOCKERFILE.sub("", files["Dockerfile"])}
    return Image(target.name, lock, context, Origins(target.recipe).indexes_in(lock))


def _with_fields(lock: Lock, **fields: str) -> Lock:
    return replace(lock, file=lock.file.model_copy(update=fields))


def _files_digest(lock: Lock, files: Mapping[str, str]) -> str:
    """Returns the digest by which an edit of the folder is noticed.

    It leaves out the text of an installer beside the folder, since to mend that takes no solving.
    """
    conda = [[package.file, package.sha256] for package in lock.conda]
    installer = lock.file.installer or files.get(INSTALLER)
    return digest([conda, files.get("Dockerfile"), installer, files.get("requirements.txt")])


def _read_files(folder: Path, *names: str) -> dict[str, str]:
    """Returns the text of those of some files that exist."""
    files = {}
    for name in names:
        if (folder / name).is_file():
            # Git may have checked it out with CRLF, which reading as text undoes.
            files[name] = (folder / name).read_text("utf-8-sig", errors="replace")
    return files


def _write_if_changed(path: Path, text: str) -> None:
    if _read_files(path.parent, path.name).get(path.name) != text:
        write_atomically(path, text)


def _has_our_installer(folder: Path) -> bool:
    return bool(_MARKER.search(_read_files(folder, INSTALLER).get(INSTALLER, "")))


def _remove_installer(folder: Path) -> None:
    if _has_our_installer(folder):
        (folder / INSTALLER).unlink()


def _is_occupied(folder: Path) -> bool:
    if folder.is_dir():
        return any(not path.name.startswith(".") for path in folder.iterdir())
    return folder.is_file()


def _not_ours(path: Path) -> LockError:
    return LockError(f"{path} was not written by benchgrid. Move it, or set `images` in the matrix.")
