"""Ratios of times, and their intervals."""

import math
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchgrid.findings.ratios import critical_t, estimate, ratio_text

TIMES = st.floats(1e-9, 1e4)
PAIRS = st.lists(st.tuples(TIMES, TIMES), min_size=2, max_size=50)


def ratio_of(pairs, error=0.01):
    own, baseline = (dict(enumerate(side)) for side in zip(*pairs, strict=True))
    return estimate(own, baseline, error)


@pytest.mark.parametrize(
    ("error", "degrees", "tabled"),
    [(0.05, 1, 12.706), (0.05, 2, 4.303), (0.05, 5, 2.571), (0.01, 10, 3.169), (0.001, 23, 3.768)],
)
def test_students_t_is_as_in_the_tables(error, degrees, tabled):
    assert critical_t(error, degrees) == pytest.approx(tabled, abs=1e-3)


@given(PAIRS)
def test_an_interval_is_finite_and_holds_its_ratio(pairs):
    ratio = ratio_of(pairs)
    assert 0 < ratio.low < ratio.value < ratio.high < math.inf


@given(st.integers(0, 10**6), st.integers(2, 50), st.floats(0.01, 100))
def test_swapping_the_sides_inverts_a_ratio_and_a_factor_scales_it(seed, count, factor):
    generator = random.Random(seed)
    pairs = [(generator.lognormvariate(0, 0.1), generator.lognormvariate(0, 0.1)) for _ in range(count)]
    ratio = ratio_of(pairs)
    swapped, scaled = ratio_of([(b, a) for a, b in pairs]), ratio_of([(a * factor, b) for a, b in pairs])
    assert (1 / swapped.high, 1 / swapped.low) == pytest.approx((ratio.low, ratio.high))
    assert (scaled.low / factor, scaled.high / factor) == pytest.approx((ratio.low, ratio.high))


def test_only_shared_rounds_count():
    assert estimate({1: 1.0, 2: 1.0}, {2: 1.0, 3: 1.0}, 0.05) is None
    assert estimate({1: 9.0, 2: 2.0, 3: 2.0}, {2: 1.0, 3: 1.0}, 0.05).value == pytest.approx(2)


def test_a_drift_that_both_sides_share_does_not_widen_the_interval():
    assert ratio_of([(1.2 * 1.3**n, 1.3**n) for n in range(6)]).resolution == pytest.approx(0.01)


def test_rounds_without_noise_do_not_show_a_difference_that_a_path_could_make():
    assert ratio_of([(1.005, 1.0)] * 48).holds(1)


def test_a_machine_that_often_halves_its_speed_hides_no_difference():
    own, baseline = [1.2, 1.2, 2.4] * 8, [2.0, 1.0, 1.0] * 8
    ratio = ratio_of(list(zip(own, baseline, strict=True)), 0.001)
    assert (ratio.value, ratio.resolution) == pytest.approx((1.2, 0.01))


def test_a_cell_that_is_mostly_slower_is_not_judged_by_its_best_rounds():
    assert ratio_of([(0.9, 1.0)] * 12 + [(3.0, 1.0)] * 36).low > 1


def test_ratios_in_words():
    assert list(map(ratio_text, [1, 0.0312, 12.345, 1234.5, 1e40])) == [
        "1.00",
        "0.031",
        "12.35",
        "1,234",
        "1e+40",
    ]
