"""Says what changed in a cell between two runs: commits, packages, the machine and the settings."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from benchgrid.findings.compare import version_changes
from benchgrid.findings.words import abridged, plural
from benchgrid.history.records import SuiteRecord

_MOST_COMMITS = 5
_MOST_PACKAGES = 8
NOTHING = "Nothing changed that benchgrid records."


class Commit(NamedTuple):
    hash: str
    subject: str


CommitLog = Callable[[str, str], Sequence[Commit]]
"""Returns the commits that the second commit has and the first has not, newest first, as far as git knows."""


@dataclass(frozen=True)
class Changes:
    """Each pair holds the old value and the new."""

    commits: tuple[str, str] | None
    sources: bool
    is_uncommitted: bool
    """Whether either run had changes that were not committed."""
    packages: Mapping[str, tuple[str | None, str | None]]
    lock: bool
    machine: tuple[str, str] | None
    engine: tuple[str | None, str | None] | None
    settings: bool
    arguments: tuple[str, str] | None
    passed: Sequence[str]
    """The variables of `pass_env` whose values differ."""

    @classmethod
    def between(cls, old: SuiteRecord, new: SuiteRecord) -> Self:
        before, after = old.conditions, new.conditions
        return cls(
            commits=(old.commit, new.commit)
            if old.commit and new.commit and old.commit != new.commit
            else None,
            sources=before.sources != after.sources,
            is_uncommitted=old.is_dirty or new.is_dirty,
            packages=version_changes(before.versions_by_name(), after.versions_by_name()),
            lock=before.lock != after.lock,
            machine=(before.machine, after.machine) if before.machine != after.machine else None,
            engine=(before.engine, after.engine) if before.engine != after.engine else None,
            settings=before.settings != after.settings,
            arguments=(before.arguments, after.arguments) if before.arguments != after.arguments else None,
            passed=_passed_changes(before.passed, after.passed),
        )

    def sentences(self, log: CommitLog) -> Iterator[str]:
        """Yields a sentence for each kind of change."""
        if self.commits:
            yield _commits(*self.commits, log)
        if self.sources and self.is_uncommitted:
            yield "The sources changed, and not all changes were committed."
        elif self.sources and not self.commits:
            yield "The sources changed."
        if self.packages:
            moves = [f"{name} {_move(pair, 'absent')}" for name, pair in self.packages.items()]
            yield f"Packages changed: {abridged(moves, _MOST_PACKAGES)}."
        elif self.lock:
            yield "The lock changed, though no observed version did."
        if self.machine:
            yield f"The machine changed: {_move(self.machine, 'unknown')}."
        if self.engine:
            yield f"The engine changed: {_move(self.engine, 'unknown')}."
        if self.settings:
            yield "The cell's settings changed."
        if self.passed:
            yield f"The recorded values of `pass_env` changed: {', '.join(self.passed)}."
        if self.arguments:
            yield f"The arguments for pytest changed: {_move(self.arguments, 'none')}."


def short(commit: str) -> str:
    return commit[:10]


def _passed_changes(before: str, after: str) -> list[str]:
    differing = set(before.split()) ^ set(after.split())
    return sorted({mark.partition("=")[0] for mark in differing})


def _commits(old: str, new: str, log: CommitLog) -> str:
    commits = log(old, new)
    named = [f'{short(commit.hash)} "{commit.subject[:100]}"' for commit in commits]
    if not commits:
        return f"The commit changed: {short(old)} -> {short(new)}."
    return f"{plural(len(commits), 'commit')} came in: {abridged(named, _MOST_COMMITS)}."


def _move(pair: tuple[str | None, str | None], nothing: str) -> str:
    return f"{pair[0] or nothing} -> {pair[1] or nothing}"
