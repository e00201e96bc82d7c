"""Finds the comparisons that are nearest to failing."""

from collections.abc import Sequence
from dataclasses import dataclass

from benchgrid.results.model import Grid, NumericComparison

NEAR = 0.5
"""The share of its tolerance above which a comparison counts as near to failing."""

# TF32 costs a float32 product about 1e-3.
_ROUNDING = {"float16": 0.1, "bfloat16": 0.1, "float64": 1e-6, "complex128": 1e-6}
_ROUNDING_OTHERWISE = 0.01


@dataclass(frozen=True)
class Site:
    """A place in the source that compares numbers, with its worst comparison over all cells."""

    site: str
    cell: str
    """The label of the cell where the comparison was worst."""
    worst: NumericComparison

    @property
    def advice(self) -> str:
        """What a failing comparison's error may be. A comparison that passes needs no advice."""
        worst = self.worst
        if worst.severity <= 1:
            return ""
        if worst.error is None:
            return "a value is not finite"
        if worst.error > ceiling_of(worst.dtype):
            return "too large to be rounding"
        if worst.rtol == worst.atol == 0:
            return "a tolerance of 0 allows no rounding"
        return "it may be rounding: `benchgrid fix` finds out"


def ceiling_of(dtype: str) -> float:
    """Returns the largest relative error that rounding can account for in a type."""
    return _ROUNDING.get(dtype, _ROUNDING_OTHERWISE)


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
        found.append(Site(site, label, comparison))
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
