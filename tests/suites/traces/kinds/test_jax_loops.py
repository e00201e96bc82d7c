"""Differences inside JAX's loops and conditionals. Comments mark what `trace` must name."""

import math

import jax
import jax.numpy as jnp
import numpy as np

LIBRARY = "jax"
FAULTS = {"cos": 1e-2, "sin": 1e-2, "tanh": 2e-7}
X = np.linspace(0.5, 1.5, 8, dtype=np.float32)


def check(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-5)


def test_a_reversed_scan_in_a_jitted_function():
    def add(total, x):
        total = total + jnp.cos(x)  # cause
        return total, total

    sums = jax.jit(lambda xs: jax.lax.scan(add, 0.0, xs, reverse=True)[1])(X)
    check(sums, np.cumsum(np.cos(X)[::-1])[::-1])


def test_a_conditional_in_an_eager_while():
    def wave(x):
        return jnp.cos(x)  # cause

    def advance(state):
        step, x, other = state
        other = jnp.tanh(other)  # harmless
        return step + 1, jax.lax.cond(step == 2, wave, lambda x: x, x), other

    _, result, _ = jax.lax.while_loop(lambda state: state[0] < 4, advance, (0, X, X))
    check(result, np.cos(X))


def test_one_of_1_000_iterations():
    def advance(step, x):
        return x + jnp.sin(1.0 * (step == 700))  # cause

    check(jax.lax.fori_loop(0, 1_000, advance, np.float32(0)), math.sin(1))
