"""Simulates TF32 in TensorFlow: rounds where an operation is run eagerly, and where one is added to a graph."""

from __future__ import annotations

from typing import Any, Sequence

import tensorflow as tf

# All their float32 inputs are factors.
_OPERATIONS = {
    "MatMul",
    "BatchMatMul",
    "BatchMatMulV2",
    "BatchMatMulV3",
    "Einsum",
    "Conv",
    "Conv2D",
    "Conv2DBackpropInput",
    "Conv2DBackpropFilter",
    "Conv3D",
    "Conv3DBackpropInputV2",
    "Conv3DBackpropFilterV2",
    "DepthwiseConv2dNative",
    "DepthwiseConv2dNativeBackpropInput",
    "DepthwiseConv2dNativeBackpropFilter",
}
_EAGER_OPERATIONS = {operation.encode() for operation in _OPERATIONS}


def install() -> None:
    from tensorflow.python import pywrap_tfe
    from tensorflow.python.eager.core import _FallbackException
    from tensorflow.python.eager.record import stop_recording

    fast_path = pywrap_tfe.TFE_Py_FastPathExecute
    slow_path = pywrap_tfe.TFE_Py_Execute
    create = tf.Graph._create_op_internal

    def leave_fast_path(context: Any, operation: str, *args: Any) -> Any:
        # Only the slow path converts the inputs to tensors first, and records the gradient apart.
        if operation in _OPERATIONS:
            raise _FallbackException
        return fast_path(context, operation, *args)

    def run_rounded(context: Any, device: str, operation: bytes, inputs: Any, *args: Any) -> Any:
        if operation in _EAGER_OPERATIONS:
            with stop_recording():
                inputs = _round_factors(inputs)
        return slow_path(context, device, operation, inputs, *args)

    def create_rounded(graph: Any, op_type: str, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        if op_type in _OPERATIONS:
            with graph.as_default():
                inputs = _round_factors(inputs)
        return create(graph, op_type, inputs, *args, **kwargs)

    pywrap_tfe.TFE_Py_FastPathExecute = leave_fast_path
    pywrap_tfe.TFE_Py_Execute = run_rounded
    tf.Graph._create_op_internal = create_rounded


def _round_factors(inputs: Sequence[Any]) -> Sequence[Any]:
    # An einsum of one operand multiplies nothing.
    if len(inputs) < 2 or not tf.config.experimental.tensor_float_32_execution_enabled():
        return inputs
    return [_round(tensor) for tensor in inputs]


def _round(tensor: Any) -> Any:
    if tensor.dtype != tf.float32:
        return tensor
    # Division in place of shifts and masks, which a graph converted to LiteRT cannot hold.
    bits = tf.bitcast(tensor, tf.int32)
    rounded = tf.bitcast((bits + 0xFFF + bits // 0x2000 % 2) // 0x2000 * 0x2000, tf.float32)
    error = tf.where(tf.abs(tensor) <= tf.float32.max, rounded - tensor, tf.zeros_like(tensor))
    # The sum is exact, and lets the gradient through.
    return tensor + tf.stop_gradient(error)
