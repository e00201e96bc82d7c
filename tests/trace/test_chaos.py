"""Which growths of an error count as steady, on series that are computed here."""

import itertools
import math
import random
from types import SimpleNamespace

import pytest

from benchgrid.probe.protocol.tracing import Distance, Place, Step
from benchgrid.trace.chaos import amplifying_regions, errors_by_place, steady_rises
from benchgrid.trace.records import Trace


def rises_between(failing, passing):
    """Returns the steady rises of the error between two runs of one place, given its value in each call."""
    steps = {}
    for number, (own, expected) in enumerate(zip(failing, passing, strict=True)):
        measures = {"outputs": Distance(abs(own - expected) / abs(expected), None, abs(expected))}
        key = f"a.{number}"
        steps[key] = Step(0, key, (), "", (), (), 0, 0, False, None, False, measures)
    trace = Trace([], steps)
    return steady_rises(errors_by_place(trace, trace)[0])


def rises_of(errors):
    return rises_between([1 + error for error in errors], [1] * len(errors))


def logistic(x, rate):
    values = []
    for _ in range(200):
        x = rate * x * (1 - x)
        values.append(x)
    return values


def lorenz(x):
    y, z, values = 5.0, 20.0, []
    for _ in range(3_000):
        x, y, z = x + 0.1 * (y - x), y + 0.01 * (x * (28 - z) - y), z + 0.01 * (x * y - 8 / 3 * z)
        values.append(x)
    return values


@pytest.mark.parametrize("difference", [1e-12, 1e-7])
@pytest.mark.parametrize("start", [0.11, 0.23, 0.37, 0.52, 0.68, 0.91])
def test_chaotic_systems_rise_steadily(start, difference):
    moved = start * (1 + difference)
    assert rises_between(logistic(moved, 3.9), logistic(start, 3.9))
    assert rises_between(lorenz(moved), lorenz(start))


def test_a_map_with_a_stable_cycle_does_not():
    assert not rises_between(logistic(0.3 + 1e-9, 3.2), logistic(0.3, 3.2))


def test_a_growth_is_found_after_a_long_calm():
    rises = rises_of([1e-12] * 500 + [1e-12 * 2**n for n in range(1, 30)])
    assert [point.call for point in rises] == [501, 505, 509, 513]


@pytest.mark.parametrize("power", [0.5, 1, 2, 3])
def test_an_error_that_grows_as_a_power_of_the_calls_is_not_steady(power):
    assert not rises_of([1e-14 * n**power for n in range(1, 20_000)])


@pytest.mark.parametrize("seed", range(5))
def test_a_random_walk_is_not_steady(seed):
    generator = random.Random(seed)
    steps = [generator.choice((-1e-14, 1e-14)) for _ in range(20_000)]
    assert not rises_of(list(itertools.accumulate(steps)))


def test_one_cancellation_is_not_steady_however_large():
    assert not rises_of([1e-14 * n for n in range(1, 50)] + [1e-2] * 50)


def test_the_approach_to_a_pole_is_not_steady():
    assert not rises_of([1e-9 / distance for distance in range(10_000, 0, -1)])


def test_a_burst_after_which_the_error_only_adds_up_is_not_steady():
    burst = [1e-14 * 2**n for n in range(14)]
    assert rises_of(burst)
    assert not rises_of(burst + [burst[-1] * (1 + n / 100) for n in range(2_000)])


@pytest.mark.parametrize("given", ["failing 0", "a slice"])
@pytest.mark.parametrize(
    ("error", "regions"), [(1e-6, set()), (0.5, {"jax.jit(run)"}), (None, {"jax.jit(run)"})]
)
def test_a_region_is_worth_opening_if_it_enlarges_an_error_a_thousandfold(given, error, regions):
    def trace_of(side, inputs):
        steps = {}
        for place, (digests, own_error) in enumerate([((), 1e-7), (inputs, error)]):
            key, measures = f"{place}.0", {"outputs": Distance(own_error, None, 1.0)}
            steps[key] = Step(
                place, key, digests, "", (f"{side} {place}",), (), 0, 0, False, None, False, measures
            )
        return Trace([Place("jax.cos", ()), Place("jax.jit(run)", (), region="jax.jit(run)")], steps)

    failing, passing = trace_of("failing", (given,)), trace_of("passing", ("passing 0",))
    recording = SimpleNamespace(failing=failing, passing=passing, method=SimpleNamespace(opened=frozenset()))
    assert amplifying_regions(recording) == regions


def test_a_residual_that_shrinks_around_a_constant_error_is_not_steady():
    residuals = [0.5**n for n in range(40)]
    assert not rises_between([residual + 1e-13 for residual in residuals], residuals)


def test_values_that_grow_with_their_error_are_not_steady():
    values = [math.exp(n) for n in range(40)]
    assert not rises_between([value * (1 + 1e-9) for value in values], values)
