"""A test that a second process repeats while the failing one runs, as under xdist or in another shard."""

from benchgrid.errors import UsageError
from benchgrid.factors.kind import Cost, Draft, Kind, Values
from benchgrid.factors.setup import Factor, Value

BESIDE = Factor("neighbour", "beside")
APART = Factor("neighbour", "beside", "apart")
"""The same, for a neighbour that has its own copy of the sources."""


class NeighbourKind(Kind):
    name = "neighbour"
    verdict = "concurrency"
    cost = Cost.TESTS
    names = ("beside",)
    needs_own_process = True
    # A race shows itself in many ways, of which the run has met one.
    fails_in_many_ways = True

    def apply(self, values: Values, draft: Draft) -> None:
        for factor, test in values.items():
            if test is not None:
                draft.use_instrument("beside", {"test": test, "apart": factor == APART})

    def checked(self, value: str) -> str:
        if "::" not in value:
            raise UsageError(
                f"--with beside takes a test's whole id, as in tests/test_a.py::test_b, not {value!r}."
            )
        return value

    def describe(self, factor: Factor, value: Value) -> str:
        return f"{value or 'nothing'} beside it"


KIND = NeighbourKind()
