"""Both searches, against simulated oracles."""

import math
import random
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchgrid.causes.search.boundary import NoBoundaryError, find_boundary
from benchgrid.causes.search.reduce import reduce, split
from benchgrid.causes.search.sampling import CannotRunError, Count, SamplingPolicy


class Oracle:
    def __init__(self, rate_of, seed=0):
        self.rate_of, self.random, self.asked = rate_of, random.Random(seed), []

    def __call__(self, where, runs):
        self.asked += [where] * runs
        rate = self.rate_of(where)
        return Count(sum(self.random.random() < rate for _ in range(runs)), runs)


def polluted_by(causes, rate=1.0, background=0.0):
    return lambda chosen: rate if set(causes) <= set(chosen) else background


@given(
    st.integers(1, 300).flatmap(
        lambda n: st.tuples(st.just(n), st.sets(st.integers(0, n - 1), min_size=1, max_size=3))
    )
)
def test_a_steady_failure_is_reduced_to_exactly_its_causes(case):
    count, causes = case
    assert reduce(range(count), Oracle(polluted_by(causes)), SamplingPolicy()) == sorted(causes)


@given(st.integers(0, 999))
def test_one_polluter_among_a_thousand_takes_fifteen_processes(polluter):
    oracle = Oracle(polluted_by([polluter]))
    assert reduce(range(1000), oracle, SamplingPolicy()) == [polluter]
    assert len(oracle.asked) <= 15


@given(st.integers(0, 99), st.sets(st.integers(0, 99), max_size=3))
def test_likely_suspects_never_change_the_answer(polluter, likely):
    oracle = Oracle(polluted_by([polluter]))
    assert reduce(range(100), oracle, SamplingPolicy(), likely=sorted(likely)) == [polluter]


@given(st.lists(st.integers(0, 20), min_size=2), st.integers(2, 8))
def test_a_split_has_each_candidate_once_in_even_parts_that_keep_their_order(costs, most):
    parts = split(range(len(costs)), most, costs.__getitem__)
    assert sorted(n for part in parts for n in part) == list(range(len(costs)))
    assert len(parts) == min(most, len(costs))
    assert max(map(len, parts)) - min(map(len, parts)) <= 1
    assert all(part == sorted(part) for part in parts)
    totals = [sum(costs[n] for n in part) for part in parts]
    assert totals == sorted(totals)


def test_nothing_is_blamed_for_a_failure_that_does_not_come_back():
    assert reduce(range(100), Oracle(lambda _: 0), SamplingPolicy()) is None


@pytest.mark.parametrize(
    ("rate", "background", "least_conclusive"),
    [(0.9, 0, 0.8), (0.5, 0, 0.8), (0.3, 0, 0.8), (0.9, 0.01, 0.8), (0.3, 0.3, 0)],
)
def test_noise_seldom_makes_the_reduction_wrong(rate, background, least_conclusive):
    results = Counter()
    for seed in range(300):
        causes = sorted(random.Random(seed).sample(range(200), 1 + seed % 2))
        found = reduce(range(200), Oracle(polluted_by(causes, rate, background), seed), SamplingPolicy())
        results[
            "none" if found is None else "right" if found == causes and rate > background else "wrong"
        ] += 1
    assert results["wrong"] <= 0.05 * 300, results
    assert results["right"] >= least_conclusive * 300, results


@given(st.integers(2, 500).flatmap(lambda n: st.tuples(st.just(n), st.integers(1, n - 1))))
def test_a_steady_bisection_is_exact_within_its_steps(case):
    count, first_bad = case
    oracle = Oracle(lambda position: position >= first_bad)
    boundary = find_boundary(count, oracle)
    assert (boundary.passing, boundary.failing) == (first_bad - 1, first_bad)
    assert len(set(oracle.asked)) <= math.log2(count) + 4


@given(st.integers(1, 39), st.sets(st.integers(1, 38)))
def test_skipped_releases_widen_the_range_and_are_never_its_ends(first_bad, broken):
    def rate(position):
        if position in broken:
            raise CannotRunError("cannot be installed")
        return position >= first_bad

    boundary = find_boundary(40, Oracle(rate))
    assert boundary.passing == max(set(range(first_bad)) - broken)
    assert boundary.failing == min(set(range(first_bad, 40)) - broken)


@pytest.mark.parametrize(("rate", "end"), [(0, "failing"), (1, "passing")])
def test_both_ends_are_checked_first(rate, end):
    oracle = Oracle(lambda _: rate)
    with pytest.raises(NoBoundaryError) as raised:
        find_boundary(50, oracle)
    assert raised.value.end == end
    assert set(oracle.asked) <= {0, 49}


@pytest.mark.parametrize(
    ("rate", "background", "least_conclusive"),
    [(0.9, 0, 0.8), (0.7, 0, 0.8), (0.3, 0, 0.8), (0.03, 0, 0.8), (0.5, 0.002, 0.8), (0.4, 0.4, 0)],
)
def test_noise_seldom_makes_the_bisection_wrong(rate, background, least_conclusive):
    results = Counter()
    for seed in range(300):
        first_bad = random.Random(seed).randrange(1, 60)
        oracle = Oracle(
            lambda position, first_bad=first_bad: rate if position >= first_bad else background, seed
        )
        try:
            results[
                "right" if find_boundary(60, oracle).failing == first_bad and rate > background else "wrong"
            ] += 1
        except NoBoundaryError:
            results["none"] += 1
    assert results["wrong"] <= 0.05 * 300, results
    assert results["right"] >= least_conclusive * 300, results


@given(st.integers(0, 999), st.sets(st.integers(0, 999)))
def test_a_quick_polluter_is_found_without_running_the_slow_tests(polluter, slow):
    costs = [10 if n in slow or n % 50 == 7 else 0.001 for n in range(1000)]
    costs[polluter] = 0
    oracle = Oracle(lambda chosen: polluter in chosen)
    found = reduce(range(1000), oracle, SamplingPolicy(), costs.__getitem__)
    assert found == [polluter]
    assert all(list(chosen) == sorted(chosen) for chosen in oracle.asked)
    assert sum(costs[n] for chosen in oracle.asked for n in chosen) < 10
