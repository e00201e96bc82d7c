"""Finds the runs in a results folder, wherever they were unpacked, and puts them in order."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path, PurePath
from typing import NamedTuple

from benchgrid import __version__
from benchgrid.errors import UsageError
from benchgrid.files import digest
from benchgrid.results import bench_file, journal, plan_file, store

_OF_OTHER_COMMANDS = (bench_file.FOLDER, "bisect")
_DEEPEST = 6


class FileState(NamedTuple):
    """What tells whether a file has changed."""

    path: str
    size: int
    modified: int
    changed: int


@dataclass(frozen=True)
class ListedRun:
    """One run, with the folders of its plan, its jobs, their attempts and any copies."""

    id: str
    name: str
    """What people know it by: its folder within the results, or an id such as `github-123`."""
    created: datetime
    folders: Sequence[Path]
    has_shards: bool

    def files(self) -> list[FileState]:
        """Returns the state of each file that its results are read from."""
        return [state for folder in self.folders for state in _files_of(folder, self.has_shards)]


@dataclass(frozen=True)
class Catalog:
    results: Path
    runs: Sequence[ListedRun]
    """The oldest comes first."""
    all_ids: Collection[str]
    """Those of every run in the folder, of whichever matrix."""
    damage: Sequence[str]
    """A sentence on each folder whose manifest cannot be read."""
    other_matrices: Sequence[str]
    """The names of the other matrix files that have runs here."""


class _Folder(NamedTuple):
    path: Path
    created: datetime
    matrix: str
    has_shards: bool


def list_runs(results: Path, matrix_name: str) -> Catalog:
    """Lists the runs of a matrix file. They are ordered by their manifests, since a download resets file times."""
    results = results.absolute()
    by_plan: dict[str, list[_Folder]] = defaultdict(list)
    damage = []
    for folder in _run_folders(results, set()):
        try:
            manifest = store.read_manifest(folder)
        except UsageError as error:
            damage.append(str(error))
        else:
            matrix, has_shards = (
                PurePath(manifest.matrix).name,
                any(cell.shards > 1 for cell in manifest.cells),
            )
            by_plan[manifest.plan_id].append(_Folder(folder, manifest.created, matrix, has_shards))

    runs, other_matrices = [], set()
    for id, folders in by_plan.items():
        paths, matrices = [each.path for each in folders], {each.matrix for each in folders} - {""}
        if matrices and matrix_name not in matrices:
            other_matrices |= matrices
        elif not all(map(plan_file.is_plan, paths)):  # A plan is no run until one of its jobs has begun.
            created, has_shards = (
                min(each.created for each in folders),
                any(each.has_shards for each in folders),
            )
            runs.append(ListedRun(id, _name(id, paths, results), created, paths, has_shards))
    runs.sort(key=lambda run: (run.created, run.id))
    return Catalog(results, runs, set(by_plan), damage, sorted(other_matrices))


def stamp_of(files: Sequence[FileState]) -> str:
    """Returns a digest that changes with any of a run's files, and with the release that reads them."""
    return digest([__version__, files])


def _files_of(folder: Path, has_shards: bool) -> Iterator[FileState]:
    """Yields the state of a run's manifest, its plan and its journals. There may be so many that Path is too slow."""
    cells = _subfolders(f"{folder}/cells")
    shards = [shard for cell in cells for shard in _subfolders(cell)] if has_shards else []
    journals = [f"{each}/{journal.FILE}" for each in (*cells, *shards)]
    for path in (f"{folder}/{store.MANIFEST}", f"{folder}/{plan_file.FILE}", *journals):
        try:
            stat = os.stat(path)
        except OSError:
            continue
        yield FileState(path, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)


def _run_folders(folder: Path, seen: set[str], depth: int = 0) -> Iterator[Path]:
    """Yields the folders that have a manifest. It follows links, and enters each folder once."""
    if depth > _DEEPEST or (real := os.path.realpath(folder)) in seen:
        return
    seen.add(real)
    if depth and os.path.exists(folder / store.MANIFEST):
        yield from store.find_runs(folder)
    elif not (depth == 1 and folder.name in _OF_OTHER_COMMANDS):
        for child in _subfolders(str(folder)):
            yield from _run_folders(Path(child), seen, depth + 1)


def _subfolders(folder: str) -> list[str]:
    """Returns the folders and the links in a folder, less the hidden ones."""
    try:
        with os.scandir(folder) as entries:
            found = [entry for entry in entries if entry.is_symlink() or entry.is_dir()]
    except OSError:
        return []
    return sorted(entry.path for entry in found if not entry.name.startswith("."))


def _name(id: str, folders: Sequence[Path], results: Path) -> str:
    if not re.fullmatch(r"[0-9a-f]{32}", id):
        return id
    shared = Path(os.path.commonpath(folders))
    return (folders[0] if shared == results else shared).relative_to(results).as_posix()
