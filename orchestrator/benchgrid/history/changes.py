"""Says what changed in a cell between two runs: commits, packages, the machine and the settings."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self
from urllib.parse import parse_qsl

from benchgrid.factors.kinds.machine import passed_values
from benchgrid.factors.setup import difference
from benchgrid.findings.words import abridged, plural
from benchgrid.history.records import SuiteRecord

_Move = tuple[str | None, str | None]
_MOST_COMMITS = 5
_MOST_PACKAGES = 8
NOTHING = "Nothing changed that benchgrid records."


class Commit(NamedTuple):
    hash: str
    subject: str


CommitLog = Callable[[str, str], Sequence[Commit]]
"""Returns the commits that the second commit has and the first has not, newest first, as far as git knows."""


@dataclass(frozen=True)
class RunChanges:
    """What differs between two runs of a suite. Each pair holds the old value and the new."""

    commits: tuple[str, str] | None
    sources: bool
    is_uncommitted: bool
    """Whether either run had changes that were not committed."""
    packages: Mapping[str, _Move]
    lock: bool
    machine: _Move | None
    machine_settings: Mapping[str, _Move]
    shuffle: _Move | None
    engine: _Move | None
    settings: bool
    arguments: _Move | None
    passed: Sequence[str]
    """The variables of `pass_env` whose values differ."""

    @classmethod
    def between(cls, old: SuiteRecord, new: SuiteRecord) -> Self:
        before, after = old.conditions, new.conditions
        changed = difference(before._asdict(), after._asdict())
        passed = difference(passed_values(before.passed), passed_values(after.passed))
        commits = None
        if old.commit and new.commit and old.commit != new.commit:
            commits = old.commit, new.commit
        return cls(
            commits=commits,
            sources="sources" in changed,
            is_uncommitted=old.is_dirty or new.is_dirty,
            packages=dict(sorted(difference(before.versions_by_name(), after.versions_by_name()).items())),
            lock="lock" in changed,
            machine=changed.get("machine"),
            machine_settings=_differing(before.machine_settings, after.machine_settings),
            shuffle=None
            if before.shuffle == after.shuffle
            else (_order(before.shuffle), _order(after.shuffle)),
            engine=changed.get("engine"),
            settings="settings" in changed,
            arguments=changed.get("arguments"),
            passed=sorted(factor.item for factor in passed),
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
        if self.machine_settings:
            moves = [f"{name} {_move(pair, 'unset')}" for name, pair in self.machine_settings.items()]
            yield f"The machine's settings changed: {abridged(moves, _MOST_PACKAGES)}."
        if self.shuffle:
            yield f"The order of the tests changed: {_move(self.shuffle, 'as collected')}."
        if self.engine:
            yield f"The engine changed: {_move(self.engine, 'unknown')}."
        if self.settings:
            yield "The cell's settings changed."
        if self.passed:
            yield f"The recorded values of `pass_env` changed: {', '.join(self.passed)}."
        if self.arguments:
            yield f"The arguments for pytest changed: {_move(self.arguments, 'none')}."


def _differing(old: str, new: str) -> dict[str, _Move]:
    """Returns the settings that differ between two query strings. A run that recorded none differs in none."""
    if not (old and new):
        return {}
    moves = difference(dict(parse_qsl(old)), dict(parse_qsl(new)))
    # There may be dozens of variables, which must not push a setting out of view.
    return dict(sorted(moves.items(), key=lambda move: move[0].startswith("$")))


def _order(shuffle: int | None) -> str | None:
    return None if shuffle is None else f"shuffled with seed {shuffle}"


def short(commit: str) -> str:
    return commit[:10]


def _commits(old: str, new: str, log: CommitLog) -> str:
    commits = log(old, new)
    named = [f'{short(commit.hash)} "{commit.subject[:100]}"' for commit in commits]
    if not commits:
        return f"The commit changed: {short(old)} -> {short(new)}."
    return f"{plural(len(commits), 'commit')} came in: {abridged(named, _MOST_COMMITS)}."


def _move(pair: _Move, nothing: str) -> str:
    return f"{pair[0] or nothing} -> {pair[1] or nothing}"
