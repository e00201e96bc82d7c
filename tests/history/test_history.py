"""`history`, and `compare` with no arguments."""

import json
import re

import pytest
from support.fakes import FILE, fails_if
from support.git import commit_all, git
from support.grids import AWKWARD, Cell, repeats, result
from support.histories import TEST

from benchgrid.cli import console
from benchgrid.errors import UsageError

OTHER = "t.py::test_b"


def test_the_json_has_each_run_and_each_tests_outcomes_in_step_with_them(stored):
    stored.run(result(TEST), result(OTHER, "skipped"), origin={"commit": "a" * 40})
    stored.run(request={"pytest_args": ["-k", "nothing"]})
    changed = {"cpu_model": "Xeon", "packages": {"numpy": "2.1"}}
    stored.run(result(TEST, "crashed"), origin={"commit": "b" * 40}, lock="other", facts=changed)
    assert stored.json() == {
        "runs": [
            {"id": "r0", "created": "2025-01-01T00:01:00+00:00", "commit": "a" * 40},
            {"id": "r1", "created": "2025-01-01T00:02:00+00:00", "commit": None},
            {"id": "r2", "created": "2025-01-01T00:03:00+00:00", "commit": "b" * 40},
        ],
        "tests": [
            {
                "suite": "unit",
                "id": TEST,
                "cells": {
                    "default": {
                        "state": "new",
                        "since": "r2",
                        "outcomes": ["passed", None, "crashed"],
                        "changed": {
                            "commit": {"old": "a" * 40, "new": "b" * 40},
                            "sources": True,
                            "packages": {"numpy": {"old": None, "new": "2.1"}},
                            "lock": True,
                            "machine": {"old": "EPYC", "new": "Xeon"},
                            "settings": False,
                        },
                        "creep": None,
                        "no_longer_run": False,
                        "allow_failure": False,
                    }
                },
            }
        ],
    }
    assert "Packages changed: numpy absent -> 2.1. The machine changed: EPYC -> Xeon." in stored.text(
        "history"
    )
    assert "Only ever skipped or not run" in stored.text("history", "test_b")


@pytest.mark.parametrize(
    ("fields", "state"),
    [
        ({}, "flaky"),
        ({"request": {"pytest_args": ["-k", "test_a"]}}, "flaky"),
        ({"request": {"shuffle": 1}}, "new"),
        ({"sources": "other"}, "new"),
        ({"lock": "other"}, "new"),
        ({"origin": {"settings": "other"}}, "new"),
        ({"facts": {"cpu_model": "Xeon"}}, "new"),
        ({"facts": {"driver": "580"}}, "new"),
        ({"request": {"pytest_args": ["-W", "error"]}}, "new"),
    ],
)
def test_a_test_is_flaky_only_if_nothing_else_explains_its_failure(stored, fields, state):
    stored.runs(".", sources="same")
    stored.runs("F", **{"sources": "same", **fields})
    assert stored.state() == (state, "r1")


def test_the_settings_of_the_machine_are_among_what_changed(stored):
    for letter, cpus, load in ((".", "2", "quiet"), ("F", "1", "quiet")):
        stored.runs(letter, sources="same", facts={"machine": {"cpus": cpus, "umask": "022", "load": load}})
    assert stored.state() == ("new", "r1")
    assert "The machine's settings changed: cpus 2 -> 1." in stored.text("history")
    assert "The machine changed: cpus 2 -> 1." in stored.text("compare", exit=1)
    (test,) = stored.json()["tests"]
    assert test["cells"]["default"]["changed"]["machine"] == {"old": "cpus=2", "new": "cpus=1"}


@pytest.mark.parametrize(
    ("others", "load", "ending"),
    [
        ([], "quiet", "the same sources, lock, settings and machine."),
        (["t.py::test_other"], "quiet", "But other tests ran, or in another order."),
        ([], "busy", "But the CPU was busy in only one of the two."),
    ],
)
def test_a_flake_is_on_the_same_machine_only_with_the_same_order_and_load(stored, others, load, ending):
    stored.runs(".", sources="same", facts={"machine": {"load": "quiet"}})
    before = [result(id, "passed") for id in others]
    stored.run(*before, result(TEST, "failed"), sources="same", facts={"machine": {"load": load}})
    assert ending in stored.text("history")


def test_repeats_within_a_run_show_a_flake(stored):
    stored.run(*repeats(TEST, 1, 5))
    assert "Flaky since r0" in stored.text("history")


@pytest.mark.parametrize(
    ("fields", "label"),
    [
        ({"stand_ins": ("no-gpu",)}, "default (stand-in: no-gpu)"),
        ({"request": {"overrides": {"seed": "7"}}}, "default (--with seed=7)"),
    ],
)
def test_a_stand_in_or_an_override_neither_fixes_a_failure_nor_makes_it_new(stored, fields, label):
    stored.runs("F", sources="same")
    stored.runs(".", sources="same", **fields)
    assert {name: cell["state"] for name, cell in stored.cells().items()} == {
        "default": "failing",
        label: "passing",
    }
    assert not any(cell["no_longer_run"] for cell in stored.cells().values())
    stored.runs("F", sources="same")
    assert (stored.state(), stored.cells()[label]["no_longer_run"]) == (("failing", "r0"), True)


@pytest.mark.parametrize(
    ("cell", "asked", "is_gone"),
    [
        (Cell({}, [result(OTHER)]), {}, True),
        (Cell({}, [result(TEST, "skipped")]), {}, True),
        (Cell({}, [result(OTHER)], suite="renamed"), {}, True),
        (Cell({"cuda": "12"}, [result(TEST)]), {}, True),
        (Cell({}, [result(OTHER)]), {"pytest_args": ["-k", "test_b"]}, False),
        (Cell({}, [result(OTHER)]), {"failed": True}, False),
        (Cell({}, [result(OTHER)], suite="second"), {"suites": ["second"]}, False),
        (Cell({"cuda": "12"}, [result(TEST)]), {"selectors": ["second"]}, False),
        (Cell({}, failure={"event": "error", "reason": "the build failed"}), {}, False),
        (Cell({}, failure={"event": "unavailable", "reason": "no GPU"}), {}, False),
    ],
)
def test_a_failure_stays_listed_until_a_run_that_would_have_had_it_does_not(stored, cell, asked, is_gone):
    stored.runs(".F")
    stored.add(cell, request=asked)
    assert (stored.state(), stored.cells()["default"]["no_longer_run"]) == (("new", "r1"), is_gone)
    assert (TEST not in stored.text("history")) == is_gone
    assert ("(no longer run)" in stored.text("history", TEST)) == is_gone


def test_a_file_that_cannot_be_imported_stands_for_its_tests(stored):
    stored.runs(".")
    stored.run(result("t.py", "error", message="No module named 'six'"))
    assert stored.state("t.py") == ("new", "r1")
    assert re.search(
        r"New in r1 \.E t.py \| No module named 'six'.*no longer run", stored.text("history", "test_a")
    )
    stored.runs("F")
    assert (stored.state("t.py"), stored.state()) == (("fixed", "r2"), ("new", "r2"))
    assert [test["id"] for test in stored.json("t.py")["tests"]] == ["t.py", TEST]


def test_only_a_whole_suite_clears_a_failure_of_the_session(stored):
    stored.run(result(TEST), result("(session)", "error"))
    stored.runs(".", request={"pytest_args": [TEST]})
    assert stored.state("(session)") == ("failing", "r0")
    stored.runs(".")
    assert stored.state("(session)") == ("fixed", "r2")


def test_allowed_failures_are_marked_and_follow_those_that_count(stored):
    for outcome in ("passed", "failed"):
        nightly = Cell({"lib": "nightly"}, [result(TEST, outcome)], allow_failure=True, sources=outcome)
        stored.add(nightly, Cell({"lib": "stable"}, [result(TEST, "failed")]))
    assert re.search(r"Failing since r0 .* New in r1 \(allowed\)", stored.text("history"))


def test_a_test_is_named_by_its_id_or_a_whole_part_or_else_any_part(stored):
    stored.run(result(TEST), result(f"{TEST}_long[1]"), result(f"{TEST}_long[2]"))
    counts = [len(stored.json(typed)["tests"]) for typed in (TEST, "test_a", "test_a_long", "est_a", "t.py")]
    assert counts == [1, 1, 2, 3, 3]
    with pytest.raises(
        UsageError, match=r"no stored run has a test 'tset_a'. The nearest are:\n  t.py::test_a"
    ):
        stored.json("tset_a")


def test_the_commits_that_came_in_are_named_as_text(stored):
    (stored.folder / "file").touch()
    commit_all(stored.folder)
    good = git(stored.folder, "rev-parse", "HEAD").strip()
    for subject in ("Tidy", "Break it \x1b[2J ##[error]"):
        git(stored.folder, "commit", "--allow-empty", "-qm", subject)
    bad = git(stored.folder, "rev-parse", "HEAD").strip()
    stored.runs(".", origin={"commit": good})
    stored.runs("F", origin={"commit": bad})
    text = stored.text("history").replace(" \\ ", " ")
    assert f'2 commits came in: {bad[:10]} "Break it \\x1b[2J ## [error]"' in text
    assert f"$ benchgrid bisect {TEST} --good {good[:10]} --bad {bad[:10]} --cell default" in text

    stored.runs(".", origin={"commit": "--output=written"})
    stored.runs("F", origin={"commit": bad})
    assert "The commit changed: --output=w" in stored.text("history")
    assert not list(stored.folder.glob("written*"))


def test_the_runs_of_a_project_show_a_flake_and_the_commit_of_a_new_failure(fake, stored, monkeypatch):
    monkeypatch.chdir(fake.folder)
    file = fake.folder / FILE
    fake.matrix("pass_env: [OUTAGE_TOKEN]")  # A credential's change is no change of conditions.
    fake.test(fails_if(lambda process: "OUTAGE_TOKEN" in process.env), "test_download")
    fake.test(fails_if(lambda process: file.read_text() == "LIMIT = 3"), "test_limit")
    commit_all(fake.folder)
    stored.benchgrid("run")
    monkeypatch.setenv("OUTAGE_TOKEN", "1")
    assert "Failures: 1 flaky." in stored.text("run", exit=1)
    monkeypatch.delenv("OUTAGE_TOKEN")
    file.write_text("LIMIT = 3")
    git(fake.folder, "commit", "-qam", "Raise the limit")
    report = stored.text("run", exit=1)
    assert re.search(r'New failures.*test_limit.*1 commit came in: \w+ "Raise the limit"', report)

    history = stored.json()
    assert [test["cells"]["default"]["state"] for test in history["tests"]] == ["flaky", "new"]
    assert history["runs"][-1]["commit"] == git(fake.folder, "rev-parse", "HEAD").strip()
    assert "1 newly failing, 1 fixed" in stored.text("compare", exit=1)
    assert git(fake.folder, "status", "--porcelain") == ""


def test_users_text_stays_text_and_fits_the_terminal(stored):
    for outcome in ("passed", "failed"):
        stored.run(
            result(f"t.py::a[{AWKWARD}]", outcome, message=AWKWARD), facts={"cpu_model": AWKWARD + outcome}
        )
    text = stored.benchgrid("history")
    assert not re.search(r"(?m)[\x00\x1b\r]|^\s*::|##\[", text)
    assert max(map(len, text.splitlines())) <= console.out.width
    assert stored.json()["tests"][0]["id"] == f"t.py::a[{AWKWARD}]"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("history", "there is no run in results. Run the matrix"),
        ("history --out history.json", "end its name in .html"),
        ("history --out .", "is a folder"),
        ("compare", "there is no run in results, and `compare` needs two"),
        ("compare results/r0", "name two runs"),
    ],
)
def test_bad_input_is_explained(stored, words, message):
    with pytest.raises(UsageError, match=message):
        stored.benchgrid(*words.split())
    assert not stored.results.exists()


def test_the_runs_of_another_matrix_are_pointed_out(stored):
    stored.add(Cell({}, [result(TEST)]), matrix="../../gpu.yaml")
    with pytest.raises(UsageError, match=r"It has runs of gpu\.yaml: name that matrix with -f"):
        stored.json()


def test_compare_takes_the_last_two_runs(stored):
    stored.runs("F")
    with pytest.raises(UsageError, match="only one run"):
        stored.benchgrid("compare")
    stored.runs(".F")
    (stored.results / "r0/run.json").touch()
    by_default = stored.benchgrid("compare", "--json", exit=1)
    assert stored.errors == "Comparing r1 with the later r2.\n"
    assert by_default == stored.benchgrid("compare", "results/r1", "results/r2", "--json", exit=1)
    assert json.loads(by_default)["cells"][0]["changes"][0]["kind"] == "newly failing"


def test_two_copies_of_openblas_are_compared_in_any_order(stored):
    def loading(*versions):
        return {"pools": [{"library": "openblas", "version": each, "threads": 1} for each in versions]}

    stored.run(result(TEST), facts=loading("0.3.27", "0.3.30"), sources="same")
    stored.run(result(TEST, "failed"), facts=loading("0.3.30", "0.3.27"), sources="same")
    assert stored.state() == ("flaky", "r1")
    assert "openblas" not in stored.text("compare", exit=1)
    stored.run(result(TEST, "failed"), facts=loading("0.3.31", "0.3.27"), sources="same")
    assert "0.3.27 and 0.3.30 -> 0.3.27 and 0.3.31" in stored.text("compare")


def test_a_failure_under_another_passed_value_is_new_and_not_flaky(stored):
    stored.run(result(TEST), origin={"passed": "BACKEND=0a0a0a LEVEL=1c1c1c"}, sources="same")
    stored.run(result(TEST, "failed"), origin={"passed": "BACKEND=0b0b0b LEVEL=1c1c1c"}, sources="same")
    assert (stored.state(), stored.cells()["default"]["changed"]["settings"]) == (("new", "r1"), True)
    assert "values of `pass_env` changed: BACKEND." in stored.text("history")
    assert "values of `pass_env` changed." in stored.text("compare", exit=1)
