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
    """The failing side with all of them swapped."""
    then_passes: bool
    """Whether the test passes in that run."""
    is_complete: bool
    """False if the search ended early, because it had too many arrays to swap."""


def find_sources(recording: Recording) -> Sources:
    """Runs the failing side again and again, with ever more steps swapped, until it shows no further source."""
    tracer, passing = recording.tracer, recording.passing
    latest, has_passed = recording.failing, False
    swapped: list[Step] = []
    stuck: set[str] = set()  # The steps that a run was told to swap, and did not.
    while True:
        waiting = [key for key in _unswapped_sources(latest, passing) if key not in stuck]
        is_too_large = len(swapped) > _MOST_CALLS or sum(step.output_bytes for step in swapped) > _MOST_BYTES
        if not waiting or is_too_large:
            return Sources(_grouped(latest, passing), latest, has_passed, is_complete=not waiting)

        candidates = first_that_fit(_unsettled_from(waiting[0], latest, passing))
        tracer.fetch(recording.passing_side, recording.method, candidates)
        plan = {}
        for step in swapped + candidates:
            swap = Swap(outputs=step.outputs, if_inputs=step.inputs)
            plan[step.key] = Instruction(swaps=[swap], saves_outputs=True, compare_outputs=step.outputs)
        run = tracer.run(recording.failing_side, recording.method, "with each source swapped", plan)
        latest, has_passed = run.read(), run.gets_past
        swapped = [passing.steps[key] for key, step in latest.steps.items() if step.is_swapped]
        stuck.update(plan.keys() & _unswapped_sources(latest, passing))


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


def _grouped(swapped: Trace, passing: Trace) -> list[Source]:
    """Makes a source of each place that has swapped steps. The largest difference comes first."""
    differing: dict[int, list[Call]] = defaultdict(list)
    totals: Counter[int] = Counter()
    for key, step in swapped.steps.items():
        totals[step.place] += 1
        if step.is_swapped:
            differing[step.place].append(Call(step, passing.steps[key]))
    sources = []
    for position, (place, calls) in enumerate(differing.items()):
        calls.sort(key=lambda call: (call.difference.types is None, -call.size))
        sources.append(Source(swapped.places[place], calls, position, totals[place]))
    return sorted(sources, key=lambda source: -source.worst.size)


def in_order(sources: Iterable[Source]) -> list[Source]:
    """Sorts sources by when each first differed."""
    return sorted(sources, key=lambda source: source.position)
