"""Lays out the small charts of the history's page: margins over the runs, and ratios over the uses of `bench`."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from benchgrid.history import wording
from benchgrid.history.creep import comparable
from benchgrid.history.index import PastRun
from benchgrid.history.review import PastRatio, RatioSeries
from benchgrid.history.timelines import FAILING_LETTERS, TestHistory
from benchgrid.reports.static_page import Scale
from benchgrid.results.bench_file import Speed

LEFT, RIGHT, TOP, BOTTOM = 44, 410, 12, 150
_HIGHEST_MARGIN = 1.25
"""A failure may have any margin, and is drawn here so that the passes can still be told apart."""
_INSET = 14
_MOST_ROOM = 3
"""An interval that reaches further than this factor beyond all the ratios runs to the chart's edge."""


class Point(NamedTuple):
    x: float
    y: float
    title: str
    role: str = ""
    interval: tuple[float, float] | None = None
    """The heights of its two ends."""


class Line(NamedTuple):
    name: str
    points: Sequence[Point]


@dataclass(frozen=True)
class Chart:
    title: str
    caption: str
    lines: Sequence[Line]
    y_ticks: Sequence[tuple[float, str]]
    height_of_one: float
    x_labels: tuple[str, str]
    is_finding: bool = False


def margin_chart(history: TestHistory, runs: Sequence[PastRun], title: str, creep: str) -> Chart:
    """Returns the chart of a test's margins in a cell, with a line for each machine."""
    place = {run: number for number, run in enumerate(runs)}
    margins = history.margins()
    first, last = (history.entry(at).run for at, _ in (margins[0], margins[-1]))
    x, y = _x_scale(place[first], place[last]), Scale(0, _HIGHEST_MARGIN, BOTTOM, TOP)
    lines = defaultdict(list)
    for at, margin in margins:
        run, record, _ = history.entry(at)
        machine, repeat = comparable(record)
        role = "failed" if history.letters[at] in FAILING_LETTERS else ""
        point = Point(
            x(place[run]), y(min(margin, _HIGHEST_MARGIN)), f"{run.name}: {margin:.3g} {role}", role
        )
        lines[f"{machine}, worst of {repeat}" if repeat > 1 else machine].append(point)
    return Chart(
        title,
        creep or f"In {history.timeline.label} it was last {margins[-1][1]:.3g}.",
        [Line(*each) for each in lines.items()],
        [(y(tick), f"{tick:g}") for tick in (0, 0.25, 0.5, 0.75, 1)],
        y(1),
        (first.name, last.name if last is not first else ""),
        is_finding=bool(creep),
    )


def ratio_chart(series: RatioSeries) -> Chart:
    """Returns the chart of a benchmark's ratios, with a line for each cell. Its scale is logarithmic."""
    ratios = [ratio for each in series.cells.values() for ratio in each]
    times = sorted({ratio.bench.created for ratio in ratios})
    ends = [end for ratio in ratios for end in (ratio.value, *(ratio.interval or ())) if 0 < end < math.inf]
    values = [1, *(ratio.value for ratio in ratios)]
    low = max(min(0.95, *ends), min(values) / _MOST_ROOM) / 1.03
    high = min(max(1.05, *ends), max(values) * _MOST_ROOM) * 1.03
    x, y = _x_scale(0, len(times) - 1), Scale(low, high, BOTTOM, TOP, is_logarithmic=True)

    def point(cell: str, ratio: PastRatio) -> Point:
        # The cells stand a little apart, so that their intervals do not hide each other.
        shift = ((list(series.cells).index(cell) + 0.5) / len(series.cells) - 0.5) * _INSET
        lower, upper = (y(min(high, max(low, end))) for end in ratio.interval or (1, 1))
        commit = f" at {ratio.bench.commit[:10]}" if ratio.bench.commit else ""
        return Point(
            round(x(times.index(ratio.bench.created)) + shift, 1),
            y(ratio.value),
            f"{cell}, {wording.moment(ratio.bench.created)}{commit}: {wording.ratio(ratio)}",
            "undecided" if ratio.verdict is Speed.UNDECIDED else "",
            (lower, upper) if ratio.interval else None,
        )

    return Chart(
        series.test.id,
        f"Against {series.baseline}, on {series.machine}.",
        [Line(cell, [point(cell, ratio) for ratio in each]) for cell, each in series.cells.items()],
        [(y(tick), f"{tick:g}") for tick in _ratio_ticks(low, high)],
        y(1),
        (wording.moment(times[0]), wording.moment(times[-1]) if len(times) > 1 else ""),
    )


def _x_scale(first: int, last: int) -> Scale:
    return Scale(first, max(last, first + 1), LEFT + _INSET, RIGHT - _INSET)


def _ratio_ticks(low: float, high: float) -> list[float]:
    """Returns a few round values from `low` to `high`, among which is 1."""
    if high / low < 4:
        ticks = Scale(low, high, 0, 1).ticks()
    else:
        base = 2.0 if high / low < 200 else 10.0
        ticks = [
            base**power for power in range(math.ceil(math.log(low, base)), int(math.log(high, base)) + 1)
        ]
    return sorted({1.0, *ticks})
