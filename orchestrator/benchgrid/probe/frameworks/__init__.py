"""All that the probe knows about particular frameworks, in a folder for each."""

from __future__ import annotations

from .base import Framework
from .jax import Jax
from .tensorflow import TensorFlow
from .torch import Torch

FRAMEWORKS: dict[str, Framework] = {
    "jax": Jax(),
    "tensorflow": TensorFlow(),
    "torch": Torch(),
}
"""By the value of the `framework` axis, which is also the name of the framework's module."""
