"""Records TensorFlow's eager operations. The call of a `tf.function` is one of them."""

from __future__ import annotations

import re
from typing import Any, Callable, Sequence

import tensorflow as tf
from tensorflow.python.framework.ops import EagerTensor

from ...tracing.arrays import ArrayType
from ...tracing.recorder import Operation, Recorder

_COMPILED = "tf.function"
_FUNCTION = re.compile(r"__(?:inference|forward)_(.*?)(?:_\d+)*")
"""The name of a traced function. Its numbers depend on all that was traced before."""
_COPIES = frozenset({"Identity", "_EagerConst", "Empty"})
_WITH_RESERVE = ("FusedBatchNorm", "CudnnRNN")
"""These pass buffers with garbage in them to their gradients."""
_WIDER = {
    tf.float16: tf.float64,
    tf.bfloat16: tf.float64,
    tf.float32: tf.float64,
    tf.complex64: tf.complex128,
}


class TensorFlowArrays(ArrayType):
    """Reads and changes TensorFlow's tensors."""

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


def install(recorder: Recorder) -> None:
    from tensorflow.python import pywrap_tfe
    from tensorflow.python.eager.core import _FallbackException

    fast_path, slow_path = pywrap_tfe.TFE_Py_FastPathExecute, pywrap_tfe.TFE_Py_Execute

    def leave_fast_path(*args: Any) -> Any:
        # Only the slow path records the gradient apart, and so with the outputs that were swapped in.
        if recorder.is_on_here:
            raise _FallbackException
        return fast_path(*args)

    def run_recorded(context: Any, device: str, name: Any, inputs: Any, attributes: Any, count: int) -> Any:
        __tracebackhide__ = True

        def run(inputs: Sequence[Any], attributes: Any = attributes) -> Any:
            return slow_path(context, device, name, inputs, attributes, count)

        title = tf.compat.as_str(name)
        if not recorder.is_on_here or title in _COPIES or title.startswith(_WITH_RESERVE):
            return run(inputs)
        function = _FUNCTION.fullmatch(title)
        if function:
            title, region = f"{_COMPILED}({function[1]})", _COMPILED
        else:
            title, region = f"tf.{title}", ""
        stack = recorder.stacks.current()
        operation = Operation(
            title,
            run,
            [inputs],
            {},
            stack,
            region=region,
            in_float64=lambda: _in_float64(run, inputs, attributes),
        )
        return recorder.run(operation)

    pywrap_tfe.TFE_Py_FastPathExecute = leave_fast_path
    pywrap_tfe.TFE_Py_Execute = run_recorded
    if _COMPILED in recorder.opened:
        tf.config.run_functions_eagerly(True)


def _in_float64(run: Callable[..., Any], inputs: Sequence[Any], attributes: Sequence[Any]) -> Any:
    """Runs an operation with wider inputs. Its attributes are names and values in turn, and hold its types."""
    wider = {narrow.as_datatype_enum: wide.as_datatype_enum for narrow, wide in _WIDER.items()}
    changed = list(attributes)
    for index in range(1, len(changed)):
        name, value = attributes[index - 1], attributes[index]
        if str(name).startswith("T"):
            changed[index] = wider.get(getattr(value, "as_datatype_enum", value), value)
    widened = []
    for tensor in inputs:
        if tensor.dtype in _WIDER:
            tensor = tf.cast(tensor, _WIDER[tensor.dtype])
        widened.append(tensor)
    return run(widened, tuple(changed))
