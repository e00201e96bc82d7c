"""Checks out the project's commits aside, without touching the user's working tree or repository."""

import contextlib
import functools
import os
import re
import tarfile
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from benchgrid.causes.search.sampling import CannotRunError
from benchgrid.errors import UsageError
from benchgrid.factors.kinds.commit import clone
from benchgrid.git import git
from benchgrid.matrix.cell import Matrix
from benchgrid.matrix.load import load
from benchgrid.probe.protocol.ids import TestId, file_of
from benchgrid.run.sources.snapshot import FOLDER, Snapshot


class Checkouts:
    """The commits that have been checked out, each in a clone that is removed at the end."""

    def __init__(self, matrix: Matrix, snapshot: Snapshot) -> None:
        self._matrix, self._snapshot = matrix, snapshot
        self._stack = contextlib.ExitStack()
        self._made: dict[tuple[str, TestId], tuple[Matrix, Snapshot]] = {}
        self.test = TestId("")
        """The test that each commit must have."""
        self.with_todays_test: set[str] = set()
        """The commits that lacked the test, and were given its file from the working tree."""

    def close(self) -> None:
        self._stack.close()

    def ask(self, *arguments: str) -> str | None:
        """Runs a git command that only reads, in the user's repository."""
        return git(self._matrix.folder, *arguments)

    def resolve(self, revision: str) -> str:
        """Returns the full hash of a commit. Raises UsageError if git knows no such thing."""
        if not self._snapshot.commit:
            raise UsageError(
                f"{revision!r} is no date, and {self._matrix.folder} is in no git repository. "
                "Write a date as YYYY-MM-DD, or name a package with --package."
            )
        commit = self.ask("rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}")
        if not commit:
            raise UsageError(
                f"git knows no commit {revision!r}. Fetch it, write a date as YYYY-MM-DD, "
                "or for a release of a package add --package."
            )
        return commit

    def matrix_at(self, commit: str) -> Matrix:
        """Returns today's matrix with a commit's files. Raises CannotRunError."""
        return self._at(commit)[0]

    def snapshot_at(self, commit: str) -> Snapshot:
        return self._at(commit)[1]

    def _at(self, commit: str) -> tuple[Matrix, Snapshot]:
        if (commit, self.test) not in self._made:
            self._made[commit, self.test] = self._check_out(commit)
        return self._made[commit, self.test]

    @functools.cached_property
    def _top(self) -> Path:
        return Path(self.ask("rev-parse", "--show-toplevel") or "")

    def _check_out(self, commit: str) -> tuple[Matrix, Snapshot]:
        folder = Path(self._stack.enter_context(tempfile.TemporaryDirectory(prefix="benchgrid-"))).resolve()
        if not clone(self._matrix.folder, folder):
            raise CannotRunError("git could not clone the repository")
        if git(folder, "checkout", "--quiet", "--detach", commit) is None:
            raise CannotRunError("git could not check it out")

        def in_clone(path: Path) -> Path:
            return folder / os.path.relpath(os.path.realpath(path.parent), self._top) / path.name

        self._add_from_working_tree(in_clone)
        file = self._snapshot.root / file_of(self.test)
        if file.is_file() and not _defines(in_clone(file), self.test):
            self.with_todays_test.add(commit)
            _put(in_clone(file), file.read_bytes())
        try:
            matrix = replace(self._matrix, file=in_clone(self._matrix.file))
            if matrix.has_file:
                _put(matrix.file, self._matrix.file.read_bytes())
                matrix = load(matrix.file)
            return matrix, self._stack.enter_context(contextlib.closing(Snapshot(matrix)))
        except UsageError as error:
            reason = " ".join(str(error).replace(f"{folder}/", "").split())
            raise CannotRunError(f"the matrix does not fit it: {reason}") from error

    def _add_from_working_tree(self, in_clone: Callable[[Path], Path]) -> None:
        """Adds the files that no commit has, such as data and submodules, and any suite that this one lacks."""
        tracked = {self._top / name for name in (git(self._top, "ls-files", "-z") or "").split("\0")}
        suites: set[Path] = set()
        for cell in self._matrix.cells:
            for suite in cell.suites:
                suites.update(self._matrix.folder / file_of(path) for path in suite.paths + suite.data)
        absent = [Path(os.path.normpath(path)) for path in suites if not in_clone(path).exists()]
        with tarfile.open(fileobj=self._snapshot.open(), mode="r|") as tar:
            for member in tar:
                if not (member.isfile() and member.name.startswith(f"{FOLDER}/")):
                    continue
                path = self._snapshot.root / member.name.removeprefix(f"{FOLDER}/")
                is_wanted = path.resolve() not in tracked or any(map(path.is_relative_to, absent))
                is_free = path.resolve().is_relative_to(self._top) and not os.path.lexists(in_clone(path))
                if is_wanted and is_free and (contents := tar.extractfile(member)):
                    _put(in_clone(path), contents.read())


def _defines(file: Path, test: TestId) -> bool:
    """Checks whether a file exists, and has the name of a test's function."""
    name = test.partition("[")[0].partition("::")[2].rpartition("::")[2]
    return file.is_file() and (not name or name in re.findall(r"\w+", file.read_text(errors="replace")))


def _put(path: Path, contents: bytes) -> None:
    """Writes a file in a clone, in place of any link, which could lead out of it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    path.write_bytes(contents)
