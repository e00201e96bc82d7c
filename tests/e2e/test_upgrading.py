"""Work that the pinned releases began is taken up, in real environments."""

import json
import subprocess
import sys

import pytest
from support.project import Project
from support.release import copy_project, keys_of

from benchgrid.hardware.host import this_machine

pytestmark = pytest.mark.skipif(this_machine().platform != "linux-64", reason="the lock is for x86-64")

# A cell starts over on another CPU, so benchgrid is told that this one has the recorded name.
ON_THE_RECORDED_CPU = """
import dataclasses
from benchgrid.hardware import host
recorded = dataclasses.replace(host.this_machine(), model="AMD EPYC")
host.this_machine = lambda: recorded
from benchgrid.cli import main
main()
"""


@pytest.fixture
def released(tmp_path, machine_env):
    return Project(copy_project(tmp_path / "project"), {**machine_env, "BENCHGRID_ENGINE": "local"})


@pytest.fixture
def sharded(tmp_path, machine_env):
    folder = copy_project(tmp_path / "project", "1fbce8b")
    return Project(folder, {**machine_env, "BENCHGRID_ENGINE": "local"})


def on_the_recorded_cpu(project, *words, exit):
    command = [sys.executable, "-c", ON_THE_RECORDED_CPU, *words]
    done = subprocess.run(command, cwd=project.folder, env=project.env, capture_output=True, text=True)
    assert done.returncode == exit, done.stdout + done.stderr


def test_an_interrupted_run_with_an_older_fingerprint_starts_over_and_counts_nothing_twice(released):
    before = released.report("runs/interrupted")
    on_the_recorded_cpu(released, "run", "--resume", "--locked", "--out", "runs/interrupted", exit=1)
    after, finished = released.report("runs/interrupted"), released.report("runs/finished")
    for cell in ("plain", "strict"):
        assert after.outcomes(cell) == finished.outcomes(cell)
        assert after.result("test_clock", cell)["output"] != before.result("test_clock", cell)["output"]
        assert after.result("test_clock", cell)["runs"] == finished.result("test_clock", cell)["runs"]


@pytest.mark.slow
def test_its_folder_of_images_runs_in_docker_as_it_is(released, docker):
    def files():
        return {path: path.read_bytes() for path in released.folder.glob("images/**/*") if path.is_file()}

    before = files()
    report = released.run("plain", "--out", "runs/new", "--", "-k", "test_clock", engine="docker", exit=0)
    assert report.cell["engine"] == "docker"
    assert report.outcomes() == {"test_clock": "passed"}
    assert files() == before


@pytest.mark.parametrize("verdict", ["order", pytest.param("setting", marks=pytest.mark.slow)])
def test_why_gives_the_stored_answer_again_and_keeps_the_stored_experiments(released, verdict):
    experiments = released.folder / "runs/finished/experiments"
    stored = (experiments / "events.jsonl").read_text()
    answers = [json.loads(file.read_text()) for file in sorted(experiments.glob("why-*.json"))]
    assert len(answers) == 2
    (answer,) = [answer for answer in answers if answer["verdict"] == verdict]
    words = ["why", answer["test"], "--cell", answer["cell"], "--run", "runs/finished", "--json"]
    today = json.loads(released.benchgrid(*words, exit=0).stdout)
    assert keys_of(answer) - keys_of(today) == set()
    with_engine = answer["command"].replace(" -- ", " --engine local -- ")  # The stored one names none.
    assert (today["verdict"], today["command"]) == (answer["verdict"], with_engine)
    assert {key: today["cause"][key] for key in answer["cause"]} == answer["cause"]
    assert (experiments / "events.jsonl").read_text().startswith(stored)


def test_repro_starts_from_the_stored_answer(released):
    released.benchgrid("repro", "test_victim", "--cell", "plain", "--run", "runs/finished", exit=0)
    summary = (released.folder / "repro/README.md").read_text()
    assert "test_polluter" in summary
    assert "test_clock" not in summary


def test_an_interrupted_shard_is_finished_and_the_other_is_kept(sharded):
    finished_shard = sharded.folder / "runs/interrupted/cells/plain/shard-1/events.jsonl"
    stored = finished_shard.read_text()
    on_the_recorded_cpu(sharded, "run", "--resume", "--locked", "--out", "runs/interrupted", exit=0)
    resumed, whole = sharded.report("runs/interrupted"), sharded.report("results/sharded")
    assert resumed.outcomes("plain") == whole.outcomes("plain")
    assert finished_shard.read_text() == stored


def test_a_job_of_the_stored_plan_merges_with_the_stored_job(sharded):
    job = ["--plan", "runs/plan", "--job", "any-default-shard2", "--out", "runs/today"]
    on_the_recorded_cpu(sharded, "run", "--strict", *job, exit=0)
    merged, whole = sharded.report("runs/plan", "runs/job1", "runs/today"), sharded.report("results/sharded")
    assert merged.statuses == whole.statuses
    for cell in ("plain", "strict"):
        assert merged.outcomes(cell) == whole.outcomes(cell)


def test_repro_holds_the_variable_that_the_stored_answer_names(sharded):
    sharded.benchgrid("repro", "test_strict", "--cell", "strict", "--run", "results/sharded", exit=0)
    script = (sharded.folder / "repro/run.sh").read_text()
    assert "STRICT=1" in script
    assert "test_strict" in script


def test_repro_holds_the_order_that_the_stored_answer_names(sharded):
    sharded.benchgrid("repro", "test_victim", "--cell", "plain", "--run", "results/sharded", exit=0)
    summary = (sharded.folder / "repro/README.md").read_text()
    assert "test_polluter" in summary
    assert "test_bystander" not in summary  # Without the answer, every earlier test would be run.
