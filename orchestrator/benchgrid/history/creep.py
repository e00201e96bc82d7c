"""Finds the margins that creep towards 1, with a test for a trend that noise seldom passes."""

import bisect
import functools
import math
import statistics
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from benchgrid.findings.margins import NEAR
from benchgrid.history.index import PastRun
from benchgrid.history.records import SuiteRecord
from benchgrid.history.states import PASSING_LETTERS
from benchgrid.history.timelines import TestHistory, Timeline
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
    # Each series is one more chance of a false alarm, but equal ones, as in several cells, count once.
    by_series: dict[tuple[float, ...], list[tuple[TestHistory, list[Reading]]]] = {}
    for history in _ever_near(timelines):
        readings = _readings(history)
        if len(readings) >= _FEWEST_VALUES:
            series = tuple(reading.margin for reading in readings)
            by_series.setdefault(series, []).append((history, readings))

    creeping = {}
    for series, tests in by_series.items():
        count = rising_values(series, FALSE_ALARMS / len(by_series))
        for history, readings in tests:
            if count and _still_passes(history):
                creeping[history.timeline.label, history.test] = Creep(readings[-count], readings[-1], count)
    return creeping


def _ever_near(timelines: Sequence[Timeline]) -> Iterator[TestHistory]:
    """Yields the tests whose margin was ever near. To choose by the latest alone would favour chance rises."""
    for timeline in timelines:
        if not timeline.has_margins:
            continue
        for id in timeline.numbers:
            if max(timeline.margins_of(id)) >= NEAR:
                history = timeline.history_of(id)
                if history:
                    yield history


def _readings(history: TestHistory) -> list[Reading]:
    """Returns the margins of a test's passes that can be compared with its latest.

    A value that merely recurs is taken once, since a deterministic test gives no new evidence by running again.
    """
    passes = [(at, margin) for at, margin in history.margins() if history.letters[at] in PASSING_LETTERS]
    if not passes:
        return []
    last_pass, _ = passes[-1]
    latest_basis = margin_basis(history.entry(last_pass).record)
    readings: list[Reading] = []
    for at, margin in passes:
        entry = history.entry(at)
        if margin_basis(entry.record) == latest_basis and not (readings and readings[-1].margin == margin):
            readings.append(Reading(entry.run, margin))
    return readings


def margin_basis(record: SuiteRecord) -> tuple[str, int]:
    """Returns what two margins must share to be compared. With repeats, a margin is the worst of several."""
    return record.conditions.machine, record.repeat


def _still_passes(history: TestHistory) -> bool:
    """Checks whether a test is still run, and passed with a margin when it last was."""
    if not (history.judgement and history.is_current):
        return False
    return history.letters[history.judgement.latest] in PASSING_LETTERS and history.latest_margin is not None


def rising_values(margins: Sequence[float], chance: float) -> int:
    """Returns over how many of the latest margins there is a rise that matters, or 0 if there is none.

    Values in a random order pass with at most the given chance. This is the exact Mann-Kendall test.
    """
    if len(margins) < _FEWEST_VALUES or not NEAR <= margins[-1] <= 1:
        return 0
    counts = sorted({min(len(margins), window) for window in _WINDOWS})
    best_count, best_chance = 0, math.inf
    for count in counts:
        window = margins[-count:]
        if _rise_matters(window):
            own_chance = _chance_of_so_few_falls(window)
            if own_chance < best_chance:
                best_count, best_chance = count, own_chance
    # Each window is one more chance of a false alarm.
    return best_count if best_chance * len(counts) <= chance else 0


def _rise_matters(margins: Sequence[float]) -> bool:
    """Checks whether the margins have used up a good share of the room that the first of them left."""
    start, end = statistics.median(margins[:3]), statistics.median(margins[-3:])
    return margins[-1] > margins[0] and end - start >= _LEAST_SHARE_OF_ROOM * (1 - start)


def _chance_of_so_few_falls(values: Sequence[float]) -> float:
    """Returns the share of all orders that have at most as many falls as these values.

    A fall is any pair of values in which the later one is not the larger.
    """
    earlier: list[float] = []
    falls = 0
    for value in values:
        falls += len(earlier) - bisect.bisect_left(earlier, value)
        bisect.insort(earlier, value)
    return _orders_with_at_most(len(values))[falls] / math.factorial(len(values))


@functools.cache
def _orders_with_at_most(count: int) -> Sequence[int]:
    """Returns, for each number of falls, how many orders of `count` values have at most that many."""
    if count == 1:
        return [1]
    # The last value adds from 0 to count - 1 falls to an order of the others. So the orders with exactly n falls
    # are as many as the others' orders with at most n, less those with at most n - count.
    others = _orders_with_at_most(count - 1)
    at_most = []
    total = 0
    for falls in range(len(others) + count - 1):
        total += others[min(falls, len(others) - 1)]
        if falls >= count:
            total -= others[falls - count]
        at_most.append(total)
    return at_most
