"""Reads and changes torch's tensors for a trace.

It is apart from `tracing`, since calls can be traced in a version that lacks the private API that those hooks import.
"""

from __future__ import annotations

import contextlib
import functools
from typing import Any, Callable, Iterator

import numpy as np
import torch

from ...tracing.arrays import ArrayType
from ...tracing.numerics import digest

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

    def in_double(self, value: Any) -> Any:
        if value.is_leaf:
            return self.widened(value).requires_grad_(value.requires_grad)
        return value.to(torch.complex128 if value.is_complex() else torch.float64)

    def widen_weights(self, model: Any) -> None:
        if isinstance(model, torch.nn.Module):
            model.double()

    def written_by(self, name: str, subject: Any) -> list[Callable[[], Any]]:
        """Returns the gradients of a backward pass, and the parameters of an optimiser's step.

        Each device has its own operations for these two, so only the calls can be matched between devices.
        """
        if name.endswith(".backward") and self.holds(subject):
            return [functools.partial(getattr, leaf, "grad") for leaf in self._leaves_of(subject)]
        getters: list[Callable[[], Any]] = []
        if name.endswith(".step") and isinstance(subject, torch.optim.Optimizer):
            for group in subject.param_groups:
                getters += [functools.partial(getattr, each, "data") for each in group["params"]]
        return getters

    def _leaves_of(self, tensor: Any) -> list[Any]:
        """Returns the tensors that are to get gradients, sorted by value, since graphs differ between devices."""
        leaves, seen, waiting = [], set(), [tensor.grad_fn]
        while waiting:
            node = waiting.pop()
            if node is None or node in seen:
                continue
            seen.add(node)
            waiting += [following for following, _ in node.next_functions]
            leaf: Any = getattr(node, "variable", None)
            if self.holds(leaf) and leaf.layout == torch.strided and not leaf.is_meta:
                leaves.append(leaf)
        return sorted(leaves, key=lambda leaf: digest(self.to_numpy(leaf)))


@contextlib.contextmanager
def _beneath_transforms() -> Iterator[None]:
    """Turns off dispatch modes, and the transforms of `torch.func`, which would wrap each result."""
    guards = [torch._C._DisableTorchDispatch(), torch._C._DisableFuncTorch()]
    with contextlib.ExitStack() as stack:
        # Before torch 2.1, a guard holds for as long as it exists. The later one must end first.
        for number in range(len(guards)):
            stack.callback(guards.pop)
            if hasattr(guards[number], "__enter__"):
                stack.enter_context(guards[number])
        yield
