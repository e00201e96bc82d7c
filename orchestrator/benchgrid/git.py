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


def clone(folder: Path, into: Path) -> bool:
    """Clones a folder's repository with no files checked out, borrowing its objects. Returns whether that worked."""
    top = git(folder, "rev-parse", "--show-toplevel") or ""
    options = ("--quiet", "--shared", "--no-checkout", "--config", f"core.hooksPath={os.devnull}")
    return git(into, "clone", *options, top, ".") is not None


def find_commit(folder: Path, revision: str) -> str | None:
    """Returns the full hash of the commit that a user has named, if git knows it."""
    return git(folder, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}")


def merge_base(folder: Path, revision: str) -> str:
    """Returns the commit that `--since` means: where HEAD parted from a revision. Raises UsageError."""
    if not git(folder, "rev-parse", "--verify", "HEAD"):
        raise UsageError(f"--since needs a git repository with a commit, and {folder} is in none.")
    commit = find_commit(folder, revision)
    if not commit:
        on_remotes = git(
            folder, "branch", "--remotes", "--format=%(refname:short)", "--list", f"*/{revision}"
        )
        remedy = f"Did you mean {on_remotes.split()[0]}?" if on_remotes else "Fetch it, or name another."
        raise UsageError(f"--since: git knows no commit {revision!r}. {remedy}")
    base = git(folder, "merge-base", commit, "HEAD")
    if not base:
        raise UsageError(
            f"--since: {revision} and HEAD share no history. If this clone is shallow, run `git fetch --unshallow`."
        )
    return base


def listed(folder: Path, *options: str) -> set[Path]:
    """Returns the paths that `git ls-files` gives with some options."""
    names = git(folder, "ls-files", "-z", *options) or ""
    return {folder / name for name in names.split("\0") if name}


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
