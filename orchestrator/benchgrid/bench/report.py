"""Shows what `bench` found: in a terminal, and on a page that draws each ratio with its interval and its rounds."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from rich.text import Text

from benchgrid.findings.compare import seconds
from benchgrid.findings.ratios import ratio_text
from benchgrid.findings.words import abridged, plural
from benchgrid.reports.safe_text import inert
from benchgrid.reports.static_page import Scale, render_page
from benchgrid.reports.text_page import Page, clip
from benchgrid.results.bench_file import BenchResult, Speed, TimedBenchmark, Timing

_USELESS_RESOLUTION = 9
"""From this resolution on, an interval's ends are a factor of ten from the ratio, and not worth reading."""

_STYLES = {Speed.FASTER: "bold green", Speed.SLOWER: "bold red", Speed.UNDECIDED: "", Speed.BASELINE: "dim"}
_HEADINGS = ("median", "first call", "ratio", "interval")
_VERDICT_WIDTH = len("undecided (±100%)")

_AXIS_WIDTH, _AXIS_MARGIN = 360, 20
_REACHES = {1.1: 1.05, 1.25: 1.1, 1.5: 1.25, 2: 1.5, 4: 2, 10: 3, 100: 10, 1e4: 100}
"""How far the page's axis may go on either side of 1, each with a round value on the way there."""


# The terminal


def render_terminal(result: BenchResult, width: int, where: str) -> list[Text]:
    """Returns the lines to print. `where` is a line to show under the summary."""
    page = Page(width)
    _add_table(page, result)
    for heading, lines in (("Not timed", _by_reason(result.not_timed)), ("Notes", result.notes)):
        if lines:
            page.heading(heading)
        for line in lines:
            page.paragraph(line)
    page.heading(_summary(result))
    for sentence in _explanations(result):
        page.paragraph(sentence, "dim", indent=0)
    page.row(inert(where))
    return page.lines


def _add_table(page: Page, result: BenchResult) -> None:
    widths = [len(heading) for heading in _HEADINGS]
    for timing in _timings(result):
        for column, text in enumerate(_numbers(timing)):
            widths[column] = max(widths[column], len(text))
    room_for_names = page.width - sum(widths) - 2 * len(widths) - _VERDICT_WIDTH - 4
    name_width = min(max(len(cell) for cell in result.cells), max(room_for_names, 12))

    def columns(name: str, numbers: Sequence[str]) -> str:
        line = f"  {clip(name, name_width).ljust(name_width)}  "
        for text, width in zip(numbers, widths, strict=True):
            line += f"{text.rjust(width)}  "
        return line

    page.row((columns("", _HEADINGS), "dim"))
    ids = {benchmark.id for benchmark in result.benchmarks}
    for benchmark in result.benchmarks:
        title = benchmark.id
        if len(ids) < len(result.benchmarks):  # Some id is in several suites.
            title += f" ({benchmark.suite})"
        page.row((clip(title, page.width), "bold"))
        for cell, timing in benchmark.cells.items():
            page.row(columns(cell, _numbers(timing)), (_verdict(timing), _STYLES[timing.verdict]))
        for line in _by_reason(benchmark.failures):
            page.paragraph(f"No time in {line}", "red")
        for line in _by_reason(benchmark.skipped):
            page.paragraph(f"No time in {line}", "dim")


# The page


class _Mark(NamedTuple):
    """Where a ratio is drawn. What lies beyond the axis is drawn at its end."""

    x: float
    low: float
    high: float
    rounds: list[float]
    """The ratio of each single round that lies on the axis."""


class _Row(NamedTuple):
    cell: str
    speed: Speed
    verdict: str
    numbers: tuple[str, ...]
    mark: _Mark | None


def render_html(result: BenchResult) -> str:
    scale = _scale(result)
    middle = _REACHES[scale.high]
    return render_page(
        __package__,
        "page.html.j2",
        result=result,
        summary=_summary(result),
        explanations=_explanations(result),
        not_timed=_by_reason(result.not_timed),
        width=_AXIS_WIDTH,
        ticks=[(scale(value), ratio_text(value)) for value in (scale.low, 1 / middle, 1, middle, scale.high)],
        groups=[(benchmark, _rows(benchmark, result, scale)) for benchmark in result.benchmarks],
    )


def _scale(result: BenchResult) -> Scale:
    """Returns one axis for all benchmarks. It takes in every ratio, and its interval unless that is very wide."""
    needed = 1.0
    for timing in _timings(result):
        if timing.ratio and timing.resolution:
            factor = max(timing.ratio, 1 / timing.ratio)
            needed = max(needed, factor * min(1 + timing.resolution, 1.5))
    far_enough = [reach for reach in _REACHES if reach >= needed]
    reach = min(far_enough, default=max(_REACHES))
    return Scale(1 / reach, reach, _AXIS_MARGIN, _AXIS_WIDTH - _AXIS_MARGIN, is_logarithmic=True)


def _rows(benchmark: TimedBenchmark, result: BenchResult, scale: Scale) -> list[_Row]:
    rows = []
    for cell, timing in benchmark.cells.items():
        median, first_call, ratio, interval = _numbers(timing)
        numbers = median, first_call, str(len(timing.rounds)), ratio, interval
        mark = _mark(timing, benchmark.cells.get(result.baseline_of(cell)), scale)
        rows.append(_Row(cell, timing.verdict, _verdict(timing), numbers, mark))
    return rows


def _mark(timing: Timing, baseline: Timing | None, scale: Scale) -> _Mark | None:
    if not (baseline and timing.ratio and timing.interval) or timing is baseline:
        return None

    def on_axis(ratio: float) -> float:
        return min(max(scale(ratio), 0), _AXIS_WIDTH)

    rounds = []
    for number, time in timing.rounds.items():
        if number in baseline.rounds:
            x = scale(time / baseline.rounds[number])
            if 0 <= x <= _AXIS_WIDTH:
                rounds.append(x)
    low, high = timing.interval
    return _Mark(on_axis(timing.ratio), on_axis(low), on_axis(high), rounds)


# The words and the numbers that both share


def _numbers(timing: Timing) -> tuple[str, str, str, str]:
    ratio = ratio_text(timing.ratio) if timing.ratio else ""
    return seconds(timing.median), seconds(timing.first_call), ratio, _interval(timing)


def _interval(timing: Timing) -> str:
    if not timing.interval or timing.verdict is Speed.BASELINE:
        return ""
    if timing.verdict is Speed.UNDECIDED and (timing.resolution or 0) >= _USELESS_RESOLUTION:
        return "very wide"
    low, high = timing.interval
    return f"{ratio_text(low)} to {ratio_text(high)}"


def _verdict(timing: Timing) -> str:
    """Returns the verdict, and for `undecided` the smallest difference that the rounds could have shown."""
    if timing.ratio is None:
        return "no ratio"
    if timing.verdict is not Speed.UNDECIDED or timing.resolution is None:
        return timing.verdict.value
    if timing.resolution >= _USELESS_RESOLUTION:
        return "undecided"
    return f"undecided (±{timing.resolution:.0%})"


def _summary(result: BenchResult) -> str:
    """Returns a sentence that counts the verdicts and the failures."""
    verdicts = _count_verdicts(result)
    counts = [f"{verdicts[speed]:,} {speed}" for speed in Speed if verdicts[speed]]
    text = f"Against {result.compared_with}: {', '.join(counts)}." if counts else "Nothing was compared."
    failures = sum(len(benchmark.failures) for benchmark in result.benchmarks)
    if failures:
        text += f" {failures:,} failed."
    return text


def _explanations(result: BenchResult) -> list[str]:
    """Returns the sentences that say how to read the numbers, and what they hold for."""
    timings, verdicts = _timings(result), _count_verdicts(result)
    sentences = []
    if verdicts:
        sentences.append(
            "A ratio is the cell's time over the baseline's. "
            f"The intervals hold with {result.confidence:.0%} confidence, all together."
        )
    if verdicts[Speed.UNDECIDED]:
        sentences.append(
            "Undecided does not mean equal: the percentage is the smallest difference that these rounds could "
            "have shown. A quieter machine or more --rounds lowers it."
        )
    if any(timing.ratio is None for timing in timings):
        sentences.append("A ratio needs at least two rounds that the cell and the baseline have both timed.")
    if timings:
        counts = {len(timing.rounds) for timing in timings}
        rounds = plural(max(counts), "round")
        if len(counts) > 1:
            rounds = f"{min(counts)} to {rounds}"
        sentences.append(f"Measured in {rounds} on {result.machine}.")
    return sentences


def _by_reason(reasons: Mapping[str, str]) -> list[str]:
    """Returns a line for each of the cells' reasons, with the cells that have it."""
    cells = defaultdict(list)
    for cell, reason in reasons.items():
        cells[reason].append(cell)
    return [f"{abridged(names)}: {reason}" for reason, names in cells.items()]


def _count_verdicts(result: BenchResult) -> Counter[Speed]:
    """Counts the verdicts of the timings that were compared with the baseline's."""
    return Counter(timing.verdict for timing in _timings(result) if timing.resolution is not None)


def _timings(result: BenchResult) -> list[Timing]:
    timings: list[Timing] = []
    for benchmark in result.benchmarks:
        timings += benchmark.cells.values()
    return timings
