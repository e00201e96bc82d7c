"""Checks that something which can be fixed, such as a seed, decides a test, even with a flake on top."""

from collections.abc import Callable, Iterable
from typing import Generic, NamedTuple, TypeVar

from benchgrid.causes.search.sampling import Count, Sampler
from benchgrid.findings import rates

T = TypeVar("T")
_BEYOND_CHANCE = 0.002
_MOST_RUNS, _MOST_PAIRS = 30, 3


class Contrast(NamedTuple, Generic[T]):
    failing: T
    passing: T


def contrast(failing: Sampler, passing: Sampler) -> bool:
    """Runs two set-ups in turns, and checks whether the first fails more often than chance explains.

    The first must always fail, or the second never.
    """
    bad = good = Count()
    while bad.runs < _MOST_RUNS:
        bad, good = bad.plus(failing(1)), good.plus(passing(1))
        is_hopeless = bad.runs >= 3 and bad.failures <= good.failures
        if is_hopeless or (good.failures and bad.failures < bad.runs):
            break
        if rates.chance_of_excess(*bad, *good) < _BEYOND_CHANCE:
            return True
    return False


def find_pair(tried: Iterable[tuple[T, bool]], sampler_of: Callable[[T], Sampler]) -> Contrast[T] | None:
    """Returns a value with which the test fails and one with which it passes, once new runs have confirmed both.

    `tried` gives values, each with whether one run failed with it. Any of those may have been luck.
    """
    values: dict[bool, list[T]] = {True: [], False: []}
    pairs = 0
    for value, has_failed in tried:
        values[has_failed].append(value)
        if values[True] and values[False]:
            failing, passing = values[True].pop(0), values[False].pop(0)
            if contrast(sampler_of(failing), sampler_of(passing)):
                return Contrast(failing, passing)
            pairs += 1
            if pairs == _MOST_PAIRS:
                break
    return None
