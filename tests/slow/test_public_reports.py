"""`why` on public bug reports, which `suites/reports` recreates. `answers.yaml` has their sources."""

import json
import os
import shlex
import shutil
import subprocess
import sys

import pytest
import yaml
from support.git import commit_all, git
from support.project import SUITES

pytestmark = pytest.mark.slow
ANSWERS = yaml.safe_load((SUITES / "reports/answers.yaml").read_text())


def activate(project, install, python="python"):
    """Replaces the machine's virtual environment, and returns the options that select its interpreter."""
    venv = project.folder.parent / "venv"
    for words in (
        ["venv", "--clear", "--python", sys.executable, venv],
        ["pip", "install", "--python", venv, "pytest==8.4.2", *install],
    ):
        subprocess.run([sys.executable, "-m", "uv", "--quiet", *words], cwd=project.folder, check=True)
    project.env["BENCHGRID_ENGINE"] = "current"
    project.env["PATH"] = f"{venv / 'bin'}:{os.environ['PATH']}"
    return ["--python", venv / "bin" / python]


def run(project, entry):
    """Returns the exit code, and the options that put `why` on the same machine."""
    if isinstance(entry, list):
        return project.run(*entry).exit, []
    options = activate(project, **entry)
    return project.run(*options, engine="current").exit, options


def recreate(project, name):
    """Makes a report's runs, and returns what `run` does for the last."""
    folder = SUITES / "reports" / name
    project.env["BENCHGRID_ENGINE"] = "local"
    shutil.rmtree(project.folder / "images")
    shutil.copytree(folder, project.folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("history"))
    if commits := sorted(folder.glob("history/*")):
        project.write(".gitignore", "results\nimages")
        commit_all(project.folder)
    *earlier, last = ANSWERS[name]["run"]
    for entry in earlier:
        run(project, entry)
    for commit in commits:
        shutil.copytree(commit, project.folder, dirs_exist_ok=True)
        git(project.folder, "add", ".")
        git(project.folder, "commit", "--quiet", "-m", commit.name)
    return run(project, last)


@pytest.mark.parametrize("name", ANSWERS)
def test_why_gives_the_cause_that_the_thread_found(project, name):
    right = ANSWERS[name]
    failed, options = recreate(project, name)
    if not failed and "--hunt" not in right["why"]:
        pytest.skip("it does not fail on this machine")
    if failed and "--hunt" in right["why"]:
        pytest.skip("it already fails on this machine, so there is nothing to hunt")

    answer = json.loads(project.benchgrid("why", *right["why"], *options, "--json").stdout)
    print(json.dumps(answer, indent=1))
    assert answer["verdict"] == right["verdict"]
    assert [word for word in right["names"] if word not in json.dumps(answer["cause"])] == []
    project.benchgrid(*shlex.split(answer["command"])[1:], exit=1)
