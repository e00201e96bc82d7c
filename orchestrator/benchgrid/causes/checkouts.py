"""Gives experiments the project's commits, each with today's matrix and with the test in question."""

import contextlib
import os
import re
from pathlib import Path

from benchgrid.causes.search.sampling import CannotRunError
from benchgrid.errors import UsageError
from benchgrid.git import find_commit, git, listed
from benchgrid.matrix.cell import Matrix
from benchgrid.probe.protocol.ids import TestId, file_of
from benchgrid.run.sources.checkout import Checkout, CheckoutError, checked_out
from benchgrid.run.sources.snapshot import Snapshot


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
        commit = find_commit(self._matrix.folder, revision)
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
            try:
                self._made[commit, self.test] = self._check_out(commit)
            except CheckoutError as error:
                raise CannotRunError(str(error)) from error
        return self._made[commit, self.test]

    def _check_out(self, commit: str) -> tuple[Matrix, Snapshot]:
        checkout = self._stack.enter_context(checked_out(self._matrix.folder, commit))
        self._add_from_working_tree(checkout)
        file = self._snapshot.root / file_of(self.test)
        if file.is_file() and not _defines(checkout.path_of(file), self.test):
            self.with_todays_test.add(commit)
            checkout.put(file, file.read_bytes())
        matrix = checkout.with_matrix(self._matrix)
        with checkout.blaming_the_matrix():
            return matrix, self._stack.enter_context(contextlib.closing(Snapshot(matrix)))

    def _add_from_working_tree(self, checkout: Checkout) -> None:
        """Adds the files that no commit has, such as data and submodules, and any suite that this one lacks."""
        tracked = listed(checkout.top)
        suites: set[Path] = set()
        for cell in self._matrix.cells:
            for suite in cell.suites:
                suites.update(self._matrix.folder / file_of(path) for path in suite.paths + suite.data)
        absent = [Path(os.path.normpath(path)) for path in suites if not checkout.path_of(path).exists()]

        def is_wanted(path: Path) -> bool:
            return path.resolve() not in tracked or any(map(path.is_relative_to, absent))

        checkout.add_from(self._snapshot, is_wanted)


def _defines(file: Path, test: TestId) -> bool:
    """Checks whether a file exists, and has the name of a test's function."""
    name = test.partition("[")[0].partition("::")[2].rpartition("::")[2]
    return file.is_file() and (not name or name in re.findall(r"\w+", file.read_text(errors="replace")))
