"""What the instrument `gauge` reports of a test's numeric comparisons."""

from __future__ import annotations

from typing import TypedDict

JITTER, WIDE = "jitter", "wide"
"""The ways in which a trace can round otherwise: by one ulp after each operation, or to a wider type."""
NARROWED = "not all of it can be computed in a wider type"
"""The note of a trace in which an operation has refused the wider type, or has left it."""


class Caller(TypedDict):
    """One of the project's lines on the way to a comparison."""

    file: str
    line: int
    function: str
    labels: dict[str, str]
    """The local variables there that hold a dtype or a device, with its name."""


class Reading(TypedDict):
    """All the calls of one comparison in one run of a test. A number that is not finite is given as 1e300."""

    callers: list[Caller]
    """The innermost comes first."""
    function: str
    dtype: str
    rtol: float
    atol: float
    margin: float
    gap: float
    """The largest difference."""
    scale: float
    """The largest expected value."""
    gaps: list[float]
    """Some of the differences of the first call, with their signs, taken at the same places in every run."""
    least_rtol: float
    least_atol: float
    """Either of these, with the other tolerance as it is, would allow twice each difference."""
    is_absolute: bool
    """Whether atol is the larger part of the tolerance where that is tightest."""
    catches: float
    """The smallest relative error that fails the comparison when it is planted in the actual values."""
