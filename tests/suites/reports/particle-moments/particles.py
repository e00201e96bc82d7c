import jax
import jax.numpy as jnp


def scatter(key, centre, spread, count):
    return jnp.asarray(centre) + spread * jax.random.normal(key, (count, len(centre)))


def moments(cloud):
    return cloud.mean(axis=0), cloud.std(axis=0)


def effective_size(weights):
    return weights.sum() ** 2 / jnp.square(weights).sum()
