"""Finds the project's own commit that broke or fixed a test. git chooses which commits to try."""

from collections.abc import Callable, Sequence

from benchgrid.causes.bisection import Bisection, Question
from benchgrid.causes.checkouts import Checkouts
from benchgrid.causes.releases import Release
from benchgrid.causes.search.boundary import NoBoundaryError
from benchgrid.errors import UsageError
from benchgrid.git import git


def by_commit(question: Question, good: str, bad: str) -> Bisection:
    """Bisects between two commits, given by their full hashes. If `bad` is the earlier, it finds the fix."""
    checkouts = question.runner.checkouts
    if good == bad:
        raise UsageError("--good and --bad are the same commit. Name two.")
    is_fix = checkouts.ask("merge-base", "--is-ancestor", bad, good) is not None
    old, new = (bad, good) if is_fix else (good, bad)
    if not (bases := (checkouts.ask("merge-base", "--all", old, new) or "").split()):
        raise UsageError(
            "--good and --bad share no history. If this clone is shallow, run `git fetch --unshallow`."
        )
    subjects = _subjects(checkouts, f"{old}..{new}") | _subjects(checkouts, "--no-walk", old, *bases)
    commits = [good, *(commit for commit in subjects if commit not in (good, bad)), bad]
    answer = Bisection(None, "fixed" if is_fix else "broke", subjects=subjects)
    question.search(
        list(map(Release, commits)),
        lambda commit: checkouts.setup_at(question.start, commit, question.test),
        answer,
        _GitBisection(checkouts, commits, is_fix=is_fix),
    )
    if checkouts.with_todays_test & {*answer.probes, *answer.ratios}:
        answer.remarks.append("Commits that lack the test were given its file from the working tree.")
    return answer


def _subjects(checkouts: Checkouts, *revisions: str) -> dict[str, str]:
    listing = checkouts.ask("log", "--no-show-signature", "-z", "--format=%H %s", *revisions, "--") or ""
    return dict(entry.partition(" ")[::2] for entry in listing.split("\0") if entry)


class _GitBisection:
    """Narrows a list of commits, from the passing end to the failing one, with `git bisect` in a clone."""

    def __init__(self, checkouts: Checkouts, commits: Sequence[str], *, is_fix: bool) -> None:
        self._checkouts, self._commits, self._is_fix = checkouts, commits, is_fix

    def __call__(self, fails: Callable[[int], bool | None]) -> tuple[int, int, bool]:
        commits, clone = self._commits, self._checkouts.clone()
        old, new = (commits[-1], commits[0]) if self._is_fix else (commits[0], commits[-1])
        olds, tried = [old], {old, new}
        git(clone, "bisect", "start", "--no-checkout", new, old, "--")
        while (commit := git(clone, "rev-parse", "BISECT_HEAD")) in commits and commit not in tried:
            assert commit
            tried.add(commit)
            has_failed = fails(commits.index(commit))
            word = "skip" if has_failed is None else "bad" if has_failed != self._is_fix else "good"
            if word == "bad" and git(clone, "merge-base", "--is-ancestor", commit, old) is not None:
                raise NoBoundaryError("base")
            if word == "good":
                olds.append(commit)
            new = commit if word == "bad" else new
            git(clone, "bisect", word, commit)
        suspects = (git(clone, "rev-list", new, "--not", *olds, "--") or "").split()
        parents = (git(clone, "rev-parse", f"{new}^@") or "").split()
        ancestors = (git(clone, "rev-list", new, "--not", f"{old}^@", "--") or "").split()
        before = next((commit for commit in (*parents, *ancestors) if commit in olds), old)
        ends = commits.index(before), commits.index(new)
        passing, failing = ends[::-1] if self._is_fix else ends
        return passing, failing, suspects == [new]
