"""Keras. It computes with one of the frameworks, but has seeds and settings of its own."""

from __future__ import annotations

import random
import sys
from typing import Any

from ..state import Slot, Slots
from ..tracing import LibraryLayout
from .base import Generator, LibraryAdapter


def _seed(module: Any, seed: int) -> None:
    """Gives Keras 3 a generator of its own for its default seeds, which it otherwise draws from `random`."""
    seeds = sys.modules.get("keras.src.random.seed_generator")
    if seeds:
        vars(seeds)["python_random"] = random.Random(seed)
        seeds.global_state.set_global_attribute("global_seed_generator", None)


class Keras(LibraryAdapter):
    generator = Generator("Keras's default seeds", "keras", _seed, "utils.set_random_seed")
    layout = LibraryLayout(
        wrapper_files=("keras/src/backend/", "keras/src/ops/", "keras/src/utils/traceback_utils.py")
    )

    def read_state(self, module: Any) -> Slots:
        backend = module.backend
        for name in ("floatx", "epsilon", "image_data_format"):
            yield f"keras.{name}", Slot(getattr(backend, name)(), getattr(backend, f"set_{name}"))
        policies = module.mixed_precision
        yield "keras.dtype_policy", Slot(policies.global_policy().name, policies.set_global_policy)
