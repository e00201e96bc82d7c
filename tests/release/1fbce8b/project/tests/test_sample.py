import os
import time


def test_strict():
    strict = os.environ.get("STRICT")
    assert strict is None


def test_wait():
    time.sleep(float(os.environ.get("WAIT", "0")))


def test_benchmark(benchmark):
    benchmark.pedantic(sum, [range(100)], rounds=3)
