"""Lines up the records of a suite in a cell over the runs, and reads each test's history from them."""

import functools
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from benchgrid.history.index import History, PastRun
from benchgrid.history.records import ABSENT, NO_MARGIN, OUTCOMES, SuiteRecord
from benchgrid.history.states import Judgement, Occasion, judge
from benchgrid.probe.protocol.execution import FAILING, Outcome
from benchgrid.probe.protocol.ids import START_UP, file_of, is_beneath, is_phase, is_test
from benchgrid.results.model import LETTERS, TestKey

FAILING_LETTERS = frozenset(LETTERS[outcome] for outcome in FAILING)


class Entry(NamedTuple):
    run: PastRun
    record: SuiteRecord
    is_replaced: bool = False


class Timeline:
    """The records of one suite in one cell, oldest first. A stand-in or a `--with` has a timeline of its own."""

    def __init__(self, entries: Sequence[Entry], numbers: Mapping[str, int], runs: Sequence[PastRun]) -> None:
        self.entries, self.numbers = entries, numbers
        self.last = entries[-1].record
        self.label, self.suite = self.last.label, self.last.suite
        self._letters = "".join(entry.record.letters.ljust(len(numbers), ABSENT) for entry in entries)
        self._occasions = _occasions(entries)
        self._judge: Callable[[str], Judgement | None] = functools.cache(
            lambda letters: judge(letters, self._occasions)
        )
        self._margins_at = functools.cache(lambda at: entries[at].record.margins())
        whole = [at for at, entry in enumerate(entries) if entry.record.is_whole and not entry.is_replaced]
        self._last_whole = max(whole, default=-1)
        later_runs = runs[runs.index(entries[-1].run) + 1 :]
        self._has_ended = any(_leaves_out(run, self.last) for run in later_runs)

    def history_of(self, id: str) -> "TestHistory | None":
        """Returns a test's history here, or None if no run has a result of it."""
        letters = self._letters[self.numbers[id] :: len(self.numbers)]
        if letters.isspace():
            return None
        if not is_test(id) and not FAILING_LETTERS.isdisjoint(letters):
            letters = "".join(self._with_implied_passes(id, letters))
        judgement = self._judge(letters)
        is_current = judgement is not None and judgement.latest >= self._last_whole and not self._has_ended
        return TestHistory(TestKey(self.suite, id), self, letters, judgement, is_current)

    def margins_of(self, id: str) -> Sequence[float]:
        """Returns a test's margin in each entry, with NO_MARGIN where it has none."""
        return self._margins[self.numbers[id] :: len(self.numbers)]

    def margin_at(self, at: int, id: str) -> float:
        """Returns a test's margin in one entry, without unpacking the others."""
        margins, number = self._margins_at(at), self.numbers[id]
        return margins[number] if number < len(margins) else NO_MARGIN

    @functools.cached_property
    def has_margins(self) -> bool:
        return any(entry.record.packed_margins for entry in self.entries)

    @functools.cached_property
    def _margins(self) -> "array[float]":
        table = array("f")
        for margins in (entry.record.margins() for entry in self.entries):
            table += margins + array("f", [NO_MARGIN]) * (len(self.numbers) - len(margins))
        return table

    @functools.cached_property
    def _numbers_by_file(self) -> Mapping[str, Sequence[int]]:
        found: dict[str, list[int]] = defaultdict(list)
        for id in filter(is_test, self.numbers):
            found[file_of(id)].append(self.numbers[id])
        return found

    def _with_implied_passes(self, id: str, letters: str) -> Iterator[str]:
        """Yields the letters of an import or a phase, which has a result only when it fails.

        An import passed wherever tests were collected from it. The end of a session is judged only after a
        whole suite, since a part of it may not reach the fault.
        """
        files = [file for file in self._numbers_by_file if is_phase(id) or is_beneath(file, id)]
        beneath = [number for file in files for number in self._numbers_by_file[file]]
        for at, letter in enumerate(letters):
            can_tell = self.entries[at].record.is_whole or id == START_UP or not is_phase(id)
            row = at * len(self.numbers)
            has_passed = can_tell and any(self._letters[row + number] != ABSENT for number in beneath)
            yield LETTERS[Outcome.PASSED] if letter == ABSENT and has_passed else letter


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
    """False if a later run, which would have run it, did not: it is now gone, skipped or not collected."""

    def entry(self, at: int) -> Entry:
        return self.timeline.entries[at]

    def outcomes(self) -> dict[PastRun, Outcome]:
        """Returns its outcome in each run that has one."""
        return {
            entry.run: OUTCOMES[letter]
            for entry, letter in zip(self.timeline.entries, self.letters, strict=True)
            if letter != ABSENT and not entry.is_replaced
        }

    def margins(self) -> list[tuple[int, float]]:
        """Returns its finite margins, each with the position of its entry."""
        margins = self.timeline.margins_of(self.test.id) if self.timeline.has_margins else ()
        return [
            (at, margin)
            for at, margin in enumerate(margins)
            if 0 <= margin < float("inf") and not self.entry(at).is_replaced
        ]

    @property
    def latest_margin(self) -> float | None:
        """Its margin when it last ran, if it had a finite one."""
        if not (self.judgement and self.timeline.has_margins):
            return None
        margin = self.timeline.margin_at(self.judgement.latest, self.test.id)
        return margin if 0 <= margin < float("inf") else None

    @property
    def has_failed(self) -> bool:
        return not FAILING_LETTERS.isdisjoint(self.letters)

    @property
    def headlines(self) -> list[str]:
        """The first line of each of its failures, oldest first."""
        found = (entry.record.headlines.get(self.test.id) for entry in self.timeline.entries)
        return list(filter(None, found))

    @property
    def headline(self) -> str:
        return next(reversed(self.headlines), "")


def entries_by_timeline(history: History) -> dict[tuple[str, str], list[Entry]]:
    """Returns the entries of each timeline, by its label and its suite."""
    found = defaultdict(list)
    for run in history.runs:
        for records, is_replaced in ((run.record.replaced, True), (run.record.suites, False)):
            for record in records:
                found[record.label, record.suite].append(Entry(run, record, is_replaced))
    return found


def timelines_of(history: History) -> list[Timeline]:
    return [
        Timeline(entries, history.numbers.of(suite), history.runs)
        for (_, suite), entries in entries_by_timeline(history).items()
    ]


def _occasions(entries: Sequence[Entry]) -> list[Occasion]:
    """Numbers the entries' conditions. Those with unknown sources are like no others."""
    first_with: dict[object, int] = {}
    return [
        Occasion(
            first_with.setdefault(record.conditions, at) if record.conditions.sources else at,
            is_replaced,
            record.is_whole,
        )
        for at, (_, record, is_replaced) in enumerate(entries)
    ]


def _leaves_out(run: PastRun, earlier: SuiteRecord) -> bool:
    """Checks whether a run shows that a cell or a suite is gone, or takes over from a stand-in or a `--with`."""
    cells, suites = run.record.all_cells, run.record.all_suites.get(earlier.cell)
    if cells is not None and earlier.cell not in cells:
        return True
    return suites is not None and (bool(earlier.variant) or earlier.suite not in suites)
