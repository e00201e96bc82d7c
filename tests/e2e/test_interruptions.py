"""Stopping a run, in any way, loses no finished result and leaves nothing running."""

import os
import random
import signal
import subprocess
import uuid

import pytest
from support.guards import require, require_programs
from support.project import processes_with, wait_until


def containers_of(docker, process):
    containers = docker.containers(all=True, filters={"label": "org.benchgrid.owner"})
    return [c for c in containers if c["Labels"]["org.benchgrid.owner"].endswith(f" {process.pid}")]


@pytest.mark.parametrize(
    ("engine", "number"),
    [
        ("local", signal.SIGTERM),
        ("local", signal.SIGKILL),
        ("docker", signal.SIGINT),
        ("docker", signal.SIGKILL),
        # SIGTERM is turned into an interruption before any engine hears of it.
        pytest.param("local", signal.SIGINT, marks=pytest.mark.slow),
        pytest.param("docker", signal.SIGTERM, marks=pytest.mark.slow),
    ],
    indirect=["engine"],
    ids=lambda value: getattr(value, "name", value),
)
def test_a_signal_keeps_what_finished_and_leaves_nothing(project, engine, number, request):
    marker = uuid.uuid4().hex
    project.matrix("pass_env: [HURRY_TOKEN]")  # Only a credential may differ in the second attempt.
    project.tests(f"""
        def test_before():
            print(time.time())
        def test_during():
            if not os.environ.get("HURRY_TOKEN"):
                subprocess.run(["setsid", "sh", "-c", "trap '' INT TERM; sleep 999; : {marker}"])
        def test_after(): pass
    """)
    run = project.start("run", "--engine", engine, "--out", "out")
    wait_until(lambda: processes_with(marker) and '"result"' in project.events("out"))
    os.killpg(run.pid, number)
    output = run.communicate(timeout=10)[0]
    if number == signal.SIGKILL:
        with (project.folder / "out/cells/default/events.jsonl").open("a") as events:
            events.write('{"event":"result","id":"tests/te')
    else:
        assert run.returncode == 130
        assert "benchgrid run --resume --out out" in output
    patience = 10 if number == signal.SIGKILL else 0
    wait_until(lambda: not processes_with(marker), patience)
    if engine == "docker":
        wait_until(lambda: not containers_of(request.getfixturevalue("docker"), run), patience)

    stopped = project.report("out")
    assert stopped.outcomes() == {"test_before": "passed", "test_during": "not-run", "test_after": "not-run"}
    assert (stopped.exit, stopped.cell["status"]) == (3, "error")
    resumed = project.run("--resume", "--out", "out", engine=engine, env={"HURRY_TOKEN": "1"}, exit=0)
    assert set(resumed.outcomes().values()) == {"passed"}
    assert resumed.result("test_before") == stopped.result("test_before")


@pytest.mark.slow
def test_twenty_kills_at_random_moments_give_the_undisturbed_grid(project, engine):
    project.matrix("axes: {mode: {a: {}, b: {env: {BROKEN: 1}}}}")
    project.tests("os.abort()", "test_import.py")
    project.tests("""
        @pytest.mark.parametrize("n", range(60))
        def test_n(n):
            time.sleep(0.1)
            if n % 20 == 7:
                os.abort()
            assert n % 9 or not os.environ.get("BROKEN")
    """)

    def grid(report):
        results = {
            (t["id"], cell): (r["outcome"], r["runs"])
            for t in report.json["tests"]
            for cell, r in t["results"].items()
        }
        return report.statuses, results

    def wait_for_a_result(run, out):
        so_far = project.events(out, "a").count('"result"')
        wait_until(lambda: project.events(out, "a").count('"result"') > so_far or run.poll() is not None)

    undisturbed = project.run("--out", "calm", engine=engine, exit=1)
    seeded, kills, runs = random.Random(3), 0, 0
    while kills < 20:
        runs += 1
        while kills < 20:
            run = project.start("run", "--engine", engine, "--resume", "--out", f"out{runs}")
            # Every other kill is timed from a new result, so that some hit a test however slow the start is.
            if kills % 2:
                wait_for_a_result(run, f"out{runs}")
            try:
                run.wait(seeded.uniform(0, 1 if kills % 2 else 3))
                break
            except subprocess.TimeoutExpired:
                run.kill()
                run.wait()
                kills += 1
        assert grid(project.run("--resume", "--out", f"out{runs}", engine=engine, exit=1)) == grid(
            undisturbed
        )
    assert any(project.events(f"out{n + 1}", "a").count('"collected"') > 5 for n in range(runs)), (
        "no kill hit a test"
    )


def test_resume_reuses_results_only_while_the_image_is_the_same(project):
    project.tests("def test_clock():\n    print(time.time())")

    def clock():
        return project.run("--resume", "--out", "out", exit=0).result("test_clock")["output"]

    first = clock()
    assert clock() == first
    project.matrix("pip: [six]")
    assert clock() != first


def test_resume_keeps_the_engine_and_strictness(project):
    project.matrix("axes: {cpu: [amd, intel]}")
    project.tests("def test_clock():\n    print(time.time())")
    project.benchgrid("lock", exit=0)
    first = project.run("--strict", exit=3)
    project.benchgrid("run", "--resume", env={"BENCHGRID_ENGINE": "current"}, exit=3)
    assert project.report().json["tests"] == first.json["tests"]


def test_a_folder_that_a_run_is_writing_is_refused(project):
    project.tests("def test_wait():\n    time.sleep(100)")
    run = project.start("run", "--engine", "local", "--out", "out")
    wait_until(lambda: "collected" in project.events("out"))
    refused = project.benchgrid("run", "--engine", "local", "--out", "out", "--resume", exit=2)
    assert "another run is writing" in refused.text
    assert run.poll() is None


def test_a_build_that_is_killed_is_never_trusted(project, tmp_path):
    cache = tmp_path / "cache"
    project.env["BENCHGRID_CACHE"] = str(cache)
    project.tests("def test_one(): pass")
    run = project.start("run", "--engine", "local")
    wait_until(lambda: list(cache.glob("envs/*/bin")))
    run.kill()
    wait_until(lambda: not processes_with(str(cache)), 5)
    report = project.run(exit=0)
    assert "building" in report.text
    assert report.outcomes() == {"test_one": "passed"}


@pytest.fixture
def small_disk(tmp_path):
    require_programs("mount", "umount")

    def mount(size):
        done = subprocess.run(
            ["mount", "-t", "tmpfs", "-o", f"size={size}", "tmpfs", disk], capture_output=True
        )
        require(not done.returncode, "needs the right to mount a small disk")
        return disk

    disk = tmp_path / "disk"
    disk.mkdir()
    yield mount
    subprocess.run(["umount", "--lazy", disk], capture_output=True)


def test_a_full_cache_is_an_error_of_the_cell(project, small_disk):
    project.tests("def test_one(): pass")
    disk = small_disk("20m")
    report = project.run(env={"BENCHGRID_CACHE": str(disk)}, exit=3)
    assert "the disk is full" in report.cell["reason"]
    assert not list(disk.glob("envs/*"))


def test_a_full_disk_under_the_results_is_never_a_pass(project, small_disk):
    project.tests("@pytest.mark.parametrize('n', range(200))\ndef test_n(n):\n    print('x' * 4000)")
    out = small_disk("128k") / "out"
    assert "No space left" in project.benchgrid("run", "--engine", "local", "--out", out, exit=3).text
    report = project.report(out)
    assert report.cell["status"] == "error"
    assert set(report.outcomes().values()) == {"passed", "not-run"}
