import os
import sys
import time

import pytest


def test_clock():
    print(time.time())


def test_margin():
    assert pytest.approx(1.0, abs=0.1) == 1.08


def test_polluter():
    sys.polluted = True


def test_victim():
    assert not hasattr(sys, "polluted")


def test_strict():
    assert "STRICT" not in os.environ


def test_wait():
    time.sleep(float(os.environ.get("WAIT", "0")))


def test_abort():
    os.write(2, b"last words")
    os.abort()


def test_known():
    raise NotImplementedError


def test_skipped():
    pytest.skip("not today")


def test_benchmark(benchmark):
    benchmark.pedantic(sum, [range(100)], rounds=3)
