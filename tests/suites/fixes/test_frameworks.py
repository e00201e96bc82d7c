"""The comparisons of torch, chex and Keras."""

import chex
import jax.numpy as jnp
import keras.src.testing
import torch
from sums import EXACT, sums


def test_torch():
    torch.testing.assert_close(torch.from_numpy(sums()), torch.from_numpy(EXACT).float())


def test_torch_allclose():
    assert torch.allclose(torch.from_numpy(sums()), torch.from_numpy(EXACT).float(), rtol=2e-7)


def test_chex():
    chex.assert_trees_all_close({"a": jnp.asarray(sums())}, {"a": jnp.asarray(EXACT)})


class TestKeras(keras.src.testing.TestCase):
    def test_keras(self):
        self.assertAllClose(sums(), EXACT)
