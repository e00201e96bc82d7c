"""torch."""

from __future__ import annotations

import importlib.util
import os
import re
import sys
from typing import TYPE_CHECKING, Any, Callable

from ...comparisons import ComparisonFunction
from ...protocol.facts import Facts, FrameworkFacts
from ..base import Framework, Switch, Wait
from .assert_close import measure_assert_close

if TYPE_CHECKING:
    from ...tracing.arrays import ArrayType
    from ...tracing.recorder import Recorder


class Torch(Framework):
    comparisons = (ComparisonFunction("torch.testing", "assert_close", measure_assert_close),)

    def observe(self) -> Facts:
        import torch

        own: FrameworkFacts = {}
        facts: Facts = {"device": "cpu", "framework": own}
        ones = _full((256, 256), 1.0)
        if (ones @ ones).is_cuda:
            torch.nn.functional.conv2d(ones[None, None], ones[None, None, :3, :3]).cpu()  # Loads cuDNN.
            facts["device"], facts["gpu"] = "gpu", torch.cuda.get_device_name()
        if blas := re.search(r"BLAS_INFO=(\w+)", torch.__config__.show()):
            own["blas"] = blas[1]
        if capability := getattr(getattr(torch.backends, "cpu", None), "get_cpu_capability", None):
            own["isa"] = capability()
        own["threads"] = torch.get_num_threads()
        return facts

    def sees_gpu(self) -> bool | None:
        torch = sys.modules.get("torch")
        return bool(torch.cuda.is_available()) if torch else None

    def switch_for(self, axis: str) -> Switch | None:
        torch = sys.modules.get("torch")
        if torch and axis == "threads":
            return Switch(str(torch.get_num_threads()), f"torch.set_num_threads({torch.get_num_threads()})")
        if not torch or axis != "precision":
            return None
        # It can only turn TF32 off. For `highest`, NVIDIA's own variable overrules it.
        matmul = torch.backends.cuda.matmul
        if hasattr(torch.backends, "fp32_precision"):
            is_off = "ieee" in (matmul.fp32_precision, torch.backends.fp32_precision)
        else:
            is_off = "TORCH_ALLOW_TF32_CUBLAS_OVERRIDE" in os.environ and not matmul.allow_tf32
        return Switch("highest", "torch's allow_tf32=False (fp32_precision=ieee)") if is_off else None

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

        devices = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else ()
        return (lambda _: [torch.cuda.synchronize(device) for device in devices]) if devices else None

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


def _full(shape: tuple[int, ...], value: float) -> Any:
    """Makes a tensor on the GPU if there is one. torch's own default device is the CPU even beside a GPU."""
    import torch

    device = "cuda" if torch.cuda.is_available() else "cpu"
    return torch.full(shape, value, dtype=torch.float32, device=device)
