"""What the probe needs of a framework."""

from __future__ import annotations

import abc
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Callable, ClassVar, Iterator, NamedTuple, Sequence

from ..comparisons import ComparisonFunction
from ..protocol.facts import Facts
from ..tracing import LibraryLayout

if TYPE_CHECKING:
    from ..state import Slots
    from ..tracing.arrays import ArrayType
    from ..tracing.recorder import Recorder

Wait = Callable[[object], object]
"""Is given a function's result, and returns once the work that the function began is done."""


@dataclass(frozen=True)
class Generator:
    """A generator of random numbers that tests use without passing it around."""

    title: str
    module: str
    seed: Callable[[Any, int], object]
    """Takes the module, once the tests have imported it, and a seed."""
    seeding_function: str | None = None
    """The dotted name, within the module, of the function with which a project seeds it."""


class Switch(NamedTuple):
    """How a framework is set with regard to one axis."""

    value: str
    """The value of the axis that this amounts to."""
    setting: str
    """The setting, as a user would know it."""


class GpuCounters(NamedTuple):
    """What a framework has counted of its memory on the GPUs."""

    allocations: int
    held: int
    peak: int


class LibraryAdapter:
    """What the instruments know about one library. Making this object imports nothing."""

    generator: ClassVar[Generator | None] = None
    """Its global generator, for the instrument `seed`."""
    layout: ClassVar[LibraryLayout] = LibraryLayout()
    """How its code appears in a trace."""

    def read_state(self, module: Any) -> Slots:
        """Yields the settings that one test can leave changed for another. It must start no backend."""
        yield from ()


class FrameworkAdapter(LibraryAdapter, abc.ABC):
    """A value of the `framework` axis, as the probe drives it. Its methods import the framework.

    Only `observe` is needed to run tests on a CPU. Each further group of methods adds one feature.
    """

    comparisons: ClassVar[Sequence[ComparisonFunction]] = ()
    """Its functions that compare numbers, whose margins are recorded."""

    # Checking the cell's claims.

    @abc.abstractmethod
    def observe(self) -> Facts:
        """Makes a computation, and returns its `device`, its `gpu` and the `framework`'s own facts."""

    def sees_gpu(self) -> bool | None:
        """Checks whether the tests left it with a GPU, or returns None if they have not started it."""
        return None

    def switch_for(self, axis: str) -> Switch | None:
        """Returns how its own switch for an axis stands, if that has a say. It imports nothing."""
        return None

    # Its use of a GPU.

    def gpu_counters(self, module: Any) -> Iterator[GpuCounters]:
        """Yields the counters of each GPU, if it has started those. It starts no backend."""
        yield from ()

    def make_deterministic(self, module: Any) -> None:
        """Has it choose only kernels whose results repeat, where no environment variable can."""

    def disable_autotuner(self, module: Any) -> bool:
        """Has it choose its kernels without timing them, where no variable can. Returns whether that is a change."""
        return False

    # The `precision` axis. A cell on a GPU needs `matmul` and `convolution`.

    def matmul(self, value: float) -> float:
        """Returns one element of the product of two float32 matrices that are filled with a value."""
        raise NotImplementedError

    def convolution(self, value: float) -> float:
        """Returns one element of the convolution of float32 images and a kernel filled with a value."""
        raise NotImplementedError

    def compiled_matmul(self) -> Callable[[float], float] | None:
        """Returns `matmul` as the framework's compiler makes it, or None if that has no kernels of its own here."""
        return None

    def disable_tf32(self) -> None:
        """Turns TF32 off in this process, if no environment variable can. It starts no backend."""

    def simulate_tf32(self) -> None:
        """Rounds the inputs of its float32 matrix products and convolutions on the CPU.

        Call it once in a process. It starts no backend, so the suite can still configure the framework or
        fork. It raises if this version of the framework lacks the private API that it needs.
        """
        raise NotImplementedError

    def observe_tf32(self) -> dict[str, bool]:
        """Checks whether a matrix product and a convolution round to TF32. This starts the backend."""
        return {"matmul": _rounds_to_tf32(self.matmul), "convolution": _rounds_to_tf32(self.convolution)}

    def observe_compiled_tf32(self) -> bool | None:
        """Checks whether a compiled matrix product rounds to TF32, if there is one."""
        matmul = self.compiled_matmul()
        return _rounds_to_tf32(matmul) if matmul else None

    # Filling unfilled memory.

    def unfilled_makers(self, module: Any) -> Sequence[tuple[Any, str]]:
        """Returns the owner and the name of each of its functions that hand out unfilled arrays."""
        return ()

    def fill(self, array: Any, real: float, integer: int) -> None:
        """Fills such an array with whichever of two values suits its type."""
        raise NotImplementedError

    # Timing.

    def compute_inline(self) -> None:
        """Has it finish each computation on the CPU before it returns, as most do anyway. It starts no backend."""

    def wait_for(self, result: object) -> Wait | None:
        """Returns the way to wait for results like this one, or None if its work is done when a call returns."""
        return None

    # Tracing.

    def array_type(self) -> ArrayType:
        """Returns the means to read and to change its arrays."""
        raise NotImplementedError

    def allow_double(self, module: Any) -> None:
        """Lets it compute in float64, if it does not by default."""

    def trace_operations(self, recorder: Recorder) -> None:
        """Has each of its operations run through a recorder. It starts no backend."""
        raise NotImplementedError


def _rounds_to_tf32(operation: Callable[[float], float]) -> bool:
    baseline = operation(1.0)

    def keeps(bit: int) -> bool:
        step = 2.0**-bit
        return operation(1.0 + step) / baseline > 1.0 + step / 2

    # Bit 10 tells TF32 from bfloat16. Bit 13 is lost whether the hardware rounds or truncates.
    return keeps(10) and not keeps(13)
