"""What the arrays of `np.empty` and its kin hold: all of them, or those that one line makes."""

from collections.abc import Sequence
from typing import Any

from benchgrid.errors import UsageError, suggest
from benchgrid.factors.kind import Draft, Kind, Values
from benchgrid.factors.setup import Difference, Factor, Value
from benchgrid.probe.protocol.requests import FILL_VALUES

FILL = Factor("fill", "fill")


class FillKind(Kind):
    name = "fill"
    verdict = "uninitialised"
    names = ("fill",)
    needs_own_process = True

    def apply(self, values: Values, draft: Draft) -> None:
        fills = {factor.name: value for factor, value in values.items() if value is not None}
        if FILL.name in fills:
            draft.use_instrument("fill", {"value": fills.pop(FILL.name), "others": fills})

    def checked(self, value: str) -> str:
        if value not in FILL_VALUES:
            raise UsageError(f"--with fill cannot take {value!r}. {suggest(value, FILL_VALUES)}")
        return value

    def describe(self, factor: Factor, value: Value) -> str:
        if value is None:
            return "no fill"
        if factor == FILL:
            return f"fill {value}"
        return f"{value} at {factor.name}"

    def parts(
        self, whole: Difference, beneath: Sequence[Difference], attachments: Sequence[Any]
    ) -> list[Difference]:
        """Returns the fill of each line that has made such an array."""
        if whole.factor != FILL or None in (whole.passing, whole.failing):
            return []
        parts = {}
        for sites in attachments:
            for site in sites:
                parts[site] = whole._replace(factor=Factor(self.name, site))
        return list(parts.values())


KIND = FillKind()
