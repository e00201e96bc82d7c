"""The history of a real project, and its page in a real browser."""

from datetime import UTC, datetime

import pytest
from support.git import commit_all, git
from support.grids import AWKWARD, Cell, margin, result
from support.histories import TEST

from benchgrid.results.bench_file import BenchResult, TimedBenchmark, Timing, write_bench


def test_real_runs_in_equal_conditions_show_a_flake(project):
    project.matrix("pass_env: [OUTAGE_TOKEN]")  # A credential's change is no change of conditions.
    project.tests('def test_download(): assert not os.environ.get("OUTAGE_TOKEN")')
    commit_all(project.folder)
    project.run(exit=0)
    assert "Failures: 1 flaky." in project.run(env={"OUTAGE_TOKEN": "1"}, exit=1).text
    assert git(project.folder, "status", "--porcelain") == ""


def bench(stored, day, ratio, machine="EPYC", baseline="openblas"):
    timing = Timing(
        median=1, first_call=1, ratio=ratio, interval=(0.9 * ratio, 1.1 * ratio), verdict="slower"
    )
    cells = {baseline: Timing(median=1, first_call=1, ratio=1, verdict="baseline"), "mkl": timing}
    folder = stored.results / "bench" / str(day)
    folder.mkdir(parents=True)
    fields = {"machine": machine, "engine": "local", "baseline": baseline, "confidence": 0.95}
    benchmarks = [TimedBenchmark(suite="unit", id="t.py::test_product", cells=cells)]
    write_bench(
        folder, BenchResult(created=datetime(2025, 1, day, tzinfo=UTC), benchmarks=benchmarks, **fields)
    )
    return folder


@pytest.fixture
def history_page(stored, page_at):
    def open_page(*words):
        stored.benchgrid("history", *words, "--out", "history.html")
        return page_at(stored.folder / "history.html")

    return open_page


def heights(points):
    return [point.bounding_box()["y"] for point in points.all()]


def test_the_page_has_tests_against_runs_and_a_margin_that_creeps(stored, history_page):
    stored.run(result("t.py::tight", margins=[margin(0.3)]), facts={"cpu_model": "Xeon"})
    for value in (0.1, 0.3, 0.5, 0.7, 0.9):
        stored.run(
            result("t.py::tight", margins=[margin(value)]),
            result(TEST, "failed" if value > 0.8 else "passed"),
        )
    page = history_page()
    assert page.inner_text("#verdict") == "1 new"
    assert page.locator(".card h3").all_inner_texts() == ["New in r5", "Margins that creep towards 1"]
    first_row = page.locator("#outcomes tbody tr").first
    assert first_row.locator("td").all_inner_texts() == ["", "✓", "✓", "✓", "✓", "F", "new"]
    lines = page.locator("#margin-charts .finding .series")
    assert [line.locator("circle").count() for line in lines.all()] == [1, 5]
    rising = heights(lines.last.locator("circle"))
    assert rising == sorted(set(rising), reverse=True)
    assert rising[-1] > heights(page.locator("#margin-charts .one"))[0]
    page.click("#outcomes thead >> text=6")
    assert "r5" in page.inner_text("tr:target")


def test_ratios_have_intervals_and_other_machines_and_baselines_have_other_charts(stored, history_page):
    for day, ratio in ((2, 2.0), (1, 0.5)):
        bench(stored, day, ratio)
    bench(stored, 3, 1.5, machine="Xeon")
    bench(stored, 4, 1.5, baseline="blis")
    (bench(stored, 5, 1.5) / "bench.json").write_text("{")
    page = history_page()
    assert "bench.json is damaged" in stored.errors
    figures = page.locator("#ratio-charts figure")
    assert [figure.locator(".interval").count() for figure in figures.all()] == [1, 2, 1]
    (one,), (faster, slower) = (heights(figures.nth(1).locator(part)) for part in (".one", "circle"))
    assert slower < one < faster
    assert "mkl 2.00 (1.80 to 2.20), slower" in stored.text("history", "test_product")


def test_users_text_stays_text_and_a_narrow_page_does_not_scroll_sideways(stored, history_page):
    for outcome in ("passed", "failed"):
        found = result(f"t.py::a[{AWKWARD}]", outcome, message=AWKWARD, margins=[margin(0.7)])
        stored.add(Cell({}, [found], facts={"cpu_model": f'">{AWKWARD}{outcome}'}, origin={"commit": "<b>"}))
    bench(stored, 1, 1.5, machine="</svg><b>bold</b>")
    page = history_page()
    assert page.locator("script, b:text-is('bold')").count() == 0
    assert "</script><b>bold</b>" in page.inner_text("#outcomes")
    page.set_viewport_size({"width": 380, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 380


def test_the_reports_page_has_new_failures_first_under_their_own_heading(stored, page_at):
    known = [result(f"t.py::known[{n}]", "failed", message="OSError: no such data set") for n in range(3)]
    stored.run(*known, result(TEST))
    stored.run(*known, result(TEST, "failed"))
    stored.benchgrid("report", "results/r1", "--out", "report.html", exit=1)
    page = page_at(stored.folder / "report.html")
    assert page.locator("#findings h3").all_inner_texts() == [
        "New failures",
        "1 test fails",
        "Known failures",
        "3 tests fail",
    ]
    assert "Failures: 1 new, 3 known." in page.inner_text("#summary")
    assert "Last passed in r0." in page.locator(".card").first.inner_text()
