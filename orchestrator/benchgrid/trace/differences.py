"""How two results of one step differ: in their numbers, in their types, or in both."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from benchgrid.probe.protocol.tracing import Step

_MOST_TYPES = 3


class Types(NamedTuple):
    """The dtypes and the shapes of those outputs of a step in which the two sides' are not the same."""

    failing: str
    passing: str


class Difference(NamedTuple):
    """A measured `Distance` as it is reported. It never calls results of different types equal."""

    error: float | None
    """None if it is not finite, or if there is only a difference of type."""
    ulps: float | None
    """None where the types differ too, since those have no unit in common."""
    scale: float
    types: Types | None = None
    has_equal_values: bool = False

    @property
    def size(self) -> float:
        """The error as a number that can be ordered."""
        if self.has_equal_values:
            return 0.0
        return math.inf if self.error is None else self.error


EQUAL = Difference(0.0, 0.0, 0.0, has_equal_values=True)


def measured_difference(step: Step, passing: Step) -> Difference:
    """Returns how a step, whose outputs were compared with the passing side's, differs from that."""
    error, ulps, scale = (step.measures or {})["outputs"]
    types = changed_types(step, passing)
    if types:
        return Difference(error or None, None, scale, types, has_equal_values=error == 0)
    return Difference(error, ulps, scale, has_equal_values=error == 0)


def changed_types(step: Step, passing: Step) -> Types | None:
    """Returns the types of the outputs that have another dtype or shape on the passing side, if any has."""
    if step.types == passing.types:
        return None
    if len(step.types) != len(passing.types):
        return Types(_listed(step.types), _listed(passing.types))
    own_types, passing_types = [], []
    for own, other in zip(step.types, passing.types, strict=True):
        if own != other:
            own_types.append(own)
            passing_types.append(other)
    return Types(_listed(own_types), _listed(passing_types))


def _listed(types: Sequence[str]) -> str:
    text = ", ".join(types[:_MOST_TYPES])
    if len(types) > _MOST_TYPES:
        text += f" and {len(types) - _MOST_TYPES:,} more"
    return text
