"""Finds a small set of candidates that has an effect, where each trial is costly and always ends the same way."""

from collections.abc import Callable, Sequence
from typing import TypeVar

T = TypeVar("T")


def smallest(candidates: Sequence[T], works: Callable[[Sequence[T]], bool], most: int) -> list[T] | None:
    """Returns up to `most` candidates that work together, and that do not work without any one of them.

    The likeliest should come first, as those take the fewest trials. Adding a candidate may undo the effect. That
    can make it miss a set, but never return one that was not seen to work.
    """
    needed: list[T] = []
    end = len(candidates)
    while len(needed) < most:
        length = _shortest_prefix(end, lambda length: works([*candidates[:length], *needed]))
        if length is None:
            return None
        end = length - 1
        needed.insert(0, candidates[end])
        if not end or works(needed):
            return _without_extras(needed, works)
    return None


def _shortest_prefix(longest: int, works: Callable[[int], bool]) -> int | None:
    """Returns a length that works where one less does not. It doubles the length, and then halves the gap."""
    low, high = 0, min(1, longest)
    while low < longest and not works(high):
        low, high = high, min(2 * high, longest)
    if low == longest:
        return None
    while high - low > 1:
        middle = (low + high) // 2
        if works(middle):
            high = middle
        else:
            low = middle
    return high


def _without_extras(chosen: list[T], works: Callable[[Sequence[T]], bool]) -> list[T]:
    for number in range(len(chosen)):
        fewer = chosen[:number] + chosen[number + 1 :]
        if fewer and works(fewer):
            return _without_extras(fewer, works)
    return chosen
