"""Checks that each cell's name can be a folder of its own, also where a file system ignores case."""

from collections.abc import Sequence

from benchgrid.matrix.cell import name_of
from benchgrid.matrix.expand import Combination, Values
from benchgrid.matrix.limits import MAX_NAME_BYTES
from benchgrid.matrix.model import ChangesEntry
from benchgrid.matrix.problems import Place, Problems


def check_names(combinations: Sequence[Combination], problems: Problems) -> None:
    """Records an error for each cell whose name is too long, or is the same as another cell's."""
    dropped = {fault[:2] for fault in problems.faulty if ChangesEntry.model_fields.keys().isdisjoint(fault)}
    seen: dict[str, Combination] = {}
    for combination in combinations:
        name = name_of(combination.values)
        first = seen.setdefault(name.casefold(), combination)
        if len(name.encode()) > MAX_NAME_BYTES:
            message = f"a cell's name would pass the limit of {MAX_NAME_BYTES} bytes. Shorten the values."
            problems.error(_place(combination.includes), message)
        elif first is not combination:
            includes = sorted({*first.includes} ^ {*combination.includes})
            if not _follows_from_error(includes, dropped):
                both = f"{_format_values(first.values)} and {_format_values(combination.values)}"
                problems.error(
                    _place(includes), f"two cells are named {name!r}: {both}. Change or remove one."
                )


def _follows_from_error(includes: Sequence[int], dropped: set[Place]) -> bool:
    """Checks whether an earlier error may be why two cells share a name.

    Cells that lost a value or an exclude to that error may share a name for that reason alone.
    """
    keys = {place[0] for place in dropped}
    return "exclude" in keys or any(
        "axes" in keys or ("include", position) in dropped for position in includes
    )


def _place(includes: Sequence[int]) -> Place:
    return ("include", includes[-1]) if includes else ("axes",)


def _format_values(values: Values) -> str:
    return "{" + ", ".join(f"{axis}: {value}" for axis, value in values.items()) + "}"
