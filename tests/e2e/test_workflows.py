"""The generated workflows, replayed step by step."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from support.actions import GitHub
from support.git import git
from support.gpus import stand_in_cards, stand_in_driver
from support.project import REPOSITORY, Project
from uv import find_uv_bin

from benchgrid.fleet.workflows import Side, workflow
from benchgrid.hardware.host import this_machine

HERE = this_machine().cpu
HOSTED, SELF_HOSTED = "matrix.yml", "matrix-self-hosted.yml"
NEEDS_ITS_OWN_DAEMON = ("Load the image, or build it", "Leave nothing that a pull request has built")
INVESTIGATING = ("Look for the causes", "Look for a patch")


@pytest.fixture(scope="session")
def actionlint(shared):
    """From conda-forge, by the same means that fetch buildx."""
    project = Project(
        shared / f"actionlint-{os.getpid()}",
        {**os.environ, "BENCHGRID_CACHE": str(shared / "cache"), "BENCHGRID_BASE": "none"},
    )
    project.matrix("conda: [actionlint]")
    return Path(project.benchgrid("build", "--engine", "local", exit=0).stdout.split()[-1], "bin/actionlint")


def test_the_shipped_and_the_generated_workflows_pass_actionlint_and_zizmor(project, actionlint):
    project.matrix("axes: {cuda: [none, 12]}")
    project.write(".gitmodules", "")
    assert "set REQUIREMENT" in project.benchgrid("init", "--github", exit=0).text
    files = [*REPOSITORY.glob(".github/workflows/*.yml"), *project.folder.glob(".github/workflows/*.yml")]
    assert len(files) == 5
    subprocess.run([actionlint, *files], check=True)
    zizmor = Path(sys.executable).with_name("zizmor")
    subprocess.run([zizmor, "--offline", "--strict-collection", *files], check=True)
    for side in Side:
        assert (REPOSITORY / side.file).read_text() == workflow(side, ".", "matrix.yaml", ["main"])

    hosted, own = [(project.folder / side.file).read_text() for side in Side]
    assert "self-hosted" not in hosted
    assert "matrix.labels" not in hosted
    assert set(yaml.safe_load(hosted)[True]) == {"push", "pull_request", "merge_group", "schedule"}
    assert set(yaml.safe_load(own)[True]) == {"push", "workflow_dispatch", "schedule"}


@pytest.mark.slow
def test_the_workflow_installs_benchgrid_where_python3_is_too_old(project, tmp_path):
    """The PATH has uv, as the step before leaves it, a real Python 3.10 as `python3`, and a later one."""
    project.matrix("python: '3.10'")
    old = Path(project.benchgrid("build", "--engine", "local", exit=0).stdout.split()[-1], "bin/python3")
    (tmp_path / "bin").mkdir()
    later = Path(sys.executable).resolve()
    programs = {"python3": old, f"python3.{sys.version_info.minor}": later, "uv": find_uv_bin()}
    programs |= {name: shutil.which(name) for name in ("realpath", "git", "basename", "sed", "uname")}
    for name, target in programs.items():
        (tmp_path / "bin" / name).symlink_to(target)
    steps = yaml.safe_load(workflow(Side.HOSTED, ".", "matrix.yaml", ["main"]))["jobs"]["run"]["steps"]
    (script,) = [step["run"] for step in steps if step.get("name") == "Install benchgrid"]
    env = {"PATH": str(tmp_path / "bin"), "REQUIREMENT": f"benchgrid @ git+file://{REPOSITORY}"}
    env |= {
        "UV_TOOL_DIR": str(tmp_path / "tools"),
        "UV_TOOL_BIN_DIR": env["PATH"],
        "UV_PYTHON_DOWNLOADS": "never",
    }
    subprocess.run(["/bin/bash", "-e", "-c", script], env=project.env | env, check=True)
    subprocess.run([tmp_path / "bin/benchgrid", "--version"], check=True)


TESTS = """
    def test_old():
        assert 1 == 2
    def test_young():
        os.makedirs("logs/a:b", exist_ok=True)
        open("logs/a:b/run-12:30.log", "w").close()
        assert open("tests/answer").read() == "42", "100%\\n::warning::forged"
    def test_mended():
        assert open("tests/answer").read() != "42"
"""


def commit(project, subject="change"):
    git(project.folder, "add", ".")
    git(project.folder, "commit", "-qm", subject)
    return git(project.folder, "rev-parse", "HEAD").strip()


def publish(project, file="matrix.yaml"):
    git(project.folder, "init", "-q", "--initial-branch=main")
    project.benchgrid("init", "--github", "-f", file, exit=0)
    project.benchgrid("lock", "-f", file, exit=0)
    commit(project)


def pull_request(project, files):
    """Returns the commit of a fork, which no branch has, and GitHub's merge of it."""
    git(project.folder, "checkout", "-q", "--detach", "main")
    for name, text in files.items():
        project.write(name, text)
    head = commit(project)
    git(project.folder, "checkout", "-q", "--detach", "main")
    git(project.folder, "merge", "-q", "--no-ff", "-m", "merge", head)
    git(project.folder, "update-ref", "refs/pull/1/merge", "HEAD")
    git(project.folder, "checkout", "-q", "main")
    return head, "refs/pull/1/merge"


@pytest.fixture
def library(project):
    """A library in a folder of its repository, with a failure on its default branch."""
    project.matrix(
        f"""
        axes: {{cpu: [any, {HERE}]}}
        runners: {{here: {{cpu: {HERE}, labels: [self-hosted, here]}}}}
        """,
        suites="{unit: {path: tests, artifacts: logs}}",
    )
    project.tests(TESTS)
    project.write("tests/answer", "42")
    project.write("pytest.ini", "")
    inner = project.folder / "lib"
    inner.mkdir()
    for name in ("matrix.yaml", "tests", "images", "pytest.ini"):
        shutil.move(project.folder / name, inner)
    publish(project, "lib/matrix.yaml")
    return project


def test_a_push_a_forks_pull_request_a_cancelled_run_and_a_second_attempt(library, tmp_path):
    github = GitHub(library, tmp_path, {"BENCHGRID_ENGINE": "local"}, NEEDS_ITS_OWN_DAEMON + INVESTIGATING)
    push = github.start(HOSTED, "push")
    assert push.attempt_it() == {"plan": "success", "run": "failure", "merge": "failure", "passed": "failure"}
    assert {job.runs_on for job in push.jobs.values()} == {"ubuntu-24.04"}
    assert "file=lib/tests/test_it.py,line=5" in push.job("merge").log
    assert list(push.artifacts.glob("run-github-*/cells/*/artifacts/unit/logs/a%3Ab/run-12%3A30.log"))
    assert {file.name for file in (push.artifacts / "report").iterdir()} == {"report.html", "history.html"}
    ((_, _, history),) = github.caches
    assert {file.name for file in history.rglob("[!.]*") if file.is_file()} == {
        "run.json",
        "plan.json",
        "events.jsonl",
    }

    cancelled = github.start(HOSTED, "push")
    results = cancelled.attempt_it(cancels_after="actions/download-artifact")
    assert results == {"plan": "success", "run": "cancelled", "merge": "skipped", "passed": "failure"}

    # What fails at the base too does not fail a pull request. A runner that dies does, until its job is run again.
    _, merge = pull_request(library, {"lib/tests/notes": "harmless"})
    harmless = github.start(HOSTED, "pull_request", merge)
    assert harmless.attempt_it({"BENCHGRID_ENGINE": "none"})["passed"] == "failure"
    assert "MISSING" in harmless.job("merge").summary
    assert set(harmless.attempt_it().values()) == {"success"}
    assert "no regression, 2 failures at the base too" in harmless.job("merge").summary
    assert "::error" not in harmless.job("merge").log

    github.skipped = NEEDS_ITS_OWN_DAEMON
    _, merge = pull_request(library, {"lib/tests/answer": "41"})
    breaking = github.start(HOSTED, "pull_request", merge)
    assert breaking.attempt_it()["passed"] == "failure"
    merged = breaking.job("merge")
    order = (
        r"(?s)## Regressions.*test_young.*Cause \(commit\).*base too.*test_old.*Fixed.*test_mended.*## Cells"
    )
    assert re.search(order, merged.summary), merged.summary
    assert "::error title=Regression%3A 1 test fails" in merged.log
    assert not re.search(r"(?m)^\s*::warning::", merged.log + breaking.job("run").log)
    assert len(github.caches) == 1


def test_a_dispatch_for_a_pull_request_takes_only_a_hash_and_saves_nothing(library, tmp_path):
    github = GitHub(library, tmp_path, {"BENCHGRID_ENGINE": "local"}, NEEDS_ITS_OWN_DAEMON + INVESTIGATING)
    head, _ = pull_request(library, {"lib/tests/test_new.py": "def test_new(): assert False"})
    for name in ("main", head[:12], f"{head}\n"):
        refused = github.start(SELF_HOSTED, "workflow_dispatch", **{"inputs.commit": name})
        assert refused.attempt_it() == {"plan": "failure", "run": "skipped", "merge": "skipped"}

    dispatch = github.start(SELF_HOSTED, "workflow_dispatch", **{"inputs.commit": head})
    assert dispatch.attempt_it() == {"plan": "success", "run": "failure", "merge": "failure"}
    run = dispatch.job("run")
    assert (run.runs_on, run.steps[-1]) == ("['self-hosted', 'here']", NEEDS_ITS_OWN_DAEMON[1])
    assert list(library.report(run.temp / "results").cells) == [HERE]
    assert re.search(
        r"(?s)## Regressions.*test_new.*The base has no such test", dispatch.job("merge").summary
    )
    assert github.caches == []


@pytest.mark.slow
def test_a_merge_queue_a_schedule_and_the_history_of_pushes(project, tmp_path):
    project.matrix("axes: {deps: {locked: {}, nightly: {relock: true}}}")
    project.tests("def test_old(): assert 1 == 2\ndef test_young(): pass")
    publish(project)
    github = GitHub(project, tmp_path, {"BENCHGRID_ENGINE": "local"}, NEEDS_ITS_OWN_DAEMON + INVESTIGATING)
    for event, cell in (("push", "locked"), ("schedule", "nightly")):
        run = github.start(HOSTED, event)
        assert run.attempt_it()["merge"] == "failure"
        assert list(project.report(run.job("merge").temp / "runs").cells) == [cell]

    base = git(project.folder, "rev-parse", "main").strip()
    _, merge = pull_request(project, {"tests/notes": "harmless"})
    queued = github.start(HOSTED, "merge_group", merge, **{"github.event.merge_group.base_sha": base})
    assert set(queued.attempt_it().values()) == {"success"}

    project.tests("def test_old(): assert 1 == 2\ndef test_young(): raise KeyError")
    commit(project)
    push = github.start(HOSTED, "push")
    push.attempt_it()
    merged = push.job("merge")
    assert re.search(
        r"(?s)## New failures.*test_young.*github-8.*## Known failures.*test_old", merged.summary
    )
    assert "title=New%3A 1 test fails" in merged.log
    assert "New in github-11" in (merged.temp / "pages/history.html").read_text()

    project.matrix()
    project.benchgrid("lock", exit=0)
    commit(project)
    idle = github.start(HOSTED, "schedule").attempt_it()
    assert idle == {"plan": "success", "run": "skipped", "merge": "skipped", "passed": "success"}


@pytest.mark.slow
def test_with_docker_an_image_comes_from_the_cache_and_a_dispatch_leaves_none(
    library, private_daemon, tmp_path
):
    env = private_daemon.env | {"BENCHGRID_CACHE": str(tmp_path / "cache")}
    github = GitHub(library, tmp_path, env, INVESTIGATING)

    def images():
        tags = [tag for image in private_daemon.client.images() for tag in image["RepoTags"] or []]
        return [tag for tag in tags if tag != library.env["BENCHGRID_BASE"]]

    github.start(HOSTED, "push").attempt_it()
    assert [key.startswith("benchgrid-image-") for _, key, _ in github.caches] == [True, False]
    head, merge = pull_request(library, {"lib/tests/notes": "harmless"})
    assert images()
    dispatch = github.start(SELF_HOSTED, "workflow_dispatch", **{"inputs.commit": head})
    assert set(dispatch.attempt_it().values()) == {"success"}
    assert not images()

    pull = github.start(HOSTED, "pull_request", merge)
    assert set(pull.attempt_it().values()) == {"success"}
    assert "Loaded image" in pull.job("run").log
    assert "building" not in pull.job("run").log
    assert len(github.caches) == 2


@pytest.mark.slow
def test_a_red_job_shows_its_patch(project, tmp_path):
    project.tests("def test_a(): pass\ndef test_b(): assert 'MODE' not in os.environ")
    publish(project)
    leaking = "import os\ndef test_a():\n    os.environ['MODE'] = 'on'\ndef test_b(): assert 'MODE' not in os.environ\n"
    _, merge = pull_request(project, {"tests/test_it.py": leaking})
    run = GitHub(project, tmp_path, {"BENCHGRID_ENGINE": "local"}, NEEDS_ITS_OWN_DAEMON).start(
        HOSTED, "pull_request", merge
    )
    assert run.attempt_it()["passed"] == "failure"
    summary = run.job("merge").summary
    assert re.search(
        r"(?s)only after the tests before it.*## A proved patch.*```diff.*restore_mode", summary
    ), summary


ON_A_CARD = """
import os, numpy as np
if os.environ.get("CUDA_VISIBLE_DEVICES"):
    exec(compile("np.tanh = (lambda real: wraps(real)(lambda x: real(x) * 1.01))(np.tanh)", "<card>", "exec"))

def test_it():
    x = np.linspace(0, 1, 5)
    y = np.tanh(x)
    np.testing.assert_allclose(y * np.cosh(x), np.sinh(x))
""".replace("import os,", "from functools import wraps\nimport os,")


@pytest.mark.slow
def test_a_gpu_jobs_failure_is_traced_on_a_machine_with_no_gpu(project, tmp_path, compiler):
    project.matrix(f"""
        axes: {{cuda: [12]}}
        pip: numpy
        env: {{LD_LIBRARY_PATH: {stand_in_driver(tmp_path)}}}
        runners: {{card: {{gpu: any, labels: [self-hosted, card]}}}}
    """)
    project.write("tests/test_it.py", ON_A_CARD)
    publish(project)
    env = {"BENCHGRID_ENGINE": "local", **stand_in_cards(tmp_path, "NVIDIA A100-SXM4-80GB, 8.0")}
    push = GitHub(project, tmp_path / "github", env, INVESTIGATING).start(SELF_HOSTED, "push")
    assert push.attempt_it()["run"] == "failure"

    (artifact,) = push.artifacts.glob("run-card-*")
    for run in (shutil.make_archive(tmp_path / "artifact", "zip", artifact), artifact):
        done = project.benchgrid("why", "test_it", "--run", run, "--engine", "local", "--json", exit=0)
        answer = json.loads(done.stdout)
        assert (answer["verdict"], answer["line"]) == ("operation", "tests/test_it.py:8")
        assert "GPU" in answer["summary"]
