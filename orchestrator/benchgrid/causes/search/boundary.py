"""Finds where a line of releases turns from passing to failing."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field

from benchgrid.causes.search.sampling import (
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
    is_exact: bool
    skipped: dict[int, str] = field(default_factory=dict)
    policy: SamplingPolicy = field(default_factory=SamplingPolicy)


class NoBoundaryError(Exception):
    """Says which end is not as it was said to be, or that the answer did not hold up."""

    def __init__(self, end: str) -> None:
        self.end = end


Narrowing = Callable[[Callable[[int], bool | None]], tuple[int, int, bool]]
"""Is given a check of whether a position fails, which says None if that cannot be run.

It returns a passing position, a failing one, and whether nothing lies between them.
"""


def halve(count: int, fails: Callable[[int], bool | None]) -> tuple[int, int, bool]:
    """Narrows so many positions in a line, by trying the middle one of those that are left."""
    low, high, skipped = 0, count - 1, set[int]()
    while untried := [position for position in range(low + 1, high) if position not in skipped]:
        middle = untried[len(untried) // 2]
        if (has_failed := fails(middle)) is None:
            skipped.add(middle)
        else:
            low, high = (low, middle) if has_failed else (middle, high)
    return low, high, high - low == 1


def find_boundary(
    count: int, oracle: Callable[[int, int], Count], most_runs: int = 200, narrow: Narrowing | None = None
) -> Boundary:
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

    def fails(position: int) -> bool | None:
        if position not in skipped:
            try:
                return policy.fails(sample(position))
            except CannotRunError as error:
                skipped[position] = str(error)
        return None

    for _ in range(_ATTEMPTS):
        if policy.fails(sample(0)):
            raise NoBoundaryError("passing")
        low, high, is_exact = narrow(fails) if narrow else halve(count, fails)
        # A test that looked steady may only fail often, so the passing side gets more than the usual runs.
        if policy.confirms(sample(high), sample(low)) and not (policy.runs == 1 and oracle(low, 2).failures):
            return Boundary(low, high, is_exact, skipped, policy)
        policy = policy.stricter()
    raise NoBoundaryError("neither")
