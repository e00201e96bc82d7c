"""A piece of the process's state, which is put back just before the test."""

from benchgrid.factors.kind import Draft, Kind, Values
from benchgrid.factors.setup import Factor, Value

WATCHED = Factor("state", "")
"""With this, the state is only recorded."""
AS_AT_START = ""
"""The value that the same process had before its first test. Any other is a literal to restore."""


class StateKind(Kind):
    name = "state"
    needs_own_process = True

    def apply(self, values: Values, draft: Draft) -> None:
        restore = {}
        for factor, value in values.items():
            if factor != WATCHED and value is not None:
                restore[factor.name] = value or None
        if restore:
            draft.use_instrument("state", {"restore": restore})
        elif values.get(WATCHED):
            draft.use_instrument("state", {})

    def describe(self, factor: Factor, value: Value) -> str:
        if factor == WATCHED:
            return "its state recorded"
        if value is None:
            return f"{factor.name} as it was left"
        return f"{factor.name} put back"


KIND = StateKind()
