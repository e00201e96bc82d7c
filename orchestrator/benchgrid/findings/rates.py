"""Estimates and compares failure rates from counts of failures."""

import math

_Z = 1.96
"""How many standard deviations a 95% interval reaches to either side."""


def interval(failures: int, runs: int) -> tuple[float, float]:
    """Returns Wilson's 95% interval for a failure rate, which stays sound for few failures."""
    centre = (failures + _Z**2 / 2) / (runs + _Z**2)
    spread = _Z * math.sqrt(failures * (runs - failures) / runs + _Z**2 / 4) / (runs + _Z**2)
    return max(0.0, centre - spread), min(1.0, centre + spread)


def ruled_out(runs: int) -> float:
    """Returns the failure rate above which so many clean runs would happen less than one time in twenty."""
    return float(1 - 0.05 ** (1 / runs))


def chance_of_excess(failures: int, runs: int, other_failures: int, other_runs: int) -> float:
    """Returns the chance that the first group gets at least this many of the failures, if rates are equal.

    This is Fisher's exact test, one-sided.
    """
    total = failures + other_failures
    ways = _log_choose(runs + other_runs, total)
    chances = []
    for share in range(failures, min(total, runs) + 1):
        chances.append(math.exp(_log_choose(runs, share) + _log_choose(other_runs, total - share) - ways))
    return min(1.0, sum(chances))


def describe(failures: int, runs: int) -> str:
    """Describes a failure rate with its interval, or the rates that runs without a failure rule out."""
    if not failures:
        return f"0 of {runs:,} runs failed, which rules out a rate above {percent(ruled_out(runs))}"
    low, high = interval(failures, runs)
    return f"{failures:,} of {runs:,} runs failed: {percent(failures / runs)} (95%: {percent(low)} to {percent(high)})"


def percent(rate: float) -> str:
    """Formats a rate as a whole percentage, or with two significant digits if it is below 10%."""
    if rate >= 0.0995:
        return f"{100 * rate:.0f}%"
    return f"{100 * rate:.2g}%"


def _log_choose(n: int, k: int) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)
