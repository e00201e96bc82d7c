"""The `bench` command on the fake executor."""

import json

import pytest
from support.fakes import Interrupt, fails_if
from support.timings import seed_the_order, takes

from benchgrid.cli.app import invoke
from benchgrid.errors import BenchgridError, UsageError
from benchgrid.results import store
from benchgrid.results.bench_file import find_benches, read_bench

SIZES = "axes: {size: {small: {env: {SIZE: 1}}, large: {env: {SIZE: 2}}, huge: {env: {SIZE: 4}}}}"
BY_SIZE = takes(lambda process: int(process.env["SIZE"]))


@pytest.fixture
def bench(fake, capsys, monkeypatch):
    monkeypatch.chdir(fake.folder)
    seed_the_order(monkeypatch)
    fake.matrix(SIZES)
    fake.test(BY_SIZE, "test_benchmark")

    def bench(*words, exit=0):
        assert invoke(["bench", "--json", *words]) == exit
        return json.loads(capsys.readouterr().out)

    return bench


def verdicts(result, number=0):
    return {cell: timing["verdict"] for cell, timing in result["benchmarks"][number]["cells"].items()}


def test_only_benchmarks_are_timed_and_the_result_is_stored_but_is_no_run(fake, bench):
    fake.test(fails_if(lambda _: True), "test_other")
    result = bench()
    (benchmark,) = result["benchmarks"]
    assert (result["baseline"], benchmark["suite"]) == ("small", "unit")
    large = benchmark["cells"]["large"]
    assert (large["median"], large["first_call"], large["ratio"]) == (2, 9, pytest.approx(2))
    assert large["interval"][0] < 2 < large["interval"][1]
    assert json.loads(read_bench(*find_benches(fake.results)).to_json()) == result
    assert store.latest(fake.results) is None


def test_the_baseline_can_be_chosen_and_is_added_to_the_selection(bench):
    assert verdicts(bench("--baseline", "large")) == {
        "large": "baseline",
        "small": "faster",
        "huge": "slower",
    }
    assert verdicts(bench("small", "--baseline", "huge")) == {"huge": "baseline", "small": "faster"}


def test_rounds_is_the_exact_number(bench):
    cells = bench("--rounds", "3")["benchmarks"][0]["cells"]
    assert {tuple(timing["rounds"]) for timing in cells.values()} == {("1", "2", "3")}


@pytest.mark.parametrize(
    ("extra", "exit", "kind"),
    [
        ("", 1, "failures"),
        ("allow_failure: true", 0, "failures"),
        ("expect: [{test: test_benchmark}]", 0, "skipped"),
    ],
)
def test_a_wrong_answer_is_never_fast(fake, bench, extra, exit, kind):
    def test_benchmark(process):
        BY_SIZE(process)
        assert process.env["SIZE"] != "1"

    fake.matrix(f"{SIZES}\n{extra}")
    fake.test(test_benchmark)
    result = bench("--baseline", "large", exit=exit)
    assert verdicts(result) == {"large": "baseline", "huge": "slower"}
    assert "AssertionError" in result["benchmarks"][0][kind]["small"]


def test_stand_ins_and_other_machines_cells_are_not_timed(fake, bench):
    fake.matrix("env: {SIZE: 1}\naxes: {precision: [tf32, default], cpu: [intel, amd], framework: [jax]}")
    result = bench()
    assert len(result["cells"]) == 1
    assert {cell for cell, _ in fake.executed} == {result["baseline"]}
    assert sum("needs a stand-in" in reason for reason in result["not_timed"].values()) == 1
    with pytest.raises(UsageError, match=r"(?s)the baseline cannot be timed.*stand-in"):
        bench("--baseline", "tf32")


def test_all_cells_get_the_same_cores(fake, bench):
    fake.matrix("env: {SIZE: 1}\naxes: {threads: [1, 2]}")
    assert "different numbers of threads" in bench()["notes"][0]
    assert {each.instrument_settings["timing"]["cores"] for each in fake.requests if each.order} == {2}


def test_without_a_benchmark_it_says_what_one_is(fake, bench):
    fake.tests.clear()
    with pytest.raises(BenchgridError, match=r"pip: \[pytest-benchmark\]"):
        bench()
    assert not list(fake.results.glob("bench/*/"))


def test_an_interruption_keeps_the_rounds_so_far(fake, bench):
    def test_benchmark(process):
        BY_SIZE(process)
        if len(fake.executed) == 12:
            raise Interrupt

    fake.test(test_benchmark)
    result = bench(exit=130)
    assert result["notes"] == ["It was interrupted in round 5."]
    assert len(result["benchmarks"][0]["cells"]["small"]["rounds"]) == 4


def test_undecodable_text_is_stored_and_the_history_draws_the_ratios(fake, bench):
    fake.test(BY_SIZE, "test_benchmark[\udcff]")
    assert bench()["benchmarks"][1]["id"].endswith("[\udcff]")
    bench()
    assert invoke(["history", "--out", "history.html"]) == 0
    assert "1.98 to 2.02" in (fake.folder / "history.html").read_text()


def test_a_very_wide_interval_does_not_crowd_the_historys_axis(fake, bench):
    times = {"1": [1.0, 1.0], "2": [1.0, 2.0], "4": [1.5, 0.8]}  # Each size's two rounds.
    fake.test(takes(lambda process: times[process.env["SIZE"]].pop()), "test_benchmark")
    assert bench("--rounds", "2")["benchmarks"][0]["cells"]["large"]["interval"][1] > 1000
    assert invoke(["history", "--out", "history.html"]) == 0
    assert 3 <= (fake.folder / "history.html").read_text().count("<text") <= 10


def test_the_terminal_gives_ratios_and_what_the_undecided_could_have_shown(fake, bench, capsys):
    fake.test(takes(lambda _: 1e-3), "test_benchmark[\x1b[31m\n::error::x]")
    assert invoke(["bench", "small", "large"]) == 0
    printed = capsys.readouterr().out
    assert "large 2.0 s 9.0 s 2.00 1.98 to 2.02 slower" in " ".join(printed.split())
    assert "undecided (±1%)" in printed
    assert "\x1b[31m" not in printed
    assert "\n::error" not in printed
