"""What a lead knows, and what it proposes."""

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import Enum, IntEnum, auto

from benchgrid.causes.conclusions import RuledOut, Untested
from benchgrid.causes.failure import RecordedFailure
from benchgrid.causes.oracle import Oracle, Pair
from benchgrid.causes.search.sampling import CannotRunError
from benchgrid.factors.kind import Resolved
from benchgrid.factors.kinds.earlier_test import earlier
from benchgrid.factors.kinds.package import releases_of
from benchgrid.factors.kinds.variable import HASH_SEED_FACTOR
from benchgrid.factors.setup import Factor, Setup, Value
from benchgrid.probe.protocol.ids import TestId

QUICK_SECONDS = 10.0
"""How long the tests of one trial may take, for it to count as cheap."""


class Behaviour(Enum):
    """What the test does by itself."""

    PASSES = auto()
    IS_FLAKY = auto()
    FAILS = auto()
    IS_HUNTED = auto()
    """It passes, and has passed in the run too."""


class Likelihood(IntEnum):
    """How many answers a lead gives for the work that it takes."""

    NONE = 0
    REMOTE = 1
    """Nothing points to it, and each trial needs another environment, other sources or many runs."""
    GUESS = 2
    """Nothing points to it."""
    LIKELY = 3
    """The stored runs or the failure's text point to it."""


@dataclass
class Case:
    """What a lead knows."""

    failure: RecordedFailure
    oracle: Oracle
    start: Setup
    """The set-up to vary: the test by itself, or once a cause is known, with what it takes to fail."""
    blamed: set[Factor] = field(default_factory=set)
    """The factors that are known to be a part of the cause."""
    known: list[Pair] = field(default_factory=list)
    """The causes that have been found for the cell's other failures."""
    rebuilt: Setup | None = None
    """For a failure from another machine, as much of its software as could be had here."""

    @property
    def behaviour(self) -> Behaviour:
        count = self.oracle.count(self.start)
        if count.is_mixed:
            return Behaviour.IS_FLAKY
        if count.failures:
            return Behaviour.FAILS
        return Behaviour.IS_HUNTED if self.failure.is_hunt else Behaviour.PASSES

    @property
    def resolved(self) -> Resolved:
        return self.oracle.runner.resolve(self.start)

    @functools.cached_property
    def own_packages(self) -> set[str]:
        """The packages of which an experiment may take other releases.

        An image holds only what the project needs. An interpreter may hold anything, so of its packages only
        those count that the tests import.
        """
        releases = releases_of(self.oracle.runner.resolve(self.failure.setup))
        if not self.resolved.wheels:
            return set(releases)
        order, imported = self.failure.order, set(self.failure.clues.packages)
        with contextlib.suppress(CannotRunError):
            setup = self.failure.setup | earlier(order.other_files)
            imported |= self.oracle.runner.imported_packages(setup, self.failure.test)
        return imported & releases.keys()

    def seconds_of(self, order: Iterable[TestId]) -> float:
        return sum(self.failure.order.durations.get(id, 0) for id in order)

    def fixed_hash_seed(self, setup: Setup) -> Value:
        """Returns a set-up's hash seed, or None if each process draws its own."""
        seed = self.oracle.runner.value_of(HASH_SEED_FACTOR, setup)
        return None if seed in ("", "random") else seed


@dataclass(frozen=True)
class Proposal:
    """A set-up in which the test may behave otherwise than in the case's."""

    title: str
    setup: Setup
    to_failing: bool = False
    """Whether the test may fail there. If not, it may pass."""
    rules_out: str = ""
    """What is ruled out, and why, if the test fails there too."""
    tries: int = 1
    """How many runs a steady test gets to behave otherwise. With none, the search starts unchecked."""
    start: Setup | None = None
    """What to compare it with, if not the case's set-up."""
    is_plainer: bool = False
    """Whether the search adds to this set-up all that the failure needs. Otherwise it finds the least change."""
    is_smallest: bool = False
    has_passed_there: bool = False
    is_expected: bool = False
    """Whether the run has seen the test behave so, which makes it worth a hasty search before any check."""
    is_elsewhere: bool = False
    """Whether both set-ups stand in for the case's, which fails as it is."""


Proposals = Iterator[Proposal | RuledOut | Untested]


class AfterCause(Enum):
    """What a lead's proposals are good for once a cause is known."""

    NOTHING = auto()
    MORE_OF_IT = auto()
    CONDITIONS = auto()


@dataclass(frozen=True)
class Lead:
    propose: Callable[[Case], Proposals]
    by_behaviour: Mapping[Behaviour, Likelihood]
    after_cause: AfterCause = AfterCause.NOTHING
    least_rate: float = 0
    """How often the test must fail. The rarer a failure, the more runs each proposal takes."""
    by_clues: Callable[[Case], Likelihood] = lambda _: Likelihood.LIKELY
    """How likely it is at most, for what the failure says and where it comes from."""

    def likelihood(self, case: Case) -> Likelihood:
        failures, runs = case.oracle.count(case.start)
        if failures < self.least_rate * runs:
            return Likelihood.NONE
        return min(self.by_behaviour.get(case.behaviour, Likelihood.NONE), self.by_clues(case))
