"""Finds the margins that creep towards 1, with a test for a trend that noise seldom passes."""

import bisect
import functools
import itertools
import math
import statistics
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from benchgrid.findings.margins import NEAR
from benchgrid.history.index import PastRun
from benchgrid.history.records import OUTCOMES, SuiteRecord
from benchgrid.history.timelines import TestHistory, Timeline
from benchgrid.probe.protocol.execution import PASSING
from benchgrid.results.model import TestKey

FALSE_ALARMS = 0.01
"""The most often that a history whose margins are all noise gives any finding."""
_FEWEST_VALUES = 5
_WINDOWS = (10, 30, 100)
"""How many of the latest values are tried. A short window finds a late rise, and a long one a slow rise."""
_LEAST_SHARE_OF_ROOM = 0.2


class Reading(NamedTuple):
    run: PastRun
    margin: float


class Creep(NamedTuple):
    """A margin that has risen from one reading to another."""

    first: Reading
    last: Reading
    values: int


def find_creep(timelines: Sequence[Timeline]) -> dict[tuple[str, TestKey], Creep]:
    """Returns the creeping margins of the tests that still pass, by the cell's label and the test."""
    readings = {history: _readings(history) for history in _ever_near(timelines)}
    margins = {history: tuple(each.margin for each in readings[history]) for history in readings}
    # Each series is one more chance of a false alarm, but equal ones, as in several cells, count once.
    tried = {series for series in margins.values() if len(series) >= _FEWEST_VALUES}
    rises = {series: rising_values(series, FALSE_ALARMS / len(tried)) for series in tried}
    found = {}
    for history, own in readings.items():
        if (count := rises.get(margins[history])) and _still_passes(history):
            found[history.timeline.label, history.test] = Creep(own[-count], own[-1], count)
    return found


def rising_values(margins: Sequence[float], chance: float) -> int:
    """Returns over how many of the latest margins there is a rise that matters, or 0 if there is none.

    Values in a random order pass with at most the given chance. This is the exact Mann-Kendall test.
    """
    if len(margins) < _FEWEST_VALUES or not NEAR <= margins[-1] <= 1:
        return 0
    counts = sorted({min(len(margins), window) for window in _WINDOWS})
    chances = {
        count: _chance_of_so_few_falls(margins[-count:]) for count in counts if _matters(margins[-count:])
    }
    best = min(chances, key=chances.__getitem__, default=0)
    return best if best and chances[best] * len(counts) <= chance else 0


def comparable(record: SuiteRecord) -> tuple[str, int]:
    """Returns what two margins must share to be on one line. With repeats, a margin is the worst of several."""
    return record.conditions.machine, record.repeat


def _ever_near(timelines: Sequence[Timeline]) -> Iterator[TestHistory]:
    """Yields the tests whose margin was ever near. To choose by the latest alone would favour chance rises."""
    for timeline in timelines:
        for id in timeline.numbers if timeline.has_margins else ():
            if max(timeline.margins_of(id)) >= NEAR and (history := timeline.history_of(id)):
                yield history


def _readings(history: TestHistory) -> list[Reading]:
    """Returns the margins of a test's passes that are comparable with its latest.

    A value that merely recurs is taken once, since a deterministic test gives no new evidence by running again.
    """
    passes = [
        (history.entry(at), margin)
        for at, margin in history.margins()
        if OUTCOMES[history.letters[at]] in PASSING
    ]
    latest = passes and comparable(passes[-1][0].record)
    alike = [Reading(entry.run, margin) for entry, margin in passes if comparable(entry.record) == latest]
    return [next(equal) for _, equal in itertools.groupby(alike, key=lambda reading: reading.margin)]


def _still_passes(history: TestHistory) -> bool:
    """Checks whether a test is still run, and passed with a margin when it last was."""
    if not (history.judgement and history.is_current):
        return False
    return (
        OUTCOMES[history.letters[history.judgement.latest]] in PASSING and history.latest_margin is not None
    )


def _matters(margins: Sequence[float]) -> bool:
    """Checks whether the margins have used up a good share of the room that the first of them left."""
    start, end = statistics.median(margins[:3]), statistics.median(margins[-3:])
    return margins[-1] > margins[0] and end - start >= _LEAST_SHARE_OF_ROOM * (1 - start)


def _chance_of_so_few_falls(values: Sequence[float]) -> float:
    """Returns the share of all orders that have no more pairs in which the later value is not the larger."""
    earlier: list[float] = []
    falls = 0
    for value in values:
        falls += len(earlier) - bisect.bisect_left(earlier, value)
        bisect.insort(earlier, value)
    return _orders_with_at_most(len(values))[falls] / math.factorial(len(values))


@functools.cache
def _orders_with_at_most(count: int) -> Sequence[int]:
    """Returns, for each number of falling pairs, how many orders of `count` values have at most that many."""
    if count == 1:
        return [1]
    # The last value adds from 0 to count - 1 such pairs to an order of the others.
    fewer = _orders_with_at_most(count - 1)
    padded = [*[0] * count, *fewer, *[fewer[-1]] * (count - 1)]
    return list(itertools.accumulate(padded[at + count] - padded[at] for at in range(len(padded) - count)))
