"""Finds the comparisons that are nearest to failing, and a tolerance that would cover every cell."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from benchgrid.results.model import Grid, NumericComparison

NEAR = 0.5
"""The share of its tolerance above which a comparison counts as near to failing."""
HEADROOM = 2
"""How many times the worst error a suggested tolerance allows."""

# The largest relative error that rounding can account for. TF32 costs a float32 product about 1e-3.
_ROUNDING = {"float16": 0.1, "bfloat16": 0.1, "float64": 1e-6, "complex128": 1e-6}
_ROUNDING_OTHERWISE = 0.01


@dataclass(frozen=True)
class Site:
    """A place in the source that compares numbers, with its worst comparison over all cells."""

    site: str
    cell: str
    """The label of the cell where the comparison was worst."""
    worst: NumericComparison
    suggestion: tuple[float, float] | None
    """A wider rtol and atol, where one is called for."""

    @property
    def advice(self) -> str:
        """The tolerance to use, or the reason why none is suggested for a failure. It may be empty."""
        worst = self.worst
        if self.suggestion:
            rtol, atol = self.suggestion
            tolerances = []
            if rtol:
                tolerances.append(f"rtol={rtol:g}")
            if atol:
                tolerances.append(f"atol={atol:g}")
            return f"{', '.join(tolerances)} would cover every cell"
        if worst.severity <= 1:
            return ""
        if worst.error is None:
            return "a value is not finite"
        if not _may_be_rounding(worst):
            return "too large to be rounding"
        if worst.rtol:
            return "values near zero need a larger atol"
        return "a tolerance of 0 allows no rounding"


def sites(grid: Grid) -> list[Site]:
    """Returns every call site, the worst first."""
    worst: dict[str, tuple[str, NumericComparison]] = {}
    for cell in grid.cells:
        if not cell.is_true:
            continue
        for site, comparison in cell.comparisons.items():
            if site not in worst or comparison.severity > worst[site][1].severity:
                worst[site] = cell.label, comparison
    found = []
    for site, (label, comparison) in worst.items():
        found.append(Site(site, label, comparison, suggest(comparison)))
    return sorted(found, key=lambda site: (-site.worst.severity, site.site))


def split_at_failing(sites: Sequence[Site]) -> tuple[list[Site], list[Site]]:
    """Returns the sites whose worst comparison fails, and the others."""
    failing, passing = [], []
    for site in sites:
        if site.worst.severity > 1:
            failing.append(site)
        else:
            passing.append(site)
    return failing, passing


def suggest(worst: NumericComparison) -> tuple[float, float] | None:
    """Returns a wider rtol and atol for a comparison, or None if it needs none or none would be safe.

    Both are scaled alike, which divides every element's margin by the same factor.
    """
    if worst.margin is None or worst.rtol is None or worst.atol is None:
        return None
    if worst.margin <= NEAR or not _may_be_rounding(worst):
        return None
    # An element near zero can call for an rtol so large that it would hide real errors in the others.
    if worst.margin > 1 and worst.rtol * worst.margin > _loosest_tolerance(worst.dtype):
        return None
    return _round_up(worst.rtol * worst.margin * HEADROOM), _round_up(worst.atol * worst.margin * HEADROOM)


def _may_be_rounding(worst: NumericComparison) -> bool:
    if worst.error is None:
        return False
    if worst.severity > 1:
        return worst.error <= _ROUNDING.get(worst.dtype, _ROUNDING_OTHERWISE)
    # A test that passes has stated what precision it expects, whatever its dtype.
    return worst.error <= _loosest_tolerance(worst.dtype)


def _loosest_tolerance(dtype: str) -> float:
    return max(_ROUNDING.get(dtype, 0), _ROUNDING_OTHERWISE)


def _round_up(value: float) -> float:
    """Rounds a value up to one significant digit."""
    if not value:
        return 0.0
    exponent = math.floor(math.log10(value))
    return float(f"{math.ceil(round(value / 10.0**exponent, 9))}e{exponent}")
