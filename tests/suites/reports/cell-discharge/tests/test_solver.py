import math
import time

import pytest
from discharge import Solver


def test_decay_is_exponential():
    assert Solver(2000).solve(1) == pytest.approx(math.exp(-1), rel=1e-3)


def test_open_circuit_keeps_its_charge():
    assert Solver(10).solve(0) == 1


def test_solving_again():
    solver = Solver(200_000)
    charges, seconds = [], []
    for _ in range(2):
        start = time.perf_counter()
        charges.append(solver.solve(2))
        seconds.append(time.perf_counter() - start)
    assert charges[1] == charges[0]
    assert seconds[1] < seconds[0]
