"""What the probe needs of a framework."""

from __future__ import annotations

import abc
from typing import TYPE_CHECKING, Callable, NamedTuple, Sequence

from ..comparisons import ComparisonFunction
from ..protocol.facts import Facts

if TYPE_CHECKING:
    from ..tracing.arrays import ArrayType
    from ..tracing.recorder import Recorder

Wait = Callable[[object], object]
"""Is given a function's result, and returns once the work that the function began is done."""


class Switch(NamedTuple):
    """How a framework is set with regard to one axis."""

    value: str
    """The value of the axis that this amounts to."""
    setting: str
    """The setting, as a user would know it."""


class Framework(abc.ABC):
    """One framework. Its methods import it, so that making this object imports nothing."""

    comparisons: Sequence[ComparisonFunction] = ()
    """Its functions that compare numbers, whose margins are recorded."""

    @abc.abstractmethod
    def observe(self) -> Facts:
        """Makes a computation, and returns its `device`, its `gpu` and the `framework`'s own facts."""

    @abc.abstractmethod
    def sees_gpu(self) -> bool | None:
        """Checks whether the tests left it with a GPU, or returns None if they have not started it."""

    @abc.abstractmethod
    def switch_for(self, axis: str) -> Switch | None:
        """Returns how its own switch for `precision` or `threads` stands, if that has a say. It imports nothing."""

    @abc.abstractmethod
    def simulate_tf32(self) -> None:
        """Rounds the inputs of its float32 matrix products and convolutions on the CPU.

        Call it once in a process. It starts no backend, so the suite can still configure the framework or
        fork. It raises if this version of the framework lacks the private API that it needs.
        """

    @abc.abstractmethod
    def array_type(self) -> ArrayType:
        """Returns the means to read and to change its arrays."""

    @abc.abstractmethod
    def trace_operations(self, recorder: Recorder) -> None:
        """Has each of its operations run through a recorder. Like `simulate_tf32`, it starts no backend."""

    def compute_inline(self) -> None:  # noqa: B027
        """Has it finish each computation on the CPU before it returns, as most do anyway. It starts no backend."""

    @abc.abstractmethod
    def wait_for(self, result: object) -> Wait | None:
        """Returns the way to wait for results like this one, or None if its work is done when a call returns."""

    @abc.abstractmethod
    def matmul(self, value: float) -> float:
        """Returns one element of the product of two float32 matrices that are filled with a value."""

    @abc.abstractmethod
    def convolution(self, value: float) -> float:
        """Returns one element of the convolution of float32 images and a kernel filled with a value."""

    @abc.abstractmethod
    def compiled_matmul(self) -> Callable[[float], float] | None:
        """Returns `matmul` as the framework's compiler makes it, or None if that has no kernels of its own here."""

    def observe_compiled_tf32(self) -> bool | None:
        """Checks whether a compiled matrix product rounds to TF32, if there is one."""
        matmul = self.compiled_matmul()
        return _rounds_to_tf32(matmul) if matmul else None

    def observe_tf32(self) -> dict[str, bool]:
        """Checks whether a matrix product and a convolution round to TF32. This starts the backend."""
        return {"matmul": _rounds_to_tf32(self.matmul), "convolution": _rounds_to_tf32(self.convolution)}


def _rounds_to_tf32(operation: Callable[[float], float]) -> bool:
    baseline = operation(1.0)

    def keeps(bit: int) -> bool:
        step = 2.0**-bit
        return operation(1.0 + step) / baseline > 1.0 + step / 2

    # Bit 10 tells TF32 from bfloat16. Bit 13 is lost whether the hardware rounds or truncates.
    return keeps(10) and not keeps(13)
