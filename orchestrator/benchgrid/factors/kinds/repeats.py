"""Repeats of the test that count as one run, which fails if any of them does. They give a race its chance."""

from benchgrid.factors.kind import Draft, Kind, Values
from benchgrid.factors.setup import Factor, Value

REPEATS = Factor("repeats", "repeats")


class RepeatsKind(Kind):
    name = "repeats"
    needs_own_process = True

    def apply(self, values: Values, draft: Draft) -> None:
        draft.repeat = int(str(values[REPEATS] or 1))

    def describe(self, factor: Factor, value: Value) -> str:
        return f"{value or 1} repeats in each run"


KIND = RepeatsKind()
