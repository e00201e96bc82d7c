"""Measures how far each side's result of a cause is from the same operation in float64."""

from collections.abc import Sequence
from typing import NamedTuple

from benchgrid.probe.protocol.tracing import Difference, Instruction
from benchgrid.trace.recording import Recording
from benchgrid.trace.sources import Source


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
