"""Pools the statistics of a benchmark's repeats."""

import math
import statistics
from collections.abc import Sequence

from benchgrid.probe.protocol.execution import Benchmark


def pool_benchmarks(repeats: Sequence[Benchmark]) -> Benchmark:
    """Returns the statistics of all the repeats together.

    The minimum, mean and standard deviation are those of all their rounds. Single rounds are not stored, so
    the median is that of the repeats' medians, and the interquartile range is the usual one within a repeat
    or that of the medians, whichever is larger.
    """
    if len(repeats) == 1:
        return repeats[0]
    rounds = sum(repeat["rounds"] for repeat in repeats)
    mean = math.fsum(repeat["mean"] * repeat["rounds"] for repeat in repeats) / rounds
    squares = math.fsum(
        (repeat["rounds"] - 1) * repeat["stddev"] ** 2 + repeat["rounds"] * (repeat["mean"] - mean) ** 2
        for repeat in repeats
    )
    lower, median, upper = statistics.quantiles([repeat["median"] for repeat in repeats], method="inclusive")
    return Benchmark(
        min=min(repeat["min"] for repeat in repeats),
        median=median,
        mean=mean,
        stddev=math.sqrt(squares / (rounds - 1)),
        iqr=max(upper - lower, statistics.median(repeat["iqr"] for repeat in repeats)),
        rounds=rounds,
    )
