"""Lays out the small charts of the history's page: margins over the runs, and ratios over the uses of `bench`."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from benchgrid.history import wording
from benchgrid.history.changes import short
from benchgrid.history.creep import margin_basis
from benchgrid.history.index import PastRun
from benchgrid.history.review import PastRatio, RatioSeries
from benchgrid.history.states import FAILING_LETTERS
from benchgrid.history.timelines import TestHistory
from benchgrid.reports.static_page import Scale
from benchgrid.results.bench_file import Speed

LEFT, RIGHT, TOP, BOTTOM = 44, 410, 12, 150
_INSET = 14
_HIGHEST_MARGIN = 1.25
"""A failure may have any margin, and is drawn here so that the passes can still be told apart."""
_MOST_ROOM = 3
"""An interval that reaches further than this factor beyond all the ratios runs to the chart's edge."""


class _Point(NamedTuple):
    x: float
    y: float
    title: str
    role: str = ""
    interval: tuple[float, float] | None = None
    """The heights of its two ends."""


@dataclass(frozen=True)
class HistoryChart:
    title: str
    caption: str
    lines: dict[str, list[_Point]]
    """The points of each line, by the line's name."""
    y: Scale
    y_ticks: Sequence[float]
    x_labels: tuple[str, str]
    """The labels of its left and its right end."""
    is_finding: bool = False


def margin_chart(history: TestHistory, runs: Sequence[PastRun], title: str, creep: str) -> HistoryChart:
    """Returns the chart of a test's margins in a cell, with a line for each machine."""
    margins = history.margins()
    (first_at, _), (last_at, last_margin) = margins[0], margins[-1]
    first, last = history.entry(first_at).run, history.entry(last_at).run
    positions = {run: number for number, run in enumerate(runs)}
    x = _x_scale(positions[first], positions[last])
    y = Scale(0, _HIGHEST_MARGIN, BOTTOM, TOP)

    lines = defaultdict(list)
    for at, margin in margins:
        run, record, _ = history.entry(at)
        name, repeat = margin_basis(record)
        if repeat > 1:
            name += f", worst of {repeat}"
        role = "failed" if history.letters[at] in FAILING_LETTERS else ""
        height = y(min(margin, _HIGHEST_MARGIN))
        lines[name].append(_Point(x(positions[run]), height, f"{run.name}: {margin:.3g} {role}", role))

    caption = creep or f"In {history.timeline.label} it was last {last_margin:.3g}."
    x_labels = _end_labels(first.name, last.name, are_one=first is last)
    return HistoryChart(title, caption, lines, y, (0, 0.25, 0.5, 0.75, 1), x_labels, is_finding=bool(creep))


def ratio_chart(series: RatioSeries) -> HistoryChart:
    """Returns the chart of a benchmark's ratios, with a line for each cell. Its scale is logarithmic."""
    all_ratios = []
    for ratios in series.cells.values():
        all_ratios += ratios
    times = sorted({ratio.bench.created for ratio in all_ratios})
    x = _x_scale(0, len(times) - 1)
    y = _ratio_scale(all_ratios)

    lines = defaultdict(list)
    for number, (cell, ratios) in enumerate(series.cells.items()):
        # The cells stand a little apart, so that their intervals do not hide each other.
        shift = ((number + 0.5) / len(series.cells) - 0.5) * _INSET
        for ratio in ratios:
            position = round(x(times.index(ratio.bench.created)) + shift, 1)
            lines[cell].append(_ratio_point(cell, ratio, position, y))

    caption = f"Against {series.baseline}, on {series.machine}."
    x_labels = _end_labels(wording.moment(times[0]), wording.moment(times[-1]), are_one=len(times) == 1)
    return HistoryChart(series.test.id, caption, lines, y, _ratio_ticks(y.low, y.high), x_labels)


def _ratio_point(cell: str, ratio: PastRatio, x: float, y: Scale) -> _Point:
    title = f"{cell}, {wording.moment(ratio.bench.created)}"
    if ratio.bench.commit:
        title += f" at {short(ratio.bench.commit)}"
    role = "undecided" if ratio.verdict is Speed.UNDECIDED else ""
    interval = None
    if ratio.interval:
        lower, upper = (y(min(y.high, max(y.low, end))) for end in ratio.interval)
        interval = lower, upper
    return _Point(x, y(ratio.value), f"{title}: {wording.ratio(ratio)}", role, interval)


def _ratio_scale(ratios: Sequence[PastRatio]) -> Scale:
    """Returns a scale that takes in 1 and every ratio, and the intervals too unless they are very wide."""
    values, ends = [1.0], [0.95, 1.05]
    for ratio in ratios:
        values.append(ratio.value)
        ends.append(ratio.value)
        for end in ratio.interval or ():
            if 0 < end < math.inf:
                ends.append(end)
    low = max(min(ends), min(values) / _MOST_ROOM)
    high = min(max(ends), max(values) * _MOST_ROOM)
    return Scale(low / 1.03, high * 1.03, BOTTOM, TOP, is_logarithmic=True)


def _ratio_ticks(low: float, high: float) -> list[float]:
    """Returns a few round values from `low` to `high`, among which is 1."""
    ticks = {1.0}
    if high / low < 4:
        ticks.update(Scale(low, high, 0, 1).ticks())
    else:
        base = 2.0 if high / low < 200 else 10.0
        for power in range(math.ceil(math.log(low, base)), int(math.log(high, base)) + 1):
            ticks.add(base**power)
    return sorted(ticks)


def _x_scale(first: int, last: int) -> Scale:
    return Scale(first, max(last, first + 1), LEFT + _INSET, RIGHT - _INSET)


def _end_labels(first: str, last: str, *, are_one: bool) -> tuple[str, str]:
    if are_one:
        return first, ""
    return first, last
