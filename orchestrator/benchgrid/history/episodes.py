"""Groups the tests that came into the same state at the same moment, and describes that moment."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from benchgrid.findings.words import abridged
from benchgrid.history.changes import NOTHING, Changes, CommitLog, short
from benchgrid.history.states import Judgement, State
from benchgrid.history.timelines import Entry, TestHistory
from benchgrid.probe.protocol.execution import Outcome
from benchgrid.probe.protocol.ids import is_test
from benchgrid.results.model import LETTERS

_MOST_CHANGES = 8


@dataclass(frozen=True)
class Episode:
    """Tests in cells that share a state, the run since which they have it, and the run before that."""

    members: Sequence[TestHistory]

    @property
    def _judgement(self) -> Judgement:
        assert self.members[0].judgement
        return self.members[0].judgement

    @property
    def state(self) -> State:
        return self._judgement.state

    @property
    def since(self) -> Entry:
        return self.members[0].entry(self._judgement.since)

    @property
    def before(self) -> Entry | None:
        at = self._judgement.before
        return None if at is None else self.members[0].entry(at)

    @property
    def is_allowed(self) -> bool:
        return _is_allowed(self.members[0])

    @property
    def is_current(self) -> bool:
        return self.members[0].is_current

    @property
    def title(self) -> str:
        if _fails_as_expected(self.members[0]):
            start = "Failing as expected since"
        else:
            word = "in" if self.state in (State.NEW, State.FIXED) else "since"
            start = f"{self.state.capitalize()} {word}"
        marks = ["allowed" if self.is_allowed else "", "" if self.is_current else "no longer run"]
        return f"{start} {run_and_commit(self.since)}" + "".join(f" ({mark})" for mark in marks if mark)

    @property
    def evidence(self) -> str:
        """A sentence on the earlier result that the state rests on."""
        if flake := self._judgement.flake:
            passed, failed = (self.members[0].entry(at).run for at in flake)
            start = "Failed" if passed is failed else f"Failed in {failed.name}"
            return f"{start} and passed in {passed.name}, with the same sources, lock, settings and machine."
        if not self.before:
            is_added = self.state is State.NEW
            return "It had not run before." if is_added else "There is no result before that run."
        outcome = self.members[0].outcomes()[self.before.run]
        verb = {Outcome.PASSED: "passed", Outcome.XPASSED: "passed", Outcome.XFAILED: "failed as expected"}
        return f"Last {verb.get(outcome, 'failed')} in {run_and_commit(self.before)}."

    def changes(self, log: CommitLog) -> list[str]:
        """Returns sentences on what changed from the run before. One that not all cells share names its own."""
        if not self.before:
            return []
        by_cell = {member.timeline.label: member for member in self.members}
        cells_of: dict[str, list[str]] = defaultdict(list)
        for label, member in by_cell.items():
            changes = changes_of(member)
            for sentence in list(changes.sentences(log) if changes else ()) or [NOTHING]:
                cells_of[sentence].append(label)
        sentences = [
            sentence if len(cells) == len(by_cell) else f"{sentence[:-1]} (in {abridged(cells)})."
            for sentence, cells in cells_of.items()
        ]
        if len(sentences) > _MOST_CHANGES:
            return [*sentences[:_MOST_CHANGES], "Other cells have further changes."]
        return sentences

    def bisect_arguments(self, log: CommitLog) -> list[str]:
        """Returns the arguments with which `bisect` finds the commit, if it began to fail when several came in."""
        first = self.members[0]
        changes = changes_of(first) if self.state in (State.NEW, State.FAILING) else None
        if not (changes and changes.commits and is_test(first.test.id)) or changes.is_uncommitted:
            return []
        if self.since.record.variant or len(log(*changes.commits)) < 2:
            return []
        good, bad = map(short, changes.commits)
        return [first.test.id, "--good", good, "--bad", bad, "--cell", self.since.record.cell]


def episodes_of(histories: Iterable[TestHistory]) -> list[Episode]:
    """Groups the histories that have a state. The most urgent state comes first, and within it the latest."""
    groups: dict[tuple[object, ...], list[TestHistory]] = defaultdict(list)
    for history in histories:
        if judgement := history.judgement:
            moments = judgement.since, judgement.before, *(judgement.flake or ())
            runs = [None if at is None else history.entry(at).run for at in moments]
            marks = history.is_current, _is_allowed(history), _fails_as_expected(history)
            groups[judgement.state, *marks, *runs].append(history)
    return sorted(map(Episode, groups.values()), key=_urgency)


def changes_of(history: TestHistory) -> Changes | None:
    """Returns what changed when a test came into its state, if it had run before."""
    if not history.judgement or history.judgement.before is None:
        return None
    old, new = history.entry(history.judgement.before), history.entry(history.judgement.since)
    return Changes.between(old.record, new.record)


def run_and_commit(entry: Entry) -> str:
    record = entry.record
    commit = (
        f", at {short(record.commit)}{' with changes' if record.is_dirty else ''}" if record.commit else ""
    )
    return f"{entry.run.name}{commit}"


def _is_allowed(history: TestHistory) -> bool:
    return history.timeline.last.allow_failure and bool(
        history.judgement and history.judgement.state not in (State.FIXED, State.PASSING)
    )


def _fails_as_expected(history: TestHistory) -> bool:
    judgement = history.judgement
    if not judgement or judgement.state is not State.PASSING:
        return False
    return history.letters[judgement.latest] == LETTERS[Outcome.XFAILED]


def _urgency(episode: Episode) -> tuple[object, ...]:
    is_well = episode.state in (State.FIXED, State.PASSING)
    rank = list(State).index(episode.state)
    return not episode.is_current, is_well, episode.is_allowed, rank, -episode.since.run.created.timestamp()
