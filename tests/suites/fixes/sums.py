"""Sums whose order of terms, and so whose rounding, differs between two cells."""

import os

import numpy as np

TERMS = np.random.default_rng(0).uniform(1, 2, (4, 3000))
EXACT = TERMS.sum(axis=1)


def sums(dtype=np.float32):
    terms = TERMS.astype(dtype)
    return terms.cumsum(axis=1)[:, -1] if os.environ["ORDER"] == "serial" else terms.sum(axis=1)


def check_closely(actual):
    np.testing.assert_allclose(actual, EXACT, rtol=2e-7)


def check(actual, rtol=2e-7):
    np.testing.assert_allclose(actual, EXACT, rtol=rtol)
