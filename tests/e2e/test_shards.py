"""Shards and coverage, in real cells."""

import json
import shutil
import subprocess
import sys

import pytest
from support.marks import slow_in_docker
from support.project import Project

RUNNERS = "runners: {any: {labels: [linux]}}"
LIBRARY = """
    def first(x):
        if x:
            return 1
        return 0
    def second():
        return 2
    def never():
        return 3
"""


@pytest.fixture
def covered(project):
    """A project whose two files of tests each cover a part of it: together 9 of 10 statements and branches."""
    project.write("lib.py", LIBRARY)
    project.tests("import lib\ndef test_true(): lib.first(True)", "test_a.py")
    project.tests("import lib\ndef test_false(): lib.first(False); lib.second()", "test_b.py")
    return project


def with_threshold(project, percent, more=""):
    args = f"--cov=lib --cov-branch --cov-fail-under={percent}"
    project.matrix(f"pip: pytest-cov\n{more}", f"{{unit: {{path: tests, shards: 2, args: {args}}}}}")


def combined_total(checkout, folder):
    coverage = [sys.executable, "-m", "coverage"]
    subprocess.run([*coverage, "combine", "-q", folder], cwd=checkout, check=True)
    report = json.loads(subprocess.check_output([*coverage, "json", "-o", "-"], cwd=checkout))
    assert list(report["files"]) == ["lib.py"]
    return report["totals"]["percent_covered"]


def test_shards_give_the_outcomes_of_one_process(project):
    project.tests(
        "@pytest.mark.parametrize('n', range(9))\ndef test_long(n): n == 4 and os.abort()", "test_long.py"
    )
    project.tests("def test_a(): assert 0\ndef test_b(): pass", "test_short.py")
    project.tests("import absent", "test_broken.py")
    project.tests("pytest.skip('no card', allow_module_level=True)", "test_skipped.py")
    whole = project.run(exit=1)
    project.matrix("", "{unit: {path: tests, shards: 3}}")
    split = project.run(exit=1)
    assert split.outcomes() == whole.outcomes()
    assert {result["runs"] for test in split.json["tests"] for result in test["results"].values()} == {1}
    assert len(list(split.folder.glob("cells/default/shard-*/events.jsonl"))) == 3


def test_shards_that_collect_different_tests_are_an_error(project):
    project.tests("@pytest.mark.parametrize('n', [os.urandom(4).hex() for _ in 'ab'])\ndef test_a(n): pass")
    project.matrix("", "{unit: {path: tests, shards: 2}}")
    assert "its shards collected different tests" in project.run(exit=3).cell["reason"]


@slow_in_docker
def test_a_threshold_is_judged_on_all_shards_and_their_data_combines(covered, engine):
    with_threshold(covered, 90)
    report = covered.run(engine=engine, exit=0)
    assert "The shards together cover 90.00%, and 90% is required." in report.text
    assert combined_total(covered.folder, report.folder / "coverage") == 90


def test_a_plan_runs_shards_in_other_checkouts_and_misses_a_lost_one(covered, tmp_path):
    with_threshold(covered, 91, RUNNERS)
    covered.benchgrid("lock", exit=0)
    plan, runs = tmp_path / "plan", tmp_path / "runs"
    jobs = json.loads(covered.benchgrid("plan", "--json", "--out", plan, exit=0).stdout)["jobs"]
    assert [job["shards"] for job in jobs] == [{"default": [1]}, {"default": [2]}]
    for name in (job["name"] for job in jobs):
        lacking = covered.report(plan, *runs.glob("*"))
        assert (lacking.exit, lacking.cell["status"]) == (3, "missing")
        machine = Project(shutil.copytree(covered.folder, tmp_path / name), covered.env)
        words = ["--engine", "local", "--strict", "--plan", plan, "--job", name, "--out", runs / name]
        machine.benchgrid("run", *words, exit=0)
        shutil.rmtree(machine.folder)
    assert "it lacks shard 2 of 2" in lacking.cell["reason"]

    merged = covered.report(plan, runs, "--coverage", tmp_path / "data")
    assert merged.outcomes() == {"test_true": "passed", "test_false": "passed", "(session)": "error"}
    assert "cover 90.00%, and 91% is required" in merged.result("(session)")["message"]
    assert combined_total(covered.folder, tmp_path / "data") == 90


def test_coverage_of_cells_and_of_a_command_combines(covered):
    covered.write("run.py", "import lib, os; lib.first(os.environ['X']); lib.second()")
    suites = "{own: {command: coverage run --branch --source=lib run.py, artifacts: .coverage}}"
    covered.matrix("pip: pytest-cov\naxes: {x: {a: {env: {X: 1}}, b: {env: {X: }}}}", suites)
    run = covered.run(exit=0).folder
    assert combined_total(covered.folder, run / "coverage") == 90
    assert combined_total(covered.folder, run / "cells/a/artifacts/own/.coverage") == 70
