"""Expands axes into combinations, by the rules of GitHub Actions."""

import itertools
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

Values = Mapping[str, str]
Condition = Mapping[str, Collection[str]]


@dataclass
class Combination:
    """The axis values that will become one cell."""

    values: dict[str, str]
    includes: list[int] = field(default_factory=list)
    """The positions of the includes that extended or made it."""


def matches(condition: Condition, values: Values) -> bool:
    """Checks whether every axis in the condition has one of the values that it lists."""
    return all(values.get(axis) in wanted for axis, wanted in condition.items())


def product(axes: Mapping[str, Sequence[str]]) -> list[dict[str, str]]:
    return [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]


def expand(
    axes: Mapping[str, Sequence[str]],
    excludes: Sequence[Condition],
    includes: Sequence[Values],
    defaults: Values,
) -> list[Combination]:
    """Returns the combinations of the axes, after the excludes and the includes.

    Excludes apply first. An include then extends each original combination whose own values it would not
    overwrite; if there is none, it becomes a combination, which no later include extends.
    """
    originals = [
        Combination(values)
        for values in (product(axes) if axes or not includes else [])
        if not any(matches(exclude, {**defaults, **values}) for exclude in excludes)
    ]
    added = []
    for position, include in enumerate(includes):
        own = {axis: include[axis] for axis in axes if axis in include}
        fitting = [original for original in originals if own.items() <= original.values.items()]
        for combination in fitting:
            combination.values.update(include)
            combination.includes.append(position)
        if not fitting:
            added.append(Combination({**own, **include}, [position]))
    return originals + added
