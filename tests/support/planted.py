"""Generates tests in which one operation decides the outcome, and others differ harmlessly before and after it.

The faults are those of `suites/traces/planted`. Each program is also run here in plain Python, to check that
the decisive fault fails it alone, and that all the others together do not.
"""

import itertools
import math
import random
from typing import NamedTuple

LIBRARIES = {
    "numpy": ("import numpy as xp", "xp.asarray"),
    "torch": ("import torch as xp", "xp.from_numpy"),
    "jax": ("import jax\nimport jax.numpy as xp", "xp.asarray"),
    "tensorflow": ("import tensorflow as xp", "xp.constant"),
}
FUNCTIONS = ("tanh", "sin", "cos", "atan", "asinh")
REGISTERS = "abcd"
SIZE = 4
TOLERANCE = 1e-4


class Program(NamedTuple):
    text: str
    operations: int
    line: int
    """That of the decisive operation."""
    calling_line: int
    """Where the function that holds it is called."""


class Matrix(list):
    """Just enough of an array, in double precision, with its elements in one list."""

    def __add__(self, other):
        return Matrix(x + y for x, y in zip(self, other, strict=True))

    def __sub__(self, other):
        return self + other * -1

    def __mul__(self, factor):
        return Matrix(x * factor for x in self)

    def __matmul__(self, other):
        cells = [(row, column) for row in range(SIZE) for column in range(SIZE)]
        return Matrix(sum(self[r * SIZE + k] * other[k * SIZE + c] for k in range(SIZE)) for r, c in cells)


def generate(seed, library):
    chance = random.Random(f"{library} {seed}")
    length = chance.randint(20, 200)
    while True:
        decisive, decoy, *harmless, clean = chance.sample(FUNCTIONS, len(FUNCTIONS))
        lines = [_line(chance, [*harmless, clean]) for _ in range(length)]
        first, at, decoy_at = sorted(chance.sample(range(length), 3))
        at, decoy_at = (at, decoy_at) if chance.random() < 0.5 else (decoy_at, at)
        lines[first] = _call(chance, harmless[0])
        lines[at], lines[decoy_at] = _call(chance, decisive), _call(chance, decoy)
        # The decoy's error is the largest of all, but the program damps it or drops it.
        size = 10 ** chance.uniform(-2.7, -1)
        others = {decoy: 3 * size, **{name: chance.uniform(1.2e-7, 1e-6) for name in harmless}}
        start = {
            name: Matrix(round(chance.uniform(-1, 1), 3) for _ in range(SIZE**2)) for name in f"{REGISTERS}w"
        }
        start["w"] *= 0.75
        expected = _run(lines, start, {})

        def error(faults, lines=lines, start=start, expected=expected):
            return max(map(abs, _run(lines, start, faults) - expected))

        is_tame = max(map(abs, expected)) < 10 and error(dict.fromkeys(FUNCTIONS, 1e-6)) < TOLERANCE / 4
        if is_tame and error({decisive: size}) > 3 * TOLERANCE and error(others) < TOLERANCE / 3:
            return _written(chance, library, lines, at, start, expected, {decisive: size, **others})


def _call(chance, function):
    return f"{chance.choice(REGISTERS)} = xp.{function}({chance.choice(REGISTERS)})"


def _line(chance, functions):
    target, other = chance.sample(REGISTERS, 2)
    forms = [
        f"{target} = xp.{chance.choice(functions)}({target})",
        f"{target} = {target} {chance.choice('+-')} {other}",
        f"{target} = {target} * {chance.uniform(0.5, 1.1):.2f}",
        f"{target} = {target} @ w",
    ]
    return chance.choices(forms, [4, 3, 2, 1])[0]


def _run(lines, start, faults):
    class Functions:
        def __getattr__(self, name):
            return lambda matrix: Matrix(map(getattr(math, name), matrix)) * (1 + faults.get(name, 0))

    names = {**start, "xp": Functions()}
    exec("\n".join(lines), names)
    return names["a"] + names["b"]


def _written(chance, library, lines, at, start, expected, faults):
    imports, make = LIBRARIES[library]
    text = [*imports.split("\n"), "import numpy as np", f"LIBRARY = {library!r}", f"FAULTS = {faults!r}"]
    cuts = [0, *sorted(chance.sample(range(1, len(lines)), chance.randint(0, 3))), len(lines)]
    registers, calls = ", ".join(REGISTERS), []
    for number, (low, high) in enumerate(itertools.pairwise(cuts)):
        if library == "jax" and chance.random() < 0.5:
            text.append("@jax.jit")
        text.append(f"def stage_{number}({registers}, w):")
        if low <= at < high:
            line, stage = len(text) + at - low + 1, number
        text += [*(f"    {each}" for each in lines[low:high]), f"    return {registers}"]
        calls.append(f"    {registers} = stage_{number}({registers}, w)")
    text.append("def test_it():")
    shape = (SIZE, SIZE)
    text += [f"    {name} = {make}(np.float32({each}).reshape{shape})" for name, each in start.items()]
    calling_line = len(text) + stage + 1
    check = f"    np.testing.assert_allclose(np.ravel(a + b), {expected}, rtol=0, atol={TOLERANCE})"
    return Program("\n".join([*text, *calls, check, ""]), len(lines), line, calling_line)
