"""Benchmarks of Keras, on whichever back end is set. Each checks its answer against NumPy in float64."""

import keras
import numpy as np
import pytest

BATCH, WIDTH = 128, 256
HEADS, LENGTH = 4, 128
LEARNING_RATE = 0.1


@pytest.fixture
def normal():
    keras.utils.set_random_seed(0)
    rng = np.random.default_rng(0)
    return lambda *shape: rng.normal(size=shape).astype(np.float32)


def weights_of(layer):
    return [weight.astype(np.float64) for weight in layer.get_weights()]


def check(actual, expected):
    """The bound leaves room for TF32, which a GPU uses by default and which keeps ten bits of each factor."""
    np.testing.assert_allclose(actual, expected, rtol=0, atol=2**-8 * np.abs(expected).max())


def test_training_step(benchmark, normal):
    x, y = normal(BATCH, WIDTH), normal(BATCH, WIDTH)
    layers = [keras.layers.Dense(WIDTH, activation, use_bias=False) for activation in ("tanh", None)]
    model = keras.Sequential([keras.Input([WIDTH]), *layers])
    model.compile(keras.optimizers.SGD(LEARNING_RATE), "mean_squared_error")

    benchmark(model.train_on_batch, x, y)

    # The number of timed steps varies, so one more is checked from wherever they ended.
    first, second = weights_of(model)
    model.train_on_batch(x, y)
    hidden = np.tanh(x @ first)
    slope = 2 * (hidden @ second - y) / y.size
    gradients = [x.T @ (slope @ second.T * (1 - hidden**2)), hidden.T @ slope]
    for before, after, gradient in zip([first, second], weights_of(model), gradients, strict=True):
        check((before - after) / LEARNING_RATE, gradient)


def test_attention_block(benchmark, normal):
    x = normal(8, LENGTH, WIDTH)
    inputs = keras.Input([LENGTH, WIDTH])
    attention = keras.layers.MultiHeadAttention(HEADS, WIDTH // HEADS, use_bias=False)
    model = keras.Model(inputs, keras.layers.LayerNormalization()(inputs + attention(inputs, inputs)))

    actual = benchmark(model.predict_on_batch, x)

    *projections, output = weights_of(attention)
    query, key, value = (np.einsum("bti,ihd->bhtd", x, each, optimize=True) for each in projections)
    scores = np.exp(query @ key.swapaxes(-1, -2) / np.sqrt(WIDTH // HEADS))
    heads = scores / scores.sum(-1, keepdims=True) @ value
    total = x + np.einsum("bhtd,hdo->bto", heads, output, optimize=True)
    check(actual, (total - total.mean(-1, keepdims=True)) / np.sqrt(total.var(-1, keepdims=True) + 1e-3))
