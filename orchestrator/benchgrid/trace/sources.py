"""Finds the sources: the operations that make different outputs from equal inputs.

An early source changes the inputs of all that follows, and so hides the later ones. Each is therefore given the
passing side's output as soon as it is met, which keeps the failing side on the passing side's numbers.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from benchgrid.probe.protocol.tracing import Difference, Instruction, Place, Step, Swap
from benchgrid.trace.array_store import first_that_fit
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
        return (self.failing.measures or {})["outputs"]

    @property
    def size(self) -> float:
        error = self.difference.error
        return math.inf if error is None else error


@dataclass(frozen=True, eq=False)
class Source:
    """A place, with those of its calls that differ. The largest difference comes first."""

    place: Place
    calls: Sequence[Call]
    position: int
    """Its rank by its first call that differs."""
    total_calls: int
    is_whole: bool = True
    """Whether it has all the calls that differ, and not only some."""


@dataclass(frozen=True)
class Sources:
    """The sources that have been found, with the largest difference first."""

    found: Sequence[Source]
    trace: Trace
    """The failing side with all of them swapped."""
    then_passes: bool
    is_complete: bool


def find_sources(recording: Recording) -> Sources:
    tracer, passing = recording.tracer, recording.passing
    latest, has_passed = recording.failing, False
    swapped: list[Step] = []
    stuck: set[str] = set()
    while start := next((key for key in _unswapped_sources(latest, passing) if key not in stuck), None):
        if len(swapped) > _MOST_CALLS or sum(step.output_bytes for step in swapped) > _MOST_BYTES:
            return Sources(_grouped(latest, passing), latest, has_passed, is_complete=False)
        candidates = first_that_fit(_unsettled_from(start, latest, passing))
        tracer.fetch(recording.passing_side, recording.method, candidates)
        plan = {
            step.key: Instruction(
                swaps=[Swap(outputs=step.outputs, if_inputs=step.inputs)],
                saves_outputs=True,
                compare_outputs=step.outputs,
            )
            for step in (*swapped, *candidates)
        }
        run = tracer.run(recording.failing_side, recording.method, "with each source swapped", plan)
        latest, has_passed = run.read(), run.has_passed
        swapped = [passing.steps[key] for key, step in latest.steps.items() if step.is_swapped]
        stuck.update(plan.keys() & _unswapped_sources(latest, passing))
    return Sources(_grouped(latest, passing), latest, has_passed, is_complete=True)


def _unswapped_sources(failing: Trace, passing: Trace) -> list[str]:
    pairs = ((step, failing.steps[step.key]) for step in passing.steps_unlike(failing))
    return [step.key for step, other in pairs if step.inputs == other.inputs and not other.is_swapped]


def _unsettled_from(start: str, failing: Trace, passing: Trace) -> list[Step]:
    """Returns the passing side's steps from one on, less those that the failing side has matched or swapped."""
    steps = list(passing.steps.values())[list(passing.steps).index(start) :]
    pairs = ((step, failing.steps.get(step.key)) for step in steps)
    return [
        step
        for step, other in pairs
        if not other or not (other.is_swapped or (other.inputs, other.outputs) == (step.inputs, step.outputs))
    ]


def _grouped(swapped: Trace, passing: Trace) -> list[Source]:
    calls: dict[int, list[Call]] = defaultdict(list)
    for key, step in swapped.steps.items():
        if step.is_swapped:
            calls[step.place].append(Call(step, passing.steps[key]))
    totals = Counter(step.place for step in swapped.steps.values())
    sources = [
        Source(swapped.places[place], sorted(own, key=lambda call: -call.size), position, totals[place])
        for position, (place, own) in enumerate(calls.items())
    ]
    return sorted(sources, key=lambda source: -source.calls[0].size)
