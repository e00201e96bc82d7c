"""The page of `bench`, which draws each ratio with its interval and its single rounds."""

from dataclasses import dataclass

from benchgrid.bench import wording
from benchgrid.findings.compare import seconds
from benchgrid.findings.ratios import ratio_text
from benchgrid.reports.static_page import Scale, render_page
from benchgrid.results.bench_file import BenchResult, Speed, TimedBenchmark, Timing

_WIDTH, _MARGIN = 360, 20
_REACHES = {1.1: 1.05, 1.25: 1.1, 1.5: 1.25, 2: 1.5, 4: 2, 10: 3, 100: 10, 1e4: 100}
"""How far the axis may go on either side of 1, each with a round value on the way there."""


@dataclass(frozen=True)
class Mark:
    """Where a ratio is drawn. What lies beyond the axis is drawn at its end."""

    x: float
    low: float
    high: float
    rounds: list[float]
    """The ratio of each single round that lies on the axis."""


@dataclass(frozen=True)
class Row:
    cell: str
    speed: Speed
    verdict: str
    numbers: tuple[str, ...]
    mark: Mark | None


def render(result: BenchResult) -> str:
    scale = _scale(result)
    middle = _REACHES[scale.high]
    return render_page(
        __package__,
        "page.html.j2",
        result=result,
        summary=wording.summary(result),
        explanations=wording.explanations(result),
        not_timed=wording.by_reason(result.not_timed),
        width=_WIDTH,
        ticks=[(scale(value), ratio_text(value)) for value in (scale.low, 1 / middle, 1, middle, scale.high)],
        groups=[(benchmark, _rows(benchmark, result.baseline, scale)) for benchmark in result.benchmarks],
    )


def _scale(result: BenchResult) -> Scale:
    """Returns one axis for all benchmarks. It takes in every ratio, and its interval unless that is very wide."""
    needed = [
        max(timing.ratio, 1 / timing.ratio) * min(1 + timing.resolution, 1.5)
        for benchmark in result.benchmarks
        for timing in benchmark.cells.values()
        if timing.ratio and timing.resolution
    ]
    reach = next((reach for reach in _REACHES if reach >= max(needed, default=1)), max(_REACHES))
    return Scale(1 / reach, reach, _MARGIN, _WIDTH - _MARGIN, is_logarithmic=True)


def _rows(benchmark: TimedBenchmark, baseline: str, scale: Scale) -> list[Row]:
    return [
        Row(
            cell,
            timing.verdict,
            wording.verdict(timing),
            (
                seconds(timing.median),
                seconds(timing.first_call),
                str(len(timing.rounds)),
                ratio_text(timing.ratio) if timing.ratio else "",
                wording.interval(timing),
            ),
            _mark(timing, benchmark.cells.get(baseline), scale),
        )
        for cell, timing in benchmark.cells.items()
    ]


def _mark(timing: Timing, baseline: Timing | None, scale: Scale) -> Mark | None:
    if not (baseline and timing.ratio and timing.interval) or timing is baseline:
        return None
    x, low, high = (min(max(scale(value), 0), _WIDTH) for value in (timing.ratio, *timing.interval))
    rounds = [scale(time / baseline.rounds[n]) for n, time in timing.rounds.items() if n in baseline.rounds]
    return Mark(x, low, high, [each for each in rounds if 0 <= each <= _WIDTH])
