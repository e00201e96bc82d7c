"""Tells the new failures of a grid from the known ones, by the runs before it."""

from collections.abc import Iterator, Sequence

from benchgrid.findings.finding import Age
from benchgrid.findings.words import abridged, plural
from benchgrid.history.changes import CommitLog
from benchgrid.history.episodes import Episode, episodes_of, run_and_commit
from benchgrid.history.index import History, PastRun
from benchgrid.history.records import RunRecord, condense_cell
from benchgrid.history.states import State
from benchgrid.history.timelines import Entry, TestHistory, Timeline, entries_by_timeline
from benchgrid.probe.protocol.execution import FAILING
from benchgrid.results.model import CellResult, Grid, TestKey, shape_of

_THIS_RUN = "this run"
_MOST_EPISODES = 3


class FailureAges:
    """The history of each failure in a grid, with the grid as its latest run."""

    def __init__(self, grid: Grid, earlier: History, log: CommitLog) -> None:
        self.unread = earlier.unread
        self._histories: dict[tuple[str, TestKey], TestHistory] = {}
        self._log = log
        now = PastRun("", _THIS_RUN, grid.manifests[-1].created, RunRecord())
        entries, numbers = entries_by_timeline(earlier), earlier.numbers
        numbers.add(grid.ids)
        for cell in (cell for cell in grid.cells if cell.failing):
            timelines = {
                record.suite: Timeline(
                    [*entries.get((record.label, record.suite), ()), Entry(now, record)],
                    numbers.of(record.suite),
                    [now],
                )
                for record in condense_cell(cell, numbers)
            }
            for test in cell.where(FAILING):
                if history := timelines[test.suite].history_of(test.id):
                    self._histories[cell.label, test] = history

    def of(self, cell: CellResult, test: TestKey) -> Age:
        return _age(self._histories[cell.label, test])

    def counts(self, cells: Sequence[CellResult]) -> dict[Age, int]:
        """Returns how many of some cells' failures are of each age that occurs."""
        labels = {cell.label for cell in cells}
        ages = [_age(history) for (label, _), history in self._histories.items() if label in labels]
        return {age: ages.count(age) for age in Age if age in ages}

    def remarks(self, failures: Sequence[tuple[CellResult, TestKey]]) -> list[str]:
        """Returns sentences on when some failures began, and on what changed then."""
        episodes = episodes_of(self._histories[cell.label, test] for cell, test in failures)
        episodes.sort(key=lambda episode: (episode.is_allowed, _age(episode.members[0]).rank))
        remarks: list[str] = []
        for episode in episodes[:_MOST_EPISODES]:
            first, *changes = self._sentences(episode)
            if len(episodes) > 1:
                cells = list(dict.fromkeys(member.timeline.label for member in episode.members))
                tests = plural(len({member.test for member in episode.members}), "test")
                first = f"{tests} in {abridged(cells)}: {first}"
            # What changed is given once, for the most urgent.
            remarks += [first, *changes] if not remarks else [first]
        return remarks

    def _sentences(self, episode: Episode) -> Iterator[str]:
        age = _age(episode.members[0])
        if age is Age.FIRST:
            alike = f" like this one ({variant})" if (variant := episode.since.record.variant) else ""
            yield f"No earlier run{alike}{' that was read' if self.unread else ''} has a result."
        elif age is Age.KNOWN:
            since = "since at least" if self.unread and not episode.before else "since"
            yield f"Failing {since} {run_and_commit(episode.since)}."
            if other := next(filter(None, map(_other_message, episode.members)), None):
                yield f"Its last failure had another message: {other}"
        else:
            yield f"{age.capitalize()}. {episode.evidence}"
        if age is Age.NEW:
            yield from episode.changes(self._log)


def _other_message(history: TestHistory) -> str | None:
    """Returns the first line of the failure before the latest, if the two differ in more than their numbers."""
    *_, earlier, latest = ["", "", *history.headlines]
    return earlier if shape_of(earlier) != shape_of(latest) else None


def _age(history: TestHistory) -> Age:
    assert history.judgement
    state, since, _, latest, _ = history.judgement
    if state is State.FAILING:
        return Age.FIRST if since == latest else Age.KNOWN
    return Age.FLAKY if state is State.FLAKY else Age.NEW
