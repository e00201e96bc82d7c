"""Sorts the sources into causes and harmless ones, by swapping their results between the two sides."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, Protocol

from benchgrid.causes.search.smallest import smallest
from benchgrid.probe.protocol.tracing import Instruction, Step, Swap
from benchgrid.trace.array_store import first_that_fit
from benchgrid.trace.recording import Recording
from benchgrid.trace.records import project_frame
from benchgrid.trace.sides import Side
from benchgrid.trace.sources import Call, Source
from benchgrid.trace.tracer import Plan, TracedRun


class Swaps:
    """Makes each experiment once, since both sides are known to repeat themselves."""

    def __init__(self, recording: Recording, sources: Sequence[Source]) -> None:
        self.recording = recording
        self._runs: dict[tuple[str, frozenset[Source]], TracedRun] = {}
        self._as_they_failed = self._steps_on_failing_inputs(sources)

    def mend(self, sources: Sequence[Source]) -> bool:
        """Checks whether the failing side passes once the sources give the passing side's outputs."""
        plan = {
            call.passing.key: Instruction(swaps=[Swap(outputs=call.passing.outputs)])
            for source in sources
            for call in source.calls
        }
        return self._run(self.recording.failing_side, self.recording.passing_side, sources, plan).has_passed

    def harm(self, sources: Sequence[Source]) -> bool:
        """Checks whether the passing side fails once the sources compute as they do on the failing side."""
        return self.harmed_run(sources).has_failed

    def harmed_run(self, sources: Sequence[Source]) -> TracedRun:
        recording = self.recording
        return self._run(recording.passing_side, recording.failing_side, sources, self.harming_plan(sources))

    def harming_plan(self, sources: Sequence[Source]) -> dict[str, Instruction]:
        """Returns the swaps that give the passing side each source's own error, and no other operation's.

        The output that the failing side recorded would bring along the errors of all that came before. So it is
        used only where the inputs have those errors already.
        """
        swaps: dict[str, list[Swap]] = {}
        for source in sources:
            for step in self._as_they_failed.get(source, ()):
                swaps[step.key] = [Swap(outputs=step.outputs, if_inputs=step.inputs)]
            for failing, passing in source.calls:
                swaps.setdefault(passing.key, []).append(
                    Swap(outputs=failing.outputs, instead_of=passing.outputs)
                )
        return {key: Instruction(swaps=each) for key, each in swaps.items()}

    def _run(self, side: Side, donor: Side, sources: Sequence[Source], plan: Plan) -> TracedRun:
        key = side.name + str(side is self.recording.failing_side), frozenset(sources)
        if key not in self._runs:
            purpose = f"with {_describe(sources)} from {donor.name}"
            self._runs[key] = self.recording.tracer.run(side, self.recording.method, purpose, plan)
        return self._runs[key]

    def _steps_on_failing_inputs(self, sources: Sequence[Source]) -> dict[Source, list[Step]]:
        """Fetches what each source's place made in the failing run, where its inputs differed already."""
        recording, failing = self.recording, self.recording.failing
        by_place = {(source.place.operation, source.place.frames): source for source in sources}
        owners = [by_place.get((place.operation, place.frames)) for place in failing.places]
        steps = first_that_fit(
            [
                step
                for step in failing.steps_unlike(recording.passing)
                if owners[step.place]
                and not step.encloses
                and step.inputs != recording.passing.steps[step.key].inputs
            ]
        )
        recording.tracer.fetch(recording.failing_side, recording.method, steps)
        found: dict[Source, list[Step]] = {source: [] for source in sources}
        for step in steps:
            if owner := owners[step.place]:
                found[owner].append(step)
        return found


def _describe(sources: Sequence[Source]) -> str:
    if len(sources) > 1:
        return f"{len(sources):,} operations"
    (source,) = sources
    calls = "" if source.is_whole else f"{len(source.calls):,} of the calls of "
    return f"{calls}{source.place.operation} at {project_frame(source.place).site}"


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
