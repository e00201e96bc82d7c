"""The kinds of factor. Each module here sets `KIND`, and is found without being listed."""

import functools
import importlib
import pkgutil
from collections.abc import Mapping

from benchgrid.factors.kind import Draft, Kind, Values
from benchgrid.factors.setup import Factor, Setup, Value
from benchgrid.results.model import CellResult


@functools.cache
def all_kinds() -> Mapping[str, Kind]:
    """Returns each kind by its name, in the order in which they are applied."""
    by_precedence: dict[int, list[Kind]] = {}
    for module in pkgutil.iter_modules(__path__):
        kind = importlib.import_module(f"{__name__}.{module.name}").KIND
        by_precedence.setdefault(kind.precedence, []).append(kind)
    return {kind.name: kind for precedence in sorted(by_precedence) for kind in by_precedence[precedence]}


def kind_of(factor: Factor) -> Kind:
    return all_kinds()[factor.kind]


def kinds_in(setup: Values) -> list[Kind]:
    """Returns the kinds of which a set-up has a value."""
    names = {factor.kind for factor, value in setup.items() if value is not None}
    return [kind for kind in all_kinds().values() if kind.name in names]


def apply(setup: Setup, draft: Draft) -> None:
    """Changes a draft to have all of a set-up's values."""
    for kind in all_kinds().values():
        if values := setup.of_kind(kind.name):
            kind.apply(values, draft)
    # The machine is applied before there is a suite to hold its instrument.
    if draft.machine:
        draft.use_instrument("machine", draft.machine)


def describe(values: Values, joint: str = " and ") -> str:
    return joint.join(kind_of(factor).describe(factor, value) for factor, value in values.items())


def recorded(cell: CellResult) -> Setup:
    """Returns all that a stored run has observed in a cell, for comparing it with another run."""
    values: dict[Factor, Value] = {}
    for kind in all_kinds().values():
        values |= kind.recorded(cell)
    return Setup(values)
