"""Walks the user's folders, and finds the files that git does not ignore."""

import os
from collections.abc import Collection, Iterator
from pathlib import Path

from benchgrid.errors import UsageError
from benchgrid.git import GitFiles, git, list_files
from benchgrid.results.store import MANIFEST
from benchgrid.run.sources.pytest_settings import folders_up_to, matches
from benchgrid.run.sources.roots import SourceRoots

_NEVER_SOURCES = {".git", ".hg", ".nox", ".tox", "__pycache__", "node_modules"}
_TOOL_CACHES = {".hypothesis", ".mypy_cache", ".pytest_cache", ".ruff_cache"}


class SourceTree:
    """The files beneath the source roots, under the paths by which the tests reach them."""

    def __init__(self, roots: SourceRoots, left_out: Collection[Path]) -> None:
        self.roots, self._left_out = roots, left_out
        self._real_home = roots.home.resolve()
        self._walked: set[Path] = set()
        self.files: set[Path] = set()
        self.empty_folders: set[Path] = set()
        self.links: dict[Path, Path] = {}
        """The links that stay links, with their targets. Any other is followed, or a test could write through it."""
        self.ignored: set[Path] = set()
        """The ignored files and folders that lie directly in a folder which is not."""
        self.data: set[Path] = set()
        """The files that the matrix asks for under `data`."""

        listing = _listing_of(roots.home)
        self._is_in_repository = listing is not None
        self._walk(roots.home, listing, [])
        # A package or a repository is copied even where the home's repository ignores it.
        for code in sorted(roots.code - self._walked):
            is_outside = not code.is_relative_to(roots.home)
            if is_outside or code in roots.packages or os.path.lexists(code / ".git"):
                self._walk_top(code)
        for data in sorted(roots.data):
            self.data.update(self.files_beneath(data))
        for file in self.data:
            self.take(file)

    def take(self, file: Path) -> None:
        """Adds a file, whether git ignores it or not, and the links that lead to it."""
        for path in (*reversed(file.parents), file):
            target = self._link_target(path)
            if target:
                self.links[path] = target
                self.take(target / file.relative_to(path))
                return
        self.files.add(file)

    def has(self, file: Path) -> bool:
        """Checks whether a cell will find a file under this path."""
        if file in self.files:
            return True
        for path in (file, *file.parents):
            if path in self.links:
                return self.has(self.links[path] / file.relative_to(path))
        return False

    def may_take(self, path: Path) -> bool:
        """Checks whether a path lies within the roots, and in no folder that is never copied."""
        roots = self.roots
        tops = [top for top in (roots.home, *roots.code, *roots.data) if path.is_relative_to(top)]
        if not tops:
            return False
        # The nearest root itself was named by the user, so it is copied whatever it is.
        beneath_top = folders_up_to(max(tops), path)[:-1]
        return not any(self._is_never_copied(step) for step in beneath_top)

    def files_beneath(
        self, path: Path, skipped_folders: Collection[str] = (), above: Collection[Path] = ()
    ) -> Iterator[Path]:
        """Yields the files in a folder, ignored or not, less those in folders that match any of some patterns.

        `above` has the real paths of the folders that the walk is in.
        """
        if os.path.isfile(path) and path not in self._left_out:
            yield path
        elif self._may_enter(path, above) and os.access(path, os.R_OK | os.X_OK):
            for child in path.iterdir():
                is_skipped = os.path.isdir(child) and matches(child, skipped_folders)
                if not (is_skipped or self._is_never_copied(child)):
                    yield from self.files_beneath(child, skipped_folders, [*above, path.resolve()])

    def _walk_top(self, top: Path) -> None:
        """Adds a file or a folder by its own repository's rules, unless it is reached through a link that stays."""
        if os.path.isfile(top):
            self.files.add(top)
        elif os.path.isdir(top) and not any(self._link_target(path) for path in (top, *top.parents)):
            self._walk(top, _listing_of(top), [])

    def _walk(self, folder: Path, listing: GitFiles | None, above: list[Path]) -> None:
        """Adds a folder's contents. `listing` is None outside a repository."""
        self._walked.add(folder)
        above = [*above, folder.resolve()]
        try:
            children = sorted(folder.iterdir())
        except PermissionError as error:
            raise UsageError(f"cannot read {folder}. Make it readable, or have git ignore it.") from error
        if not children:
            self.empty_folders.add(folder)
        for path in children:
            is_tracked = listing is not None and path in listing.tracked
            if path in self._left_out or (not is_tracked and self._is_never_copied(path)):
                continue
            if self._is_ignored(path, listing):
                self.ignored.add(path)
                continue
            target = self._link_target(path)
            if target:
                self.links[path] = target
            elif self._leads_to_ignored(path):
                self.ignored.add(path)
            elif os.path.isfile(path):
                self.files.add(path)
            elif self._may_enter(path, above):
                has_own_rules = path.is_symlink() or os.path.lexists(path / ".git")
                self._walk(path, _listing_of(path) if has_own_rules else listing, above)

    def _is_ignored(self, path: Path, listing: GitFiles | None) -> bool:
        if listing is not None:
            return path not in listing.not_ignored and not _holds_no_file(path)
        if path.name != ".env" and not path.name.startswith(".env."):
            return _rules_in(path).strip() == b"*"  # Tools mark their own folders in this way.
        # Without a repository, git cannot say what is private. A `.env` is, unless it may be a test's input.
        is_at_top = path.parent in (self.roots.home, *self.roots.packages) or path.parent.is_symlink()
        return is_at_top or b".env" in _rules_in(self.roots.home)

    def _leads_to_ignored(self, path: Path) -> bool:
        """Checks whether a path is a link to something that the project's own repository ignores."""
        if not (path.is_symlink() and os.path.exists(path) and self._is_in_repository):
            return False
        return bool(git(self.roots.home, "check-ignore", str(path.resolve())))

    def _is_never_copied(self, path: Path) -> bool:
        """Checks whether a path is a tool's own folder, an environment or the results of a run."""
        if path.name in _NEVER_SOURCES or path.name in _TOOL_CACHES or path in self._left_out:
            return True
        if not os.path.isdir(path):
            return False
        is_run = os.path.exists(path / MANIFEST) and os.path.exists(path / "cells")
        return is_run or any(os.path.exists(path / marker) for marker in ("pyvenv.cfg", "conda-meta"))

    def _may_enter(self, path: Path, above: Collection[Path]) -> bool:
        """Checks whether a path is a folder, and no link that leads back up to where the walk has been."""
        if not os.path.isdir(path):
            return False
        return not path.is_symlink() or not any(folder.is_relative_to(path.resolve()) for folder in above)

    def _link_target(self, path: Path) -> Path | None:
        """Returns where a link leads, if both lie within the home folder."""
        home = self.roots.home
        if path == home or not (path.is_relative_to(home) and path.is_symlink() and os.path.exists(path)):
            return None
        target = path.resolve()
        if not target.is_relative_to(self._real_home):
            return None
        return home / target.relative_to(self._real_home)


def _listing_of(folder: Path) -> GitFiles | None:
    """Returns what git lists in a folder. One that a repository around it ignores whole is on its own."""
    listing = list_files(folder)
    if listing and not listing.not_ignored and git(folder, "rev-parse", "--show-cdup"):
        return None
    return listing


def _holds_no_file(path: Path) -> bool:
    """Checks whether a path is an empty folder, or holds only such. git lists none, though it ignores none."""
    if not os.path.isdir(path) or path.is_symlink() or not os.access(path, os.R_OK):
        return False
    return all(_holds_no_file(child) for child in path.iterdir())


def _rules_in(folder: Path) -> bytes:
    """Returns a folder's `.gitignore`, or nothing."""
    file = folder / ".gitignore"
    return file.read_bytes() if os.path.isfile(file) else b""
