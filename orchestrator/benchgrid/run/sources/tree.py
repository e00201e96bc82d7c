"""Walks the user's folders, and finds the files that git does not ignore."""

import os
from collections.abc import Collection, Iterator
from pathlib import Path

from benchgrid.errors import UsageError
from benchgrid.git import Listing, git, list_files
from benchgrid.results.store import MANIFEST
from benchgrid.run.sources.pytest_settings import matches
from benchgrid.run.sources.roots import SourceRoots

_NEVER_SOURCES = {".git", ".hg", ".nox", ".tox", "__pycache__", "node_modules"}
_TOOL_CACHES = {".hypothesis", ".mypy_cache", ".pytest_cache", ".ruff_cache"}


class SourceTree:
    """The files beneath the source roots, under the paths by which the tests reach them."""

    def __init__(self, roots: SourceRoots, left_out: Collection[Path]) -> None:
        self.roots, self._left_out = roots, left_out
        self._real_home = roots.home.resolve()
        self.files: set[Path] = set()
        self.empty_folders: set[Path] = set()
        self._walked: set[Path] = set()
        self.links: dict[Path, Path] = {}
        """The links that stay links, with their targets. Any other is followed, or a test could write through it."""
        self.ignored: set[Path] = set()
        """The ignored files and folders that lie directly in a folder which is not."""
        listing = _listing_of(roots.home)
        self._is_in_repository = listing is not None
        self._walk(roots.home, listing, [])
        for code in sorted(roots.code - self._walked):
            if (
                not code.is_relative_to(roots.home)
                or code in roots.packages
                or os.path.lexists(code / ".git")
            ):
                self._walk_top(code)
        self.data: set[Path] = set()
        for data in sorted(roots.data):
            self.data.update(self.files_beneath(data))
        for file in self.data:
            self.take(file)

    def take(self, file: Path) -> None:
        """Adds a file, whether git ignores it or not, and the links that lead to it."""
        link = next((path for path in (*reversed(file.parents), file) if self._link_target(path)), None)
        if link and (target := self._link_target(link)):
            self.links[link] = target
            self.take(target / file.relative_to(link))
        else:
            self.files.add(file)

    def has(self, file: Path) -> bool:
        """Checks whether a cell will find a file under this path."""
        if file in self.files:
            return True
        link = next((path for path in (file, *file.parents) if path in self.links), None)
        return link is not None and self.has(self.links[link] / file.relative_to(link))

    def may_take(self, path: Path) -> bool:
        """Checks whether a path lies within the roots, and in no folder that is never copied."""
        roots = self.roots
        tops = [top for top in (roots.home, *roots.code, *roots.data) if path.is_relative_to(top)]
        on_the_way = [each for each in (path, *path.parents) if tops and each.is_relative_to(max(tops))]
        return bool(tops) and not any(map(self._is_never_copied, on_the_way[:-1]))

    def files_beneath(
        self, path: Path, skipped_folders: Collection[str] = (), above: Collection[Path] = ()
    ) -> Iterator[Path]:
        """Yields the files in a folder, ignored or not, less those in folders that match any of some patterns."""
        if os.path.isfile(path) and path not in self._left_out:
            yield path
        elif self._may_enter(path, above) and os.access(path, os.R_OK | os.X_OK):
            for child in path.iterdir():
                is_skipped = os.path.isdir(child) and matches(child, skipped_folders)
                if not (is_skipped or self._is_never_copied(child)):
                    yield from self.files_beneath(child, skipped_folders, [*above, path.resolve()])

    def _walk_top(self, top: Path) -> None:
        if os.path.isfile(top):
            self.files.add(top)
        elif os.path.isdir(top) and not any(map(self._link_target, (top, *top.parents))):
            self._walk(top, _listing_of(top), [])

    def _walk(self, folder: Path, listing: Listing | None, above: list[Path]) -> None:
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
            elif target := self._link_target(path):
                self.links[path] = target
            elif self._leads_to_ignored(path):
                self.ignored.add(path)
            elif os.path.isfile(path):
                self.files.add(path)
            elif self._may_enter(path, above):
                has_own_rules = path.is_symlink() or os.path.lexists(path / ".git")
                self._walk(path, _listing_of(path) if has_own_rules else listing, above)

    def _is_ignored(self, path: Path, listing: Listing | None) -> bool:
        if listing is not None:
            return path not in listing.not_ignored and not _holds_no_file(path)
        if path.name.split(".")[:2] != ["", "env"]:
            return _rules_in(path).strip() == b"*"
        # Without a repository, git cannot say what is private. A `.env` is, unless it may be a test's input.
        is_at_top = path.parent in (self.roots.home, *self.roots.packages) or path.parent.is_symlink()
        return is_at_top or b".env" in _rules_in(self.roots.home)

    def _leads_to_ignored(self, path: Path) -> bool:
        """Checks whether a path is a link to something that the project's own repository ignores."""
        if not (path.is_symlink() and os.path.exists(path) and self._is_in_repository):
            return False
        return bool(git(self.roots.home, "check-ignore", str(path.resolve())))

    def _is_never_copied(self, path: Path) -> bool:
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
        return not path.is_symlink() or not any(each.is_relative_to(path.resolve()) for each in above)

    def _link_target(self, path: Path) -> Path | None:
        """Returns where a link leads, if both lie within the home folder."""
        home = self.roots.home
        if path == home or not (path.is_relative_to(home) and path.is_symlink() and os.path.exists(path)):
            return None
        target = path.resolve()
        return home / target.relative_to(self._real_home) if target.is_relative_to(self._real_home) else None


def _listing_of(folder: Path) -> Listing | None:
    """Returns what git lists in a folder. One that a repository around it ignores whole is on its own."""
    listing = list_files(folder)
    return (
        None if listing and not listing.not_ignored and git(folder, "rev-parse", "--show-cdup") else listing
    )


def _holds_no_file(path: Path) -> bool:
    """Checks whether a path is an empty folder, or holds only such. git lists none, though it ignores none."""
    return (
        os.path.isdir(path)
        and not path.is_symlink()
        and os.access(path, os.R_OK)
        and all(map(_holds_no_file, path.iterdir()))
    )


def _rules_in(folder: Path) -> bytes:
    file = folder / ".gitignore"
    return file.read_bytes() if os.path.isfile(file) else b""
