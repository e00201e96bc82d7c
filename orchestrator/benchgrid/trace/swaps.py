"""Sorts the sources into causes and harmless ones, by swapping their results between the two sides."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from benchgrid.causes.search.smallest import smallest
from benchgrid.probe.protocol.tracing import Instruction, Step, Swap
from benchgrid.trace.array_store import first_that_fit
from benchgrid.trace.recording import Recording
from benchgrid.trace.records import operation_at_site
from benchgrid.trace.sides import Side
from benchgrid.trace.sources import Call, Source, in_order
from benchgrid.trace.tracer import Plan, TracedRun

MOST_CAUSES = 8
_COMPARABLE = 10
"""An error within this factor of a cause's is large enough to be tried alone."""
_MOST_TRIED_ALONE = 4


class Swaps:
    """The two experiments on a set of sources, `mend` and `harm`.

    Each is made only once, since both sides are known to repeat themselves.
    """

    def __init__(self, recording: Recording, sources: Sequence[Source]) -> None:
        self.recording = recording
        self._runs: dict[tuple[bool, frozenset[Source]], TracedRun] = {}
        # A recording's sources were found on its own inputs.
        self._as_they_failed = {} if recording.is_one_way else self._steps_on_failing_inputs(sources)

    def mend(self, sources: Sequence[Source]) -> bool:
        """Checks whether the failing line holds once the sources give the passing side's outputs.

        Against a recording that cannot be tried, and stands in the way of no cause.
        """
        return self.recording.is_one_way or self.mended_run(sources).gets_past

    def mended_run(self, sources: Sequence[Source]) -> TracedRun:
        plan = {}
        for source in sources:
            for step in self._steps_to_mend(source):
                plan[step.key] = Instruction(swaps=[Swap(outputs=step.outputs)])
        return self._run(self.recording.failing_side, self.recording.passing_side, sources, plan)

    def _steps_to_mend(self, source: Source) -> list[Step]:
        """Returns the passing side's steps for a source. One that varies may differ in any of its calls next time."""
        recording = self.recording
        if not (source.is_whole and source.place in recording.varying):
            return [call.passing for call in source.calls]
        place = source.worst.passing.place
        steps = first_that_fit([step for step in recording.passing.steps.values() if step.place == place])
        recording.tracer.fetch(recording.passing_side, recording.method, steps)
        return steps

    def harm(self, sources: Sequence[Source]) -> bool:
        """Checks whether the passing side fails once the sources compute as they do on the failing side."""
        return self.harmed_run(sources).has_failed

    def upset(self, sources: Sequence[Source]) -> bool:
        """Checks the same as `harm`, but takes a failure of any kind."""
        return not self.harmed_run(sources).has_passed

    def swapped_in(self, sources: Sequence[Source]) -> list[Source]:
        """Returns those of some sources whose errors `harm` could really give to the passing side."""
        if not sources:
            return []
        left_alone = {
            key for key, step in self.harmed_run(sources).read().steps.items() if not step.is_swapped
        }
        return [
            source for source in sources if left_alone.isdisjoint(call.passing.key for call in source.calls)
        ]

    def harmed_run(self, sources: Sequence[Source]) -> TracedRun:
        recording = self.recording
        return self._run(recording.passing_side, recording.failing_side, sources, self.harming_plan(sources))

    def harming_plan(self, sources: Sequence[Source]) -> dict[str, Instruction]:
        """Returns the swaps that give the passing side each source's own error, and no other operation's.

        The output that the failing side recorded would bring along the errors of all that came before. So it is
        used only where the inputs have those errors already.
        """
        by_step: dict[str, list[Swap]] = defaultdict(list)
        for source in sources:
            for step in self._as_they_failed.get(source, ()):
                by_step[step.key] = [Swap(outputs=step.outputs, if_inputs=step.inputs)]
            for failing, passing in source.calls:
                by_step[passing.key].append(Swap(outputs=failing.outputs, instead_of=passing.outputs))
        return {key: Instruction(swaps=swaps) for key, swaps in by_step.items()}

    def _run(self, side: Side, donor: Side, sources: Sequence[Source], plan: Plan) -> TracedRun:
        experiment = side is self.recording.failing_side, frozenset(sources)
        if experiment not in self._runs:
            purpose = f"with {_describe(sources)} from {donor.name}"
            self._runs[experiment] = self.recording.tracer.run(side, self.recording.method, purpose, plan)
        return self._runs[experiment]

    def _steps_on_failing_inputs(self, sources: Sequence[Source]) -> dict[Source, list[Step]]:
        """Fetches what each source's place made in the failing run, where its inputs differed already."""
        recording = self.recording
        failing, passing = recording.failing, recording.passing
        # Each trace numbers its own places, so they are matched by their operations and their frames.
        by_place = {(source.place.operation, source.place.frames): source for source in sources}
        owners = {}
        for number, place in enumerate(failing.places):
            if (place.operation, place.frames) in by_place:
                owners[number] = by_place[place.operation, place.frames]

        steps = []
        for step in failing.steps_unlike(passing):
            if step.place in owners and not step.encloses and step.inputs != passing.steps[step.key].inputs:
                steps.append(step)
        steps = first_that_fit(steps)
        recording.tracer.fetch(recording.failing_side, recording.method, steps)

        by_source = defaultdict(list)
        for step in steps:
            by_source[owners[step.place]].append(step)
        return by_source


def _describe(sources: Sequence[Source]) -> str:
    if len(sources) > 1:
        return f"{len(sources):,} operations"
    (source,) = sources
    if source.is_whole:
        return operation_at_site(source.place)
    return f"{len(source.calls):,} of the calls of {operation_at_site(source.place)}"


class Sorting(NamedTuple):
    """Causes that flip the outcome both ways, and sources that the passing side can take all at once."""

    causes: Sequence[Source]
    harmless: Sequence[Source] = ()
    upsetting: Sequence[Source] = ()
    """Those that make the test fail in another way, as at a later line."""


def sort_sources(sources: Sequence[Source], swaps: Swaps) -> Iterator[Sorting]:
    """Yields ever better sortings, so that the latest stands if the time runs out.

    It searches on the passing side. On the failing side any late operation would seem to be the cause, since the
    output that it is given wipes out the errors of all before it.
    """
    causes: list[Source] = []

    def others() -> list[Source]:
        return [source for source in sources if source not in causes]

    def is_confirmed() -> bool:
        return swaps.mend(causes) and swaps.harm(causes)

    def others_do_harm() -> bool:
        return bool(others()) and swaps.harm(others())

    # There may be several causes, each of which is enough.
    while True:
        found = smallest(others(), swaps.harm, MOST_CAUSES - len(causes))
        if not found:
            break
        causes += found
        if is_confirmed():
            yield Sorting(list(causes))
        if not others_do_harm():
            break
    if not causes:
        return

    if not is_confirmed():
        # Another source does harm only on the failing side's own numbers. The earliest hides no other.
        room = MOST_CAUSES - len(causes)
        causes += smallest(in_order(others()), lambda more: swaps.mend([*causes, *more]), room) or ()
        if not is_confirmed():
            return
    if others_do_harm():
        yield Sorting(causes)
        return

    upsetting, rest = _set_apart_other_failures(others(), swaps)
    harmless = _harmless_alone_too(swaps.swapped_in(rest), causes, swaps)
    yield Sorting(causes, harmless, upsetting)
    if len(causes) == 1:
        call = _only_call(causes[0], others(), swaps)
        if call:
            yield Sorting([call], harmless, upsetting)


def _set_apart_other_failures(others: Sequence[Source], swaps: Swaps) -> tuple[list[Source], list[Source]]:
    """Returns the sources that make the test fail in another way, and others with which it is known to pass."""
    upsetting: list[Source] = []
    rest = list(others)
    while rest and swaps.upset(rest):
        found = smallest(rest, swaps.upset, MOST_CAUSES - len(upsetting))
        if not found:
            return upsetting, []
        upsetting += found
        rest = [source for source in rest if source not in found]
    return upsetting, rest


def _harmless_alone_too(others: Sequence[Source], causes: Sequence[Source], swaps: Swaps) -> list[Source]:
    """Takes sources that do no harm together, and leaves out any that does harm alone.

    Errors that are as large as a cause's may only have cancelled each other, so the first few such are tried.
    """
    least = min(cause.worst.size for cause in causes) / _COMPARABLE
    large = [source for source in others if source.worst.size >= least]
    harmless = list(others)
    for source in large[:_MOST_TRIED_ALONE]:
        if swaps.harm([source]):
            harmless.remove(source)
    return harmless


def _only_call(cause: Source, harmless: Sequence[Source], swaps: Swaps) -> Source | None:
    """Returns the one call of a place that decides, if there is one and all its others are harmless."""
    if len(cause.calls) == 1:
        return None
    parts: dict[tuple[str, ...], Source] = {}

    def part(calls: Sequence[Call]) -> Source:
        # Swaps knows a source by its identity, so the same calls must give the same object.
        keys = tuple(call.passing.key for call in calls)
        return parts.setdefault(keys, replace(cause, calls=calls, is_whole=False))

    found = smallest(cause.calls, lambda calls: swaps.harm([part(calls)]), 1)
    if not found:
        return None
    deciding = part(found)
    rest = part([call for call in cause.calls if call is not found[0]])
    if swaps.harm([rest, *harmless]) or not swaps.mend([deciding]):
        return None
    return deciding
