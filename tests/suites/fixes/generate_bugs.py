"""Generates numerical functions with a real bug, each with a test that only the bug fails.

The bugs are small, so that they look like rounding, and every function also rounds otherwise in each of two cells.
Each program is run here with and without its bug, to choose its tolerance. The arguments are `bugs` or `sound`, and
the seeds. The programs are printed as JSON.
"""

import json
import random
import sys

import numpy as np

HEADER = """\
import os

import numpy as np
import pytest

IS_SERIAL = os.environ.get("ORDER") == "serial"


def total(x):
    return np.cumsum(x, axis=-1)[..., -1] if IS_SERIAL else np.sum(x, axis=-1)
"""
MEAN = "total(x) / n"
KINDS = {
    "a dropped element": (MEAN, "total(x[:, 1:]) / (n - 1)"),
    "an element counted twice": (MEAN, "(total(x) + x[:, 0] * SMALL * 100) / n"),
    "a count off by one": (MEAN, "total(x) / (n - 1)"),
    "a wrong sign": ("total(x + SMALL * x * x) / n", "total(x - SMALL * x * x) / n"),
    "a short constant": ("total(x * np.pi) / n", "total(x * round(np.pi, DIGITS)) / n"),
    "a large epsilon": ("total(1 / x) / n", "total(1 / (x + SMALL)) / n"),
    "a short series": ("total(np.exp(x / 30)) / n", "total(1 + x / 30 + (x / 30) ** 2 / 2) / n"),
    "a clipped value": (MEAN, "total(np.minimum(x, 2 - SMALL**0.5)) / n"),
    "a narrow cast": (MEAN, "total(x.astype(NARROWER).astype(x.dtype)) / n"),
    "a variance from two means": (
        "total((y - (total(y) / n)[:, None]) ** 2) / n",
        "total(y * y) / n - (total(y) / n) ** 2",
    ),
    "one minus a cosine": ("2 * np.sin(m / 2) ** 2", "1 - np.cos(m)"),
    "the logarithm of one plus": ("np.log1p(m * m)", "np.log(1 + m * m)"),
    "an exponential minus one": ("np.expm1(m * m)", "np.exp(m * m) - 1"),
    "a difference of roots": ("m * m / (np.sqrt(1 + m * m) + 1)", "np.sqrt(1 + m * m) - 1"),
}
COMPARISONS = (
    "np.testing.assert_allclose(actual, expected, rtol={})",
    "assert actual == pytest.approx(expected, rel={}, abs=0)",
    "assert np.allclose(actual, expected, rtol={}, atol=0)",
    "assert np.abs(actual / expected - 1).max() < {}",
)
_FUNCTION = """
SMALL, DIGITS, NARROWER = {small:.3g}, {digits}, np.{narrower}


def compute(x, y):
    n = x.shape[1]
    m = total(x) / n / {offset}
    return {body}


def reference(x, y):
    n = x.shape[1]
    m = total(x) / n / {offset}
    return {right}


def values():
    x = np.random.default_rng({seed}).uniform(1, 2, (4, {size})).astype(np.{dtype})
    y = x + {offset}
    return compute(x, y), reference(x.astype(np.longdouble), y.astype(np.longdouble)).astype(np.float64)
"""


def generate(seed, *, has_bug):
    """Without the bug, the tolerance is one that only the rounding of one cell exceeds."""
    chance = random.Random(seed)
    kind = list(KINDS)[seed % len(KINDS)]
    right, wrong = KINDS[kind]
    while True:
        is_double = chance.random() < 0.3
        choices = {
            "dtype": "float64" if is_double else "float32",
            "narrower": "float32" if is_double else "float16",
            "small": 10 ** chance.uniform(*((-13, -7) if is_double else (-6, -3))),
            "digits": chance.randint(6, 12) if is_double else chance.randint(3, 4),
            "offset": chance.choice([20, 50, 100, 1000]),
            "size": chance.choice([300, 2000, 10_000]),
            "seed": chance.randrange(1000),
            "right": right,
        }
        # It may be in a branch that only one of the cells takes.
        body = f"({wrong}) if IS_SERIAL else ({right})" if chance.random() < 0.3 else wrong
        sound, faulty = (_FUNCTION.format(body=each, **choices) for each in (right, body))
        least, most = sorted(_errors(faulty if has_bug else sound))
        floor = max(2 * max(_errors(sound)), least) if has_bug else least
        # Most pass in one cell, as if the other only rounded otherwise.
        if has_bug and seed % 25 == 24:
            floor = 2 * max(_errors(sound))
        if floor and most >= 1.05 * floor:
            break
    check = chance.choice(COMPARISONS).format(f"{(floor * most) ** 0.5:.3g}")
    test = f"\n\ndef test_it():\n    actual, expected = values()\n    {check}\n"
    return {"kind": kind, "text": HEADER + "\n" + (faulty if has_bug else sound) + test}


def _errors(function):
    errors = []
    for is_serial in (False, True):
        names = {}
        exec(HEADER + function, names)
        names["IS_SERIAL"] = is_serial
        actual, expected = names["values"]()
        errors.append(float(np.abs(actual / expected - 1).max()))
    return errors


if __name__ == "__main__":
    print(json.dumps([generate(int(seed), has_bug=sys.argv[1] == "bugs") for seed in sys.argv[2:]]))
