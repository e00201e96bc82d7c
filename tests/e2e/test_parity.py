"""benchgrid is green exactly where bare pytest is, apart from the differences that the docs list."""

import functools
import json
import re
import shutil
import time
from collections import Counter

import pytest
from parity import generator, oracle
from support.project import REPOSITORY, Project, wait_until

from benchgrid.files import locked
from benchgrid.probe.protocol.ids import is_phase

PROJECTS = 1000
IN_CI = [1, 2, 3, 6, 7, 8, 11, 12, 13, 16, 17, 570]
"""Together these have each version of pytest, each kind of trouble, shards, and runs that are resumed."""


@pytest.fixture(scope="session")
def environment_for(shared, machine_env, tmp_path_factory):
    """Returns the matrix, the locks and the interpreter for a version of pytest, which are made on first use."""

    @functools.cache
    def environment(version):
        python, packages = generator.PYTESTS[version]
        matrix = {"python": python, "pip": [*packages, *generator.PLUGINS], "timeout": 60}
        project = Project(shared / f"pytest-{version}", machine_env)
        # Bare pytest gets a plain copy, since some tests write to their environment.
        copy = tmp_path_factory.mktemp("bare") / "environment"
        with locked(shared / f"pytest-{version}.lock", wait=lambda: time.sleep(0.1)):
            project.write("matrix.yaml", json.dumps(matrix | {"suites": {"unit": "."}}))
            command = ["sh", "-c", 'cp -a "$(dirname "$(command -v python)")/.." "$0"', copy]
            project.benchgrid("shell", "--engine", "local", "--", *command, exit=0)
        return matrix, project.folder / "images", copy / "bin/python"

    return environment


@pytest.mark.parametrize(
    "seed",
    [seed if seed in IN_CI else pytest.param(seed, marks=pytest.mark.slow) for seed in range(PROJECTS)],
)
def test_a_generated_project_ends_as_under_bare_pytest(
    seed, environment_for, tmp_path, machine_env, record_property
):
    case = generator.generate(seed)
    matrix, images, python = environment_for(case.pytest)
    project = Project(tmp_path / "project", machine_env)
    shutil.copytree(images, project.folder / "images")
    for name, text in case.files.items():
        project.write(name, text)
    suites = {"unit": {"path": "tests", "args": case.arguments, "shards": case.shards}}
    matrix = matrix | {"env": {"PAUSED": str(tmp_path / "paused")}}
    expect = [{"test": pattern} for pattern in case.expect]
    project.write("matrix.yaml", json.dumps(matrix | {"suites": suites, "expect": expect}))

    predicted = oracle.predict(case, python)
    if case.interruption:
        first = project.start("run", "--engine", "local")
        wait_until(lambda: (tmp_path / "paused").exists() or first.poll() is not None)
        first.send_signal(case.interruption)
        first.wait()
        project.close()
    report = project.run("--resume") if (tmp_path / "paused").exists() else project.run()
    record_property("differences", sorted(predicted.differences))
    record_property("parts", [case.shards, (tmp_path / "paused").exists(), case.writes_to_environment])
    found = [(test["id"], test["results"]["default"]["outcome"]) for test in report.json["tests"]]
    of_tests = Counter((re.sub(r"\[#\d+]$", "", id), outcome) for id, outcome in found if not is_phase(id))
    wanted = Counter(predicted.outcomes)
    print(predicted.bare.output, f"bare pytest exited with {predicted.bare.status}")
    print(
        f"benchgrid exited with {report.exit}",
        of_tests - wanted,
        wanted - of_tests,
        report.cell["reason"],
    )
    assert of_tests >= wanted if oracle.INTERNAL_ERROR in predicted.differences else of_tests == wanted
    assert (report.exit == 0) == predicted.is_green
    if predicted.bare.status == 1 and not predicted.is_green and "not-run" not in dict(map(reversed, found)):
        # Bare pytest misses a threshold that benchgrid, whose process has really died, leaves not judged.
        is_not_judged = oracle.CRASH in predicted.differences and "not judged" in (
            report.cell["reason"] or ""
        )
        assert report.exit == 1 or is_not_judged or not predicted.bare.has_collected


def test_the_docs_list_the_differences_that_the_oracle_allows():
    section = (
        (REPOSITORY / "docs/guides/running.md")
        .read_text()
        .partition("## Where benchgrid differs from pytest")[2]
    )
    rows = re.findall(r"(?m)^\| (.+?) \|", section.partition("\n## ")[0])
    assert rows[1:] == oracle.DIFFERENCES
