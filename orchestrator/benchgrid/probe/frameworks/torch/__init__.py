"""torch."""

from __future__ import annotations

import functools
import importlib.util
import os
import re
import sys
from typing import TYPE_CHECKING, Any, Callable, Iterator, Mapping

from ...comparisons import Compared, ComparisonFunction, Measure, is_plain, make_measure, of_arrays
from ...protocol.facts import Facts, FrameworkFacts
from ...state import Slot, Slots, slots_of_table
from ...tracing import LibraryLayout
from ..base import FrameworkAdapter, Generator, GpuCounters, Switch, Wait

if TYPE_CHECKING:
    from ...tracing.arrays import ArrayType
    from ...tracing.recorder import Recorder

# The defaults of torch.testing.assert_close, as (rtol, atol).
_DEFAULT_TOLERANCES = {
    "float16": (1e-3, 1e-5),
    "bfloat16": (1.6e-2, 1e-5),
    "float32": (1.3e-6, 1e-5),
    "float64": (1e-7, 1e-7),
    "complex64": (1.3e-6, 1e-5),
    "complex128": (1e-7, 1e-7),
}
_SETTINGS = {
    "grad_enabled": ("is_grad_enabled", "set_grad_enabled"),
    "anomaly_enabled": ("is_anomaly_enabled", "set_anomaly_enabled"),
    "num_threads": ("get_num_threads", "set_num_threads"),
    "deterministic_algorithms": ("are_deterministic_algorithms_enabled", "use_deterministic_algorithms"),
    "float32_matmul_precision": ("get_float32_matmul_precision", "set_float32_matmul_precision"),
}
"""The function that reads each global setting, and the one that changes it."""


def _seed(module: Any, seed: int) -> None:
    module.manual_seed(seed)


def _measure_assert_close(
    actual: Any, expected: Any, rtol: Any = None, atol: Any = None, **_: Any
) -> Measure | None:
    """Measures the margin of a call of `torch.testing.assert_close`. Containers give that of their worst item."""
    if isinstance(actual, (list, tuple, dict)):
        keys = actual if isinstance(actual, Mapping) else range(len(actual))
        worst = None
        for key in keys:
            measure = _measure_assert_close(actual[key], expected[key], rtol, atol)
            if measure and (not worst or measure.margin > worst.margin):
                worst = measure
        return worst
    if is_plain(actual):
        dtype = str(getattr(actual, "dtype", "float64"))
        return of_arrays("assert_close", actual, expected, *_tolerances(dtype, rtol, atol))
    return _measure_tensors(actual, expected, rtol, atol)


def _measure_tensors(actual: Any, expected: Any, rtol: Any, atol: Any) -> Measure | None:
    """Measures on the tensors' own device, and reads back only three numbers."""
    torch = sys.modules["torch"]
    plain_types = (torch.Tensor, torch.nn.Parameter)
    if type(actual) not in plain_types or type(expected) not in plain_types:
        return None
    if (actual.shape, actual.device) != (expected.shape, expected.device) or actual.layout != torch.strided:
        return None
    dtype = str(torch.promote_types(actual.dtype, expected.dtype)).replace("torch.", "")
    rtol, atol = _tolerances(dtype, rtol, atol)
    compared = Compared(actual, expected, rtol, atol)
    wide = torch.complex128 if "complex" in dtype else torch.float64
    actual, expected = actual.detach().to(wide), expected.detach().to(wide)
    alike = (actual == expected) | (actual.isnan() & expected.isnan())
    errors = (actual - expected).abs().masked_fill(alike, 0)
    margins = (errors / (atol + rtol * expected.abs())).masked_fill(errors == 0, 0)
    sizes = expected.abs().nan_to_num(0, 0, 0)
    margin, error, scale = torch.stack([margins.max(), errors.max(), sizes.max()]).tolist()
    return make_measure("assert_close", dtype, compared, margin, error, scale)


def _tolerances(dtype: str, rtol: float | None, atol: float | None) -> tuple[float, float]:
    if rtol is None or atol is None:
        return _DEFAULT_TOLERANCES.get(dtype, (0.0, 0.0))
    return rtol, atol


class Torch(FrameworkAdapter):
    generator = Generator("torch's global generator", "torch", _seed, "manual_seed")
    comparisons = (ComparisonFunction("torch.testing", "assert_close", _measure_assert_close),)
    layout = LibraryLayout(
        hidden_files=("torch/",),
        silent_files=("torch/testing/_comparison.py", "torch/_tensor_str.py"),
        testing_modules=("torch.testing",),
    )

    def read_state(self, module: Any) -> Slots:
        def set_dtype(name: str) -> None:
            module.set_default_dtype(getattr(module, name))

        def set_generator(state: list[int]) -> None:
            module.set_rng_state(module.tensor(state, dtype=module.uint8, device="cpu"))

        yield "torch.default_dtype", Slot(str(module.get_default_dtype()).rpartition(".")[2], set_dtype)
        yield "torch's generator", Slot(module.get_rng_state().tolist(), set_generator)
        for name, (getter, setter) in _SETTINGS.items():
            yield f"torch.{name}", Slot(getattr(module, getter)(), getattr(module, setter))
        cudnn = module.backends.cudnn
        flags = {
            name: getattr(cudnn, name) for name in ("enabled", "benchmark", "deterministic", "allow_tf32")
        }
        yield from slots_of_table("torch.backends.cudnn.", flags, functools.partial(setattr, cudnn))
        yield "torch.default_device", Slot(str(module.get_default_device()), module.set_default_device)

    def observe(self) -> Facts:
        import torch

        own: FrameworkFacts = {}
        facts: Facts = {"device": "cpu", "framework": own}
        ones = _full((256, 256), 1.0)
        if (ones @ ones).is_cuda:
            torch.nn.functional.conv2d(ones[None, None], ones[None, None, :3, :3]).cpu()  # Loads cuDNN.
            facts["device"], facts["gpu"] = "gpu", torch.cuda.get_device_name()
        blas = re.search(r"BLAS_INFO=(\w+)", torch.__config__.show())
        if blas:
            own["blas"] = blas[1]
        if hasattr(getattr(torch.backends, "cpu", None), "get_cpu_capability"):
            own["isa"] = torch.backends.cpu.get_cpu_capability()
        own["threads"] = torch.get_num_threads()
        return facts

    def sees_gpu(self) -> bool | None:
        torch = sys.modules.get("torch")
        if not torch:
            return None
        return bool(torch.cuda.is_available())

    def switch_for(self, axis: str) -> Switch | None:
        torch = sys.modules.get("torch")
        if torch and axis == "threads":
            threads = torch.get_num_threads()
            return Switch(str(threads), f"torch.set_num_threads({threads})")
        # Its switch can only turn TF32 off. For `highest`, NVIDIA's own variable overrules it.
        if torch and axis == "precision" and _has_tf32_turned_off(torch):
            return Switch("highest", "torch's allow_tf32=False (fp32_precision=ieee)")
        return None

    def gpu_counters(self, module: Any) -> Iterator[GpuCounters]:
        for device in range(module.cuda.device_count() if module.cuda.is_initialized() else 0):
            # `memory_stats` takes several times as long, to flatten and sort the same numbers.
            stats = module.cuda.memory_stats_as_nested_dict(device)
            allocations, sizes = stats["allocation"]["all"], stats["allocated_bytes"]["all"]
            yield GpuCounters(int(allocations["allocated"]), int(sizes["current"]), int(sizes["peak"]))

    def make_deterministic(self, module: Any) -> None:
        module.use_deterministic_algorithms(True)
        if hasattr(module.utils, "deterministic"):
            module.utils.deterministic.fill_uninitialized_memory = False  # That is the factor `fill`.

    def disable_autotuner(self, module: Any) -> bool:
        was_on = bool(module.backends.cudnn.benchmark)
        if was_on:
            module.backends.cudnn.benchmark = False
        return was_on

    def unfilled_makers(self, module: Any) -> list[tuple[Any, str]]:
        return [
            (module, "empty"),
            (module, "empty_like"),
            (module, "empty_strided"),
            (module.Tensor, "new_empty"),
        ]

    def fill(self, array: Any, real: float, integer: int) -> None:
        if array.is_floating_point() or array.is_complex():
            largest = sys.modules["torch"].finfo(array.dtype).max
            array.detach().fill_(min(real, largest))
        else:
            array.detach().fill_(integer)

    def simulate_tf32(self) -> None:
        from . import tf32

        tf32.install()

    def array_type(self) -> ArrayType:
        from .arrays import TorchArrays

        return TorchArrays()

    def trace_operations(self, recorder: Recorder) -> None:
        from . import tracing

        tracing.install(recorder)

    def wait_for(self, result: object) -> Wait | None:
        import torch

        if not torch.cuda.is_initialized():
            return None
        devices = range(torch.cuda.device_count())

        def synchronize(_: object) -> None:
            for device in devices:
                torch.cuda.synchronize(device)

        return synchronize

    def matmul(self, value: float) -> float:
        matrix = _full((256, 256), value)
        return float((matrix @ matrix)[0, 0])

    def compiled_matmul(self) -> Callable[[float], float] | None:
        import torch

        if not (torch.cuda.is_available() and importlib.util.find_spec("triton")):
            return None
        from .triton_matmul import SIZE, square

        return lambda value: float(square(_full((SIZE, SIZE), value))[0, 0])

    def convolution(self, value: float) -> float:
        import torch

        images, kernel = _full((8, 64, 32, 32), value), _full((64, 64, 3, 3), value)
        return float(torch.nn.functional.conv2d(images, kernel)[0, 0, 0, 0])


def _has_tf32_turned_off(torch: Any) -> bool:
    matmul = torch.backends.cuda.matmul
    if hasattr(torch.backends, "fp32_precision"):
        return "ieee" in (matmul.fp32_precision, torch.backends.fp32_precision)
    # In older versions off is the default, so it was chosen only if the variable had turned it on.
    return "TORCH_ALLOW_TF32_CUBLAS_OVERRIDE" in os.environ and not matmul.allow_tf32


def _full(shape: tuple[int, ...], value: float) -> Any:
    """Makes a tensor on the GPU if there is one. torch's own default device is the CPU even beside a GPU."""
    import torch

    device = "cuda" if torch.cuda.is_available() else "cpu"
    return torch.full(shape, value, dtype=torch.float32, device=device)
