"""Sorts the sources into causes and harmless ones, by swapping."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, Protocol

from benchgrid.causes.search.smallest import smallest
from benchgrid.trace.sources import Call, Source

MOST_CAUSES = 8
_COMPARABLE = 10
_MOST_TRIED_ALONE = 4


class Experiments(Protocol):
    def mend(self, sources: Sequence[Source]) -> bool: ...

    def harm(self, sources: Sequence[Source]) -> bool: ...


class Sorting(NamedTuple):
    """Causes that flip the outcome both ways, and sources that the passing side can take all at once."""

    causes: Sequence[Source]
    harmless: Sequence[Source] = ()


def sort_sources(sources: Sequence[Source], swaps: Experiments) -> Iterator[Sorting]:
    """Yields ever better sortings, so that the latest stands if the time runs out.

    It searches on the passing side. On the failing side any late operation would seem to be the cause, since the
    output that it is given wipes out the errors of all before it.
    """
    causes: list[Source] = []

    def others() -> list[Source]:
        return [source for source in sources if source not in causes]

    def is_confirmed() -> bool:
        return swaps.mend(causes) and swaps.harm(causes)

    # There may be several causes, each of which is enough.
    while found := smallest(others(), swaps.harm, MOST_CAUSES - len(causes)):
        causes += found
        if is_confirmed():
            yield Sorting(list(causes))
        if not (others() and swaps.harm(others())):
            break
    if not causes:
        return
    if not is_confirmed():
        # Another source does harm only on the failing side's own numbers. The earliest hides no other.
        in_order = sorted(others(), key=lambda source: source.position)
        causes += (
            smallest(in_order, lambda more: swaps.mend([*causes, *more]), MOST_CAUSES - len(causes)) or ()
        )
        if not is_confirmed():
            return
    if others() and swaps.harm(others()):
        yield Sorting(causes)
        return
    # Errors that are as large as a cause's may only have cancelled each other, so each is tried alone too.
    least = min(cause.calls[0].size for cause in causes) / _COMPARABLE
    large = [source for source in others() if source.calls[0].size >= least][:_MOST_TRIED_ALONE]
    harmless = [source for source in others() if not (source in large and swaps.harm([source]))]
    yield Sorting(causes, harmless)
    if len(causes) == 1 and (call := _only_call(causes[0], others(), swaps)):
        yield Sorting([call], harmless)


def _only_call(cause: Source, harmless: Sequence[Source], swaps: Experiments) -> Source | None:
    """Returns the one call of a place that decides, if there is one and all its others are harmless."""
    parts: dict[tuple[str, ...], Source] = {}

    def part(calls: Sequence[Call]) -> Source:
        keys = tuple(call.passing.key for call in calls)
        return parts.setdefault(keys, replace(cause, calls=calls, is_whole=False))

    if len(cause.calls) == 1 or not (
        found := smallest(cause.calls, lambda calls: swaps.harm([part(calls)]), 1)
    ):
        return None
    rest = part([call for call in cause.calls if call is not found[0]])
    return part(found) if not swaps.harm([rest, *harmless]) and swaps.mend([part(found)]) else None
