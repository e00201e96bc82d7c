"""Benchmarks for the fake executor."""


def takes(seconds):
    """Returns a fake benchmark. `seconds` is a function of its process."""

    def benchmark(process):
        timing = {"median": seconds(process), "first_call": 9.0, "includes_first_call": False}
        process.execution.attach("timing", timing)

    return benchmark
