"""Measures the causes: how far each is from float64, and which operation makes their error large."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from benchgrid.probe.protocol.tracing import Difference, Instruction, Place, Step, Swap
from benchgrid.trace.array_store import first_that_fit, spread_that_fits
from benchgrid.trace.recording import Recording
from benchgrid.trace.records import Trace
from benchgrid.trace.sources import Source
from benchgrid.trace.swaps import Swaps


class Accuracy(NamedTuple):
    """About the call of a cause with the largest difference."""

    input_scale: float
    """The largest magnitude among its inputs."""
    failing: Difference | None = None
    passing: Difference | None = None
    """These two are None where the operation is in float64 already, or cannot be run so."""


def measure_accuracy(causes: Sequence[Source], recording: Recording) -> dict[Source, Accuracy]:
    """Computes in float64 on the passing side, in a run of its own, since doing so may use up random numbers."""
    calls = {cause: cause.calls[0] for cause in causes}
    plan = {
        passing.key: Instruction(measures_scale=True, compare_float64=[failing.outputs, passing.outputs])
        for failing, passing in calls.values()
    }
    steps = (
        recording.tracer.run(recording.passing_side, recording.method, "to compute in float64", plan)
        .read()
        .steps
    )
    found = {}
    for cause, call in calls.items():
        step = steps.get(call.passing.key)
        if step and step.measures and step.inputs == call.passing.inputs:
            found[cause] = Accuracy(step.measures["input_scale"], *step.measures.get("float64", ()))
    return found


LEAST_GAIN = 50
_MOST_TRIES = 3
_SUBTRACTION = re.compile(r"r?sub(tract)?_?")
_MAGNITUDE = re.compile(r"f?abs(olute)?|.*norm|square|(integer_)?pow(er)?")
_SUMMARY = re.compile(
    rf"{_MAGNITUDE.pattern}|(reduce_)?a?(max|mean|sum|all|any)|sqrt|(true_|real)?div(ide)?|item|l[et]|less.*"
)
"""The names of the operations with which a test measures its own error."""


@dataclass(frozen=True)
class Amplifier:
    place: Place
    key: str
    inputs: Difference
    outputs: Difference

    @property
    def gain(self) -> float:
        return (
            math.inf if self.outputs.error is None else self.outputs.error / (self.inputs.error or math.inf)
        )


@dataclass(frozen=True)
class Spread:
    """How the error of the causes alone goes through the passing side."""

    trace: Trace
    is_sampled: bool
    """Whether only some of the steps that it reaches were measured."""


def follow_error(causes: Sequence[Source], swaps: Swaps) -> Spread:
    recording, plan = swaps.recording, swaps.harming_plan(causes)
    reached = recording.passing.steps_unlike(swaps.harmed_run(causes).read())
    chosen = spread_that_fits(reached)
    if not chosen:
        return Spread(swaps.harmed_run(causes).read(), is_sampled=bool(reached))
    recording.tracer.fetch(recording.passing_side, recording.method, chosen, with_inputs=True)
    for step in chosen:
        plan.setdefault(step.key, {}).update(
            Instruction(compare_inputs=step.inputs, compare_outputs=step.outputs)
        )
    run = recording.tracer.run(
        recording.passing_side, recording.method, "to follow the error of the cause", plan
    )
    return Spread(run.read(), is_sampled=len(chosen) < len(reached))


def find_amplifier(causes: Sequence[Source], swaps: Swaps, trace: Trace) -> Amplifier | None:
    """Returns the operation that enlarges the error most, of those through which the failure is shown to go."""
    recording = swaps.recording
    for candidate in _candidates(trace)[:_MOST_TRIES]:
        own = [step for step in trace.steps.values() if trace.place_of(step) is candidate.place]
        steps = first_that_fit(
            [recording.passing.steps[step.key] for step in own if step.key in recording.passing.steps]
        )
        recording.tracer.fetch(recording.passing_side, recording.method, steps)
        restoring = {step.key: Instruction(swaps=[Swap(outputs=step.outputs)]) for step in steps}
        purpose = f"with the cause, and {candidate.place.operation} put right"
        plan = swaps.harming_plan(causes) | restoring
        if recording.tracer.run(recording.passing_side, recording.method, purpose, plan).has_passed:
            return candidate
    return None


def _candidates(trace: Trace) -> list[Amplifier]:
    """Returns the step of each place with the highest gain, if that is high enough. The highest comes first."""
    steps = [
        step for step in trace.steps.values() if step.measures and not (step.encloses or step.is_swapped)
    ]
    best: dict[int, Amplifier] = {}
    for number, step in enumerate(steps):
        place, measures = trace.place_of(step), step.measures or {}
        if "inputs" not in measures or not measures["inputs"].error:
            continue
        found = Amplifier(place, step.key, measures["inputs"], measures["outputs"])
        is_best = found.gain >= (best[step.place].gain if step.place in best else LEAST_GAIN)
        if is_best and not _is_the_tests_own_check(trace, step, steps[number + 1 : number + 9]):
            best[step.place] = found
    return sorted(best.values(), key=lambda found: -found.gain)


def _is_the_tests_own_check(trace: Trace, step: Step, following: Sequence[Step]) -> bool:
    """Checks for an assertion's comparison, or a subtraction whose size is all that the test takes from it."""

    def name(each: Step) -> str:
        return trace.place_of(each).operation.rpartition(".")[2].lower()

    if step.types.startswith("bool"):
        return trace.place_of(step).is_check or "close" in name(step) or "equal" in name(step)
    if not _SUBTRACTION.fullmatch(name(step)):
        return False
    users, made = [], set(step.outputs)
    for each in following:
        if made.intersection(each.inputs):
            users.append(name(each))
            made.update(each.outputs)
    is_measured = any(map(_MAGNITUDE.fullmatch, users)) and all(map(_SUMMARY.fullmatch, users))
    return is_measured or (not users and trace.place_of(step).is_check)
