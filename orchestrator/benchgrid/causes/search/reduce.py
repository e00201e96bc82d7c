"""Finds the fewest of some candidates that make a test fail."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import TypeVar

from benchgrid.causes.search.sampling import Count, Sampler, SamplingPolicy, measure

T = TypeVar("T")
MOST_SINGLED_OUT = 6
"""So many candidates are each shown to be needed. With more, the failure builds up, and some may be spare."""
_MOST_STEPS_FOR_A_PILE = 60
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
        for left_out in range(len(found))[-MOST_SINGLED_OUT:]:
            if not policy.confirms(sample(found), sample([*found[:left_out], *found[left_out + 1 :]])):
                return False
        return True

    # Most failures have one cause, and halving finds it while running each candidate about once.
    starts = [candidates]
    if 0 < len(likely) < len(candidates):
        starts.insert(0, likely)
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
        found = _needed(candidates, lambda chosen: sized.fails(sample(chosen)))  # noqa: B023
        if found and holds(found, sized):
            return found
    return None


def split(candidates: Sequence[T], most: int, cost: Callable[[T], float]) -> list[list[T]]:
    """Splits two or more candidates into parts of even size, the cheapest first. Each part keeps their order.

    Neighbours stay together, since they share imports and fixtures, unless a few slow ones hold most of the cost.
    """

    def total(part: Sequence[T]) -> float:
        return sum(cost(candidate) for candidate in part)

    def parts_of(positions: Sequence[int]) -> list[list[T]]:
        count = min(most, len(positions))
        ends = [len(positions) * number // count for number in range(count + 1)]
        parts = []
        for first, last in itertools.pairwise(ends):
            parts.append([candidates[position] for position in sorted(positions[first:last])])
        return sorted(parts, key=total)

    positions = range(len(candidates))
    in_order = parts_of(positions)
    by_cost = parts_of(sorted(positions, key=lambda position: cost(candidates[position])))
    # A step runs all the parts but the dearest.
    if total(in_order[-2]) - total(by_cost[-2]) > _WORTH_SAVING:
        return by_cost
    return in_order


def _needed(candidates: Sequence[T], fails: Callable[[Sequence[T]], bool]) -> list[T] | None:
    """Finds candidates that are needed together. The shortest failing prefix ends in one of them."""
    needed: list[T] = []
    high = len(candidates)
    while high and len(needed) < MOST_SINGLED_OUT:
        low = 0
        while high - low > 1:
            middle = (low + high) // 2
            if fails([*candidates[:middle], *needed]):
                high = middle
            else:
                low = middle
        high -= 1
        needed.insert(0, candidates[high])
        if fails(needed):
            return needed
    if not fails([*candidates[:high], *needed]):
        return None
    return _thinned(candidates[:high], needed, fails) + needed


def _thinned(pile: Sequence[T], needed: Sequence[T], fails: Callable[[Sequence[T]], bool]) -> list[T]:
    """Drops ever smaller stretches of a pile. To single out each of hundreds would take thousands of runs."""
    kept, size, steps = list(pile), len(pile), 0
    while size > 1:
        size = (size + 1) // 2
        start = 0
        while start < len(kept) and steps < _MOST_STEPS_FOR_A_PILE:
            fewer = kept[:start] + kept[start + size :]
            steps += 1
            if fails([*fewer, *needed]):
                kept = fewer
            else:
                start += size
    return kept
