import jax
import jax.numpy as jnp
import numpy as np


def random_distribution(*shape):
    weights = np.random.rand(*shape)
    return weights / weights.sum()


@jax.jit
def infer(likelihood, rows, columns):
    """Mean-field beliefs about two hidden factors, given their priors."""
    evidence = jnp.log(likelihood)
    first, second = rows, columns
    for _ in range(8):
        first = jax.nn.softmax(evidence @ second + jnp.log(rows))
        second = jax.nn.softmax(first @ evidence + jnp.log(columns))
    return first, second


def infer_with_numpy(likelihood, rows, columns):
    first, second = rows, columns
    for _ in range(8):
        first = rows * np.prod(likelihood**second, axis=1)
        first /= first.sum()
        second = columns * np.prod(likelihood.T**first, axis=1)
        second /= second.sum()
    return first, second
