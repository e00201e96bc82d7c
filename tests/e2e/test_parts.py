"""Parts add up to the whole: resumed attempts, shards and selections give what one plain run would."""

import signal
import subprocess
import sys

import pytest
from support.marks import slow_in_docker
from support.project import wait_until


def interrupt(project, engine, after, number=signal.SIGINT, env=()):
    """Starts a run, and stops it once a test has its result."""
    running = project.start("run", "--engine", engine, "--out", "results/one", env=env)
    wait_until(lambda: f'{after}","outcome"' in project.events("results/one"))
    running.send_signal(number)
    running.wait()


@pytest.mark.slow
def test_a_resume_starts_over_with_another_value_of_pass_env(project, engine):
    project.copy_suite("trust/resume-pass-env")
    interrupt(project, engine, "test_1", env={"BACKEND": "old"})
    report = project.run("--resume", engine=engine, env={"BACKEND": "new"}, exit=1)
    assert report.outcomes() == {"test_1": "failed", "test_2": "passed"}


@pytest.fixture
def covered(project):
    project.copy_suite("trust/coverage-resume")
    tests = project.folder / "tests/test_a.py"
    tests.write_text(tests.read_text().replace("sleep(15)", "sleep(3)"))
    return project


@slow_in_docker
@pytest.mark.parametrize("number", [signal.SIGINT, pytest.param(signal.SIGKILL, marks=pytest.mark.slow)])
def test_coverage_survives_a_resume(covered, engine, number):
    interrupt(covered, engine, "test_a", number)
    report = covered.run("--resume", engine=engine, exit=0)
    assert report.outcomes() == {"test_a": "passed", "test_b": "passed"}
    # Only a kill loses the data, and has the first test run again.
    assert covered.events("results/one").count('test_a","outcome"') == (1 if number == signal.SIGINT else 2)

    covered.write(".coveragerc", "[run]\ndata_file = build/cov.db\n")
    combine = report.stdout.partition("Coverage: ")[2].splitlines()[0]
    for command in (combine, "coverage report --fail-under=100"):
        subprocess.run(f"{sys.executable} -m {command}", shell=True, cwd=covered.folder, check=True)


def test_a_crash_leaves_a_threshold_that_it_could_have_met_not_judged(covered):
    tests = "import mylib\ndef test_a(): mylib.a()\ndef test_b(): mylib.b(); os.abort()\ndef test_c(): {}\n"
    covered.tests(tests.format("pass"), "test_a.py")
    report = covered.run(exit=1)
    assert report.outcomes() == {"test_a": "passed", "test_b": "crashed", "test_c": "passed"}
    assert "threshold of 100% was not judged" in report.text

    with (covered.folder / "matrix.yaml").open("a") as matrix:
        matrix.write("expect: [{test: test_b}]\n")
    assert "was not judged" in covered.run(exit=3).cell["reason"]
    covered.tests(tests.format("mylib.b()"), "test_a.py")
    assert "together cover 100.00%" in covered.run(exit=0).text


@slow_in_docker
def test_a_selection_takes_a_script_for_a_test_without_marks(project, engine):
    project.copy_suite("trust/marker-drops-scripts")
    outcomes = project.run("--", "-m", "not slow", engine=engine, exit=1).outcomes()
    assert outcomes == {"test_a": "passed", "examples/a.py": "failed"}
    assert "The suite examples is left out" in project.run("--", "-k", "test_a", engine=engine, exit=0).text
    report = project.run("--", "-k", "examples", engine=engine, exit=1)
    assert "no test of the suite unit was selected" in report.text


@pytest.mark.slow
def test_lf_runs_every_suite_once_the_failed_test_is_gone(project, engine):
    project.copy_suite("trust/lf-runs-nothing")
    project.matrix(suites="{unit: tests, other: {command: 'true'}}")
    project.run(engine=engine, exit=1)
    report = project.run("--", "--lf", engine=engine, exit=1)
    assert report.outcomes() == {"test_old": "failed"}
    assert "--lf left out the suite other" in report.text

    tests = project.folder / "tests/test_a.py"
    tests.write_text(tests.read_text().replace("test_old", "test_new"))
    outcomes = project.run("--", "--lf", engine=engine, exit=1).outcomes()
    assert outcomes == {"test_ok": "passed", "test_new": "failed", "other": "passed"}


@slow_in_docker
def test_shards_keep_a_class_together_and_a_failure_says_that_its_file_was_split(project, engine):
    project.copy_suite("trust/shards-split-class")
    project.run(engine=engine, exit=0)
    project.tests(
        "steps = []\ndef test_create(): steps.append(1)\ndef test_read(): assert steps", "test_a.py"
    )
    assert "Its file was split among shards" in project.run(engine=engine, exit=1).text
