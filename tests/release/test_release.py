"""What the pinned releases stored still opens, and what they offered is still there."""

import json

import pytest
import typer
from support.release import RELEASES, copy_project, keys_of, released_output, without_new_keys

import benchgrid.nox
from benchgrid.cli.app import app, invoke
from benchgrid.results.bench_file import find_benches, read_bench


@pytest.fixture
def release():
    return "db7a1af"


@pytest.fixture
def command(release, tmp_path, monkeypatch, capsys):
    """Runs a command in a copy of the release's project, and returns what it printed."""
    monkeypatch.chdir(copy_project(tmp_path / "project", release))
    monkeypatch.setenv("BENCHGRID_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("BENCHGRID_ENGINE", "local")

    def run(*words, exit):
        assert invoke(list(map(str, words))) == exit
        return capsys.readouterr().out

    return run


@pytest.mark.parametrize("release", ["db7a1af", "1fbce8b"])
def test_the_lock_is_not_stale(command):
    assert "Up to date: 1 of 1 images" in command("lock", "--check", exit=0)


@pytest.mark.parametrize(
    ("release", "name", "words", "exit"),
    [
        ("db7a1af", "report-finished", "report runs/finished --format json", 1),
        ("db7a1af", "report-interrupted", "report runs/interrupted --format json", 3),
        ("db7a1af", "report-plan", "report runs/plan runs/job --format json", 1),
        ("db7a1af", "compare", "compare runs/finished runs/interrupted --json", 0),
        ("db7a1af", "list", "list --json", 0),
        ("db7a1af", "plan", "plan --json", 0),
        ("db7a1af", "explain", f"explain {RELEASES}/db7a1af/outputs/crash.txt --json", 0),
        ("1fbce8b", "report-sharded", "report results/sharded --format json", 1),
        ("1fbce8b", "report-interrupted", "report runs/interrupted --format json", 3),
        ("1fbce8b", "report-plan", "report runs/plan runs/job1 runs/job2 --format json", 1),
        ("1fbce8b", "report-half", "report runs/plan runs/job1 --format json", 3),
        ("1fbce8b", "compare", "compare results/sharded runs/interrupted --json", 0),
        ("1fbce8b", "history", "history --json", 0),
        ("1fbce8b", "list", "list --json", 0),
        ("1fbce8b", "plan", "plan --json", 0),
    ],
)
def test_a_command_gives_the_json_that_it_gave(command, release, name, words, exit):
    released, today = released_output(name, release), json.loads(command(*words.split(" "), exit=exit))
    assert keys_of(released) - keys_of(today) == set()
    if name != "explain":  # The wording of a hint may change.
        assert without_new_keys(today, released) == released


def test_a_result_of_bench_keeps_every_value():
    (folder,) = find_benches(RELEASES / "1fbce8b/project/results")
    released = json.loads((folder / "bench.json").read_text())
    assert without_new_keys(json.loads(read_bench(folder).to_json()), released) == released


@pytest.mark.parametrize("release", ["1fbce8b"])
def test_a_result_of_bench_is_drawn_in_the_history(command, tmp_path):
    command("history", "--out", tmp_path / "history.html", exit=0)
    page = (tmp_path / "history.html").read_text()
    assert "test_benchmark" in page
    assert "1.06" in page  # The stored ratio of strict to plain.


def test_a_run_with_repeats_keeps_its_keys_and_its_counts(command):
    def counts(report):
        results = [test["results"]["plain"] for test in report["tests"]]
        return [(result["outcome"], result["runs"], result["failures"]) for result in results]

    released = released_output("report-repeated")
    today = json.loads(command("report", "runs/repeated", "--format", "json", exit=1))
    assert keys_of(released) - keys_of(today) == set()
    assert counts(today) == counts(released)


@pytest.mark.parametrize("format", ["terminal", "html", "markdown", "junit"])
@pytest.mark.parametrize(
    ("release", "run", "failure"),
    [("db7a1af", "runs/finished", "test_abort"), ("1fbce8b", "results/sharded", "test_strict")],
)
def test_a_run_opens_in_every_other_format(command, run, failure, format):
    assert failure in command("report", run, "--format", format, exit=1)


@pytest.mark.parametrize("name", released_output("commands")["commands"])
def test_a_command_keeps_its_arguments_and_options(name):
    released = released_output("commands")["commands"][name]
    parameters = typer.main.get_command(app).commands[name].params
    arguments = [each.nargs for each in parameters if each.param_type_name == "argument"]
    options = {
        spelling if each.is_flag else f"{spelling} VALUE"
        for each in parameters
        if each.param_type_name == "option"
        for spelling in each.opts
    }
    assert arguments[: len(released["arguments"])] == released["arguments"]
    assert set(released["options"]) - options == set()


def test_every_nox_session_can_still_be_added(monkeypatch):
    added = []
    monkeypatch.setattr(benchgrid.nox.nox, "session", lambda name, **_: lambda _: added.append(name))
    benchgrid.nox.add_sessions(*released_output("commands")["sessions"])
    assert added == released_output("commands")["sessions"]
