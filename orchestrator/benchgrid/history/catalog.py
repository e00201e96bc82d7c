"""Finds the runs in a results folder, wherever they were unpacked, and puts them in order."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path, PurePath
from typing import NamedTuple

from benchgrid.errors import UsageError
from benchgrid.results import bench_file, journal, plan_file, store

_FOLDERS_OF_OTHER_COMMANDS = (bench_file.FOLDER, "bisect")
_MOST_DEPTH = 6


class FileState(NamedTuple):
    """A file's size and times, which show whether it has changed."""

    path: str
    size: int
    modified: int
    changed: int


@dataclass(frozen=True)
class ListedRun:
    """One run, with the folders of its plan, its jobs, their attempts and any copies."""

    id: str
    name: str
    """The name that is shown: its folder within the results, or an id such as `github-123`."""
    created: datetime
    folders: Sequence[Path]
    has_shards: bool

    def files(self) -> list[FileState]:
        """Returns the state of each file that its results are read from."""
        states: list[FileState] = []
        for folder in self.folders:
            states += _files_of(folder, self.has_shards)
        return states


@dataclass(frozen=True)
class Catalog:
    """The runs of one matrix file in a results folder."""

    results: Path
    runs: Sequence[ListedRun]
    """The oldest comes first."""
    all_ids: Collection[str]
    """The ids of every run in the folder, of whichever matrix."""
    damage: Sequence[str]
    """A sentence on each folder whose manifest cannot be read."""
    other_matrices: Sequence[str]
    """The names of the other matrix files that have runs here."""


class _Folder(NamedTuple):
    """What is kept of one folder's manifest."""

    path: Path
    created: datetime
    matrix: str
    has_shards: bool


def list_runs(results: Path, matrix_name: str) -> Catalog:
    """Lists the runs of a matrix file. They are ordered by their manifests, since a download resets file times."""
    results = results.absolute()
    by_run, damage = _read_manifests(results)
    runs, other_matrices = [], set()
    for id, folders in by_run.items():
        matrices = {folder.matrix for folder in folders if folder.matrix}
        if matrices and matrix_name not in matrices:
            other_matrices |= matrices
            continue
        paths = [folder.path for folder in folders]
        if all(plan_file.is_plan(path) for path in paths):
            continue  # A plan is no run until one of its jobs has begun.
        created = min(folder.created for folder in folders)
        has_shards = any(folder.has_shards for folder in folders)
        runs.append(ListedRun(id, _name(id, paths, results), created, paths, has_shards))
    runs.sort(key=lambda run: (run.created, run.id))
    return Catalog(results, runs, set(by_run), damage, sorted(other_matrices))


def _read_manifests(results: Path) -> tuple[dict[str, list[_Folder]], list[str]]:
    """Returns the folders of each run by the run's id, and a sentence on each folder that cannot be read."""
    by_run = defaultdict(list)
    damage = []
    for path in _run_folders(results, seen=set()):
        try:
            manifest = store.read_manifest(path)
        except UsageError as error:
            damage.append(str(error))
            continue
        matrix = PurePath(manifest.matrix).name
        has_shards = any(cell.shards > 1 for cell in manifest.cells)
        by_run[manifest.plan_id].append(_Folder(path, manifest.created, matrix, has_shards))
    return by_run, damage


def _run_folders(folder: Path, seen: set[str], depth: int = 0) -> Iterator[Path]:
    """Yields the folders that have a manifest. It follows links, and enters each folder once."""
    real_path = os.path.realpath(folder)
    if depth > _MOST_DEPTH or real_path in seen:
        return
    seen.add(real_path)
    if depth and os.path.exists(folder / store.MANIFEST):
        yield from store.find_runs(folder)
    elif not (depth == 1 and folder.name in _FOLDERS_OF_OTHER_COMMANDS):
        for child in _subfolders(str(folder)):
            yield from _run_folders(Path(child), seen, depth + 1)


def _name(id: str, folders: Sequence[Path], results: Path) -> str:
    """Returns a run's id if a person can read it, and otherwise its folder."""
    if not re.fullmatch(r"[0-9a-f]{32}", id):
        return id
    folder = Path(os.path.commonpath(folders))
    if folder == results:
        folder = folders[0]
    return folder.relative_to(results).as_posix()


def _files_of(folder: Path, has_shards: bool) -> Iterator[FileState]:
    """Yields the state of a folder's manifest, plan and journals. There may be so many that Path is too slow."""
    cells = _subfolders(f"{folder}/cells")
    shards = []
    if has_shards:
        for cell in cells:
            shards += _subfolders(cell)
    paths = [f"{folder}/{store.MANIFEST}", f"{folder}/{plan_file.FILE}"]
    paths += [f"{parent}/{journal.FILE}" for parent in cells + shards]
    for path in paths:
        try:
            stat = os.stat(path)
        except OSError:
            continue
        yield FileState(path, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)


def _subfolders(folder: str) -> list[str]:
    """Returns the folders and the links in a folder, except the hidden ones."""
    paths = []
    try:
        with os.scandir(folder) as entries:
            for entry in entries:
                if (entry.is_symlink() or entry.is_dir()) and not entry.name.startswith("."):
                    paths.append(entry.path)
    except OSError:
        return []
    return sorted(paths)
