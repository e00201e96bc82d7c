"""One snapshot of the user's files for all cells of a run, so that an edit meanwhile changes nothing."""

import hashlib
import io
import os
import tarfile
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

from benchgrid import settings
from benchgrid.errors import UsageError
from benchgrid.execution.source_roots import SourceRoots, git
from benchgrid.matrix.cell import Matrix
from benchgrid.results.store import MANIFEST

FOLDER = "src"
"""Where the snapshot goes in a sandbox."""

_OWNER = 10001  # The images' user.
_NEVER_SOURCES = {".git", ".hg", ".nox", ".tox", "__pycache__", "node_modules"}
_TOOL_CACHES = {".hypothesis", ".mypy_cache", ".pytest_cache", ".ruff_cache"}


class Snapshot:
    """An archive of the files that git does not ignore, and of the suites' own in any case."""

    def __init__(self, matrix: Matrix, results: Iterable[Path] = ()) -> None:
        folder, self._roots = matrix.folder, SourceRoots.of(matrix)
        self.root = self._roots.root
        self.cwd = folder.relative_to(self.root).as_posix()
        self._folder = folder
        # What benchgrid itself reads and writes stays out, so that relocking changes no cell's sources.
        images = [path.parent for path in matrix.images.glob("*/lock.json")]
        self._left_out = {matrix.file, *images, *(path.absolute() for path in results), settings.cache()}
        self.commit = git(folder, "rev-parse", "HEAD")
        self.is_dirty = bool(git(folder, "status", "--porcelain")) if self.commit else None
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self.digest = self._pack()

    def open(self) -> IO[bytes]:
        """Returns a new reader of the archive, since cells read it at the same time."""
        return io.BufferedReader(_Reader(self._file.fileno()))

    def close(self) -> None:
        self._file.close()

    def _pack(self) -> str:
        digest = hashlib.sha256()
        with tarfile.open(fileobj=self._file, mode="w") as tar:
            paths = sorted(self._paths())
            folders = {
                self._folder,
                *self._folder.parents,
                *(parent for path in paths for parent in path.parents),
            }
            for folder in sorted(folder for folder in folders if folder.is_relative_to(self.root)):
                tar.addfile(entry(self._name(folder), kind=tarfile.DIRTYPE, mode=0o755))
            for path in paths:
                try:
                    digest.update(repr((self._name(path), self._add(tar, path))).encode())
                except FileNotFoundError:
                    continue  # Deleted, though git still lists it.
                except PermissionError as error:
                    raise UsageError(
                        f"cannot read {path}. Make it readable, or have git ignore it."
                    ) from error
            # pytest looks upwards for its settings, and must not find those of a folder around the copy.
            tar.addfile(entry("pytest.ini"))
        self._file.flush()
        return digest.hexdigest()

    def _add(self, tar: tarfile.TarFile, path: Path) -> str:
        """Adds a file, and returns what identifies its contents."""
        if self._is_inner_link(path):
            link = entry(self._name(path), kind=tarfile.SYMTYPE)
            link.linkname = os.path.relpath(path.resolve(), path.parent.resolve())
            tar.addfile(link)
            return link.linkname
        with path.open("rb") as file:
            stat = os.fstat(file.fileno())
            member = entry(self._name(path), stat.st_size, mode=0o755 if stat.st_mode & 0o100 else 0o644)
            member.mtime = int(stat.st_mtime)
            contents = hashlib.file_digest(file, "sha256").hexdigest()
            file.seek(0)
            tar.addfile(member, file)
        return f"{member.mode} {contents}"

    def _name(self, path: Path) -> str:
        return (FOLDER / path.relative_to(self.root)).as_posix()

    def _is_inner_link(self, path: Path) -> bool:
        """Checks whether a path is a link within the sources.

        Any other link is followed, or a test could write through it to the user's files.
        """
        return path.is_symlink() and path.exists() and self._roots.holds(path.resolve())

    def _paths(self) -> set[Path]:
        paths = set(self._listed(self._roots.home))
        for code in sorted(self._roots.code):
            if not (code.is_relative_to(self._roots.home) and any(p.is_relative_to(code) for p in paths)):
                paths.update(self._listed(code))
        for data in self._roots.data:
            paths.update(self._walk(data))
        return paths

    def _listed(self, folder: Path) -> Iterator[Path]:
        listing = git(folder, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
        if not listing:
            yield from self._walk(folder)
            return
        for path in (folder / name for name in listing.split("\0") if name):
            if self._left_out.intersection((path, *path.parents)) or _NEVER_SOURCES.intersection(
                path.relative_to(folder).parts
            ):
                continue
            # A submodule is listed as its folder.
            yield from self._listed(path) if path.is_dir() and not path.is_symlink() else self._walk(path)

    def _walk(self, path: Path, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
        if path in self._left_out:
            return
        if path.is_file() or self._is_inner_link(path):
            yield path
        elif path.is_dir() and path.resolve() not in above and not (above and _is_not_source(path)):
            for child in path.iterdir():
                yield from self._walk(child, above | {path.resolve()})


def entry(name: str, size: int = 0, *, kind: bytes = tarfile.REGTYPE, mode: int = 0o644) -> tarfile.TarInfo:
    """Returns a member for an archive, owned by the images' user."""
    member = tarfile.TarInfo(name)
    member.size, member.type, member.mode, member.uid, member.gid = size, kind, mode, _OWNER, _OWNER
    return member


def _is_not_source(folder: Path) -> bool:
    if folder.name in _NEVER_SOURCES | _TOOL_CACHES:
        return True
    ignore = folder / ".gitignore"
    is_run = (folder / MANIFEST).exists() and (folder / "cells").exists()
    is_run = is_run or (ignore.is_file() and ignore.read_bytes().strip() == b"*")
    return is_run or any((folder / marker).exists() for marker in ("pyvenv.cfg", "conda-meta"))


class _Reader(io.RawIOBase):
    def __init__(self, descriptor: int) -> None:
        self._descriptor, self._position = descriptor, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = os.pread(self._descriptor, len(buffer), self._position)
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)
