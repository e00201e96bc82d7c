"""Finds the runs that `clean --results` removes."""

import contextlib
import functools
import os
from collections.abc import Sequence
from pathlib import Path

from benchgrid.engines.cleaning import Removable, size_of
from benchgrid.files import remove_tree
from benchgrid.history.catalog import list_runs
from benchgrid.history.stored_runs import StoredRuns
from benchgrid.results import store


def old_runs(stored: StoredRuns, keep: int) -> list[Removable]:
    """Returns all but the newest of a matrix's runs. What a link leads to, and whatever is no such run, stays."""
    results = stored.results.resolve()
    own = []
    for run in list_runs(results, stored.matrix_file.name).runs:
        folders = [folder for folder in run.folders if folder == folder.resolve()]
        if folders:
            own.append((run.name, folders))
    old = []
    for name, folders in own[: max(0, len(own) - keep)]:
        seen: set[int] = set()
        size = sum(size_of(folder, seen) for folder in folders)
        remove = functools.partial(_remove, folders, results)
        old.append(Removable(f"the run {name}", size, remove, folders[0] / store.LOCK))
    return old


def _remove(folders: Sequence[Path], results: Path) -> None:
    for folder in folders:
        remove_tree(folder)
        # A download from CI has a folder around those of its jobs.
        for parent in folder.parents:
            if parent == results or not parent.is_dir() or os.listdir(parent):
                break
            with contextlib.suppress(OSError):
                parent.rmdir()
