import jax.numpy as jnp
import numpy as np
import particles


def test_one_row_per_particle(key):
    assert particles.scatter(key, [4.0, 9.0], 0.5, 1000).shape == (1000, 2)


def test_moments_match_the_source(key):
    mean, spread = particles.moments(particles.scatter(key, [4.0, 9.0], 0.5, 1000))
    np.testing.assert_allclose(mean, [4, 9], rtol=0.05)
    np.testing.assert_allclose(spread, 0.5, rtol=0.04)


def test_equal_weights_all_count():
    assert particles.effective_size(jnp.ones(8)) == 8
