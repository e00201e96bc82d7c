"""Differences under TensorFlow's tape and in its functions. Comments mark what `trace` must name.

The faulty function makes one more operation than the exact one, so the paths part there.
"""

import numpy as np
import tensorflow as tf

LIBRARY = "tensorflow"
FAULTS = {"cos": 1e-2}
X = np.linspace(0.5, 1.5, 16, dtype=np.float32)


def check(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-5)


def test_under_a_tape():
    weight = tf.Variable(np.ones_like(X))
    with tf.GradientTape() as tape:
        wave = tf.cos(tf.constant(X))  # cause, paths part
        loss = tf.reduce_sum(wave * weight)
    check(tape.gradient(loss, weight), np.cos(X))


@tf.function
def double_wave(x):
    if tf.reduce_all(x > 0):
        x = tf.cos(x)  # cause, paths part
    return 2 * x


def test_a_function():
    check(double_wave(tf.constant(X)), 2 * np.cos(X))
