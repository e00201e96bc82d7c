"""What depends on knowing exactly what was run, in real cells and through the commands alone."""

import json
import os
import shlex
import subprocess

import pytest


@pytest.fixture
def project(project):
    project.env["BENCHGRID_ENGINE"] = "local"
    return project


def why(project, test, exit=0, env=()):
    return json.loads(project.benchgrid("why", test, "--json", exit=exit, env=env).stdout)


@pytest.mark.slow
def test_why_finds_an_order_that_only_some_shuffled_repeats_had(project):
    # The victim comes first in the first of these orders.
    project.tests("""
        def test_a_polluter():
            sys.polluted = True
        def test_b_victim():
            assert not hasattr(sys, "polluted")
        def test_c(): pass
    """)
    report = project.run("--repeat", "8", "--fresh", "--shuffle", "3", exit=1)
    assert report.result("test_b_victim")["outcome"] == "flaky"
    answer = why(project, "test_b_victim")
    assert (answer["verdict"], answer["cause"]) == (
        "order",
        {"tests": ["tests/test_it.py::test_a_polluter"], "state": []},
    )
    project.benchgrid(*shlex.split(answer["command"])[1:], exit=1)


@pytest.mark.slow
def test_why_names_the_variable_of_one_of_two_suites(project):
    project.matrix(suites="{plain: tests, fast: {path: tests, env: {FAST: 1, PYTHONHASHSEED: 1}}}")
    project.tests("def test_it():\n    assert 'FAST' not in os.environ")
    project.run(exit=1)
    answer = why(project, "test_it")
    assert answer["cause"] == {"changes": [{"name": "FAST", "passing": None, "failing": "1"}]}
    assert not any("hash seed" in line for line in answer["ruled_out"])
    project.benchgrid(*shlex.split(answer["command"])[1:], exit=1)


@pytest.mark.slow
def test_why_makes_new_trials_after_a_passed_variable_has_changed(project):
    project.matrix("pass_env: [MODE]")
    project.tests("""
        def test_it():
            assert os.environ["MODE"] == "threaded" and os.environ["OMP_NUM_THREADS"] == "2"
    """)
    project.run(env={"MODE": "broken"}, exit=1)
    assert why(project, "test_it", env={"MODE": "broken"})["verdict"] == "always"
    assert why(project, "test_it", env={"MODE": "threaded"})["verdict"] == "setting"


def test_the_reproducer_of_a_test_that_spoils_its_second_run_fails(project):
    project.tests("""
        def test_it():
            assert not hasattr(sys, "spoilt"), "spoilt"
            sys.spoilt = True
    """)
    project.run("--repeat", "3", exit=1)
    assert "did not fail" not in project.benchgrid("repro", "test_it", exit=0).text
    # Another test builds a reproducer's image. Here its script runs in the same packages without one.
    folder, environment = project.folder / "repro", project.benchgrid("build", exit=0).stdout.split()[-1]
    (folder / "run.sh").write_text((folder / "run.sh").read_text().replace("/work/", f"{folder}/"))
    env = {"PATH": f"{environment}/bin:{os.defpath}"}
    shown = subprocess.run(["sh", folder / "run.sh"], env=env, capture_output=True, text=True)
    assert (shown.returncode, "AssertionError: spoilt" in shown.stdout) == (1, True), shown.stdout


def test_every_repeat_of_a_benchmark_counts(project):
    project.matrix("pip: [pytest-benchmark]")
    project.tests("""
        pauses = [0.01, 0.1, 0.3]
        def test_benchmark(benchmark):
            benchmark.pedantic(time.sleep, [pauses.pop()], rounds=2)
    """)
    result = project.run("--repeat", "3", exit=0).result("test_benchmark")
    assert result["benchmark"]["rounds"] == 6
    assert result["benchmark"]["min"] < 0.1 <= result["benchmark"]["median"] < 0.3
    assert [repeat["rounds"] for repeat in result["benchmark_repeats"]] == [2, 2, 2]


@pytest.mark.slow
def test_a_cell_that_two_jobs_share_is_not_green_when_one_is_lost(project):
    project.matrix("runners: {any: {labels: [self-hosted]}}", suites="{one: tests, two: tests}")
    project.tests("def test_it(): pass")
    project.benchgrid("plan", "--out", "plan", exit=0)
    jobs = [{"name": name, "runner": "any", "cells": ["default"]} for name in ("one", "two")]
    project.write("plan/plan.json", json.dumps({"jobs": jobs, "unprovided": {}}))
    project.run("--plan", "plan", "--job", "one", "--suite", "one", "--out", "runs/one", exit=0)
    merged = project.report("plan", "runs")
    assert (merged.exit, merged.cell["status"], merged.outcomes()) == (3, "missing", {"test_it": "passed"})
