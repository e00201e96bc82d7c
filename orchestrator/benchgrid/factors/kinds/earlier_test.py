"""A test that runs before the failing one in its process, or a file that is imported first."""

from collections.abc import Sequence

from benchgrid.factors.kind import Cost, Draft, Kind, Values
from benchgrid.factors.setup import Factor, Value
from benchgrid.probe.protocol.ids import TestId

EARLIER_TEST = "earlier test"


class EarlierTestKind(Kind):
    name = EARLIER_TEST
    verdict = "order"
    cost = Cost.TESTS
    needs_own_process = True

    def apply(self, values: Values, draft: Draft) -> None:
        draft.order = order_of(values)

    def describe(self, factor: Factor, value: Value) -> str:
        if value is None:
            return f"{factor.name} left out"
        return f"{factor.name} first"


def earlier(order: Sequence[TestId]) -> dict[Factor, Value]:
    """Returns a factor for each id of an order. Its place tells the runs of one test apart, and keeps the order."""
    return {Factor(EARLIER_TEST, id, str(place)): "first" for place, id in enumerate(order)}


def order_of(values: Values) -> list[TestId]:
    placed = []
    for factor, value in values.items():
        if factor.kind == EARLIER_TEST and value is not None:
            placed.append((int(factor.item), TestId(factor.name)))
    return [id for _, id in sorted(placed)]


KIND = EarlierTestKind()
