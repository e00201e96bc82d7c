"""Asks git about a working tree."""

import os
import subprocess
from pathlib import Path
from typing import NamedTuple

from benchgrid.errors import UsageError, tail

# A git hook sets these for its own repository, and they would overrule the folder that is asked about.
_OF_ONE_REPOSITORY = ("GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE", "GIT_COMMON_DIR")


def git(folder: Path, *arguments: str) -> str | None:
    """Runs git and returns its output, or None outside a repository or without git."""
    env = {name: value for name, value in os.environ.items() if name not in _OF_ONE_REPOSITORY}
    try:
        done = subprocess.run(
            ["git", "--no-optional-locks", "-C", folder, *arguments], capture_output=True, env=env
        )
    except FileNotFoundError:
        return None
    if b"dubious ownership" in done.stderr:
        raise UsageError(f"git will not say which files it ignores:\n{tail(os.fsdecode(done.stderr))}")
    if done.returncode:
        return None
    return os.fsdecode(done.stdout).strip("\n")


def empty_submodules(folder: Path) -> list[str]:
    """Returns the paths of the submodules that are not checked out."""
    lines = (git(folder, "submodule", "status") or "").splitlines()
    return [line.partition(" ")[2] for line in lines if line.startswith("-")]


class GitFiles(NamedTuple):
    """Files that git lists, with the folders that hold them. A submodule or a nested repository is only its folder."""

    not_ignored: set[Path]
    tracked: set[Path]


def list_files(folder: Path) -> GitFiles | None:
    """Returns what git lists in a folder, or None outside a repository."""
    entries = git(folder, "ls-files", "-z", "-t", "--cached", "--others", "--exclude-standard")
    if entries is None:
        return None
    files = GitFiles(not_ignored=set(), tracked=set())
    for entry in entries.split("\0"):
        if not entry:
            continue
        status, path = entry[0], folder / entry[2:]
        _add_with_folders(files.not_ignored, path, folder)
        if status != "?":
            _add_with_folders(files.tracked, path, folder)
    return files


def _add_with_folders(paths: set[Path], path: Path, root: Path) -> None:
    while path not in paths and path != root:
        paths.add(path)
        path = path.parent
