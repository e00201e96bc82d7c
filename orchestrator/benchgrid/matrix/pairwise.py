"""Picks a few cells that between them hold every pair of values that any cell holds."""

import itertools
from collections.abc import Sequence

from benchgrid.matrix.cell import Cell


def pairwise(cells: Sequence[Cell]) -> list[Cell]:
    """Returns a few of the cells that together cover every pair of values.

    The choice is greedy, with ties going to the earlier cell, so the same matrix always gives the same set.
    It chooses among the real cells. A covering-array library invents rows, and then has to be taught the
    excludes and includes.
    """
    axes = list(dict.fromkeys(axis for cell in cells for axis in cell.axes))
    rows = [[(axis, cell.values.get(axis)) for axis in axes] for cell in cells]
    pairs = [frozenset(itertools.combinations(row, min(2, len(axes)))) for row in rows]
    uncovered = set().union(*pairs)
    chosen = set()
    while uncovered:
        best = max(range(len(cells)), key=lambda position: len(pairs[position] & uncovered))
        chosen.add(best)
        uncovered -= pairs[best]
    return [cells[position] for position in sorted(chosen)]
