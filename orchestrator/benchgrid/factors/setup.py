"""Set-ups, and the differences between them."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple, Self, TypeVar

from benchgrid.matrix.cell import Cell

Value = str | tuple[str, ...] | None
"""A factor's value. None means that it is unset or absent."""
Key = TypeVar("Key")
Item = TypeVar("Item")


class Factor(NamedTuple):
    """One thing that can decide an outcome, such as the variable TZ or the package numpy."""

    kind: str
    name: str
    item: str = ""
    """Tells apart the factors that share a name, as the arguments of a suite do."""


SUITE = Factor("suite", "suite")


class Difference(NamedTuple):
    """A factor with one value where a test passes, and another where it fails."""

    factor: Factor
    passing: Value
    failing: Value


class Setup(Mapping[Factor, Value]):
    """All that can decide a test's outcome, as a value that never changes.

    It always has a suite and the value of each axis. Any factor that it lacks is as those make it.
    """

    def __init__(self, values: Mapping[Factor, Value]) -> None:
        self._values = dict(values)
        self._hash = hash(frozenset(self._values.items()))

    @classmethod
    def of(cls, cell: Cell, suite: str) -> Self:
        """Returns the set-up in which the matrix runs one of a cell's suites."""
        values: dict[Factor, Value] = {SUITE: suite}
        for axis, value in cell.values.items():
            values[Factor("axis", axis)] = value
        return cls(values)

    def __getitem__(self, factor: Factor) -> Value:
        return self._values[factor]

    def __iter__(self) -> Iterator[Factor]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __hash__(self) -> int:
        return self._hash

    def __repr__(self) -> str:
        return f"Setup({self._values})"

    def __or__(self, values: Mapping[Factor, Value]) -> "Setup":
        return Setup({**self._values, **values})

    def without(self, *kinds: str) -> "Setup":
        return Setup({factor: value for factor, value in self.items() if factor.kind not in kinds})

    def of_kind(self, kind: str) -> dict[Factor, Value]:
        return {factor: value for factor, value in self.items() if factor.kind == kind}

    def to_json(self) -> list[Any]:
        return [[*factor, value] for factor, value in self.items()]

    @classmethod
    def from_json(cls, rows: Iterable[Any]) -> Self:
        values = {}
        for kind, name, item, value in rows:
            if isinstance(value, list):
                value = tuple(value)
            values[Factor(kind, name, item)] = value
        return cls(values)


def difference(
    before: Mapping[Key, Item], after: Mapping[Key, Item]
) -> dict[Key, tuple[Item | None, Item | None]]:
    """Returns both values of each key that differs, with None on the side that lacks it.

    Every comparison of set-ups, runs or versions goes through this.
    """
    found = {}
    for key in {**before, **after}:
        if before.get(key) != after.get(key):
            found[key] = (before.get(key), after.get(key))
    return found


def passing_values(differences: Iterable[Difference]) -> dict[Factor, Value]:
    return {each.factor: each.passing for each in differences}


def failing_values(differences: Iterable[Difference]) -> dict[Factor, Value]:
    return {each.factor: each.failing for each in differences}
