"""The generators of random numbers that tests use without passing them around, and how to seed each."""

from __future__ import annotations

import random
from typing import Any

from .frameworks import LIBRARIES
from .frameworks.base import Generator

_REAL_SEED = random.Random.seed


def _seed_python(module: Any, seed: int) -> None:
    """Seeds the module's own generator, and each `Random()` that is made without a seed."""
    source = random.Random(f"fresh {seed}")

    def seed_one(self: random.Random, a: Any = None, version: int = 2) -> None:
        if a is None:
            a = source.getrandbits(64)
        _REAL_SEED(self, a, version)

    module.Random.seed = seed_one
    module.seed(seed)


def _seed_numpy(module: Any, seed: int) -> None:
    module.seed(seed)


def _seed_fresh_numpy(module: Any, seed: int) -> None:
    """Replaces the entropy of `default_rng()`, `RandomState()` and `SeedSequence()`."""
    # This rests on a private name, so it is done twice to prove that the entropy repeats.
    entropies = set()
    for _ in range(2):
        module.bit_generator.randbits = random.Random(seed).getrandbits
        entropies.add(module.SeedSequence().entropy)
    if len(entropies) > 1:
        raise LookupError("NumPy no longer takes its entropy from `randbits`")


def _seed_hypothesis(module: Any, seed: int) -> None:
    """Does what `--hypothesis-seed` does. A test's own `@seed` or `derandomize` still wins."""
    if not hasattr(module, "global_force_seed"):
        raise LookupError("Hypothesis no longer has `global_force_seed`")
    module.global_force_seed = seed


GENERATORS = {
    "random": Generator("Python's `random`", "random", _seed_python, "seed"),
    "numpy": Generator("NumPy's global generator", "numpy.random", _seed_numpy, "seed"),
    "numpy-fresh": Generator(
        "a NumPy generator that is made without a seed", "numpy.random", _seed_fresh_numpy
    ),
    "hypothesis": Generator("Hypothesis's draw of examples", "hypothesis.core", _seed_hypothesis),
}
GENERATORS.update({name: library.generator for name, library in LIBRARIES.items() if library.generator})
