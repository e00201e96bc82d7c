"""Picks cells: by the words on a command line, or so that a few of them hold every pair of values."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Sequence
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
    names = {cell.name.casefold(): cell.name for cell in cells}
    selected = set()
    other_words = []
    for word in words:
        if word.casefold() in names:
            selected.add(names[word.casefold()])
        else:
            other_words.append(word)
    if other_words:
        selected |= _matching_all(other_words, cells)
    return [cell for cell in cells if cell.name in selected]


def _matching_all(words: Sequence[str], cells: Sequence[Cell]) -> set[str]:
    """Returns the names of the cells that match a term on every axis that the words mention."""
    names_by_group: dict[str, set[str]] = defaultdict(set)
    for word in words:
        for term in _terms(word.casefold(), cells):
            group, names = _match(term, cells)
            if not names:
                raise _nothing_matches(word, cells)
            names_by_group[group] |= names
    in_every_group = set.intersection(*names_by_group.values()) if names_by_group else set()
    if not in_every_group:
        raise _nothing_matches(" ".join(words), cells)
    return in_every_group


def _terms(word: str, cells: Sequence[Cell]) -> list[str]:
    # In `mode=just-in-time` the dashes belong to the value.
    if word.count("=") == 1 and _values_meant(word, cells):
        return [word]
    return [term for term in word.split("-") if term]


def _match(term: str, cells: Sequence[Cell]) -> tuple[str, set[str]]:
    """Returns a term's group of alternatives, and the names of the cells that it matches.

    The group is the term's axis. A glob that is not on just one axis is a group of its own.
    """
    values_by_axis = _values_meant(term, cells)
    names: set[str] = set()
    for axis, values in values_by_axis.items():
        names.update(cell.name for cell in cells if cell.values.get(axis) in values)
    if len(values_by_axis) == 1:
        (axis,) = values_by_axis
        return axis, names
    is_glob = not set(term).isdisjoint("*?[")
    if is_glob:
        names.update(cell.name for cell in cells if fnmatchcase(cell.name.casefold(), term))
    elif values_by_axis:
        label = term.rpartition("=")[2]
        spellings = " or ".join(f"{axis}={label}" for axis in sorted(values_by_axis))
        raise UsageError(f"{term!r} is a value of more than one axis. Write {spellings}.")
    return term, names


def _values_meant(term: str, cells: Sequence[Cell]) -> dict[str, set[str]]:
    """Returns the values that a term names, by axis."""
    named_axis, _, pattern = term.rpartition("=")
    pairs: set[tuple[str, str]] = set()
    axes_in_names: set[str] = set()
    for cell in cells:
        pairs.update(cell.values.items())
        axes_in_names.update(cell.axes)

    def values_where(fits: Callable[[str, str, str], bool]) -> dict[str, set[str]]:
        found: dict[str, set[str]] = {}
        for axis, value in pairs:
            if named_axis in ("", axis.casefold()) and fits(pattern, axis, value):
                found.setdefault(axis, set()).add(value)
        return found

    # Aliases are tried last. Otherwise `off` on a user's own axis would also mean `cuda: none`.
    meant = values_where(_is_value) if named_axis else values_where(_is_label) or values_where(_is_alias)
    # A label that appears in cells' names wins over another axis's default with the same label.
    if axes_in_names.isdisjoint(meant):
        return meant
    return {axis: meant[axis] for axis in axes_in_names.intersection(meant)}


def _is_label(pattern: str, axis: str, value: str) -> bool:
    return fnmatchcase(value_label(axis, value).casefold(), pattern)


def _is_alias(word: str, axis: str, value: str) -> bool:
    return axis in AXES and AXES[axis].aliases.get(word) == value


def _is_value(pattern: str, axis: str, value: str) -> bool:
    return _is_label(pattern, axis, value) or fnmatchcase(value.casefold(), spell_value(axis, pattern))


def _nothing_matches(words: str, cells: Sequence[Cell]) -> UsageError:
    if "/" in words or "::" in words or words.endswith(".py"):
        return UsageError(f"no cell matches {words!r}. If it is a test, put it after `--`.")
    names = [cell.name for cell in cells]
    lines = [f"no cell matches {words!r}. The nearest names are:"]
    lines += nearest(words.replace(" ", "-"), names, count=5, cutoff=0)
    return UsageError("\n  ".join(lines))


def pairwise(cells: Sequence[Cell]) -> list[Cell]:
    """Returns a few of the cells that together cover every pair of values.

    The choice is greedy, with ties going to the earlier cell, so the same matrix always gives the same set.
    It chooses among the real cells. A covering-array library invents rows, and then has to be taught the
    excludes and includes.
    """
    axes: set[str] = set()
    for cell in cells:
        axes.update(cell.axes)
    size = min(2, len(axes))  # With one axis there are no pairs, so each value is covered.
    pairs_of_cells = []
    for cell in cells:
        row = [(axis, cell.values.get(axis)) for axis in axes]
        pairs_of_cells.append(set(itertools.combinations(row, size)))

    uncovered = set().union(*pairs_of_cells)
    chosen = []
    while uncovered:
        gains = [len(pairs & uncovered) for pairs in pairs_of_cells]
        best = gains.index(max(gains))
        chosen.append(best)
        uncovered -= pairs_of_cells[best]
    return [cells[position] for position in sorted(chosen)]
