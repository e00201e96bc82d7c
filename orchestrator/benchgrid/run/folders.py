"""Copies a folder into a sandbox."""

import os
import tarfile
import tempfile
from pathlib import Path

from benchgrid.engines.protocol import Sandbox
from benchgrid.run.sources.snapshot import entry


def put_folder(folder: Path, name: str, sandbox: Sandbox) -> None:
    """Copies a folder to a name under the sandbox's root."""
    with tempfile.TemporaryFile() as archive:
        with tarfile.open(fileobj=archive, mode="w") as tar:
            add_folder(folder, name, tar)
        archive.seek(0)
        sandbox.put(archive)


def add_folder(folder: Path, name: str, tar: tarfile.TarFile) -> None:
    """Adds a folder to an archive under a name, where it belongs to the user who runs the tests."""
    for parent in reversed(Path(name).parents[:-1]):
        tar.addfile(entry(parent.as_posix(), kind=tarfile.DIRTYPE, mode=0o755))
    for path in (folder, *sorted(folder.rglob("*"))):
        member = (name / path.relative_to(folder)).as_posix()
        if path.is_dir():
            tar.addfile(entry(member, kind=tarfile.DIRTYPE, mode=0o755))
        else:
            with path.open("rb") as file:
                tar.addfile(entry(member, os.fstat(file.fileno()).st_size, mode=0o755), file)
