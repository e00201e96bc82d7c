"""One snapshot of the user's files for all cells of a run, so that an edit meanwhile changes nothing."""

import functools
import hashlib
import io
import os
import re
import tarfile
import tempfile
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any

from benchgrid import files, settings
from benchgrid.errors import UsageError
from benchgrid.git import git
from benchgrid.images.folder import generated_paths
from benchgrid.matrix.cell import Matrix
from benchgrid.results import store
from benchgrid.run.archives import entry, folder_entry
from benchgrid.run.sources import pytest_settings
from benchgrid.run.sources.needed import NeededFiles
from benchgrid.run.sources.roots import SourceRoots
from benchgrid.run.sources.tree import SourceTree

FOLDER = "src"
"""Where the snapshot goes in a sandbox."""
_NOT_CODE = re.compile(r"/\.git(hub|lab)|\.(md|rst|ipynb)$")
_LARGEST_CODE = 2**20
_LARGE_BYTES = 50 * 10**6
_MANY_FILES = 10_000
_MOST_NAMES = 3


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
        """Packs the sources, without the folders in `results`.

        `hides_outer_settings` puts empty settings beside the copy. pytest then needs `options_to_force`.
        """
        self._hides_outer_settings = hides_outer_settings
        folder, roots = matrix.folder, SourceRoots.of(matrix)
        self.root = roots.root
        self.cwd = folder.relative_to(self.root).as_posix()
        # What benchgrid itself reads and writes stays out, so that relocking changes no cell's sources.
        images = generated_paths(matrix.images)
        runs = [path.absolute() for path in results]
        packed = [file for place in {folder, roots.home} for file in store.packed_runs(place)]
        tree = SourceTree(roots, {matrix.file, *images, *runs, *packed, settings.cache()})
        needed = NeededFiles(matrix, tree)
        needed.take_all(pytest_options)
        self.notices = [*_notice_of_size(tree), *_notice_of_ignored(tree, needed.beside_tests)]
        """What a user would not expect of the copy."""
        self.commit = git(folder, "rev-parse", "HEAD")
        but_for_runs = [f":(exclude,literal){os.path.relpath(file, folder)}" for file in packed]
        self.is_dirty = (
            bool(git(folder, "status", "--porcelain", "--", ":/", *but_for_runs)) if self.commit else None
        )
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
        existing = [path for path in paths if os.path.exists(path)]
        words = []
        for option, path in pytest_settings.options_to_force(existing, self.root, cwd, arguments).items():
            in_copy = copy / path.relative_to(self.root)
            words.append(f"{option}={in_copy}" if option.startswith("--") else f"{option}{in_copy}")
        return words

    def digest_without_tests(self, project: str) -> str:
        """Returns a digest of all that can go into the build of a project, given by its path from the matrix."""
        is_test = self._tests_of(project).fullmatch
        return files.digest(
            [(name, contents) for name, contents in self._contents.items() if not is_test(name)]
        )

    def close(self) -> None:
        self._file.close()

    def _names_in_code(self, names: frozenset[str], project: str | None = None) -> frozenset[str]:
        """Returns those of some names that occur in any code, or in a file which the build of a project could run."""
        if not names:
            return frozenset()
        found: set[str] = set()
        tests = None if project is None else self._tests_of(project)
        with tarfile.open(fileobj=self.open(), mode="r|") as tar:
            for member in tar:
                is_code = (
                    member.isfile() and member.size < _LARGEST_CODE and not _NOT_CODE.search(member.name)
                )
                if not is_code or (tests and tests.fullmatch(member.name)):
                    continue
                file = tar.extractfile(member)
                assert file, "a regular file has contents"
                data = file.read()
                found.update(name for name in names if name.encode() in data)
        return frozenset(found)

    def _tests_of(self, project: str) -> re.Pattern[str]:
        """Returns a pattern for the Python files of a project's tests, unless those are within its package."""
        folder = os.path.normpath(f"{FOLDER}/{self.cwd}/{project}")
        return re.compile(rf"(?s){re.escape(folder)}/(tests?/.*|conftest|test_[^/]*)\.py")

    def _pack(self, tree: SourceTree, cwd: Path) -> str:
        """Writes the archive, and returns a digest of the names and the contents of its files."""
        digest = hashlib.sha256()
        with tarfile.open(fileobj=self._file, mode="w") as tar:
            for folder in self._folders(tree, cwd):
                tar.addfile(folder_entry(self._name(folder)))
            for path in sorted([*tree.files, *tree.links]):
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

    def _folders(self, tree: SourceTree, cwd: Path) -> list[Path]:
        """Returns the folders that the archive needs, each before those in it. A link stands for those beneath it."""
        innermost = {cwd, *tree.empty_folders}
        innermost.update(path.parent for path in (*tree.files, *tree.links))
        folders = set()
        for folder in innermost:
            folders.update(pytest_settings.folders_up_to(self.root, folder))
        return sorted(folder for folder in folders if tree.links.keys().isdisjoint((folder, *folder.parents)))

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


class _Reader(io.RawIOBase):
    """Reads some bytes and then an open file, from a position of its own."""

    def __init__(self, descriptor: int, head: bytes) -> None:
        self._descriptor, self._position, self._head = descriptor, 0, io.BytesIO(head)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        size = self._head.readinto(buffer)
        if size:
            return size
        data = os.pread(self._descriptor, len(buffer), self._position)
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


def _notice_of_size(tree: SourceTree) -> Iterator[str]:
    """Yields a notice if the copy is large, without counting what the matrix asks for under `data`."""
    sizes = {file: os.path.getsize(file) for file in tree.files - tree.data if os.path.isfile(file)}
    total = sum(sizes.values())
    if total < _LARGE_BYTES and len(sizes) < _MANY_FILES:
        return
    # The parts are weighed by what makes the copy large: its bytes, or the number of its files.
    weights: Counter[Path] = Counter()
    for file, size in sizes.items():
        name = file.relative_to(tree.roots.root)
        for path in (name, *name.parents[:-1]):
            weights[path] += size if total >= _LARGE_BYTES else 1
    heaviest = max(weights.values())
    nearly_all = [path for path in weights if weights[path] > 0.8 * heaviest]
    deepest = max(nearly_all, key=lambda path: len(path.parts))
    yield (
        f"Each cell gets a copy of {total / 10**6:,.0f} MB in {len(sizes):,} files, of which {deepest} is the "
        "largest part. Have git ignore what the tests do not need, or list it under the suite's `data` if they do."
    )


def _notice_of_ignored(tree: SourceTree, beside_tests: Collection[Path]) -> Iterator[str]:
    """Yields a notice of the ignored files in the suites' folders, since a test may be made from each."""
    names = []
    for file in beside_tests:
        if not tree.has(file):
            name = file.relative_to(tree.roots.root)
            if not any(_is_clutter(part) for part in name.parts):
                names.append(str(name))
    if not names:
        return
    listed = ", ".join(sorted(names)[:_MOST_NAMES])
    if len(names) > _MOST_NAMES:
        listed += f" and {len(names) - _MOST_NAMES:,} more"
    pronoun = "it" if len(names) == 1 else "them"
    yield f"git ignores {listed}, so no cell gets {pronoun}. List what the tests read under the suite's `data`."


def _is_clutter(name: str) -> bool:
    return name.startswith(".") or name.endswith((".egg-info", ".pyc", ".log", ".o", "~"))
