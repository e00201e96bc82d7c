"""Groups the tests that came into the same state at the same moment, and describes that moment."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from benchgrid.findings.words import abridged
from benchgrid.history.changes import NOTHING, CommitLog, RunChanges, short
from benchgrid.history.states import State
from benchgrid.history.timelines import TestHistory, TimelineEntry
from benchgrid.probe.protocol.execution import Outcome
from benchgrid.probe.protocol.ids import is_test
from benchgrid.results.model import LETTERS

_MOST_CHANGES = 8
_VERBS = {Outcome.PASSED: "passed", Outcome.XPASSED: "passed", Outcome.XFAILED: "failed as expected"}


class Episode:
    """Tests in cells that share a state, the run since which they have had it, and the run before that."""

    def __init__(self, members: Sequence[TestHistory]) -> None:
        self.members = members
        self._first = first = members[0]  # It stands for all, in what they share.
        assert first.judgement
        self.state, since, before, _, self._flake = first.judgement
        self.since = first.entry(since)
        self.before = None if before is None else first.entry(before)
        self.is_allowed = _is_allowed(first)
        self.is_current = first.is_current

    @property
    def title(self) -> str:
        if _fails_as_expected(self._first):
            title = "Failing as expected since"
        elif self.state in (State.NEW, State.FIXED):
            title = f"{self.state.capitalize()} in"
        else:
            title = f"{self.state.capitalize()} since"
        title += f" {run_and_commit(self.since)}"
        if self.is_allowed:
            title += " (allowed)"
        if not self.is_current:
            title += " (no longer run)"
        return title

    @property
    def evidence(self) -> str:
        """A sentence on the earlier result that the state rests on."""
        if self._flake:
            passed, failed = self._first.entry(self._flake.passed), self._first.entry(self._flake.failed)
            start = "Failed" if passed.run is failed.run else f"Failed in {failed.run.name}"
            start += f" and passed in {passed.run.name}, with the same sources"
            if passed.record.order != failed.record.order:
                return f"{start}, lock and settings. But other tests ran, or in another order."
            if passed.record.was_busy != failed.record.was_busy:
                return f"{start}, lock and settings. But the CPU was busy in only one of the two."
            return f"{start}, lock, settings and machine."
        if self.before:
            outcome = self._first.outcomes()[self.before.run]
            return f"Last {_VERBS.get(outcome, 'failed')} in {run_and_commit(self.before)}."
        if self.state is State.NEW:
            return "It had not run before."
        return "There is no result before that run."

    def changes(self, log: CommitLog) -> list[str]:
        """Returns sentences on what changed from the run before. One that holds for only some cells names them."""
        if not self.before:
            return []
        one_in_each_cell = {member.timeline.label: member for member in self.members}
        cells_by_sentence = defaultdict(list)
        for cell, member in one_in_each_cell.items():
            changes = changes_of(member)
            assert changes
            for sentence in list(changes.sentences(log)) or [NOTHING]:
                cells_by_sentence[sentence].append(cell)

        sentences = []
        for sentence, cells in cells_by_sentence.items():
            if len(cells) == len(one_in_each_cell):
                sentences.append(sentence)
            else:
                sentences.append(f"{sentence.removesuffix('.')} (in {abridged(cells)}).")
        if len(sentences) > _MOST_CHANGES:
            sentences[_MOST_CHANGES:] = ["Other cells have further changes."]
        return sentences

    def bisect_arguments(self, log: CommitLog) -> list[str]:
        """Returns the arguments with which `bisect` finds the commit, if it began to fail when several came in."""
        test, record = self._first.test.id, self.since.record
        if self.state not in (State.NEW, State.FAILING) or not is_test(test) or record.variant:
            return []
        changes = changes_of(self._first)
        if not changes or not changes.commits or changes.is_uncommitted:
            return []
        good, bad = changes.commits
        if len(log(good, bad)) < 2:
            return []
        return [test, "--good", short(good), "--bad", short(bad), "--cell", record.cell]


def episodes_of(histories: Iterable[TestHistory]) -> list[Episode]:
    """Groups the histories that have a state. The most urgent state comes first, and within it the latest."""
    groups = defaultdict(list)
    for history in histories:
        if history.judgement:
            groups[_what_an_episode_shares(history)].append(history)
    episodes = [Episode(members) for members in groups.values()]
    return sorted(episodes, key=_urgency)


def changes_of(history: TestHistory) -> RunChanges | None:
    """Returns what changed when a test came into its state, if it had run before."""
    if not history.judgement or history.judgement.before is None:
        return None
    old, new = history.entry(history.judgement.before), history.entry(history.judgement.since)
    return RunChanges.between(old.record, new.record)


def run_and_commit(entry: TimelineEntry) -> str:
    """Names an entry's run, with its commit if that is known."""
    text = entry.run.name
    if entry.record.commit:
        text += f", at {short(entry.record.commit)}"
        if entry.record.is_dirty:
            text += " with changes"
    return text


def _what_an_episode_shares(history: TestHistory) -> tuple[object, ...]:
    assert history.judgement
    state, since, before, _, flake = history.judgement
    # Positions differ from one timeline to another, so the runs at them are compared.
    positions = [since]
    if flake:
        positions += flake
    elif before is not None:
        positions.append(before)
    runs = tuple(history.entry(at).run for at in positions)
    return state, runs, history.is_current, _is_allowed(history), _fails_as_expected(history)


def _is_allowed(history: TestHistory) -> bool:
    """Checks whether a test fails, or is flaky, in a cell with `allow_failure`."""
    state = history.state
    return history.timeline.last.allow_failure and state is not None and not state.is_healthy


def _fails_as_expected(history: TestHistory) -> bool:
    judgement = history.judgement
    if not judgement or judgement.state is not State.PASSING:
        return False
    return history.letters[judgement.latest] == LETTERS[Outcome.XFAILED]


def _urgency(episode: Episode) -> tuple[object, ...]:
    rank = list(State).index(episode.state)
    latest_first = -episode.since.run.created.timestamp()
    return not episode.is_current, episode.state.is_healthy, episode.is_allowed, rank, latest_first
