"""Lays out what `bench` found, for a terminal."""

from rich.text import Text

from benchgrid.bench import wording
from benchgrid.findings.compare import seconds
from benchgrid.findings.ratios import ratio_text
from benchgrid.reports.safe_text import inert
from benchgrid.reports.text_page import Page, clip
from benchgrid.results.bench_file import BenchResult, Speed, TimedBenchmark, Timing

_STYLES = {Speed.FASTER: "bold green", Speed.SLOWER: "bold red", Speed.UNDECIDED: "", Speed.BASELINE: "dim"}
_HEADINGS = ("median", "first call", "ratio", "interval")
_VERDICT_WIDTH = len("undecided (±100%)")


def render(result: BenchResult, width: int, where: str) -> list[Text]:
    """Returns the lines of the report. `where` is a line to show under the summary."""
    page = Page(width)
    rows = [_HEADINGS, *(_numbers(timing) for each in result.benchmarks for timing in each.cells.values())]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    room = page.width - sum(widths) - 2 * len(widths) - _VERDICT_WIDTH - 4
    side = min(max(map(len, result.cells)), max(room, 12))

    def columns(name: str, numbers: tuple[str, ...]) -> str:
        aligned = (text.rjust(size) for text, size in zip(numbers, widths, strict=True))
        return "  ".join(["", clip(name, side).ljust(side), *aligned, ""])

    page.row((columns("", _HEADINGS), "dim"))
    has_twins = len({benchmark.id for benchmark in result.benchmarks}) < len(result.benchmarks)
    for benchmark in result.benchmarks:
        page.row(
            (clip(f"{benchmark.id} ({benchmark.suite})" if has_twins else benchmark.id, page.width), "bold")
        )
        for cell, timing in benchmark.cells.items():
            page.row(columns(cell, _numbers(timing)), (wording.verdict(timing), _STYLES[timing.verdict]))
        _reasons(page, benchmark)
    for heading, lines in (("Not timed", wording.by_reason(result.not_timed)), ("Notes", result.notes)):
        if lines:
            page.heading(heading)
        for line in lines:
            page.paragraph(line)
    page.heading(wording.summary(result))
    for sentence in wording.explanations(result):
        page.paragraph(sentence, "dim", 0)
    page.row(inert(where))
    return page.lines


def _numbers(timing: Timing) -> tuple[str, ...]:
    ratio = ratio_text(timing.ratio) if timing.ratio else ""
    return seconds(timing.median), seconds(timing.first_call), ratio, wording.interval(timing)


def _reasons(page: Page, benchmark: TimedBenchmark) -> None:
    for reasons, style in ((benchmark.failures, "red"), (benchmark.skipped, "dim")):
        for line in wording.by_reason(reasons):
            page.paragraph(f"No time in {line}", style)
