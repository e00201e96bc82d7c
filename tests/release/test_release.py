"""What the pinned release stored still opens, and what it offered is still there."""

import json

import pytest
import typer
from support.release import RELEASE, copy_project, keys_of, released_output, without_new_keys

import benchgrid.nox
from benchgrid.cli.app import app, invoke


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs a command in a copy of the pinned project, and returns what it printed."""
    monkeypatch.chdir(copy_project(tmp_path / "project"))
    monkeypatch.setenv("BENCHGRID_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("BENCHGRID_ENGINE", "local")

    def run(*words, exit):
        assert invoke(list(map(str, words))) == exit
        return capsys.readouterr().out

    return run


def test_the_lock_is_not_stale(command):
    assert "Up to date: 1 of 1 images" in command("lock", "--check", exit=0)


@pytest.mark.parametrize(
    ("name", "words", "exit"),
    [
        ("report-finished", "report runs/finished --format json", 1),
        ("report-interrupted", "report runs/interrupted --format json", 3),
        ("report-plan", "report runs/plan runs/job --format json", 1),
        ("compare", "compare runs/finished runs/interrupted --json", 0),
        ("list", "list --json", 0),
        ("plan", "plan --json", 0),
        ("explain", f"explain {RELEASE}/outputs/crash.txt --json", 0),
    ],
)
def test_a_command_gives_the_json_that_it_gave(command, name, words, exit):
    released, today = released_output(name), json.loads(command(*words.split(" "), exit=exit))
    assert keys_of(released) - keys_of(today) == set()
    if name != "explain":  # The wording of a hint may change.
        assert without_new_keys(today, released) == released


def test_a_run_with_repeats_keeps_its_keys_and_its_counts(command):
    def counts(report):
        results = [test["results"]["plain"] for test in report["tests"]]
        return [(result["outcome"], result["runs"], result["failures"]) for result in results]

    released = released_output("report-repeated")
    today = json.loads(command("report", "runs/repeated", "--format", "json", exit=1))
    assert keys_of(released) - keys_of(today) == set()
    assert counts(today) == counts(released)


@pytest.mark.parametrize("format", ["terminal", "html", "markdown", "junit"])
def test_a_run_opens_in_every_other_format(command, format):
    assert "test_abort" in command("report", "runs/finished", "--format", format, exit=1)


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
