"""One snapshot of the user's files for all cells of a run, so that an edit meanwhile changes nothing."""

import functools
import hashlib
import io
import os
import re
import tarfile
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import IO, Any

from benchgrid import files, settings
from benchgrid.engines.protocol import USER_ID
from benchgrid.errors import UsageError
from benchgrid.git import git
from benchgrid.images.folder import generated_paths
from benchgrid.matrix.cell import Matrix
from benchgrid.run.sources import notices, pytest_settings
from benchgrid.run.sources.needed import NeededFiles
from benchgrid.run.sources.roots import SourceRoots
from benchgrid.run.sources.tree import SourceTree

FOLDER = "src"
"""Where the snapshot goes in a sandbox."""
_NOT_CODE = re.compile(r"/\.git(hub|lab)|\.(md|rst|ipynb)$")
_LARGEST_CODE = 2**20


class Snapshot:
    """An archive of the files that git does not ignore, and of those that pytest would collect or import."""

    def __init__(
        self,
        matrix: Matrix,
        results: Iterable[Path] = (),
        pytest_options: Sequence[str] = (),
        *,
        hides_outer_settings: bool = True,
    ) -> None:
        """`hides_outer_settings` puts empty settings beside the copy. pytest then needs `options_to_force`."""
        self._hides_outer_settings = hides_outer_settings
        folder, roots = matrix.folder, SourceRoots.of(matrix)
        self.root = roots.root
        self.cwd = folder.relative_to(self.root).as_posix()
        # What benchgrid itself reads and writes stays out, so that relocking changes no cell's sources.
        images = generated_paths(matrix.images)
        runs = [path.absolute() for path in results]
        tree = SourceTree(roots, {matrix.file, *images, *runs, settings.cache()})
        needed = NeededFiles(matrix, tree)
        needed.take_all(pytest_options)
        self.notices = [*notices.large_copy(tree), *notices.left_behind(tree, needed.beside_tests)]
        self.commit = git(folder, "rev-parse", "HEAD")
        self.is_dirty = bool(git(folder, "status", "--porcelain")) if self.commit else None
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._contents: dict[str, str] = {}
        """What identifies each file's contents, by its name in the archive."""
        self.names_in_code = functools.cache(self._names_in_code)
        self.digest = self._pack(tree, folder)

    def open(self, after: bytes = b"") -> IO[bytes]:
        """Returns a new reader of the archive, since cells read it at the same time.

        `after` holds other members to put before its own, as an archive without its end.
        """
        return io.BufferedReader(_Reader(self._file.fileno(), after))

    def options_to_force(self, targets: Sequence[str], arguments: Sequence[str], copy: str) -> list[str]:
        """Returns the options with which pytest finds its rootdir and settings in a copy of the sources."""
        cwd = self.root / self.cwd
        paths = [Path(os.path.normpath(cwd / target.partition("::")[0])) for target in targets]
        options = pytest_settings.options_to_force(
            list(filter(os.path.exists, paths)), self.root, cwd, arguments
        )
        in_copy = {option: str(copy / path.relative_to(self.root)) for option, path in options.items()}
        return [
            f"{option}={path}" if option == "--rootdir" else option + path for option, path in in_copy.items()
        ]

    def digest_without_tests(self, project: str) -> str:
        """Returns a digest of all that can go into the build of a project, given by its path from the matrix."""
        is_test = self._tests_of(project).fullmatch
        return files.digest([pair for pair in self._contents.items() if not is_test(pair[0])])

    def close(self) -> None:
        self._file.close()

    def _names_in_code(self, names: frozenset[str], project: str) -> frozenset[str]:
        """Returns those of some names that occur in a file which the build of a project could run."""
        found: set[str] = set()
        is_test = self._tests_of(project).fullmatch
        with tarfile.open(fileobj=self.open(), mode="r|") as tar:
            for member in tar if names else ():
                is_code = (
                    member.isfile() and member.size < _LARGEST_CODE and not _NOT_CODE.search(member.name)
                )
                if is_code and not is_test(member.name) and (file := tar.extractfile(member)):
                    data = file.read()
                    found.update(name for name in names if name.encode() in data)
        return frozenset(found)

    def _tests_of(self, project: str) -> re.Pattern[str]:
        """Returns a pattern for the Python files of a project's tests, unless those are within its package."""
        folder = os.path.normpath(f"{FOLDER}/{self.cwd}/{project}")
        return re.compile(rf"(?s){re.escape(folder)}/(tests?/.*|conftest|test_[^/]*)\.py")

    def _pack(self, tree: SourceTree, cwd: Path) -> str:
        digest = hashlib.sha256()
        with tarfile.open(fileobj=self._file, mode="w") as tar:
            paths = sorted([*tree.files, *tree.links])
            inner = {cwd, *tree.empty_folders, *(path.parent for path in paths)}
            for folder in sorted({each for path in inner for each in (path, *path.parents)}):
                if folder.is_relative_to(self.root) and not tree.links.keys() & (folder, *folder.parents):
                    tar.addfile(entry(self._name(folder), kind=tarfile.DIRTYPE, mode=0o755))
            for path in paths:
                try:
                    name = self._name(path)
                    self._contents[name] = self._add(tar, path, tree.links.get(path))
                    digest.update(repr((name, self._contents[name])).encode())
                except FileNotFoundError:
                    continue  # Deleted a moment ago.
                except PermissionError as error:
                    raise UsageError(
                        f"cannot read {path}. Make it readable, or have git ignore it."
                    ) from error
            # pytest looks upwards for its settings, and must not find those of a folder around the copy.
            if self._hides_outer_settings:
                tar.addfile(entry("pytest.ini"))
        self._file.flush()
        return digest.hexdigest()

    def _add(self, tar: tarfile.TarFile, path: Path, link_target: Path | None) -> str:
        """Adds a file or a link, and returns what identifies its contents."""
        if link_target:
            link = entry(self._name(path), kind=tarfile.SYMTYPE)
            link.linkname = os.path.relpath(link_target, path.parent)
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


def entry(name: str, size: int = 0, *, kind: bytes = tarfile.REGTYPE, mode: int = 0o644) -> tarfile.TarInfo:
    """Returns a member for an archive, owned by the images' user."""
    member = tarfile.TarInfo(name)
    member.size, member.type, member.mode, member.uid, member.gid = size, kind, mode, USER_ID, USER_ID
    return member


class _Reader(io.RawIOBase):
    def __init__(self, descriptor: int, head: bytes) -> None:
        self._descriptor, self._position, self._head = descriptor, 0, io.BytesIO(head)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if size := self._head.readinto(buffer):
            return size
        data = os.pread(self._descriptor, len(buffer), self._position)
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)
