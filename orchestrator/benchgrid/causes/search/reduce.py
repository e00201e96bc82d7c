"""Finds the fewest of some candidates that make a test fail."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import TypeVar

from benchgrid.causes.search.sampling import (
    Count,
    Sampler,
    SamplingPolicy,
    measure,
)

T = TypeVar("T")
_ATTEMPTS = 4
_WORTH_SAVING = 3
"""The cost, in seconds for tests, that it is worth parting neighbours for."""


def reduce(
    candidates: Sequence[T],
    oracle: Callable[[Sequence[T], int], Count],
    policy: SamplingPolicy,
    cost: Callable[[T], float] = lambda _: 1,
    likely: Sequence[T] = (),
) -> list[T] | None:
    """Returns the fewest candidates, in their order, that make the test fail, or None if no set holds up.

    `likely` are some of them that are worth trying first.
    """

    def sample(chosen: Sequence[T]) -> Sampler:
        return functools.partial(oracle, chosen)

    def holds(found: Sequence[T], policy: SamplingPolicy) -> bool:
        return all(
            policy.confirms(sample(found), sample([*found[:n], *found[n + 1 :]])) for n in range(len(found))
        )

    # Most failures have one cause, and halving finds it while running each candidate about once.
    starts = [likely, candidates] if 0 < len(likely) < len(candidates) else [candidates]
    for tries, suspects in enumerate(starts, 1):
        while len(suspects) > 1:
            cheaper, other = split(suspects, 2, cost)
            suspects = cheaper if policy.fails(sample(cheaper)) else other
        # A second try is a second chance for luck, so it is confirmed twice.
        if suspects and policy.fails(sample(suspects)) and all(holds(suspects, policy) for _ in range(tries)):
            return list(suspects)

    # Several are needed together, or the failure comes only sometimes.
    whole = Count()
    for attempt in range(1, _ATTEMPTS + 1):
        sized = policy
        if policy == SamplingPolicy():
            whole = measure(sample(candidates), whole.plus(oracle(candidates, 2 + attempt)), 8)
            if not whole.failures:
                return None
            whole = measure(sample(candidates), whole, 40)
            sized = SamplingPolicy.for_count(whole)
        found = _needed(candidates, sample, sized)
        if found and holds(found, sized):
            return found
    return None


def split(candidates: Sequence[T], most: int, cost: Callable[[T], float]) -> list[list[T]]:
    """Splits two or more candidates into parts of even size, the cheapest first. Each part keeps their order.

    Neighbours stay together, since they share imports and fixtures, unless a few slow ones hold most of the cost.
    """

    def total(part: Sequence[T]) -> float:
        return sum(map(cost, part))

    def parts_of(positions: Sequence[int]) -> list[list[T]]:
        count = min(most, len(positions))
        ends = itertools.pairwise(len(positions) * number // count for number in range(count + 1))
        return sorted(([candidates[n] for n in sorted(positions[a:b])] for a, b in ends), key=total)

    in_order = parts_of(range(len(candidates)))
    by_cost = parts_of(sorted(range(len(candidates)), key=lambda position: cost(candidates[position])))
    # The dearest part is never run.
    return by_cost if total(in_order[-2]) - total(by_cost[-2]) > _WORTH_SAVING else in_order


def _needed(
    candidates: Sequence[T], sample: Callable[[Sequence[T]], Sampler], policy: SamplingPolicy
) -> list[T] | None:
    """Finds candidates that are needed together. The shortest failing prefix ends in one of them."""

    def fails(chosen: Sequence[T]) -> bool:
        return policy.fails(sample(chosen))

    needed: list[T] = []
    high = len(candidates)
    while high and len(needed) < 6:
        low = 0
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (low, middle) if fails([*candidates[:middle], *needed]) else (middle, high)
        high -= 1
        needed.insert(0, candidates[high])
        if fails(needed):
            return needed
    return None
