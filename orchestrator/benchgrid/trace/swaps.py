"""The two experiments on a set of sources: do they make the passing side fail, and does the other pass without them?"""

from collections.abc import Sequence

from benchgrid.probe.protocol.tracing import Instruction, Step, Swap
from benchgrid.trace.array_store import first_that_fit
from benchgrid.trace.recording import Recording
from benchgrid.trace.records import project_frame
from benchgrid.trace.sides import Side
from benchgrid.trace.sources import Source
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
