"""Finds the sources: the operations that make different outputs from equal inputs.

An early source changes the inputs of all that follows, and so hides the later ones. Each is therefore given the
passing side's output as soon as it is met, which keeps the failing side on the passing side's numbers.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from benchgrid.probe.protocol.tracing import Instruction, Place, Step, Swap
from benchgrid.trace.array_store import first_that_fit
from benchgrid.trace.differences import Difference, measured_difference
from benchgrid.trace.recording import Recording
from benchgrid.trace.records import Trace

_MOST_BYTES = 2**30
_MOST_CALLS = 60_000
"""The search ends once its sources reach either of these, since each later run must be given their arrays."""


class Call(NamedTuple):
    """One step as each side computes it from the same inputs."""

    failing: Step
    passing: Step

    @property
    def difference(self) -> Difference:
        return measured_difference(self.failing, self.passing)

    @property
    def size(self) -> float:
        return self.difference.size


@dataclass(frozen=True, eq=False)
class Source:
    """A place, with those of its calls that differ. A change of type comes first, and then the largest difference."""

    place: Place
    calls: Sequence[Call]
    position: int
    """Its rank by its first call that differs."""
    total_calls: int
    is_whole: bool = True
    """Whether it has all the calls that differ, and not only some."""

    @property
    def worst(self) -> Call:
        return self.calls[0]


@dataclass(frozen=True)
class Sources:
    """The sources that have been found, with the largest difference first."""

    found: Sequence[Source]
    trace: Trace
    """The side that was run with all of them swapped."""
    is_flipped: bool
    """Whether the test has the other side's outcome in that run."""
    is_complete: bool
    """False if the search ended early, because it had too many arrays to swap."""


def find_sources(recording: Recording) -> Sources:
    """Runs the failing side again and again, with ever more steps swapped, until it shows no further source."""
    tracer, passing = recording.tracer, recording.passing
    latest, has_passed = recording.failing, False
    swapped: list[Step] = []
    offered: list[Step] = []  # An operation that varies may match in one run, and need its swap in the next.
    stuck: set[str] = set()  # The steps that a run was told to swap, and did not.
    while True:
        waiting = [key for key in _unswapped_sources(latest, passing) if key not in stuck]
        is_too_large = len(swapped) > _MOST_CALLS or sum(step.output_bytes for step in swapped) > _MOST_BYTES
        if not waiting or is_too_large:
            calls = [Call(step, passing.steps[key]) for key, step in latest.steps.items() if step.is_swapped]
            return Sources(_grouped(calls, latest), latest, has_passed, is_complete=not waiting)

        candidates = first_that_fit(_unsettled_from(waiting[0], latest, passing))
        tracer.fetch(recording.passing_side, recording.method, candidates)
        plan = {}
        for step in (offered if recording.varying else swapped) + candidates:
            swap = Swap(outputs=step.outputs, if_inputs=step.inputs)
            plan[step.key] = Instruction(swaps=[swap], saves_outputs=True, compare_outputs=step.outputs)
        run = tracer.run(recording.failing_side, recording.method, "with each source swapped", plan)
        latest, has_passed = run.read(), run.gets_past
        offered += candidates
        swapped = [passing.steps[key] for key, step in latest.steps.items() if step.is_swapped]
        stuck.update(plan.keys() & _unswapped_sources(latest, passing))


def following_plan(recording: Recording) -> dict[str, Instruction]:
    """Returns the swaps that keep our side on the numbers of another machine's recording.

    On another device a framework makes other operations, so that one with the same key need not be the same. It is
    therefore swapped only if its inputs are. The calls in the project are the same anywhere, and always catch up.
    """
    theirs, plan = recording.failing, {}
    for key, step in theirs.steps.items():
        if recording.tracer.arrays.has(step.outputs):
            swap = Swap(outputs=step.outputs)
            if not theirs.place_of(step).is_call:
                swap["if_inputs"] = step.inputs
            plan[key] = Instruction(swaps=[swap])
    return plan


def follow_recording(recording: Recording) -> Sources:
    """Gives each of our operations the inputs that it had on another machine. One run then shows every source."""
    theirs, plan = recording.failing, following_plan(recording)
    for key, instruction in plan.items():
        instruction.update({"saves_outputs": True, "compare_outputs": theirs.steps[key].outputs})
    run = recording.tracer.run(recording.passing_side, recording.method, "following the recording", plan)
    ours = run.read()

    calls, is_complete = [], True
    for step in ours.steps_unlike(theirs):
        their_step = theirs.steps[step.key]
        if step.inputs == their_step.inputs and step.is_swapped:
            calls.append(Call(their_step._replace(place=step.place, measures=step.measures), step))
        elif step.inputs == their_step.inputs:
            is_complete = False
    return Sources(_grouped(calls, ours), ours, run.has_failed, is_complete)


def _unswapped_sources(failing: Trace, passing: Trace) -> list[str]:
    """Returns the keys of the steps that still make other outputs from equal inputs."""
    keys = []
    for step in passing.steps_unlike(failing):
        other = failing.steps[step.key]
        if step.inputs == other.inputs and not other.is_swapped:
            keys.append(step.key)
    return keys


def _unsettled_from(start: str, failing: Trace, passing: Trace) -> list[Step]:
    """Returns the passing side's steps from one on, except those that the failing side has matched or swapped."""
    keys = list(passing.steps)
    unsettled = []
    for key in keys[keys.index(start) :]:
        step, other = passing.steps[key], failing.steps.get(key)
        is_settled = other and (
            other.is_swapped or (other.inputs, other.outputs) == (step.inputs, step.outputs)
        )
        if not is_settled:
            unsettled.append(step)
    return unsettled


def _grouped(all_calls: Iterable[Call], swapped: Trace) -> list[Source]:
    """Makes a source of each place in a trace that has some of the calls. The largest difference comes first."""
    differing: dict[int, list[Call]] = defaultdict(list)
    for call in all_calls:
        differing[call.failing.place].append(call)
    totals = Counter(step.place for step in swapped.steps.values())
    sources = []
    for position, (place, calls) in enumerate(differing.items()):
        calls.sort(key=lambda call: (call.difference.types is None, -call.size))
        sources.append(Source(swapped.places[place], calls, position, totals[place]))
    return sorted(sources, key=lambda source: -source.worst.size)


def in_order(sources: Iterable[Source]) -> list[Source]:
    """Sorts sources by when each first differed."""
    return sorted(sources, key=lambda source: source.position)
