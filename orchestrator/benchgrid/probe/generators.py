"""The generators of random numbers that tests use without passing them around, and how to seed each.

A library is given as its module, once the tests have imported it.
"""

from __future__ import annotations

import random
import sys
from dataclasses import dataclass
from typing import Any, Callable


@dataclass(frozen=True)
class Generator:
    title: str
    module: str
    seed: Callable[[Any, int], object]
    seeding_function: str | None = None
    """The dotted name, within the module, of the function with which a project seeds it."""


_REAL_SEED = random.Random.seed


def _seed_python(module: Any, seed: int) -> None:
    """Seeds the module's own generator, and each `Random()` that is made without a seed."""
    source = random.Random(f"fresh {seed}")

    def seed_one(self: random.Random, a: Any = None, version: int = 2) -> None:
        _REAL_SEED(self, source.getrandbits(64) if a is None else a, version)

    module.Random.seed = seed_one
    module.seed(seed)


def _seed_fresh_numpy(module: Any, seed: int) -> None:
    """Replaces the entropy of `default_rng()`, `RandomState()` and `SeedSequence()`."""
    entropies = set()
    for _ in range(2):
        module.bit_generator.randbits = random.Random(seed).getrandbits
        entropies.add(module.SeedSequence().entropy)
    if len(entropies) > 1:
        raise LookupError("NumPy no longer takes its entropy from `randbits`")


def _seed_keras(module: Any, seed: int) -> None:
    """Gives Keras 3 a generator of its own for its default seeds, which it otherwise draws from `random`."""
    seeds = sys.modules.get("keras.src.random.seed_generator")
    if seeds:
        vars(seeds)["python_random"] = random.Random(seed)
        seeds.global_state.set_global_attribute("global_seed_generator", None)


def _seed_numpy(module: Any, seed: int) -> None:
    module.seed(seed)


def _seed_torch(module: Any, seed: int) -> None:
    module.manual_seed(seed)


def _seed_tensorflow(module: Any, seed: int) -> None:
    module.random.set_seed(seed)


GENERATORS = {
    "random": Generator("Python's `random`", "random", _seed_python, "seed"),
    "numpy": Generator("NumPy's global generator", "numpy.random", _seed_numpy, "seed"),
    "numpy-fresh": Generator(
        "a NumPy generator that is made without a seed", "numpy.random", _seed_fresh_numpy
    ),
    "torch": Generator("torch's global generator", "torch", _seed_torch, "manual_seed"),
    "tensorflow": Generator("TensorFlow's global seed", "tensorflow", _seed_tensorflow, "random.set_seed"),
    "keras": Generator("Keras's default seeds", "keras", _seed_keras, "utils.set_random_seed"),
}
