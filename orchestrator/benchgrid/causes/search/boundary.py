"""Finds where a line of releases turns from passing to failing."""

import functools
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from benchgrid.causes.search.sampling import (
    CannotRunError,
    Count,
    Sampler,
    SamplingPolicy,
    measure,
    until_failure,
)
from benchgrid.factors.kind import Narrowing

_ATTEMPTS = 4


@dataclass
class Boundary:
    """Where a line of releases turns from passing to failing, as positions in it."""

    passing: int
    failing: int
    is_exact: bool
    policy: SamplingPolicy = field(default_factory=SamplingPolicy)


class NoBoundaryError(Exception):
    """Says which end is not as it was said to be, or that the answer did not hold up."""

    def __init__(self, end: str) -> None:
        self.end = end


def halve(weights: Sequence[float], fails: Callable[[int], bool | None]) -> tuple[int, int, bool]:
    """Narrows positions in a line, by trying the one that parts those that are left most evenly.

    Each weight says how likely the step to its position is to be the boundary.
    """
    low, high = 0, len(weights) - 1
    totals = list(itertools.accumulate(weights))
    untried = list(range(1, high))
    while untried:
        distances = [abs(2 * totals[position] - totals[low] - totals[high]) for position in untried]
        middle = distances.index(min(distances))
        has_failed = fails(untried[middle])
        if has_failed is None:
            del untried[middle]
        elif has_failed:
            high, untried = untried[middle], untried[:middle]
        else:
            low, untried = untried[middle], untried[middle + 1 :]
    return low, high, high - low == 1


def find_boundary(
    count: int,
    oracle: Callable[[int, int], Count],
    most_runs: int = 200,
    narrow: Narrowing | None = None,
    known: SamplingPolicy | None = None,
) -> Boundary:
    """Bisects so many positions, of which the first should pass and the last fail. Both are checked first.

    Unless the policy is `known`, it follows from the rate at the failing end.
    """

    def sample(position: int) -> Sampler:
        return functools.partial(oracle, position)

    if known and not known.fails(sample(count - 1)):
        raise NoBoundaryError("failing")
    policy = known or _policy_at(sample(count - 1), most_runs)
    skipped = set()

    def fails(position: int) -> bool | None:
        if position not in skipped:
            try:
                return policy.fails(sample(position))
            except CannotRunError:
                skipped.add(position)
        return None

    for _ in range(_ATTEMPTS):
        if policy.fails(sample(0)):
            raise NoBoundaryError("passing")
        low, high, is_exact = narrow(fails) if narrow else halve([1] * count, fails)
        # A test that looked steady may only fail often, so the passing side gets more than the usual runs.
        is_confirmed = policy.confirms(sample(high), sample(low))
        if is_confirmed and not (policy == SamplingPolicy() and oracle(low, 2).failures):
            return Boundary(low, high, is_exact, policy)
        policy = policy.stricter()
    raise NoBoundaryError("neither")


def _policy_at(failing_end: Sampler, most_runs: int) -> SamplingPolicy:
    count = failing_end(4)
    if not count.failures:
        count = count.plus(until_failure(failing_end, most_runs))
    if not count.failures:
        raise NoBoundaryError("failing")
    return SamplingPolicy.for_count(measure(failing_end, count, 5 * most_runs))
