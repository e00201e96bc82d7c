"""benchgrid as a user gets it: from a fresh clone under nox, from a wheel, and from a git address."""

import json
import shutil
import subprocess
import sys

import pytest
from support.git import commit_all, git
from support.guards import require
from support.project import REPOSITORY, Project
from uv import find_uv_bin

from benchgrid.hardware.host import this_machine


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """The working tree, as it would be committed."""
    require((REPOSITORY / ".git").exists(), "needs a git checkout of benchgrid")
    folder = tmp_path_factory.mktemp("clone")
    listing = git(REPOSITORY, "ls-files", "-z", "-co", "--exclude-standard")
    for name in filter(lambda name: (REPOSITORY / name).is_file(), listing.split("\0")):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(REPOSITORY / name, folder / name)
    commit_all(folder)
    return folder


def environment_with(folder, requirement):
    """uv takes seconds for this. pip, which takes a minute, is tried by the fresh clone's sessions."""
    uv = find_uv_bin()
    subprocess.run([uv, "venv", "--quiet", "--python", sys.executable, folder], check=True)
    subprocess.run(
        [uv, "pip", "install", "--quiet", "--python", folder / "bin/python", requirement], check=True
    )
    return folder / "bin"


@pytest.mark.parametrize("source", ["wheel", pytest.param("git", marks=pytest.mark.slow)])
def test_an_installed_copy_runs_a_matrix_elsewhere(clone, project, tmp_path, source):
    requirement = f"git+{clone.as_uri()}"
    if source == "wheel":
        subprocess.run(
            [find_uv_bin(), "build", "--quiet", "--wheel", "--out-dir", tmp_path, clone], check=True
        )
        (requirement,) = tmp_path.glob("*.whl")
    programs = environment_with(tmp_path / "venv", requirement)
    project.matrix("pip: [six]")
    project.tests("def test_fails():\n    assert False")
    project.write("noxfile.py", "import benchgrid.nox\nbenchgrid.nox.add_sessions('matrix', 'single')")
    for command in (["benchgrid", "run"], ["nox", "-s", "matrix", "--"]):
        done = subprocess.run(
            [programs / command[0], *command[1:], "--engine", "local"],
            cwd=project.folder,
            env=project.env,
            capture_output=True,
            text=True,
        )
        assert (done.returncode, "1 failed" in done.stdout) == (1, True), done.stderr
    assert "$ nox -s single -- default" in done.stdout
    assert len(list(project.folder.glob("results/*/report.html"))) == 2


@pytest.fixture(scope="module")
def session(clone, machine_env, tmp_path_factory):
    """Runs a session in the clone, with nothing installed but nox."""
    nox = environment_with(tmp_path_factory.mktemp("venv"), "nox") / "nox"

    def run(*words):
        return subprocess.run([nox, "-s", *words], cwd=clone, env=machine_env, capture_output=True, text=True)

    return run


def test_a_fresh_clone_needs_only_nox(clone, session):
    assert len(json.loads(session("list", "--", "--json").stdout)["cells"]) == 33
    assert session("list", "--", "no-such-cell").returncode == 2
    assert not git(clone, "status", "--porcelain")


@pytest.mark.slow
@pytest.mark.skipif(this_machine().cpu not in ("amd", "intel"), reason="the cell is for x86-64")
def test_a_fresh_clone_runs_a_shipped_jax_cell(clone, session, docker, machine_env):
    done = session("single", "--", "jax-cpu", "openblas", "--locked", "--", "-k", "not nothing")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "test_attention.py::" in done.stdout
    report = Project(clone, machine_env).report()
    assert (report.cell["engine"], report.cell["observed"]["blas"]) == ("docker", "openblas")
    assert {test["suite"] for test in report.json["tests"]} == {"numerics", "keras", "haiku"}
    assert not git(clone, "status", "--porcelain")
