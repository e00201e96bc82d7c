"""What an investigation can say besides its cause: what is ruled out, what was not tested, and what else cures it."""

from collections.abc import Sequence
from dataclasses import dataclass

from benchgrid.causes.evidence import Evidence
from benchgrid.factors.setup import Difference


@dataclass(frozen=True)
class RuledOut:
    """Something that does not decide whether the test fails. It takes executions that failed."""

    text: str
    evidence: Evidence

    def __post_init__(self) -> None:
        if not self.evidence.failures:
            raise ValueError("ruling something out needs an execution that failed")


@dataclass(frozen=True)
class Untested:
    """Something that could not be tried, with the reason."""

    text: str
    has_passed_there: bool = False
    """If so, the verdict cannot be `always`."""
    difference: str = ""
    """If it is a part of another machine's set-up, a few words for that."""


@dataclass(frozen=True)
class LeakedState:
    """What the tests of an order leave behind. Each has been put back, and then the test passed."""

    needed: Sequence[Difference] = ()
    alternatives: Sequence[Difference] = ()
    """Other attributes of the same object, any one of which does as well."""
    grows: Sequence[Difference] = ()
    """The descriptors, memory or threads that pile up over the tests. That was seen, and not undone."""
    beside: Sequence[Difference] = ()
    """What else the tests have changed in the objects that hold the needed state. It was not put back."""
