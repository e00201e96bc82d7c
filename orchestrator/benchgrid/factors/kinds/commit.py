"""A commit of the project, in place of the working tree. git chooses which commits a bisection tries."""

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from benchgrid.errors import UsageError
from benchgrid.factors.kind import (
    BranchesPartError,
    Candidate,
    Cost,
    Draft,
    Kind,
    Precedence,
    Resolved,
    ValueRange,
    Values,
)
from benchgrid.factors.setup import Factor, Value
from benchgrid.git import clone, git
from benchgrid.results.model import CellResult

COMMIT = Factor("commit", "commit")
SOURCES = Factor("commit", "sources")
"""The digest of a run's sources, which is recorded and cannot be applied."""


class CommitKind(Kind):
    name = "commit"
    verdict = "commit"
    cost = Cost.BUILD
    precedence = Precedence.SOURCES
    blames_one_step = True

    def apply(self, values: Values, draft: Draft) -> None:
        """Takes the commit's sources and dependencies, under today's matrix."""
        if values[COMMIT] is None or not draft.matrix_at:
            return
        draft.commit = str(values[COMMIT])
        draft.matrix = draft.matrix_at(draft.commit)
        for cell in draft.matrix.cells:
            if cell.name == draft.cell.name:
                draft.cell = replace(
                    draft.cell,
                    changes=cell.changes,
                    project=cell.project,
                    local_packages=cell.local_packages,
                    keeps_versions_of=draft.cell,
                )

    def recorded(self, cell: CellResult) -> Values:
        return {COMMIT: cell.origin.get("commit"), SOURCES: cell.origin.get("sources")}

    def describe(self, factor: Factor, value: Value) -> str:
        if value is None:
            return "the working tree"
        return f"the commit {value[:10]}"

    def between(
        self, factor: Factor, good: str | None, bad: str | None, resolved: Resolved
    ) -> ValueRange | None:
        """Returns the commits between two, given by their full hashes. No hash stands for the working tree."""
        folder = resolved.draft.matrix.folder
        head = git(folder, "rev-parse", "HEAD") or ""
        if bad is None and good == head:
            return ValueRange(factor, [Candidate(head, head), Candidate("the working tree", None)])
        good, bad = good or head, bad or head
        if good == bad:
            raise UsageError("--good and --bad are the same commit. Name two.")
        is_backwards = _is_ancestor(folder, bad, good)
        old, new = (bad, good) if is_backwards else (good, bad)
        bases = _words(folder, "merge-base", "--all", old, new)
        if not bases:
            raise UsageError(
                "--good and --bad share no history. If this clone is shallow, run `git fetch --unshallow`."
            )
        known = subjects(folder, f"{old}..{new}") | subjects(folder, "--no-walk", old, *bases)
        between = [commit for commit in known if commit not in (good, bad)]
        commits = [good, *between, bad]
        steps = [Candidate(commit, commit) for commit in commits]
        return ValueRange(factor, steps, is_backwards, known, _GitBisection(folder, commits, is_backwards))


def subjects(folder: Path, *revisions: str) -> dict[str, str]:
    """Returns the subject of each commit that `git log` lists, by its full hash."""
    listing = git(folder, "log", "--no-show-signature", "-z", "--format=%H %s", *revisions, "--") or ""
    found = {}
    for entry in listing.split("\0"):
        commit, _, subject = entry.partition(" ")
        if commit:
            found[commit] = subject
    return found


def _words(folder: Path, *arguments: str) -> list[str]:
    return (git(folder, *arguments) or "").split()


def _is_ancestor(folder: Path, earlier: str, later: str) -> bool:
    return git(folder, "merge-base", "--is-ancestor", earlier, later) is not None


class _GitBisection:
    """Narrows a list of commits, from the passing end to the failing one, with `git bisect` in a clone."""

    def __init__(self, folder: Path, commits: Sequence[str], is_backwards: bool) -> None:
        self._folder, self._commits, self._is_backwards = folder, commits, is_backwards

    def __call__(self, fails: Callable[[int], bool | None]) -> tuple[int, int, bool]:
        with tempfile.TemporaryDirectory(prefix="benchgrid-") as scratch:
            if not clone(self._folder, Path(scratch)):
                raise UsageError("git could not clone the repository.")
            before, after, is_exact = self._bisect(Path(scratch), fails)
        if self._is_backwards:
            before, after = after, before
        return self._commits.index(before), self._commits.index(after), is_exact

    def _bisect(self, folder: Path, fails: Callable[[int], bool | None]) -> tuple[str, str, bool]:
        """Returns the commit that changed the outcome, one before it, and whether no other is suspected."""
        old, new = self._commits[0], self._commits[-1]
        if self._is_backwards:
            old, new = new, old
        like_old, tried = [old], {old, new}
        git(folder, "bisect", "start", "--no-checkout", new, old, "--")
        while True:
            commit = git(folder, "rev-parse", "BISECT_HEAD") or ""
            if commit not in self._commits or commit in tried:
                break
            tried.add(commit)
            has_failed = fails(self._commits.index(commit))
            # To git, `good` means that a commit is like the older end, even if the test fails there.
            if has_failed is None:
                git(folder, "bisect", "skip", commit)
            elif has_failed == self._is_backwards:
                like_old.append(commit)
                git(folder, "bisect", "good", commit)
            elif _is_ancestor(folder, commit, old):
                raise BranchesPartError
            else:
                new = commit
                git(folder, "bisect", "bad", commit)

        is_exact = _words(folder, "rev-list", new, "--not", *like_old, "--") == [new]
        parents = _words(folder, "rev-parse", f"{new}^@")
        ancestors = _words(folder, "rev-list", new, "--not", f"{old}^@", "--")
        for commit in parents + ancestors:
            if commit in like_old:
                return commit, new, is_exact
        return old, new, is_exact


KIND = CommitKind()
