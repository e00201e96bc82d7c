"""Pooling the statistics of a benchmark's repeats."""

import json
import statistics

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.grids import Cell, grid, result

from benchgrid.findings.analysis import Analysis
from benchgrid.reports import json_report
from benchgrid.results.model import pool_benchmarks


def statistics_of(times):
    lower, median, upper = statistics.quantiles(times)
    spread = {"stddev": statistics.stdev(times), "iqr": upper - lower}
    return {
        "min": min(times),
        "median": median,
        "mean": statistics.mean(times),
        **spread,
        "rounds": len(times),
    }


@given(st.lists(st.lists(st.floats(1e-6, 10), min_size=2, max_size=9), min_size=1, max_size=5))
def test_the_pool_has_the_statistics_of_all_the_rounds(repeats):
    each = list(map(statistics_of, repeats))
    pooled, whole = pool_benchmarks(each), statistics_of([time for times in repeats for time in times])
    for name in ("min", "mean", "stddev", "rounds"):
        assert pooled[name] == pytest.approx(whole[name], abs=1e-9)
    assert pooled["median"] == pytest.approx(statistics.median(repeat["median"] for repeat in each))


def test_the_report_has_every_repeat_beside_the_pool():
    repeats = [statistics_of([time, time]) for time in (1.0, 2.0, 9.0)]
    cell = Cell({}, [result("t", benchmark=repeat) for repeat in repeats])
    [test] = json.loads("".join(json_report.render(Analysis(grid([cell])))))["tests"]
    reported = test["results"]["default"]
    assert reported["benchmark_repeats"] == repeats
    assert [reported["benchmark"][name] for name in ("min", "median", "iqr", "rounds")] == [1, 2, 4, 6]
