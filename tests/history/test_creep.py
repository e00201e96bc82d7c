"""Margins that creep towards 1 are found, and noise is not. `-rP` prints the rates that the manual gives."""

import itertools
import math
import random

import pytest
from support.grids import Cell, margin, result
from support.histories import TEST

from benchgrid.history.creep import FALSE_ALARMS, rising_values

RISE = [0.1, 0.25, 0.4, 0.55, 0.7, 0.85]
SEEDS = 2000


def store(stored, margins, **fields):
    for value in margins:
        stored.run(result(TEST, "passed" if value <= 1 else "failed", margins=[margin(value)]), **fields)


@pytest.mark.parametrize("chance", [0.002, 0.01, 0.03])
def test_no_more_than_the_stated_share_of_all_orders_rises(chance):
    orders = itertools.permutations([0.5, 0.51, 0.52, 0.8, 0.97, 0.98, 0.99])
    assert 0 < sum(bool(rising_values(order, chance)) for order in orders) <= chance * math.factorial(7)


@pytest.mark.parametrize("runs", [5, 10, 30, 200])
def test_noise_is_seldom_a_finding(runs):
    chance = random.Random(runs)
    found = sum(
        bool(rising_values([chance.uniform(0.2, 1) for _ in range(runs)], FALSE_ALARMS)) for _ in range(SEEDS)
    )
    print(f"{found / SEEDS:.2%}")
    assert found / SEEDS <= 0.015  # The stated 1%, and the error of so many seeds.


@pytest.mark.parametrize(("runs", "flat"), [(10, 0), (200, 0), (15, 100)])
def test_a_rise_under_noise_is_found(runs, flat):
    chance, levels = random.Random(runs), [0.3] * flat + [0.3 + 0.5 * n / (runs - 1) for n in range(runs)]
    found = sum(
        bool(rising_values([chance.gauss(level, 0.05) for level in levels], FALSE_ALARMS))
        for _ in range(SEEDS)
    )
    print(f"{found / SEEDS:.2%}")
    assert found / SEEDS >= 0.9


@pytest.mark.parametrize(
    "margins",
    [
        [0.01, 0.02, 0.05, 0.1, 0.2, 0.4],
        [0.600, 0.601, 0.602, 0.603, 0.604, 0.605],
        [0.2, 0.5, 0.7, 0.9],
        [0.2] * 5 + [0.5] * 5 + [0.9] * 5,
        RISE[::-1],
        [*RISE, 1.5],
    ],
    ids=["far from 1", "too slight", "too few", "values that recur", "falling", "failing by now"],
)
def test_these_are_no_creep(stored, margins):
    store(stored, margins)
    assert stored.cells()["default"]["creep"] is None


def test_a_creep_is_in_the_json_and_the_terminal(stored):
    store(stored, RISE)
    assert stored.cells()["default"]["creep"] == {"since": "r0", "old": 0.1, "new": 0.85}
    assert "rose from 0.1 in r0 to 0.85 in r5" in stored.text("history")


def test_margins_of_other_machines_or_of_repeats_are_not_lined_up(stored):
    store(stored, RISE[:3], facts={"cpu_model": "Xeon"})
    store(stored, RISE[:3], request={"repeat": 50})
    store(stored, RISE[3:])
    assert stored.cells()["default"]["creep"] is None


def test_more_noisy_tests_call_for_more_evidence_even_if_one_test_is_named(stored):
    chance = random.Random(0)
    for value in RISE:
        noisy = [result(f"t.py::noisy[{n}]", margins=[margin(chance.uniform(0.5, 1))]) for n in range(500)]
        stored.run(result(TEST, margins=[margin(value)]), *noisy)
    for words in ([], [TEST]):
        assert not any(test["cells"]["default"]["creep"] for test in stored.json(*words)["tests"])


def test_the_same_margins_in_many_cells_call_for_no_more_evidence(stored):
    for value in RISE[1:]:
        stored.add(*(Cell({"lib": f"v{n}"}, [result(TEST, margins=[margin(value)])]) for n in range(12)))
    assert all(cell["creep"] for cell in stored.cells().values())
    assert "It also creeps in v1, v2, v3 and 8 more." in stored.text("history")
