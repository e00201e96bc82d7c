import jax
import jax.numpy as jnp


class Solver:
    """The charge that is left in a cell which drains through a resistor."""

    def __init__(self, steps):
        def integrate(rate):
            return jax.lax.fori_loop(0, steps, lambda _, charge: charge - rate * charge / steps, 1.0)

        self._integrate = jax.jit(integrate).lower(jnp.float32(1)).compile()

    def solve(self, rate):
        return float(self._integrate(jnp.float32(rate)))
