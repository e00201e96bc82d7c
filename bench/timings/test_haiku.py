"""A benchmark of a jitted training step in Haiku, which checks its answer against NumPy in float64."""

import haiku as hk
import jax
import jax.numpy as jnp
import numpy as np

BATCH, WIDTH = 128, 256
LEARNING_RATE = 0.1


@hk.without_apply_rng
@hk.transform
def loss(x, y):
    return jnp.mean((hk.nets.MLP([WIDTH, WIDTH], with_bias=False, activation=jnp.tanh)(x) - y) ** 2)


@jax.jit
def step(parameters, x, y):
    gradients = jax.grad(loss.apply)(parameters, x, y)
    return jax.tree.map(lambda weight, gradient: weight - LEARNING_RATE * gradient, parameters, gradients)


def weights_of(parameters):
    return [np.asarray(weight, np.float64) for weight in jax.tree.leaves(parameters)]


def test_jitted_step(benchmark):
    x, y = np.random.default_rng(0).normal(size=(2, BATCH, WIDTH)).astype(np.float32)
    parameters = loss.init(jax.random.key(0), x, y)

    # `bench` would wait for the result by itself. Bare pytest would not.
    stepped = benchmark(
        lambda *batch: jax.block_until_ready(step(parameters, *batch)), *jax.device_put((x, y))
    )

    first, second = weights_of(parameters)
    hidden = np.tanh(x @ first)
    slope = 2 * (hidden @ second - y) / y.size
    gradients = [x.T @ (slope @ second.T * (1 - hidden**2)), hidden.T @ slope]
    for before, after, gradient in zip([first, second], weights_of(stepped), gradients, strict=True):
        # The bound leaves room for TF32, which a GPU uses by default and which keeps ten bits of each factor.
        bound = 2**-8 * np.abs(gradient).max()
        np.testing.assert_allclose((before - after) / LEARNING_RATE, gradient, rtol=0, atol=bound)
