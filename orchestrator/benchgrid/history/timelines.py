"""Lines up the records of a suite in a cell over the runs, and reads each test's history from them."""

import functools
import math
from array import array
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from benchgrid.history.index import History, PastRun
from benchgrid.history.records import ABSENT, NO_MARGIN, OUTCOMES, Conditions, SuiteRecord
from benchgrid.history.states import FAILING_LETTERS, Judgement, Occasion, State, judge
from benchgrid.probe.protocol.execution import Outcome
from benchgrid.probe.protocol.ids import START_UP, file_of, is_beneath, is_phase, is_test
from benchgrid.results.model import LETTERS, TestKey


class TimelineEntry(NamedTuple):
    """One record of a timeline, with the run that it is from."""

    run: PastRun
    record: SuiteRecord
    is_replaced: bool = False


class Timeline:
    """The records of one suite in one cell, oldest first. A stand-in or a `--with` has a timeline of its own.

    The letters and the margins are each held as one flat table, with a row for each entry and a column for each
    test. A slice with a step then reads all of one test's values at once.
    """

    def __init__(
        self, entries: Sequence[TimelineEntry], numbers: Mapping[str, int], runs: Sequence[PastRun]
    ) -> None:
        self.entries = entries
        self.numbers = numbers
        self.last = entries[-1].record
        self.label = self.last.label
        self.suite = self.last.suite
        self._letters = "".join(entry.record.letters.ljust(len(numbers), ABSENT) for entry in entries)
        self._occasions = _occasions(entries)
        self._judgements: dict[str, Judgement | None] = {}
        self._unpacked_margins: dict[int, Sequence[float]] = {}

        self._last_whole = -1
        for at, entry in enumerate(entries):
            if entry.record.is_whole and not entry.is_replaced:
                self._last_whole = at
        later_runs = runs[runs.index(entries[-1].run) + 1 :]
        self._has_ended = any(_ends_timeline(run, self.last) for run in later_runs)

    def history_of(self, id: str) -> "TestHistory | None":
        """Returns a test's history here, or None if no run has a result of it."""
        letters = self._letters[self.numbers[id] :: len(self.numbers)]
        if letters.isspace():
            return None
        if not is_test(id) and not FAILING_LETTERS.isdisjoint(letters):
            letters = self._with_implied_passes(id, letters)
        # Most tests have the same letters as many others.
        if letters not in self._judgements:
            self._judgements[letters] = judge(letters, self._occasions)
        judgement = self._judgements[letters]
        is_current = judgement is not None and judgement.latest >= self._last_whole and not self._has_ended
        return TestHistory(TestKey(self.suite, id), self, letters, judgement, is_current)

    def margins_of(self, id: str) -> Sequence[float]:
        """Returns a test's margin in each entry, with NO_MARGIN where it has none."""
        return self._margins[self.numbers[id] :: len(self.numbers)]

    def margin_at(self, at: int, id: str) -> float:
        """Returns a test's margin in one entry, without unpacking the other entries."""
        if at not in self._unpacked_margins:
            self._unpacked_margins[at] = self.entries[at].record.margins()
        margins, number = self._unpacked_margins[at], self.numbers[id]
        return margins[number] if number < len(margins) else NO_MARGIN

    @functools.cached_property
    def has_margins(self) -> bool:
        return any(entry.record.packed_margins for entry in self.entries)

    @functools.cached_property
    def _margins(self) -> "array[float]":
        table = array("f")
        for entry in self.entries:
            row = entry.record.margins()
            table += row + array("f", [NO_MARGIN]) * (len(self.numbers) - len(row))
        return table

    @functools.cached_property
    def _numbers_by_file(self) -> Mapping[str, Sequence[int]]:
        by_file: dict[str, list[int]] = defaultdict(list)
        for id, number in self.numbers.items():
            if is_test(id):
                by_file[file_of(id)].append(number)
        return by_file

    def _with_implied_passes(self, id: str, letters: str) -> str:
        """Fills in the passes of an import or a phase, which has a result only when it fails.

        An import passed wherever tests were collected from it. The end of a session is judged only after a
        whole suite, since a part of it may not reach the fault.
        """
        tests_beneath: list[int] = []
        for file, numbers in self._numbers_by_file.items():
            if is_phase(id) or is_beneath(file, id):
                tests_beneath += numbers
        needs_whole_suite = is_phase(id) and id != START_UP

        filled = list(letters)
        for at, entry in enumerate(self.entries):
            if letters[at] != ABSENT or (needs_whole_suite and not entry.record.is_whole):
                continue
            row = at * len(self.numbers)
            if any(self._letters[row + number] != ABSENT for number in tests_beneath):
                filled[at] = LETTERS[Outcome.PASSED]
        return "".join(filled)


@dataclass(slots=True, eq=False)
class TestHistory:
    """One test in one cell, over the runs."""

    test: TestKey
    timeline: Timeline
    letters: str
    """Its outcome in each of the timeline's entries."""
    judgement: Judgement | None
    """None if it was only ever skipped or not run."""
    is_current: bool
    """False if a later run, which would have run it, did not: it is gone, skipped or not collected."""

    @property
    def state(self) -> State | None:
        return self.judgement.state if self.judgement else None

    @property
    def has_failed(self) -> bool:
        return not FAILING_LETTERS.isdisjoint(self.letters)

    def entry(self, at: int) -> TimelineEntry:
        return self.timeline.entries[at]

    def outcomes(self) -> dict[PastRun, Outcome]:
        """Returns its outcome in each run that has one."""
        outcomes = {}
        for entry, letter in zip(self.timeline.entries, self.letters, strict=True):
            if letter != ABSENT and not entry.is_replaced:
                outcomes[entry.run] = OUTCOMES[letter]
        return outcomes

    def outcomes_in(self, runs: Sequence[PastRun]) -> tuple[Outcome | None, ...]:
        """Returns its outcome in each of some runs, with None where it has none."""
        return tuple(map(self.outcomes().get, runs))

    def margins(self) -> list[tuple[int, float]]:
        """Returns its finite margins, each with the position of its entry."""
        if not self.timeline.has_margins:
            return []
        margins = []
        for at, margin in enumerate(self.timeline.margins_of(self.test.id)):
            if 0 <= margin < math.inf and not self.entry(at).is_replaced:
                margins.append((at, margin))
        return margins

    @property
    def latest_margin(self) -> float | None:
        """Its margin when it last ran, if it had a finite one."""
        if not (self.judgement and self.timeline.has_margins):
            return None
        margin = self.timeline.margin_at(self.judgement.latest, self.test.id)
        return margin if 0 <= margin < math.inf else None

    @property
    def headlines(self) -> list[str]:
        """The first line of each of its failures, oldest first."""
        headlines = []
        for entry in self.timeline.entries:
            headline = entry.record.headlines.get(self.test.id)
            if headline:
                headlines.append(headline)
        return headlines

    @property
    def headline(self) -> str:
        """The first line of its latest failure, if it has had one."""
        headlines = self.headlines
        return headlines[-1] if headlines else ""


def timelines_of(history: History) -> list[Timeline]:
    timelines = []
    for (_, suite), entries in entries_by_timeline(history).items():
        timelines.append(Timeline(entries, history.numbers.of(suite), history.runs))
    return timelines


def entries_by_timeline(history: History) -> dict[tuple[str, str], list[TimelineEntry]]:
    """Returns the entries of each timeline, by its label and its suite."""
    entries = defaultdict(list)
    for run in history.runs:
        for record in run.record.replaced:
            entries[record.label, record.suite].append(TimelineEntry(run, record, is_replaced=True))
        for record in run.record.suites:
            entries[record.label, record.suite].append(TimelineEntry(run, record))
    return entries


def _occasions(entries: Sequence[TimelineEntry]) -> list[Occasion]:
    """Returns an occasion for each entry. Its conditions are the position of the first entry that had them."""
    first_with: dict[Conditions, int] = {}
    occasions = []
    for at, (_, record, is_replaced) in enumerate(entries):
        first = at
        if record.conditions.sources:  # With unknown sources, an entry is like no other.
            first = first_with.setdefault(record.conditions, at)
        occasions.append(Occasion(first, is_replaced, record.is_whole))
    return occasions


def _ends_timeline(run: PastRun, last: SuiteRecord) -> bool:
    """Checks whether a later run shows that a cell or a suite is gone, or takes over from a stand-in or a `--with`."""
    cells = run.record.all_cells
    if cells is not None and last.cell not in cells:
        return True
    suites = run.record.all_suites.get(last.cell)
    return suites is not None and (bool(last.variant) or last.suite not in suites)
