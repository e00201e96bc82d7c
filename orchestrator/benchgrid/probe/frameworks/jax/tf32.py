"""Simulates TF32 in JAX's CPU lowerings, which eager code, `jit` and every transformation go through."""

from __future__ import annotations

from typing import Any, Callable

import jax.numpy as jnp
from jax import lax


def install() -> None:
    from jax._src.interpreters import mlir

    for primitive in (lax.dot_general_p, lax.conv_general_dilated_p):
        entry = mlir._platform_specific_lowerings["cpu"][primitive]
        # Older versions store the bare rule.
        mlir.register_lowering(primitive, _rounding(getattr(entry, "rule", entry)), platform="cpu")


def _rounding(lower: Callable[..., Any]) -> Callable[..., Any]:
    from jax._src.interpreters.mlir import i32_attr
    from jax._src.lib.mlir.dialects import hlo

    def lower_rounded(context: Any, *operands: Any, **params: Any) -> Any:
        inputs = list(operands)
        if context.avals_out[0].dtype == jnp.float32 and _allows_tf32(params["precision"]):
            for index, aval in enumerate(context.avals_in):
                if aval.dtype == jnp.float32:
                    # TF32 has 8 bits of exponent and 10 of mantissa.
                    inputs[index] = hlo.ReducePrecisionOp(inputs[index], i32_attr(8), i32_attr(10)).result
        return lower(context, *inputs, **params)

    return lower_rounded


def _allows_tf32(precision: Any) -> bool:
    """Checks whether an operation's precision lets a GPU use TF32.

    `precision` is None, a pair or a dot algorithm. `default_matmul_precision` is already part of it.
    """
    if precision is None:
        return True
    # Not isinstance: a DotAlgorithm is a named tuple.
    if type(precision) is tuple:
        return lax.Precision.HIGHEST not in precision
    return getattr(precision, "name", None) == "DEFAULT"
