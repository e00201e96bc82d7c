"""Finds where a line of releases turns from passing to failing."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field

from benchgrid.investigate.search.sampling import (
    CannotRunError,
    Count,
    Sampler,
    SamplingPolicy,
    measure,
    until_failure,
)

_ATTEMPTS = 4


@dataclass
class Boundary:
    """Where a line of releases turns from passing to failing, as positions in it."""

    passing: int
    failing: int
    skipped: dict[int, str] = field(default_factory=dict)
    policy: SamplingPolicy = field(default_factory=SamplingPolicy)


class NoBoundaryError(Exception):
    """Says which end is not as it was said to be, or that the answer did not hold up."""

    def __init__(self, end: str) -> None:
        self.end = end


def find_boundary(count: int, oracle: Callable[[int, int], Count], most_runs: int = 200) -> Boundary:
    """Bisects so many positions, of which the first should pass and the last fail. Both are checked first."""

    def sample(position: int) -> Sampler:
        return functools.partial(oracle, position)

    at_end = oracle(count - 1, 4)
    if not at_end.failures:
        at_end = at_end.plus(until_failure(sample(count - 1), most_runs))
    if not at_end.failures:
        raise NoBoundaryError("failing")
    policy = SamplingPolicy.for_count(measure(sample(count - 1), at_end, 5 * most_runs))
    skipped: dict[int, str] = {}
    for _ in range(_ATTEMPTS):
        if policy.fails(sample(0)):
            raise NoBoundaryError("passing")
        low, high = 0, count - 1
        while untried := [position for position in range(low + 1, high) if position not in skipped]:
            middle = untried[len(untried) // 2]
            try:
                low, high = (low, middle) if policy.fails(sample(middle)) else (middle, high)
            except CannotRunError as error:
                skipped[middle] = str(error)
        # A test that looked steady may only fail often, so the passing side gets more than the usual runs.
        if policy.confirms(sample(high), sample(low)) and not (policy.runs == 1 and oracle(low, 2).failures):
            return Boundary(low, high, skipped, policy)
        policy = policy.stricter()
    raise NoBoundaryError("neither")
