"""Benchmarks for the fake executor."""

import random
from types import SimpleNamespace


def seed_the_order(monkeypatch):
    """Makes the cells take their turns in the same order each time."""
    monkeypatch.setattr("benchgrid.bench.rounds.random", SimpleNamespace(Random=lambda: random.Random(0)))


def takes(seconds):
    """Returns a fake benchmark. `seconds` is a function of its process."""

    def benchmark(process):
        timing = {"median": seconds(process), "first_call": 9.0, "includes_first_call": False}
        process.execution.attach("timing", timing)

    return benchmark
