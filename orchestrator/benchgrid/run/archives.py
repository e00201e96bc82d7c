"""Packs files into the tar archives by which they get into a sandbox."""

import io
import os
import tarfile
import tempfile
from collections.abc import Mapping
from pathlib import Path

from benchgrid.engines.protocol import USER_ID, Sandbox


def entry(name: str, size: int = 0, *, kind: bytes = tarfile.REGTYPE, mode: int = 0o644) -> tarfile.TarInfo:
    """Returns a member for an archive, owned by the user who runs the tests."""
    member = tarfile.TarInfo(name)
    member.size, member.type, member.mode = size, kind, mode
    member.uid = member.gid = USER_ID
    return member


def folder_entry(name: str) -> tarfile.TarInfo:
    return entry(name, kind=tarfile.DIRTYPE, mode=0o755)


def add_programs(files: Mapping[str, bytes], tar: tarfile.TarFile) -> None:
    """Adds executable files to an archive, by their names, with the folders that lead to them."""
    folders: set[str] = set()
    for name in files:
        folders.update(parent.as_posix() for parent in Path(name).parents[:-1])
    for folder in sorted(folders):
        tar.addfile(folder_entry(folder))
    for name, data in files.items():
        tar.addfile(entry(name, len(data), mode=0o755), io.BytesIO(data))


def add_folder(folder: Path, name: str, tar: tarfile.TarFile) -> None:
    """Adds a folder of this machine to an archive under a name."""
    for parent in reversed(Path(name).parents[:-1]):
        tar.addfile(folder_entry(parent.as_posix()))
    tar.addfile(folder_entry(name))
    for path in sorted(folder.rglob("*")):
        member = (name / path.relative_to(folder)).as_posix()
        if path.is_dir():
            tar.addfile(folder_entry(member))
        else:
            with path.open("rb") as file:
                tar.addfile(entry(member, os.fstat(file.fileno()).st_size, mode=0o755), file)


def put_folder(folder: Path, name: str, sandbox: Sandbox) -> None:
    """Copies a folder to a name under the sandbox's root."""
    with tempfile.TemporaryFile() as archive:
        with tarfile.open(fileobj=archive, mode="w") as tar:
            add_folder(folder, name, tar)
        archive.seek(0)
        sandbox.put(archive)
