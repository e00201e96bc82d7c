"""The contract of an experiment."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import IntEnum

from benchgrid.causes.conclusions import Conclusion
from benchgrid.causes.investigation import Investigation

QUICK_SECONDS = 10.0
"""How long the tests of one trial may take, for it to count as cheap."""


class Cost(IntEnum):
    """How much work an experiment is likely to take for each answer that it gives."""

    CHECK = 1
    """A few processes, which tell the later experiments what kind of failure it is."""
    SEARCH = 2
    """A search that follows a lead in the recorded run."""
    GUESS = 3
    """Trials with no lead, which often find nothing."""
    BUILD = 4
    """Trials with no lead, each of which needs another environment, other sources or many tests."""
    FOLLOW_UP = 5
    """It says more about a cause, and runs only once the search for one has ended."""


@dataclass(frozen=True)
class Experiment:
    """One way to look for a cause.

    `why` runs the cheapest experiment that applies, each at most once, until one has given a final cause.
    The first ones also settle `fresh` and `policy` on the investigation, which say how the test is sampled.
    """

    cost: Cost
    applies: Callable[[Investigation], bool]
    """Checks whether it is worth running, from what is known so far. It runs no test."""
    run: Callable[[Investigation], Iterable[Conclusion]]
    """Runs the test, and yields each conclusion as soon as it is reached, since the time may run out.

    A later cause replaces an earlier one, so a cause can be yielded and then narrowed down.
    """
