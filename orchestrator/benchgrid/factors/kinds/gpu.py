"""A switch for the kernels on a GPU, or the device in a test's id.

TF32 is an axis, and blocking launches and preallocation are variables. This module lists those changes too, since
an expert tries them all together.
"""

from collections.abc import Iterator

from benchgrid.errors import UsageError
from benchgrid.factors.kind import Draft, Kind, Resolved, Typed, Values
from benchgrid.factors.setup import Factor, Value
from benchgrid.frameworks import PREALLOCATION
from benchgrid.matrix.cell import Matrix

SWITCHES = {"autotuner": "off", "determinism": "on"}
"""The one value that each takes."""
DEVICE = Factor("gpu", "device")
ON_CPU: Values = {DEVICE: "cpu"}
"""Runs `test_x[cpu]` in place of `test_x[cuda]`."""
_PRECISION, _BLOCKING = Factor("axis", "precision"), Factor("variable", "CUDA_LAUNCH_BLOCKING")

_DESCRIPTIONS = {
    "autotuner": ("the autotuner", "autotuner=off"),
    "determinism": ("a nondeterministic kernel", "determinism=on"),
    "device": ("the GPU in the test's id", "the CPU in the test's id"),
}
"""The words for a factor that is unset, and for one that is set."""
_MEANINGS = {
    (
        _PRECISION.name,
        "highest",
    ): "That is TF32, with which the card rounds the inputs of products and convolutions.",
    (
        _BLOCKING.name,
        "1",
    ): "So it passes when launches block: something reads a result that it has not waited for.",
    (
        "autotuner",
        "off",
    ): "The autotuner picks kernels by timing them, and has picked one that the test fails with.",
    ("determinism", "on"): "Such a kernel gives other results from run to run, as when it adds with atomics.",
    **{
        (
            name,
            off,
        ): "That is preallocation, with which a framework reserves most of the card's memory as it starts."
        for name, (off, _) in PREALLOCATION.items()
    },
}
"""What it means on a GPU that a test passes once a factor has a value."""


class GpuKind(Kind):
    name = "gpu"
    names = tuple(SWITCHES)
    symptoms = dict.fromkeys(SWITCHES, r"tolerance|equal|determinis|autotun")

    def apply(self, values: Values, draft: Draft) -> None:
        draft.has_cpu_ids = values.get(DEVICE) is not None
        switches = {factor.name: value for factor, value in values.items() if value and factor != DEVICE}
        if switches:
            draft.use_instrument("gpu_switches", switches)

    def parse(self, typed: Typed, matrix: Matrix) -> Values:
        values = super().parse(typed, matrix)
        if values and typed.value != SWITCHES[typed.name]:
            raise UsageError(f"--with {typed.name} takes only `{SWITCHES[typed.name]}`, not {typed.value!r}.")
        return values

    def describe(self, factor: Factor, value: Value) -> str:
        return _DESCRIPTIONS[factor.name][value is not None]

    def guesses(self, resolved: Resolved) -> Iterator[Values]:
        """Yields the changes in an order in which none hides a later one, as determinism would the autotuner."""
        if not resolved.has_gpu:
            return
        if resolved.draft.cell.values["precision"] != "highest":
            yield {_PRECISION: "highest"}
        yield {_BLOCKING: "1"}
        for name, value in SWITCHES.items():
            yield {Factor(self.name, name): value}
        for name, (off, on) in PREALLOCATION.items():
            yield {Factor("variable", name): on if resolved.variables.get(name) == off else off}


def meaning_of(factor: Factor, passing: Value) -> str | None:
    """Returns a sentence on what it means that a test passes on a GPU with a value, if that is a usual cure."""
    return _MEANINGS.get((factor.name, str(passing)))


KIND = GpuKind()
