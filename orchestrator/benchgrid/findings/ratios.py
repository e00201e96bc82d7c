"""Estimates how many times longer one thing takes than another, from times that were measured in pairs."""

import functools
import math
import operator
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

_LEAST_DIFFERENCE = 0.01
"""No interval is narrower than this on either side. A cell's paths and variables alone can move a time so far."""
_ROUNDS_PER_OUTLIER = 6
_LEAST_ROUNDS_TO_TRIM = 12
"""With fewer, trimming would too often leave only rounds that agree by chance."""


@dataclass(frozen=True)
class Ratio:
    """A ratio of two times, with its confidence interval."""

    value: float
    low: float
    high: float
    rounds: int

    @property
    def resolution(self) -> float:
        """The smallest difference that keeps 1 out of such an interval, either way. 0.05 stands for 5%."""
        return max(self.high / self.value, self.value / self.low) - 1

    def holds(self, value: float) -> bool:
        return self.low <= value <= self.high

    def __str__(self) -> str:
        return f"{ratio_text(self.value)} ({ratio_text(self.low)} to {ratio_text(self.high)})"


def estimate(times: Mapping[int, float], baseline: Mapping[int, float], error: float) -> Ratio | None:
    """Returns the ratio of some times to the baseline's, or None if they share fewer than two rounds.

    Both are keyed by the round's number. `error` is the chance that the interval misses the true ratio.

    Two methods suit two kinds of noise. Where the rounds are enough for both, each is given half of the error,
    so that either interval may be taken.
    """
    shared = sorted(times.keys() & baseline.keys())
    if len(shared) < 2:
        return None
    own = [math.log(times[number]) for number in shared]
    other = [math.log(baseline[number]) for number in shared]
    fastest = _from_fastest(own, other, error / 2)
    if not fastest:
        return _from_pairs(own, other, error)
    paired = _from_pairs(own, other, error / 2)
    # Where they disagree, the cells differ in more than their best times, which only the pairs take in.
    if fastest.resolution < paired.resolution and paired.holds(fastest.value):
        return fastest
    return paired


def _from_pairs(own: Sequence[float], other: Sequence[float], error: float) -> Ratio:
    """Estimates a ratio from the logarithms of each round's two times, so that a drift cancels out.

    It takes the trimmed mean of their differences, with Tukey and McLaughlin's interval. Without trimming, that
    is Student's.
    """
    differences = sorted(map(operator.sub, own, other))
    count = len(differences)
    trimmed = count // _ROUNDS_PER_OUTLIER if count >= _LEAST_ROUNDS_TO_TRIM else 0
    kept = differences[trimmed : count - trimmed]
    winsorised = [min(max(each, kept[0]), kept[-1]) for each in differences]
    mean, winsorised_mean = statistics.fmean(kept), statistics.fmean(winsorised)
    squares = math.fsum((each - winsorised_mean) ** 2 for each in winsorised)
    spread = critical_t(error, len(kept) - 1) * math.sqrt(squares / (len(kept) * (len(kept) - 1)))
    return _from_logarithms(mean, mean - spread, mean + spread, count)


def _from_fastest(own: Sequence[float], other: Sequence[float], error: float) -> Ratio | None:
    """Estimates a ratio from the logarithms of each side's fastest times, which other work disturbed least.

    Were one side divided by the true ratio, the fastest few of all the times would hardly all be from one side.
    The interval holds the ratios for which they are not. This assumes nothing about the shape of the noise.
    """
    count = len(own)
    for few in range(1, count + 1):
        chance_of_one_side = 2 * math.comb(count, few) / math.comb(2 * count, few)
        if chance_of_one_side <= error:
            break
    else:
        return None
    own, other = sorted(own)[:few], sorted(other)[:few]
    middle = statistics.median(own) - statistics.median(other)
    return _from_logarithms(middle, own[0] - other[-1], own[-1] - other[0], count)


def _from_logarithms(middle: float, low: float, high: float, rounds: int) -> Ratio:
    least = math.log1p(_LEAST_DIFFERENCE)
    most = 100  # This keeps the ends finite, which with two rounds they need not be.
    below = min(max(middle - low, least), most)
    above = min(max(high - middle, least), most)
    return Ratio(math.exp(middle), math.exp(middle - below), math.exp(middle + above), rounds)


def ratio_text(value: float) -> str:
    """Formats a ratio, such as `1.05` or `0.031`."""
    if 0.1 <= value < 100:
        return f"{value:.2f}"
    if 100 <= value < 1e6:
        return f"{value:,.0f}"
    return f"{value:.2g}"


@functools.cache
def critical_t(error: float, degrees: int) -> float:
    """Returns the size that Student's t exceeds with the chance `error`, counting both tails."""
    low, high = 0.0, math.pi / 2  # It bisects the angle, whose range is finite, whereas that of t is not.
    for _ in range(60):
        middle = (low + high) / 2
        if _chance_within(middle, degrees) < 1 - error:
            low = middle
        else:
            high = middle
    return math.sqrt(degrees) * math.tan(high)


def _chance_within(angle: float, degrees: int) -> float:
    """Returns the chance that the size of t is below `sqrt(degrees) * tan(angle)`, by its finite series."""
    is_odd, cosine = degrees % 2, math.cos(angle)
    total = 0.0
    term = cosine if is_odd else 1.0
    for power in range(is_odd, degrees - 1, 2):
        total += term
        term *= cosine**2 * (power + 1) / (power + 2)
    if is_odd:
        return (angle + math.sin(angle) * total) * 2 / math.pi
    return math.sin(angle) * total
