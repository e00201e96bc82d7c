"""JAX."""

from __future__ import annotations

import os
import re
import sys
from typing import TYPE_CHECKING, Any, Callable, Iterator

from ... import libraries
from ...protocol.facts import Facts, FrameworkFacts
from ...state import Slots, slots_of_table
from ...tracing import LibraryLayout
from ..base import FrameworkAdapter, GpuCounters, Switch, Wait

if TYPE_CHECKING:
    from ...tracing.arrays import ArrayType
    from ...tracing.recorder import Recorder


class Jax(FrameworkAdapter):
    layout = LibraryLayout(
        hidden_files=("jax/", "jaxlib/"), silent_files=("chex/_src/asserts",), public_names={"jaxlib": "jax"}
    )

    def read_state(self, module: Any) -> Slots:
        return slots_of_table("", module.config.values, module.config.update)

    def observe(self) -> Facts:
        import jax

        ones = jax.numpy.ones((256, 256))
        device = _device_of((ones @ ones).block_until_ready())
        if device.platform != "cpu":
            # This loads cuDNN.
            jax.lax.conv(jax.numpy.ones((1, 4, 8, 8)), jax.numpy.ones((4, 4, 3, 3)), (1, 1), "SAME")
            return {"device": "gpu", "gpu": device.device_kind, "framework": {}}
        own: FrameworkFacts = {"isa": "fma" if _fuses_multiply_add() else "no fma"}
        threads = libraries.threads_named("tf_XLAEigen")
        if threads:
            own["threads"] = threads
        if jax.local_device_count() > 1:
            own["devices"] = jax.local_device_count()
        return {"device": "cpu", "framework": own}

    def sees_gpu(self) -> bool | None:
        # Asking for the backend would start it.
        if not getattr(sys.modules.get("jax._src.xla_bridge"), "_backends", None):
            return None
        return bool(sys.modules["jax"].default_backend() != "cpu")

    def gpu_counters(self, module: Any) -> Iterator[GpuCounters]:
        for device in module.local_devices() if self.sees_gpu() else ():
            stats = device.memory_stats()  # With the allocator `platform` there are none.
            if stats:
                yield GpuCounters(
                    int(stats["num_allocs"]), int(stats["bytes_in_use"]), int(stats["peak_bytes_in_use"])
                )

    def switch_for(self, axis: str) -> Switch | None:
        if axis != "precision":
            return None
        if "jax" in sys.modules:
            precision = sys.modules["jax"].config.jax_default_matmul_precision
        else:
            precision = os.environ.get("JAX_DEFAULT_MATMUL_PRECISION")
        is_full = re.match(r"highest|float32|f(32|64)_|.*_x\d", str(precision).lower())
        return Switch("highest" if is_full else "tf32", f"jax_default_matmul_precision={precision}")

    def simulate_tf32(self) -> None:
        from . import tf32

        tf32.install()

    def array_type(self) -> ArrayType:
        from .tracing import JaxArrays

        return JaxArrays()

    def allow_double(self, module: Any) -> None:
        module.config.update("jax_enable_x64", True)

    def trace_operations(self, recorder: Recorder) -> None:
        from . import tracing

        tracing.install(recorder)

    def compute_inline(self) -> None:
        import jax

        # This also covers a function that keeps its results, or drops them. The option came with 0.4.27.
        if "jax_cpu_enable_async_dispatch" in jax.config.values:
            jax.config.update("jax_cpu_enable_async_dispatch", False)

    def wait_for(self, result: object) -> Wait | None:
        import jax

        if self.sees_gpu():
            # A function may keep its results where only this list shows them.
            return lambda _: jax.block_until_ready(jax.live_arrays())
        for leaf in jax.tree_util.tree_leaves(result):
            if isinstance(leaf, jax.Array):
                return jax.block_until_ready  # type: ignore[no-any-return]
        return None

    def matmul(self, value: float) -> float:
        import jax.numpy as jnp

        matrix = jnp.full((256, 256), value, jnp.float32)
        return float((matrix @ matrix)[0, 0])

    def compiled_matmul(self) -> Callable[[float], float]:
        import jax
        import jax.numpy as jnp

        # XLA makes a kernel of its own for a product that it can fuse with the operation before it.
        product = jax.jit(lambda matrix: jnp.abs(matrix) @ matrix)
        return lambda value: float(product(jnp.full((256, 256), value, jnp.float32))[0, 0])

    def convolution(self, value: float) -> float:
        import jax.numpy as jnp
        from jax import lax

        images = jnp.full((8, 64, 32, 32), value, jnp.float32)
        kernel = jnp.full((64, 64, 3, 3), value, jnp.float32)
        return float(lax.conv(images, kernel, (1, 1), "VALID")[0, 0, 0, 0])


def _device_of(array: Any) -> Any:
    import jax

    if hasattr(array, "devices"):
        return next(iter(array.devices()))
    return jax.devices()[0]  # The arrays of old versions do not say.


def _fuses_multiply_add() -> bool:
    """Checks whether XLA uses the fused multiply-add, which came with AVX2."""
    import jax
    import numpy as np

    # Only that keeps the last bit of this square, which is all that the sum leaves of it.
    factor = np.full(16, 1 + 2**-12, np.float32)
    addend = np.full(16, -(1 + 2**-11), np.float32)
    return bool(jax.jit(lambda factor, addend: factor * factor + addend)(factor, addend)[0])
