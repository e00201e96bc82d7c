"""All that the probe knows about particular frameworks, in a folder for each."""

from __future__ import annotations

from .base import FrameworkAdapter, LibraryAdapter
from .jax import Jax
from .keras import Keras
from .tensorflow import TensorFlow
from .torch import Torch

FRAMEWORKS: dict[str, FrameworkAdapter] = {
    "jax": Jax(),
    "torch": Torch(),
    "tensorflow": TensorFlow(),
}
"""By the value of the `framework` axis, which is also the name of the framework's module."""

LIBRARIES: dict[str, LibraryAdapter] = {**FRAMEWORKS, "keras": Keras()}
"""The frameworks and the libraries on top of them, by the names of their modules."""
