"""Benchmarks of the BLAS and LAPACK. Each checks its answer too, since a wrong one is easily fast."""

import numpy as np
import pytest
import scipy.linalg

SIZE = 512


@pytest.fixture(params=[np.float32, np.float64])
def matrix(request):
    """Symmetric, with its eigenvalues between 1 and about 5."""
    factor = np.random.default_rng(0).normal(size=(SIZE, SIZE))
    return (factor @ factor.T / SIZE + np.identity(SIZE)).astype(request.param)


def check(actual, expected):
    """A sum of SIZE terms errs by at most SIZE roundoffs of its terms' size, which here is under 5."""
    np.testing.assert_allclose(actual, expected, rtol=0, atol=5 * SIZE * np.finfo(actual.dtype).eps)


def test_product(benchmark, matrix):
    product = benchmark(np.matmul, matrix, matrix)
    check(product[0], np.einsum("k,kj->j", matrix[0], matrix, dtype=np.longdouble))


def test_cholesky(benchmark, matrix):
    upper = benchmark(scipy.linalg.cholesky, matrix)
    check(np.einsum("ki,ki->i", upper, upper), np.diagonal(matrix))


def test_solve(benchmark, matrix):
    solution = benchmark(np.linalg.solve, matrix, matrix[:, 0])
    check(solution, np.identity(SIZE)[0])


def test_qr(benchmark, matrix):
    q, r = benchmark(np.linalg.qr, matrix)
    check(matrix[0], np.einsum("k,kj->j", q[0], r, dtype=np.longdouble))


def test_eigh(benchmark, matrix):
    values, vectors = benchmark(np.linalg.eigh, matrix)
    check(matrix[0], np.einsum("k,k,jk->j", vectors[0], values, vectors, dtype=np.longdouble))
