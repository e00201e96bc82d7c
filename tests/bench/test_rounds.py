"""The rounds and the verdicts of `bench`, on simulated machines."""

import math
import random
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchgrid.bench.rounds import STAGES, Comparison, NoSample, Rounds, Sample
from benchgrid.results.model import TestKey as Key

# Each gives the logarithm of a factor on a time.
NOISES = {
    "normal": lambda generator: generator.gauss(0, 0.05),
    "two speeds": lambda generator: 0.5 * (generator.random() < 0.4),
    "bursts": lambda generator: (
        generator.gauss(0, 0.02) + (generator.random() < 0.15) * generator.expovariate(2)
    ),
}


def compare(cells, benchmarks, time_of, seed=0, stages=STAGES):
    """Returns the benchmarks' results, and the turns that were taken."""
    tests, turns = [Key("unit", str(number)) for number in range(benchmarks)], []

    def take_turn(cell, asked):
        turns.append((cell, [test.id for test in asked]))
        times = time_of(cell, asked)
        return {
            test: t if isinstance(t, NoSample) else Sample(t, 1) for test, t in zip(asked, times, strict=True)
        }

    comparison = Comparison(Rounds(dict.fromkeys(cells, tests), take_turn, random.Random(seed)), stages)
    comparison.run(lambda _: None)
    return comparison.benchmarks(), turns


def simulate(noise, ratio, seed, *, drifts):
    """Returns the second cell's timings of 20 benchmarks. Each process, and each benchmark in it, has its own noise."""
    generator, drift = random.Random(seed), 0.0

    def time_of(cell, tests):
        nonlocal drift
        drift += generator.gauss(0.003, 0.02) if drifts else 0
        process = drift + noise(generator) if drifts else 0
        own = [noise(generator) * (0.3 if drifts else 1) + generator.gauss(0, 0.005) for _ in tests]
        return [math.exp(process + each) * (ratio if cell == "b" else 1) for each in own]

    return [benchmark.cells["b"] for benchmark in compare("ab", 20, time_of, seed)[0]]


# Without drift or a process's own noise, the 20 benchmarks are independent, which is the hardest case.
@pytest.mark.parametrize("runs", [40, pytest.param(2000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("drifts", [True, False])
@pytest.mark.parametrize("noise", NOISES)
def test_identical_cells_have_a_winner_in_at_most_one_run_of_twenty(noise, drifts, runs):
    timings = (simulate(NOISES[noise], 1, seed, drifts=drifts) for seed in range(runs))
    wrong = sum(any(each.verdict != "undecided" for each in run) for run in timings)
    print(f"{noise}, {drifts=}: {wrong} of {runs}")
    assert wrong <= 0.05 * runs


@pytest.mark.parametrize("noise", ["normal", "bursts"])
def test_a_real_difference_is_found_and_lies_in_its_intervals(noise):
    runs = [simulate(NOISES[noise], 1.2, seed, drifts=True) for seed in range(20)]
    assert sum(all(each.verdict == "slower" for each in run) for run in runs) >= 18
    assert sum(all(each.interval[0] < 1.2 < each.interval[1] for each in run) for run in runs) >= 19


def test_whichever_cell_goes_first_in_a_round_does_not_win_by_that():
    for seed in range(50):
        turns = iter(range(1000))
        found, _ = compare("ab", 1, lambda cell, tests, turns=turns: [1 + next(turns) % 2], seed)
        assert found[0].cells["b"].verdict == "undecided"


@given(st.integers(0, 10**6), st.integers(2, 6))
def test_each_round_has_every_cell_once_and_the_next_goes_backwards(seed, count):
    cells = "abcdef"[:count]
    _, turns = compare(cells, 1, lambda cell, tests: [1.0], seed, stages=[4])
    rounds = [[cell for cell, _ in turns[start : start + count]] for start in range(0, len(turns), count)]
    assert [sorted(each) for each in rounds] == [list(cells)] * 4
    assert (rounds[1], rounds[3]) == (rounds[0][::-1], rounds[2][::-1])


def test_further_rounds_go_only_to_what_is_undecided():
    generator = random.Random(0)

    def time_of(cell, tests):
        noisy = {"0": 0, "1": 0.5 * (cell == "c")}
        return [(2 if cell == "b" else 1) * generator.lognormvariate(0, noisy[test.id]) for test in tests]

    (steady, noisy), turns = compare("abc", 2, time_of)
    assert Counter((cell, *ids) for cell, ids in turns) == {
        **{(cell, "0", "1"): 6 for cell in "abc"},
        **{(cell, "1"): len(noisy.cells["c"].rounds) - 6 for cell in "ac"},
    }
    assert [each.verdict for each in steady.cells.values()] == ["baseline", "slower", "undecided"]
    assert len(noisy.cells["c"].rounds) >= 24


@pytest.mark.parametrize("failing", "ab")
def test_a_benchmark_that_fails_once_has_no_time_and_gives_no_ratio(failing):
    count = Counter()

    def time_of(cell, tests):
        count[cell] += 1
        return [NoSample("wrong", has_failed=True) if (cell, count[cell]) == (failing, 5) else 1.0]

    (benchmark,), _ = compare("ab", 1, time_of)
    assert (benchmark.failures, count[failing]) == ({failing: "wrong"}, 5)
    assert {cell: timing.ratio for cell, timing in benchmark.cells.items()} == (
        {"b": None} if failing == "a" else {"a": 1}
    )
