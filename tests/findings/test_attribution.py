import itertools
import math
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.grids import product

from benchgrid.findings import attribution, rates
from benchgrid.probe.protocol.execution import Outcome
from benchgrid.results.model import CellResult, Result

AXES = {"blas": ["openblas", "mkl", "blis"], "cpu": ["amd", "intel"], "framework": ["jax", "torch"]}
MATRICES = {
    "2 cells": product(cpu=AXES["cpu"]),
    "4 cells": product(cpu=AXES["cpu"], framework=AXES["framework"]),
    "12 cells": product(**AXES),
}
SEEDS = 1000


def entry(axes, failures, runs=1, **fields):
    outcome = {0: Outcome.PASSED, runs: Outcome.FAILED}.get(failures, Outcome.FLAKY)
    cell = CellResult("-".join(axes.values()), axes, axes, **{"is_true": True, **fields})
    return cell, Result(outcome, runs, failures)


def brute_force(cells):
    """Returns the narrowest conditions on the fewest axes that match just the failures, by trying all."""

    def subsets(values):
        return [set(chosen) for size in (1, 2, 3) for chosen in itertools.combinations(values, size)]

    def fits(condition):
        return all(
            all(axes[a] in values for a, values in condition.items()) == fails for axes, fails in cells
        )

    if len({fails for _, fails in cells}) < 2:
        return []
    for size in (1, 2, 3):
        found = []
        for names in itertools.combinations(AXES, size):
            choices = itertools.product(*(subsets(AXES[name]) for name in names))
            if fitting := list(filter(fits, (dict(zip(names, sets, strict=True)) for sets in choices))):
                found.append(min(fitting, key=lambda condition: sum(map(len, condition.values()))))
        if found:
            return found
    return []


@settings(max_examples=500)
@given(st.lists(st.tuples(st.sampled_from(product(**AXES)), st.booleans()), max_size=9))
def test_explanations_are_those_that_brute_force_finds(cells):
    found = attribution.explain([entry(axes, int(fails)) for axes, fails in cells])
    as_sets = [{axis: set(values) for axis, values in condition.items()} for condition in found]
    assert as_sets == brute_force(cells)


def test_cells_that_did_not_run_or_were_untrue_are_no_evidence():
    skipped = entry({"blas": "mkl", "cpu": "intel"}, 0)
    skipped[1].outcome = Outcome.SKIPPED
    untrue = entry({"blas": "openblas", "cpu": "amd"}, 0, is_true=False)
    ran = [entry({"blas": "mkl", "cpu": "amd"}, 1), entry({"blas": "openblas", "cpu": "intel"}, 0)]
    found = attribution.explain(attribution.evidence([*ran, skipped, untrue]))
    assert found == [{"blas": ["mkl"]}, {"cpu": ["amd"]}]


def on(cuda, blas, failures, no_gpu=False):
    return entry({"cuda": cuda, "blas": blas}, failures, stand_ins=("no-gpu",) if no_gpu else ())


@pytest.mark.parametrize(
    ("results", "expected"),
    [
        ([on("none", "mkl", 0), on("12", "mkl", 1, no_gpu=True)], []),
        ([on("none", "mkl", 0), on("12", "mkl", 1), on("12", "blis", 0, no_gpu=True)], [{"cuda": ["12"]}]),
        ([on("none", "mkl", 1), on("none", "blis", 0), on("12", "mkl", 0, no_gpu=True)], []),
        ([on("none", "mkl", 0), on("13", "mkl", 1), on("12", "mkl", 1, no_gpu=True)], []),
        ([on("12", "mkl", 1, no_gpu=True), on("12", "blis", 0, no_gpu=True)], [{"blas": ["mkl"]}]),
    ],
    ids=["cannot-blame", "cannot-clear", "no-idle-condition", "failure-still-counts", "other-axes"],
)
def test_a_cuda_image_on_the_cpu_is_no_evidence_about_cuda(results, expected):
    assert attribution.explain(results) == expected


def test_only_versions_that_separate_the_cells_are_named():
    def cell(failures, **packages):
        return entry({}, failures, observed={"packages": packages})

    results = [
        cell(1, numpy="2", scipy="1", six="1"),
        cell(1, numpy="3", scipy="2"),
        cell(0, numpy="1", scipy="2"),
    ]
    assert list(attribution.separating_versions(results)) == [("numpy", ["2", "3"], ["1"])]


def blamed(cells, rate, runs, seed):
    chance = random.Random(seed)
    results = [entry(axes, sum(chance.random() < rate(axes) for _ in range(runs)), runs) for axes in cells]
    conditions = [attribution.describe(condition) for condition in attribution.explain(results)]
    return conditions or [f"{excess.axis}={excess.value}" for excess in attribution.excesses(results)]


@pytest.mark.parametrize("runs", [20, 100])
@pytest.mark.parametrize("matrix", MATRICES)
def test_a_flake_that_is_alike_everywhere_is_seldom_blamed_on_an_axis(matrix, runs):
    alarms = sum(bool(blamed(MATRICES[matrix], lambda _: 0.05, runs, seed)) for seed in range(SEEDS))
    print(f"blamed in {alarms / SEEDS:.1%}")
    assert alarms / SEEDS <= 0.05


@pytest.mark.parametrize(
    ("matrix", "runs"), [("2 cells", 100), ("12 cells", 100), ("4 cells", 50), ("12 cells", 17)]
)
def test_a_flake_on_one_value_is_attributed(matrix, runs):
    """Checks attribution with 100 runs in each cell, and with about 100 on the value in all."""
    found = [
        blamed(MATRICES[matrix], lambda axes: 0.3 if axes["cpu"] == "amd" else 0.0, runs, seed)
        for seed in range(SEEDS)
    ]
    share = found.count(["cpu=amd"]) / SEEDS
    print(f"attributed in {share:.1%}")
    assert share >= 0.9


def test_a_flake_that_is_only_commoner_on_one_value_is_an_excess():
    results = [entry({"cpu": "amd"}, 40, 100), entry({"cpu": "intel"}, 3, 100)]
    assert attribution.explain(results) == []
    [excess] = attribution.excesses(results)
    assert excess.describe() == "More often with cpu=amd: 40 of 100 runs, against 3 of 100."


@given(st.integers(0, 8), st.integers(0, 8), st.integers(0, 8), st.integers(0, 8))
def test_fishers_test_agrees_with_exact_counting(failures, passes, other_failures, other_passes):
    runs, others, total = failures + passes, other_failures + other_passes, failures + other_failures
    ways = sum(math.comb(runs, k) * math.comb(others, total - k) for k in range(failures, total + 1))
    exact = ways / math.comb(runs + others, total)
    assert rates.chance_of_excess(failures, runs, other_failures, others) == pytest.approx(exact)


def test_rates_in_words():
    assert rates.describe(5, 100) == "5 of 100 runs failed: 5% (95%: 2.2% to 11%)"
    assert rates.describe(0, 100) == "0 of 100 runs failed, which rules out a rate above 3%"
    assert (1 - rates.ruled_out(30)) ** 30 == pytest.approx(0.05)


def test_a_flake_is_explained_by_an_axis_that_the_other_cells_lack():
    results = [entry({"mode": "fast"}, 30, runs=50), entry({}, 0, runs=50)]
    assert attribution.explain(results) == [{"mode": ["fast"]}]
