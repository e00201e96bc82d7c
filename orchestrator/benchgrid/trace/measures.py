"""Measures the causes: how far each is from float64, and which operation makes their error large."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from benchgrid.probe.protocol.tracing import Distance, Instruction, Place, Step, Swap
from benchgrid.trace.array_store import first_that_fit, spread_that_fits
from benchgrid.trace.differences import Difference, measured_difference
from benchgrid.trace.recording import Recording
from benchgrid.trace.records import Trace
from benchgrid.trace.sources import Source, following_plan
from benchgrid.trace.swaps import Swaps

LEAST_GAIN = 50
_MOST_TRIES = 3
_STEPS_AHEAD = 8
"""How many steps after a subtraction are searched for what the test does with its result."""
_SUBTRACTION = re.compile(r"r?sub(tract)?_?")
_MAGNITUDE = re.compile(r"f?abs(olute)?|.*norm|square|(integer_)?pow(er)?")
_SUMMARY = re.compile(
    rf"{_MAGNITUDE.pattern}|(reduce_)?a?(max|mean|sum|all|any)|sqrt|(true_|real)?div(ide)?|item|l[et]|less.*"
)
"""The names of the operations with which a test measures its own error."""


class Accuracy(NamedTuple):
    """How far each side is from the result in float64, in the call of a cause that has the largest difference."""

    input_scale: float
    """The largest magnitude among its inputs."""
    failing: Distance | None = None
    passing: Distance | None = None
    """These two are None where the operation is in float64 already, or cannot be run so."""


def measure_accuracy(causes: Sequence[Source], recording: Recording) -> dict[Source, Accuracy]:
    """Computes each cause in float64 on the passing side.

    That has a run of its own, since it may use up random numbers. A cause whose type differs is left out, as the
    ulps of two types cannot be compared.
    """
    causes = [cause for cause in causes if not cause.worst.difference.types]
    if not causes:
        return {}
    plan = following_plan(recording) if recording.is_one_way else {}
    for cause in causes:
        failing, passing = cause.worst
        measuring = Instruction(measures_scale=True, compare_float64=[failing.outputs, passing.outputs])
        plan.setdefault(passing.key, {}).update(measuring)
    trace = recording.tracer.run(
        recording.passing_side, recording.method, "to compute in float64", plan
    ).read()

    accuracies = {}
    for cause in causes:
        recorded = cause.worst.passing
        step = trace.steps.get(recorded.key)
        if step and step.measures and step.inputs == recorded.inputs:
            accuracies[cause] = Accuracy(step.measures["input_scale"], *step.measures.get("float64", ()))
    return accuracies


@dataclass(frozen=True)
class Amplifier:
    """A step that makes a small error in its inputs a large one in its outputs."""

    place: Place
    key: str
    inputs: Distance
    outputs: Difference

    @property
    def gain(self) -> float:
        if self.outputs.size == math.inf:
            return math.inf
        return self.outputs.size / (self.inputs.error or math.inf)


@dataclass(frozen=True)
class Spread:
    """How the error of the causes alone goes through the passing side."""

    trace: Trace
    is_sampled: bool
    """Whether only some of the steps that it reaches were measured."""


def follow_error(causes: Sequence[Source], swaps: Swaps) -> Spread:
    """Gives the passing side the causes' errors, and measures the inputs and outputs of the steps that they reach."""
    recording = swaps.recording
    harmed = swaps.harmed_run(causes).read()
    reached = recording.passing.steps_unlike(harmed)
    chosen = spread_that_fits(reached)
    if not chosen:
        return Spread(harmed, is_sampled=bool(reached))
    recording.tracer.fetch(recording.passing_side, recording.method, chosen, with_inputs=True)
    plan = swaps.harming_plan(causes)
    for step in chosen:
        measuring = Instruction(compare_inputs=step.inputs, compare_outputs=step.outputs)
        plan.setdefault(step.key, {}).update(measuring)
    purpose = "to follow the error of the cause"
    run = recording.tracer.run(recording.passing_side, recording.method, purpose, plan)
    return Spread(run.read(), is_sampled=len(chosen) < len(reached))


def find_amplifier(causes: Sequence[Source], swaps: Swaps, trace: Trace) -> Amplifier | None:
    """Returns the operation that enlarges the error most, of those through which the failure is shown to go.

    It goes through an operation if the test passes with the causes' errors once that one's outputs are put right.
    """
    recording = swaps.recording
    for candidate in possible_amplifiers(trace, recording.passing)[:_MOST_TRIES]:
        correct_steps = []
        for key, step in trace.steps.items():
            if trace.place_of(step) is candidate.place and key in recording.passing.steps:
                correct_steps.append(recording.passing.steps[key])
        correct_steps = first_that_fit(correct_steps)
        recording.tracer.fetch(recording.passing_side, recording.method, correct_steps)

        plan = swaps.harming_plan(causes)
        for step in correct_steps:
            plan[step.key] = Instruction(swaps=[Swap(outputs=step.outputs)])
        purpose = f"with the cause, and {candidate.place.operation} put right"
        if recording.tracer.run(recording.passing_side, recording.method, purpose, plan).gets_past:
            return candidate
    return None


def possible_amplifiers(trace: Trace, passing: Trace) -> list[Amplifier]:
    """Returns the step of each place with the highest gain, if that is high enough. The highest comes first."""
    steps = []
    for step in trace.steps.values():
        if step.measures and not step.encloses and not step.is_swapped:
            steps.append(step)
    best: dict[int, Amplifier] = {}
    for number, step in enumerate(steps):
        measures = step.measures or {}
        if "inputs" not in measures or not measures["inputs"].error:
            continue
        outputs = measured_difference(step, passing.steps[step.key])
        candidate = Amplifier(trace.place_of(step), step.key, measures["inputs"], outputs)
        gain_to_beat = best[step.place].gain if step.place in best else LEAST_GAIN
        following = steps[number + 1 : number + 1 + _STEPS_AHEAD]
        if candidate.gain >= gain_to_beat and not _is_the_tests_own_check(trace, step, following):
            best[step.place] = candidate
    return sorted(best.values(), key=lambda candidate: -candidate.gain)


def _is_the_tests_own_check(trace: Trace, step: Step, following: Sequence[Step]) -> bool:
    """Checks for an assertion's comparison, or a subtraction whose size is all that the test takes from it."""
    place = trace.place_of(step)
    name = _bare_name(place)
    if step.types[0].startswith("bool"):
        return place.is_check or "close" in name or "equal" in name
    if not _SUBTRACTION.fullmatch(name):
        return False

    users = []
    derived = set(step.outputs)
    for later in following:
        if derived.intersection(later.inputs):
            users.append(_bare_name(trace.place_of(later)))
            derived.update(later.outputs)
    if not users:
        return place.is_check
    return any(map(_MAGNITUDE.fullmatch, users)) and all(map(_SUMMARY.fullmatch, users))


def _bare_name(place: Place) -> str:
    """Returns the name of a place's operation without its library."""
    return place.operation.rpartition(".")[2].lower()
