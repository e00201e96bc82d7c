"""Like most JAX suites, this one compiles much and computes little."""

import jax
import jax.numpy as jnp
import pytest


def loss(layers, inputs):
    for weights in layers:
        scores = jax.nn.softmax(inputs @ weights @ inputs.T)
        inputs = jax.nn.standardize(inputs + jax.nn.gelu(scores @ inputs))
    return jnp.mean(jnp.sin(inputs) ** 2)


@pytest.mark.parametrize("width", range(16, 32))
def test_gradients_are_finite(width):
    keys = jax.random.split(jax.random.key(width), 7)
    layers = [jax.random.normal(key, (width, width)) / width for key in keys[1:]]
    gradients = jax.jit(jax.grad(loss))(layers, jax.random.normal(keys[0], (8, width)))
    assert all(jnp.isfinite(gradient).all() for gradient in gradients)
