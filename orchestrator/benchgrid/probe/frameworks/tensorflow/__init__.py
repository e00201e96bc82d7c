"""TensorFlow."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any, Callable, Iterator

from ... import libraries
from ...protocol.facts import Facts
from ...state import Slot, Slots
from ...tracing import LibraryLayout
from ..base import FrameworkAdapter, Generator, GpuCounters, Switch, Wait

if TYPE_CHECKING:
    from ...tracing.arrays import ArrayType
    from ...tracing.recorder import Recorder


def _seed(module: Any, seed: int) -> None:
    module.random.set_seed(seed)


class TensorFlow(FrameworkAdapter):
    generator = Generator("TensorFlow's global seed", "tensorflow", _seed, "random.set_seed")
    layout = LibraryLayout(hidden_files=("tensorflow/",), public_names={"tensorflow": "tf"})

    def read_state(self, module: Any) -> Slots:
        config, experimental = module.config, module.config.experimental
        is_eager = config.functions_run_eagerly()
        yield "tensorflow.run_functions_eagerly", Slot(is_eager, config.run_functions_eagerly)
        uses_tf32 = experimental.tensor_float_32_execution_enabled()
        yield "tensorflow.tensor_float_32", Slot(uses_tf32, experimental.enable_tensor_float_32_execution)

    def observe(self) -> Facts:
        import tensorflow as tf

        ones = tf.ones((256, 256))
        facts: Facts = {"device": "cpu", "framework": {"blas": "its own kernels"}}
        if "GPU" in tf.matmul(ones, ones).device:
            tf.nn.conv2d(ones[None, :, :, None], ones[:3, :3, None, None], 1, "SAME").numpy()  # Loads cuDNN.
            facts["device"] = "gpu"
            details = tf.config.experimental.get_device_details(tf.config.list_physical_devices("GPU")[0])
            if details.get("device_name"):
                facts["gpu"] = details["device_name"]
        threads = libraries.threads_named("tf_Compute")
        if threads:
            facts["framework"]["threads"] = threads
        return facts

    def sees_gpu(self) -> bool | None:
        tf = sys.modules.get("tensorflow")
        if not tf:
            return None
        return bool(tf.config.get_visible_devices("GPU"))

    def gpu_counters(self, module: Any) -> Iterator[GpuCounters]:
        # Asking for its devices would start them, and their settings could then no longer be changed.
        context = sys.modules["tensorflow.python.eager.context"].context_safe()
        for device in module.config.list_logical_devices("GPU") if context and context._initialized else ():
            sizes = module.config.experimental.get_memory_info(device.name)
            yield GpuCounters(0, int(sizes["current"]), int(sizes["peak"]))

    def make_deterministic(self, module: Any) -> None:
        module.config.experimental.enable_op_determinism()

    def switch_for(self, axis: str) -> Switch | None:
        tf = sys.modules.get("tensorflow")
        if tf and axis == "precision":
            is_on = tf.config.experimental.tensor_float_32_execution_enabled()
            return Switch("tf32" if is_on else "highest", f"enable_tensor_float_32_execution({is_on})")
        if tf and axis == "threads":
            threads = tf.config.threading.get_intra_op_parallelism_threads()
            if threads:  # With 0, the variable decides.
                return Switch(str(threads), f"set_intra_op_parallelism_threads({threads})")
        return None

    def disable_tf32(self) -> None:
        """Under XLA, TensorFlow asks only its own switch. Before 2.4 it had none, and did not use TF32."""
        import tensorflow as tf

        if hasattr(tf.config.experimental, "enable_tensor_float_32_execution"):
            tf.config.experimental.enable_tensor_float_32_execution(False)

    def simulate_tf32(self) -> None:
        from . import tf32

        tf32.install()

    def array_type(self) -> ArrayType:
        from .tracing import TensorFlowArrays

        return TensorFlowArrays()

    def trace_operations(self, recorder: Recorder) -> None:
        from . import tracing

        tracing.install(recorder)

    def wait_for(self, result: object) -> Wait | None:
        import tensorflow as tf

        if not self.sees_gpu():
            return None
        return lambda _: tf.test.experimental.sync_devices()

    def matmul(self, value: float) -> float:
        import tensorflow as tf

        matrix = tf.fill((256, 256), tf.constant(value, tf.float32))
        return float(tf.matmul(matrix, matrix)[0, 0])

    def compiled_matmul(self) -> Callable[[float], float]:
        import tensorflow as tf

        # XLA makes a kernel of its own for a product that it can fuse with the operation before it.
        product = tf.function(lambda matrix: tf.abs(matrix) @ matrix, jit_compile=True, autograph=False)
        return lambda value: float(product(tf.fill((256, 256), tf.constant(value, tf.float32)))[0, 0])

    def convolution(self, value: float) -> float:
        import tensorflow as tf

        scalar = tf.constant(value, tf.float32)
        images, kernel = tf.fill((8, 32, 32, 64), scalar), tf.fill((3, 3, 64, 64), scalar)
        return float(tf.nn.conv2d(images, kernel, 1, "VALID")[0, 0, 0, 0])
