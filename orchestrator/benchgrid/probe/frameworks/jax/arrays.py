"""Reads and changes JAX's arrays for a trace."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp

from ...tracing.arrays import ArrayType


class JaxArrays(ArrayType):
    def holds(self, value: Any) -> bool:
        return isinstance(value, jnp.ndarray) and not isinstance(value, jax.core.Tracer)

    def to_numpy(self, value: Any) -> Any:
        return value

    def with_numbers(self, value: Any, numbers: Any) -> Any:
        if value.shape != numbers.shape:
            raise ValueError("it has another shape in the other cell")
        # This keeps the array's devices, and whether its type is weak.
        return value.at[...].set(numbers.astype(value.dtype))
