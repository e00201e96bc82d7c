"""Reads and changes TensorFlow's tensors for a trace."""

from __future__ import annotations

from typing import Any

import tensorflow as tf
from tensorflow.python.framework.ops import EagerTensor

from ...tracing.arrays import ArrayType


class TensorFlowArrays(ArrayType):
    def holds(self, value: Any) -> bool:
        return isinstance(value, EagerTensor) and value.dtype not in (tf.resource, tf.variant, tf.string)

    def to_numpy(self, value: Any) -> Any:
        return value.numpy()

    def with_numbers(self, value: Any, numbers: Any) -> Any:
        if tuple(value.shape) != numbers.shape:
            raise ValueError("it has another shape in the other cell")
        with tf.init_scope(), tf.device(value.device):
            new = tf.constant(numbers.astype(value.dtype.as_numpy_dtype), value.dtype)
            # A tape that has recorded the old tensor must reach it through the new one.
            return tf.custom_gradient(lambda _: (new, lambda gradient: gradient))(value)

    def widened(self, value: Any) -> Any:
        return tf.cast(value, tf.complex128 if value.dtype.is_complex else tf.float64)
