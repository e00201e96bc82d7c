"""The words and the numbers that the terminal and the page of `bench` share."""

from collections import Counter, defaultdict
from collections.abc import Mapping

from benchgrid.findings.ratios import ratio_text
from benchgrid.findings.words import abridged, plural
from benchgrid.results.bench_file import BenchResult, Speed, Timing

_USELESS = 9
"""From this resolution on, an interval's ends are a factor of ten from the ratio, and not worth reading."""


def interval(timing: Timing) -> str:
    if not timing.interval or timing.verdict is Speed.BASELINE:
        return ""
    if timing.verdict is Speed.UNDECIDED and (timing.resolution or 0) >= _USELESS:
        return "very wide"
    return " to ".join(map(ratio_text, timing.interval))


def verdict(timing: Timing) -> str:
    """Returns the verdict, and for `undecided` the smallest difference that the rounds could have shown."""
    if timing.ratio is None:
        return "no ratio"
    if timing.verdict is not Speed.UNDECIDED or timing.resolution is None:
        return timing.verdict.value
    if timing.resolution >= _USELESS:
        return "undecided"
    return f"undecided (±{timing.resolution:.0%})"


def summary(result: BenchResult) -> str:
    """Returns a sentence that counts the verdicts and the failures."""
    verdicts = _verdicts(result)
    parts = [f"{verdicts[speed]:,} {speed}" for speed in Speed if verdicts[speed]]
    text = f"Against {result.baseline}: {', '.join(parts)}." if parts else "Nothing was compared."
    failures = sum(len(benchmark.failures) for benchmark in result.benchmarks)
    return f"{text} {failures:,} failed." if failures else text


def explanations(result: BenchResult) -> list[str]:
    """Returns the sentences that say how to read the numbers, and what they hold for."""
    timings = [timing for benchmark in result.benchmarks for timing in benchmark.cells.values()]
    verdicts, sentences = _verdicts(result), []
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
    if counts := sorted({len(timing.rounds) for timing in timings}):
        fewest = f"{counts[0]} to " if len(counts) > 1 else ""
        sentences.append(f"Measured in {fewest}{plural(counts[-1], 'round')} on {result.machine}.")
    return sentences


def by_reason(reasons: Mapping[str, str]) -> list[str]:
    """Returns a line for each of the cells' reasons, with the cells that have it."""
    cells: dict[str, list[str]] = defaultdict(list)
    for cell, reason in reasons.items():
        cells[reason].append(cell)
    return [f"{abridged(names)}: {reason}" for reason, names in cells.items()]


def _verdicts(result: BenchResult) -> Counter[Speed]:
    return Counter(
        timing.verdict
        for benchmark in result.benchmarks
        for timing in benchmark.cells.values()
        if timing.resolution is not None
    )
