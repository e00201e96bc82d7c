"""Decides how many runs it takes to tell failing from passing, when a test fails only sometimes."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

from benchgrid.findings import rates

STEP_ERROR = 0.005
"""The chance that one step of a search takes a failing set-up for a passing one."""
_CONFIRMED = 0.01
_HIGHEST_FLAKE = 0.7
_FAILURES_FOR_A_RATE = 8


class Count(NamedTuple):
    """How many of some runs failed."""

    failures: int = 0
    runs: int = 0

    def plus(self, other: "Count") -> "Count":
        return Count(self.failures + other.failures, self.runs + other.runs)

    @property
    def always(self) -> bool:
        return 0 < self.failures == self.runs

    @property
    def is_mixed(self) -> bool:
        return 0 < self.failures < self.runs

    def __str__(self) -> str:
        if self.is_mixed:
            return f"failed {self.failures:,} of {self.runs:,} runs"
        verb = "failed" if self.failures else "passed"
        if self.runs == 1:
            return verb
        return f"{verb} {self.runs:,} of {self.runs:,} runs"


Sampler = Callable[[int], Count]
"""Makes so many further runs in one set-up."""


class CannotRunError(Exception):
    """A set-up says nothing either way: it cannot be built, or the test fails there in another way."""


class OutOfTimeError(Exception):
    """The time budget has run out."""


@dataclass(frozen=True)
class SamplingPolicy:
    """How many runs it takes to call a set-up passing."""

    runs: int = 1
    """So many clean runs count as passing."""
    streak: int = 1
    """So many failures in a row count as failing. It is more than 1 for a steady failure on top of a flake."""

    @classmethod
    def for_count(cls, count: Count) -> Self:
        """Returns the policy for a measured rate. It goes by the interval's low end, as the rate may be luck."""
        if count.failures == count.runs:
            return cls()
        low, _ = rates.interval(*count)
        return cls(math.ceil(math.log(STEP_ERROR) / math.log(1 - low)))

    @classmethod
    def above_flake(cls, count: Count) -> Self:
        """Returns the policy that tells failing every time from failing at a measured rate."""
        _, high = rates.interval(*count)
        return cls(streak=max(3, math.ceil(math.log(STEP_ERROR) / math.log(min(high, _HIGHEST_FLAKE)))))

    @classmethod
    def between(cls, passing: Count, failing: Count) -> Self | None:
        """Returns the policy that tells two rates apart, if the first is nothing or the second is everything."""
        if failing.runs and not failing.failures:
            return None
        if not passing.failures:
            return cls.for_count(failing)
        is_a_flake = passing.is_mixed and rates.interval(*passing)[0] < _HIGHEST_FLAKE
        if is_a_flake and failing.failures == failing.runs:
            return cls.above_flake(passing)
        return None

    def stricter(self) -> "SamplingPolicy":
        if self.streak > 1:
            return SamplingPolicy(streak=2 * self.streak)
        return SamplingPolicy(max(8, 3 * self.runs))

    def fails(self, sampler: Sampler) -> bool:
        if self.streak > 1:
            return all(sampler(1).failures for _ in range(self.streak))
        return bool(until_failure(sampler, self.runs).failures)

    def confirms(self, failing: Sampler, passing: Sampler) -> bool:
        """Checks both ways with new runs, which the search has had no chance to pick."""
        if self.streak > 1:
            return self.fails(failing) and not self.fails(passing)
        if self.runs == 1:
            return failing(2).always and not passing(2).failures
        bad = good = Count()
        for _ in range(3):
            bad = bad.plus(failing(self.runs))
            if not bad.failures:
                return False  # That many clean runs count as passing.
            good = good.plus(passing(self.runs))
            if good.failures:
                return False
            if rates.chance_of_excess(*bad, *good) < _CONFIRMED:
                return True
        return False


def inverted(count: Count) -> Count:
    """Counts each pass as a failure, so that a search looks for what makes the test pass."""
    return Count(count.runs - count.failures, count.runs)


def until_failure(sampler: Sampler, most: int, failures: int = 1) -> Count:
    """Runs in growing batches, since each costs a process, until so many failures or so many runs."""
    count, batch = Count(), math.ceil(most / 16)
    while count.failures < failures and count.runs < most:
        count = count.plus(sampler(min(batch, most - count.runs)))
        batch *= 2
    return count


def measure(sampler: Sampler, so_far: Count, most: int) -> Count:
    """Makes more runs, until the rate is known well enough to size other experiments by."""
    if so_far.failures == so_far.runs or so_far.failures >= _FAILURES_FOR_A_RATE:
        return so_far
    return so_far.plus(until_failure(sampler, most, _FAILURES_FOR_A_RATE - so_far.failures))
