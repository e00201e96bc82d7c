"""Picks cells by the words on a command line."""

from collections import defaultdict
from collections.abc import Sequence
from fnmatch import fnmatchcase

from benchgrid.axes import AXES, spell_value, value_label
from benchgrid.errors import UsageError, nearest
from benchgrid.matrix.cell import Cell


def select(cells: Sequence[Cell], words: Sequence[str]) -> list[Cell]:
    """Returns the cells that the words select, or all of them if there are no words.

    A cell's full name adds that cell. Other words are split into terms: terms on one axis are alternatives,
    and terms on different axes must all match.
    """
    if not words:
        return list(cells)
    names = {cell.name.casefold() for cell in cells}
    named = {word.casefold() for word in words} & names
    others = [word for word in words if word.casefold() not in names]

    allowed: dict[str, set[str]] = defaultdict(set)
    for word in others:
        for term in _terms(word.casefold(), cells):
            group, matching = _match(term, cells)
            if not matching:
                raise _nothing_matches(word, cells)
            allowed[group] |= matching
    filtered = set.intersection(*allowed.values()) if allowed else set()
    if others and not filtered:
        raise _nothing_matches(" ".join(others), cells)
    return [cell for cell in cells if cell.name.casefold() in named or cell.name in filtered]


def _terms(word: str, cells: Sequence[Cell]) -> list[str]:
    # In `mode=just-in-time` the dashes belong to the value.
    if word.count("=") == 1 and _match(word, cells)[1]:
        return [word]
    return [term for term in word.split("-") if term]


def _match(term: str, cells: Sequence[Cell]) -> tuple[str, set[str]]:
    """Returns a term's group of alternatives, and the names of the cells that it matches."""
    wanted_axis, _, pattern = term.rpartition("=")
    pairs = {pair for cell in cells for pair in cell.values.items()}
    if wanted_axis:
        fitting = [(a, v) for a, v in pairs if a.casefold() == wanted_axis and _is_value(pattern, a, v)]
    else:
        # Aliases are tried last. Otherwise `off` on a user's own axis would also mean `cuda: none`.
        fitting = [(a, v) for a, v in pairs if _is_label(pattern, a, v)]
        fitting = fitting or [(a, v) for a, v in pairs if _is_alias(pattern, a, v)]
    found: dict[str, set[str]] = defaultdict(set)
    for axis, value in fitting:
        found[axis].add(value)
    # A label that appears in cells' names wins over another axis's default with the same label.
    shown = {axis for cell in cells for axis in cell.axes if axis in found}
    found = {axis: values for axis, values in found.items() if axis in shown or not shown}

    matching = {cell.name for cell in cells if any(cell.values.get(axis) in found[axis] for axis in found)}
    if len(found) == 1:
        return next(iter(found)), matching
    if any(character in term for character in "*?["):
        return term, matching | {cell.name for cell in cells if fnmatchcase(cell.name.casefold(), term)}
    if found:
        spellings = " or ".join(f"{axis}={pattern}" for axis in sorted(found))
        raise UsageError(f"{term!r} is a value of more than one axis. Write {spellings}.")
    return term, set()


def _is_label(pattern: str, axis: str, value: str) -> bool:
    return fnmatchcase(value_label(axis, value).casefold(), pattern)


def _is_alias(word: str, axis: str, value: str) -> bool:
    return axis in AXES and AXES[axis].aliases.get(word) == value


def _is_value(pattern: str, axis: str, value: str) -> bool:
    return _is_label(pattern, axis, value) or fnmatchcase(value.casefold(), spell_value(axis, pattern))


def _nothing_matches(words: str, cells: Sequence[Cell]) -> UsageError:
    if "/" in words or "::" in words or words.endswith(".py"):
        return UsageError(f"no cell matches {words!r}. If it is a test, put it after `--`.")
    near = nearest(words.replace(" ", "-"), (cell.name for cell in cells), count=5, cutoff=0)
    listing = "".join(f"\n  {name}" for name in near)
    return UsageError(f"no cell matches {words!r}. The nearest names are:{listing}")
