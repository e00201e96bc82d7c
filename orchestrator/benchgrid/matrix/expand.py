"""Expands axes into combinations by the rules of GitHub Actions, and checks the names that they get."""

import itertools
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from benchgrid.matrix.cell import name_of
from benchgrid.matrix.model import ChangesEntry
from benchgrid.matrix.problems import Place, Problems
from benchgrid.matrix.reading import MAX_NAME_BYTES

Values = Mapping[str, str]
Condition = Mapping[str, Collection[str]]


@dataclass
class Combination:
    """The axis values that will become one cell."""

    values: dict[str, str]
    includes: list[int] = field(default_factory=list)
    """The positions of the includes that extended or made it."""

    def __str__(self) -> str:
        return "{" + ", ".join(f"{axis}: {value}" for axis, value in self.values.items()) + "}"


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
    originals = []
    # No axes give one empty combination, unless there are includes, each of which is then a cell.
    if axes or not includes:
        for values in product(axes):
            with_defaults = {**defaults, **values}
            if not any(matches(exclude, with_defaults) for exclude in excludes):
                originals.append(Combination(values))

    added = []
    for position, include in enumerate(includes):
        on_axes = {axis: include[axis] for axis in axes if axis in include}
        fits_any = False
        for original in originals:
            if on_axes.items() <= original.values.items():
                original.values.update(include)
                original.includes.append(position)
                fits_any = True
        if not fits_any:
            # The labels of `axes` come first in a name, whatever their order in the include.
            added.append(Combination({**on_axes, **include}, [position]))
    return originals + added


def check_names(combinations: Sequence[Combination], problems: Problems) -> None:
    """Records an error for each cell whose name cannot be a folder of its own, also where case is ignored."""
    dropped = _entries_that_lost_values(problems)
    by_name: dict[str, Combination] = {}
    for combination in combinations:
        name = name_of(combination.values)
        first = by_name.setdefault(name.casefold(), combination)
        if len(name.encode()) > MAX_NAME_BYTES:
            message = f"a cell's name would pass the limit of {MAX_NAME_BYTES} bytes. Shorten the values."
            problems.error(_place_to_blame(combination.includes), message)
        elif first is not combination:
            includes = sorted(set(first.includes) ^ set(combination.includes))
            if not _follows_from_error(includes, dropped):
                message = f"two cells are named {name!r}: {first} and {combination}. Change or remove one."
                problems.error(_place_to_blame(includes), message)


def _entries_that_lost_values(problems: Problems) -> set[Place]:
    """Returns the entries, such as `("include", 0)`, that have an error in anything but one of their changes."""
    entries = set()
    for place in problems.faulty:
        if ChangesEntry.model_fields.keys().isdisjoint(place):
            entries.add(place[:2])
    return entries


def _follows_from_error(includes: Sequence[int], dropped: set[Place]) -> bool:
    """Checks whether an earlier error may be why two cells, which differ in these includes, share a name.

    Cells that lost a value or an exclude to that error may share a name for that reason alone.
    """
    keys = {place[0] for place in dropped}
    if "exclude" in keys:
        return True
    return any("axes" in keys or ("include", position) in dropped for position in includes)


def _place_to_blame(includes: Sequence[int]) -> Place:
    return ("include", includes[-1]) if includes else ("axes",)
