"""All that the probe knows about particular frameworks, in a folder for each."""

from __future__ import annotations

import sys

from .base import FrameworkAdapter, GpuCounters, LibraryAdapter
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


def gpu_counters() -> GpuCounters | None:
    """Returns the sums over the frameworks that have started a GPU, or None if none has or can tell."""
    found: list[GpuCounters] = []
    for name, framework in FRAMEWORKS.items():
        if name in sys.modules:
            try:
                found += framework.gpu_counters(sys.modules[name])
            except Exception:
                continue  # A test may have put a mock in its place.
    return GpuCounters(*map(sum, zip(*found))) if found else None
