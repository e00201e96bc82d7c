"""A matrix on several machines: the workflow's own commands, and a registry."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from support import daemons, slurm
from support.gpus import stand_in_cards, stand_in_driver, stand_in_nvidia_smi
from support.guards import require_programs
from support.project import REPOSITORY, Project, wait_until
from uv import find_uv_bin

from benchgrid.fleet.github import workflow
from benchgrid.hardware.host import this_machine

HERE = this_machine().cpu
ELSEWHERE = "intel" if HERE == "amd" else "amd"


def grid(report):
    results = {
        (test["id"], cell): result["outcome"]
        for test in report.json["tests"]
        for cell, result in test["results"].items()
    }
    return report.statuses, results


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
    project.write("tests/test_it.py", "def test_one(): pass")
    assert "set REQUIREMENT" in project.benchgrid("init", "--github", exit=0).text
    files = [*REPOSITORY.glob(".github/workflows/*.yml"), project.folder / ".github/workflows/matrix.yml"]
    assert len(files) == 3
    subprocess.run([actionlint, *files], check=True)
    for file in files:
        subprocess.run(
            [Path(sys.executable).with_name("zizmor"), "--offline", "--strict-collection", file], check=True
        )
    assert (REPOSITORY / ".github/workflows/matrix.yml").read_text() == workflow(".", "matrix.yaml")
    generated = yaml.safe_load(files[-1].read_text())
    assert set(generated[True]) == {"push", "workflow_dispatch"}  # YAML reads `on` as True.
    assert not any(
        "${{" in step.get("run", "") for job in generated["jobs"].values() for step in job["steps"]
    )
    assert (
        json.loads(project.benchgrid("plan", "--json", exit=0).stdout)["jobs"][0]["labels"][0]
        == "self-hosted"
    )


def test_the_self_hosted_job_installs_benchgrid_where_python3_is_too_old(project, tmp_path):
    """The PATH has uv, as the step before leaves it, a real Python 3.10 as `python3`, and a later one."""
    project.matrix("python: '3.10'")
    old = Path(project.benchgrid("build", "--engine", "local", exit=0).stdout.split()[-1], "bin/python3")
    (tmp_path / "bin").mkdir()
    later = Path(sys.executable).resolve()
    programs = {"python3": old, f"python3.{sys.version_info.minor}": later, "uv": find_uv_bin()}
    for name, target in (programs | {"realpath": shutil.which("realpath")}).items():
        (tmp_path / "bin" / name).symlink_to(target)
    steps = yaml.safe_load(workflow(".", "matrix.yaml"))["jobs"]["run"]["steps"]
    (script,) = [step["run"] for step in steps if step.get("name") == "Install benchgrid"]
    # The tests of installing cover benchgrid's own requirements. This one too needs Python 3.11.
    env = {"PATH": str(tmp_path / "bin"), "RUNNER_TEMP": str(tmp_path), "REQUIREMENT": "networkx==3.5"}
    env["UV_PYTHON_DOWNLOADS"] = "never"
    subprocess.run(["/bin/bash", "-e", "-c", script], env=project.env | env, check=True)
    subprocess.run([tmp_path / "benchgrid/bin/python", "-c", "import networkx, tomllib"], check=True)


class Actions:
    """Plays GitHub's part: each job gets a new checkout, and jobs share only artifacts and caches."""

    def __init__(self, project, folder):
        self.project, self.folder, self.artifacts = project, folder, folder / "artifacts"
        self.workflow = yaml.safe_load((project.folder / ".github/workflows/matrix.yml").read_text())
        self.started, self.run_id, self.caches = 0, 7, []

    def next_workflow(self):
        """Starts another run of the workflow, which has only the caches of the earlier ones."""
        self.run_id += 1
        shutil.rmtree(self.artifacts)

    def job(self, name, attempt=1, job="", record="", **env):
        self.started += 1
        machine = self.folder / f"machine{self.started}"
        checkout, temporary = machine / "checkout", machine / "temp"
        context = {
            "runner.temp": str(temporary),
            "matrix.job": job,
            "matrix.record": record,
            "github.run_id": str(self.run_id),
            "github.run_attempt": str(attempt),
            "vars.BENCHGRID_REGISTRY": "",
        }

        def expand(text):
            return re.sub(r"\$\{\{ (.*?) \}\}", lambda match: context[match[1]], str(text))

        env |= {
            "RUNNER_TEMP": str(temporary),
            "GITHUB_RUN_ID": str(self.run_id),
            "GITHUB_RUN_ATTEMPT": str(attempt),
            "BENCHGRID_ENGINE": "local",
        }
        env |= {"GITHUB_OUTPUT": str(machine / "output"), "GITHUB_STEP_SUMMARY": str(machine / "summary")}
        status, log = 0, ""
        for step in self.workflow["jobs"][name]["steps"]:
            given = {key: expand(value) for key, value in step.get("with", {}).items()}
            if status and step.get("if") != "always()":
                continue
            if "checkout" in step.get("uses", ""):
                shutil.copytree(self.project.folder, checkout, ignore=shutil.ignore_patterns("results"))
            elif "upload" in step.get("uses", "") and given["name"] != "report":
                shutil.copytree(
                    given["path"], self.artifacts / given["name"], ignore=shutil.ignore_patterns(".*")
                )
            elif "download" in step.get("uses", ""):
                for artifact in self.artifacts.glob(given.get("name") or given["pattern"]):
                    shutil.copytree(
                        artifact, Path(given["path"], artifact.name if "pattern" in given else "")
                    )
            elif "cache/restore" in step.get("uses", ""):
                for cache in [each for each in self.caches if each.name.startswith(given["restore-keys"])][
                    -1:
                ]:
                    shutil.copytree(cache, given["path"])
            elif "cache/save" in step.get("uses", ""):
                if not (cache := self.folder / given["key"]).exists():
                    self.caches.append(shutil.copytree(given["path"], cache))
            elif step.get("name") == "Install benchgrid":
                temporary.mkdir()
                (temporary / "benchgrid").symlink_to(sys.prefix)  # The tests of installing cover this step.
            elif "run" in step:
                own = {
                    key: expand(value)
                    for key, value in {**self.workflow["env"], **step.get("env", {})}.items()
                }
                done = subprocess.run(
                    ["bash", "-e", "-c", step["run"]],
                    cwd=checkout,
                    env=self.project.env | own | env,
                    capture_output=True,
                    text=True,
                )
                status, log = done.returncode, log + done.stdout + done.stderr
                assert not (status and step.get("continue-on-error")), log
        return status, log, machine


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
    project.benchgrid("init", "--github", exit=0)
    project.benchgrid("lock", exit=0)
    actions = Actions(project, tmp_path)
    _, _, machine = actions.job("plan")
    (job,) = json.loads((machine / "output").read_text().partition("=")[2])["include"]
    cards = stand_in_cards(tmp_path, "NVIDIA A100-SXM4-80GB, 8.0")
    status, log, _ = actions.job("run", job=job["job"], record=job["record"], **cards)
    assert status == 1, log

    artifact = actions.artifacts / f"run-{job['job']}-1"
    for run in (shutil.make_archive(tmp_path / "artifact", "zip", artifact), artifact):
        done = project.benchgrid("why", "test_it", "--run", run, "--engine", "local", "--json", exit=0)
        answer = json.loads(done.stdout)
        assert (answer["verdict"], answer["line"]) == ("operation", "tests/test_it.py:8")
        assert "GPU" in answer["summary"]


def test_the_workflows_commands_give_the_grid_of_a_single_machine(project, tmp_path):
    project.matrix(f"""
        axes: {{lib: {{plain: {{}}, six: {{pip: six}}}}, cpu: [{HERE}, {ELSEWHERE}]}}
        pass_env: [OUTAGE]
        runners: {{here: {{cpu: {HERE}, labels: [self-hosted, here]}}}}
    """)
    project.tests("""
        def test_six():
            import six
        def test_outage():
            assert not os.environ.get("OUTAGE"), "100%\\n::warning::forged"
    """)
    project.benchgrid("init", "--github", exit=0)
    project.benchgrid("lock", exit=0)
    single = project.run(exit=1)
    actions = Actions(project, tmp_path)
    status, log, machine = actions.job("plan")
    assert status == 0, log
    jobs = json.loads((machine / "output").read_text().removeprefix("matrix="))["include"]
    assert jobs == [{"job": f"here-{lib}", "labels": ["self-hosted", "here"]} for lib in ("plain", "six")]
    assert [
        actions.job("run", job=job["job"], OUTAGE="1" if "six" in job["job"] else "")[0] for job in jobs
    ] == [
        1,
        1,
    ]
    status, log, machine = actions.job("merge")
    assert status == 1
    assert "AssertionError: 100%25%0A" in log
    assert not re.search(r"(?m)^\s*::warning", log)
    assert "file=tests/test_it.py,line=" in log

    assert actions.job("run", attempt=2, job="here-six")[0] == 0
    status, log, machine = actions.job("merge", attempt=2)
    assert status == 1
    assert grid(project.report(machine / "temp/runs")) == grid(single)
    assert "benchgrid" in (machine / "summary").read_text()
    assert (machine / "temp/report.html").exists()

    shutil.rmtree(actions.artifacts / "run-here-plain-1")
    status, log, machine = actions.job("merge", attempt=2)
    assert status == 3
    assert project.report(machine / "temp/runs").statuses[f"plain-{HERE}"] == "missing"
    assert project.report(actions.artifacts / "run-here-six-2").statuses[f"plain-{HERE}"] == "missing"


@pytest.mark.slow
def test_the_workflow_carries_its_history_to_its_next_run(project, tmp_path):
    project.matrix("runners: {here: {labels: [self-hosted]}}")
    project.benchgrid("init", "--github", exit=0)
    actions = Actions(project, tmp_path)
    for passes in (True, False):
        project.tests(f"def test_old(): assert 1 == 2\ndef test_young(): assert {passes}")
        assert actions.job("plan")[0] == 0
        assert actions.job("run", job="here-default")[0] == 1
        status, log, machine = actions.job("merge")
        assert status == 1
        actions.next_workflow()
    summary = (machine / "summary").read_text()
    assert re.search(r"(?s)## New failures.*test_young.*github-7.*## Known failures.*test_old", summary)
    assert "title=New%3A 1 test fails" in log
    assert "New in github-8" in (machine / "temp/history.html").read_text()
    kept = {file.name for file in actions.caches[-1].rglob("*") if file.is_file()}
    assert kept == {"run.json", "plan.json", "events.jsonl"}


@pytest.fixture
def registry(tmp_path):
    require_programs("docker-registry")
    port = slurm.free_port()
    settings = {
        "version": 0.1,
        "storage": {"filesystem": {"rootdirectory": str(tmp_path / "registry")}},
        "http": {"addr": f"127.0.0.1:{port}"},
    }
    (tmp_path / "registry.yml").write_text(json.dumps(settings))
    with subprocess.Popen(
        ["docker-registry", "serve", tmp_path / "registry.yml"],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    ) as server:
        with socket.socket() as probe:
            wait_until(lambda: probe.connect_ex(("127.0.0.1", port)) == 0)
        yield f"127.0.0.1:{port}"
        server.terminate()


def test_an_empty_remote_daemon_runs_a_cell_from_the_registry_without_building(
    project, private_daemon, registry, tmp_path
):
    base = f"{registry}/base:1"
    private_daemon.client.tag(project.env.pop("BENCHGRID_BASE"), f"{registry}/base", "1")
    assert "error" not in private_daemon.client.push(base)
    project.env["BENCHGRID_REGISTRY"] = f"{registry}/team"
    project.matrix(f'base: "{base}"')
    project.tests("def test_one(): pass")
    first = project.run(engine="docker", env=private_daemon.env, exit=0)
    assert "building" in first.text
    assert re.search(
        rf"ARG BASE={base}@sha256:\w{{64}}\n", next(project.folder.glob("images/*/Dockerfile")).read_text()
    )

    port = slurm.free_port()
    with daemons.private(port=port) as empty:
        assert not empty.client.images()
        # This process sees a GPU, but the daemon's containers do not.
        remote = {"DOCKER_HOST": f"tcp://127.0.0.1:{port}", **stand_in_nvidia_smi(tmp_path)}
        second = project.run(engine="docker", env=remote, exit=0)
        assert "building" not in second.text
        tag = second.cell["origin"]["environment"]
        assert empty.client.inspect_image(tag)["Id"] == private_daemon.client.inspect_image(tag)["Id"]

        project.matrix(f'base: "{base}"\naxes: {{cuda: [none, 12]}}')
        available = [
            [
                cell["available"]
                for cell in json.loads(project.benchgrid("list", "--json", env=env).stdout)["cells"]
            ]
            for env in (remote, {"PATH": remote["PATH"]})
        ]
        assert available == [[True, False], [True, True]]
