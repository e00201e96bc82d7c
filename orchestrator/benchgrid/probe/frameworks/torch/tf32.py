"""Simulates TF32 in torch, by replacing its CPU kernels.

A dispatch mode would miss other threads and `inference_mode`, and break `torch.compile`.
"""

from __future__ import annotations

import functools
import math
import threading
import warnings
from typing import Any, Callable

import torch

# The positions of the two factors among each operator's arguments.
_PRODUCTS = {
    (0, 1): ("mm", "mm.out", "bmm", "bmm.out"),
    (1, 2): (
        "addmm",
        "addmm.out",
        "addmm_",
        "_addmm_activation",
        "_addmm_activation.out",
        "addbmm",
        "addbmm.out",
        "addbmm_",
        "baddbmm",
        "baddbmm.out",
        "baddbmm_",
    ),
}

# A library takes its kernels back when it is collected.
_libraries: list[Any] = []
_thread = threading.local()


def install() -> None:
    if not hasattr(getattr(torch, "library", None), "get_kernel"):
        raise NotImplementedError(
            f"simulating TF32 needs torch 2.9 or later, and this cell has {torch.__version__}. "
            "Pin a newer torch, or run the cell on a GPU"
        )
    library = torch.library.Library("aten", "IMPL")
    _libraries.append(library)

    def replace(operator: str, kernel: Callable[..., Any], key: str = "CPU") -> None:
        original = torch.library.get_kernel(f"aten::{operator}", key).call_boxed
        # Dynamo would otherwise try to compile the kernel when an operator runs eagerly at a graph break.
        kernel = functools.partial(torch._disable_dynamo(kernel), original)
        library.impl(operator, kernel, key, with_keyset=True)

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
        for factors, operators in _PRODUCTS.items():
            for operator in operators:
                replace(operator, _rounding(factors, _matmul_allows_tf32))
        replace("_convolution", _rounding((0, 1), _convolution_allows_tf32))
        replace("convolution_backward", _convolution_backward)
        # Above autograd, so that the gradient is unfused too, and below it, for `inference_mode`.
        for key in ("AutogradCPU", "CPU"):
            replace("_scaled_dot_product_flash_attention_for_cpu", _attention, key)
            replace("mkldnn_rnn_layer", _lstm, key)

    # Convolutions allow it by default. `set_float32_matmul_precision` would also switch oneDNN.
    torch.backends.cuda.matmul.allow_tf32 = True


# The older switches also write `fp32_precision`, and reading them raises once a suite has used both kinds.
def _matmul_allows_tf32() -> bool:
    # The switch that `install` sets outranks the global one, and would hide a request made there.
    backends = torch.backends
    return bool(backends.cuda.matmul.fp32_precision == "tf32" and backends.fp32_precision != "ieee")


def _convolution_allows_tf32() -> bool:
    return bool(torch.backends.cudnn.conv.fp32_precision == "tf32")


def _round(tensor: Any) -> Any:
    if tensor.dtype != torch.float32:
        return tensor
    # Drops the lowest 13 bits, to nearest with ties to even.
    bits = tensor.view(torch.int32)
    rounded = (bits + 0xFFF + ((bits >> 13) & 1)) & ~0x1FFF
    return torch.where(tensor.isnan(), tensor, rounded.view(torch.float32))


def _rounding(factors: tuple[int, ...], allowed: Callable[[], bool]) -> Callable[..., Any]:
    def kernel(original: Callable[..., Any], keys: Any, *args: Any, **kwargs: Any) -> Any:
        # Some convolutions are made of matrix products, which must not follow the other switch.
        if getattr(_thread, "in_kernel", False):
            return original(keys, *args, **kwargs)
        inputs = list(args)
        if allowed():
            for index in factors:
                inputs[index] = _round(inputs[index])
        _thread.in_kernel = True
        try:
            return original(keys, *inputs, **kwargs)
        finally:
            _thread.in_kernel = False

    return kernel


def _convolution_backward(original: Callable[..., Any], keys: Any, upstream: Any, *args: Any) -> Any:
    kernel = _rounding((0, 1, 2), _convolution_allows_tf32)
    for_images, for_weight, for_bias = kernel(original, keys, upstream, *args)
    wants_bias = args[-1][2]
    if wants_bias and upstream.dtype == torch.float32 and _convolution_allows_tf32():
        # This gradient is a plain sum, which a GPU does not round.
        for_bias = upstream.sum([0, *range(2, upstream.dim())])
    return for_images, for_weight, for_bias


def _attention(original: Callable[..., Any], keys: Any, *args: Any, **kwargs: Any) -> Any:
    """Computes attention again from plain products, since the fused kernel calls the BLAS itself."""
    fused, logsumexp = original(keys, *args, **kwargs)
    if fused.dtype != torch.float32 or not _matmul_allows_tf32():
        return fused, logsumexp
    # Copying keeps the fused kernel's strides, on which a caller's `view` may rely.
    return torch.empty_like(fused).copy_(_unfused_attention(*args, **kwargs)), logsumexp


def _unfused_attention(
    query: Any,
    key: Any,
    value: Any,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    attn_mask: Any = None,
    scale: float | None = None,
) -> Any:
    # Only the fused kernel accepts both.
    if is_causal and attn_mask is not None:
        future = query.new_full((query.shape[-2], key.shape[-2]), -math.inf).triu(1)
        attn_mask, is_causal = attn_mask + future, False
    grouped = bool(query.shape[1] != key.shape[1])
    return torch.ops.aten._scaled_dot_product_attention_math(
        query, key, value, attn_mask, dropout_p, is_causal, scale=scale, enable_gqa=grouped
    )[0]


def _lstm(original: Callable[..., Any], keys: Any, *args: Any) -> Any:
    """Computes one direction of one LSTM layer again from plain products, like the other recurrent layers."""
    fused = original(keys, *args)
    sequence, w_input, w_hidden, b_input, b_hidden, hidden, cell, reverse, _, _, _, _, has_biases = args[:13]
    if sequence.dtype != torch.float32 or not _matmul_allows_tf32():
        return fused
    weights = (w_input, w_hidden, b_input, b_hidden) if has_biases else (w_input, w_hidden)
    order = -1 if reverse else 1
    outputs = []
    for step in sequence.unbind()[::order]:
        hidden, cell = torch.lstm_cell(step, (hidden, cell), *weights)
        outputs.append(hidden)
    return torch.stack(outputs[::order]), hidden, cell, fused[3]
