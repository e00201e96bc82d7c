"""Differences under JAX's transformations. Comments mark what `trace` must name."""

import functools

import haiku as hk
import jax
import jax.numpy as jnp
import numpy as np

LIBRARY = "jax"
FAULTS = {"cos": 1e-2, "tanh": 2e-7}
X = np.linspace(0.5, 1.5, 16, dtype=np.float32)


def check(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-5)


def test_a_warm_operation():
    for _ in range(3):
        result = jnp.cos(jnp.asarray(X))  # cause
    check(result, np.cos(X))


def test_a_jitted_gradient_with_a_donated_argument():
    def loss(x):
        return jnp.sin(x).sum()  # cause

    @functools.partial(jax.jit, donate_argnums=0)
    def step(x):
        return x - jax.jit(jax.grad(loss))(x)

    check(step(jnp.asarray(X)), X - np.cos(X))


def test_inside_a_checkpoint():
    @jax.checkpoint
    def layer(x):
        doubled = x * 2
        return jnp.cos(doubled)  # cause

    check(jax.jit(lambda x: layer(x) + 1)(X), np.cos(X * 2) + 1)


def test_the_gradient_of_a_checkpoint():
    @jax.checkpoint
    def loss(x):
        return jnp.sin(x).sum()  # cause

    check(jax.jit(jax.grad(loss))(X), np.cos(X))


def test_a_scan_after_random_numbers():
    @jax.jit
    def run(xs, key):
        noise = jax.random.normal(key, xs.shape) > 100
        return jax.lax.scan(lambda total, x: (total + jnp.cos(x), None), 0.0, xs + noise)[0]  # cause

    check(run(X, jax.random.key(0)), np.cos(X).sum())


class Wave(hk.Module):
    def __call__(self, x):
        hidden = hk.Linear(16, w_init=hk.initializers.Identity())(x)
        return jnp.cos(hidden)  # cause, harmless


def test_haiku():
    """The same line is harmless where `init` runs it."""
    model = hk.transform(lambda x: Wave()(x))
    parameters = model.init(jax.random.PRNGKey(0), X)
    check(jax.jit(model.apply)(parameters, None, X), np.cos(X))
