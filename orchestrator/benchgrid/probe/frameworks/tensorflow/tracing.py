"""Records TensorFlow's eager operations. The call of a `tf.function` is one of them."""

from __future__ import annotations

import re
from typing import Any, Callable, Sequence

import tensorflow as tf

from ...tracing.recorder import Operation, Recorder
from .arrays import TensorFlowArrays

_COMPILED = "tf.function"
_FUNCTION = re.compile(r"__(?:inference|forward)_(.*?)(?:_\d+)*")
"""The name of a traced function. Its numbers depend on all that was traced before."""
_COPIES = frozenset({"Identity", "_EagerConst", "Empty"})
_WITH_RESERVE = ("FusedBatchNorm", "CudnnRNN")
"""These pass buffers with garbage in them to their gradients."""
_WIDER = {
    **dict.fromkeys([tf.float16, tf.bfloat16, tf.float32], tf.float64),
    tf.complex64: tf.complex128,
}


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
        operation = Operation(
            f"{_COMPILED}({function[1]})" if function else f"tf.{title}",
            run,
            [inputs],
            {},
            recorder.stacks.current(),
            region=_COMPILED if function else "",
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
    changed = [
        wider.get(getattr(value, "as_datatype_enum", value), value) if str(name).startswith("T") else value
        for name, value in zip(["", *attributes], attributes)
    ]
    widened = [TensorFlowArrays().widened(each) if each.dtype in _WIDER else each for each in inputs]
    return run(widened, tuple(changed))
