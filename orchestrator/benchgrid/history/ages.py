"""Tells the new failures of a grid from the known ones, by the runs before it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

from benchgrid.findings.finding import Age
from benchgrid.findings.words import abridged, plural
from benchgrid.history.changes import CommitLog
from benchgrid.history.episodes import Episode, episodes_of, run_and_commit
from benchgrid.history.index import History, PastRun
from benchgrid.history.lineage import under_latest_names
from benchgrid.history.records import RunRecord, condense_grid
from benchgrid.history.states import State
from benchgrid.history.timelines import TestHistory, Timeline, TimelineEntry, entries_by_timeline
from benchgrid.probe.protocol.execution import FAILING
from benchgrid.results.model import CellResult, Grid, TestKey, shape_of

_MOST_EPISODES = 3


class FailureAges:
    """The history of each failure in a grid, with the grid as its latest run."""

    def __init__(self, grid: Grid, earlier: History, log: CommitLog) -> None:
        self.unread = earlier.unread
        self._histories = _histories_of_failures(grid, earlier)
        self._log = log

    def of(self, cell: CellResult, test: TestKey) -> Age:
        return _age(self._histories[cell.label, test])

    def counts(self, cells: Sequence[CellResult]) -> dict[Age, int]:
        """Returns how many of some cells' failures are of each age that occurs."""
        labels = {cell.label for cell in cells}
        counts: Counter[Age] = Counter()
        for (label, _), history in self._histories.items():
            if label in labels:
                counts[_age(history)] += 1
        return {age: counts[age] for age in Age if counts[age]}

    def remarks(self, failures: Sequence[tuple[CellResult, TestKey]]) -> list[str]:
        """Returns sentences on when some failures began, and on what changed then."""
        episodes = episodes_of(self._histories[cell.label, test] for cell, test in failures)
        episodes.sort(key=lambda episode: (episode.is_allowed, _age(episode.members[0]).rank))
        remarks = []
        for episode in episodes[:_MOST_EPISODES]:
            beginning = self._beginning(episode)
            if len(episodes) > 1:
                beginning = f"{_tests_and_cells(episode)}: {beginning}"
            remarks.append(beginning)
            if episode is episodes[0]:  # Details are given once, for the most urgent.
                remarks += self._details(episode)
        return remarks

    def _beginning(self, episode: Episode) -> str:
        """Says since when an episode's tests have failed."""
        age = _age(episode.members[0])
        if age is Age.FIRST:
            subject = "No earlier run"
            if episode.since.record.variant:
                subject += f" like this one ({episode.since.record.variant})"
            if self.unread:
                subject += " that was read"
            return f"{subject} has a result."
        if age is Age.KNOWN:
            since = "since at least" if self.unread and not episode.before else "since"
            return f"Failing {since} {run_and_commit(episode.since)}."
        return f"{age.capitalize()}. {episode.evidence}"

    def _details(self, episode: Episode) -> list[str]:
        """Says what changed before a new failure, or that a known one had another message last time."""
        age = _age(episode.members[0])
        if age is Age.NEW:
            return episode.changes(self._log)
        if age is Age.KNOWN:
            for member in episode.members:
                message = _other_message(member)
                if message:
                    return [f"Its last failure had another message: {message}"]
        return []


def _histories_of_failures(grid: Grid, earlier: History) -> dict[tuple[str, TestKey], TestHistory]:
    """Returns the history of each failure in a grid, by the cell's label and the test."""
    this_run = PastRun("", "this run", grid.manifests[-1].created, RunRecord())
    numbers = earlier.numbers
    numbers.add(grid.ids)
    records = condense_grid(grid, numbers)
    earlier_entries = entries_by_timeline(replace(earlier, runs=under_latest_names(earlier.runs, records)))
    own_records = iter(records)
    histories = {}
    for cell in grid.cells:
        of_cell = list(islice(own_records, len(cell.results)))
        timelines = {}
        for record in of_cell if cell.failing else ():
            entries = list(earlier_entries.get((record.label, record.suite), ()))
            entries.append(TimelineEntry(this_run, record))
            timelines[record.suite] = Timeline(entries, numbers.of(record.suite), [this_run])
        for test in cell.where(FAILING):
            history = timelines[test.suite].history_of(test.id)
            if history:
                histories[cell.label, test] = history
    return histories


def _age(history: TestHistory) -> Age:
    judgement = history.judgement
    assert judgement
    if judgement.state is State.FLAKY:
        return Age.FLAKY
    if judgement.state is not State.FAILING:
        return Age.NEW
    return Age.FIRST if judgement.since == judgement.latest else Age.KNOWN


def _tests_and_cells(episode: Episode) -> str:
    tests = {member.test for member in episode.members}
    cells = list(dict.fromkeys(member.timeline.label for member in episode.members))
    return f"{plural(len(tests), 'test')} in {abridged(cells)}"


def _other_message(history: TestHistory) -> str | None:
    """Returns the first line of the failure before the latest, if the two differ in more than their numbers."""
    headlines = history.headlines
    if len(headlines) < 2 or shape_of(headlines[-2]) == shape_of(headlines[-1]):
        return None
    return headlines[-2]
