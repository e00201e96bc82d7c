"""torch keeps a data set on the GPU, and JAX computes on batches of it."""

import jax.numpy as jnp
import torch


def test_torch_has_room_for_its_data_once_jax_has_started():
    weights = jnp.ones((784, 10)).block_until_ready()
    if torch.cuda.is_available():
        # JAX reserves three quarters of the card, unless it is told not to.
        rows = torch.cuda.mem_get_info()[1] // 3 // 784
        images = torch.ones((rows, 784), dtype=torch.uint8, device="cuda")
    else:
        images = torch.ones((128, 784), dtype=torch.uint8)
    batch = jnp.asarray(images[:128].cpu().numpy(), jnp.float32)
    assert float((batch @ weights).mean()) == 784
