"""Reads and changes torch's tensors for a trace.

It is apart from `tracing`, since calls can be traced in a version that lacks the private API that those hooks import.
"""

from __future__ import annotations

import contextlib
from typing import Any, Iterator

import numpy as np
import torch

from ...tracing.arrays import ArrayType

_IN_NUMPY = (torch.float16, torch.float32, torch.float64)


class TorchArrays(ArrayType):
    def holds(self, value: Any) -> bool:
        return type(value) in (torch.Tensor, torch.nn.Parameter)

    def to_numpy(self, value: Any) -> Any:
        with _beneath_transforms():
            if value.is_floating_point() and value.dtype not in _IN_NUMPY:
                value = value.detach().float()
            return value.detach().cpu().resolve_conj().resolve_neg().numpy()

    def with_numbers(self, value: Any, numbers: Any) -> Any:
        if tuple(value.shape) != numbers.shape:
            raise ValueError("it has another shape in the other cell")
        # Through `data`, so that autograd does not take it for a change to a tensor that it has saved.
        with _beneath_transforms(), torch.inference_mode(value.is_inference()):
            value.data.copy_(torch.from_numpy(np.array(numbers)))
        return value

    def dtype_of(self, value: Any) -> str:
        return str(value.dtype).rpartition(".")[2]

    def widened(self, value: Any) -> Any:
        return value.detach().to(torch.complex128 if value.is_complex() else torch.float64)


@contextlib.contextmanager
def _beneath_transforms() -> Iterator[None]:
    """Turns off dispatch modes, and the transforms of `torch.func`, which would wrap each result."""
    with torch._C._DisableTorchDispatch(), torch._C._DisableFuncTorch():
        yield
