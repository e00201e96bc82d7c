"""One matrix with each key that describes a CI, run as the jobs of a plan and then put to `why`."""

import json
import shutil

import pytest
from support.project import Project

pytestmark = pytest.mark.slow

# Each test fails in the one cell that has its key.
TESTS = """
    import importlib.metadata, importlib.util, warnings
    VERSION = importlib.metadata.version("library")
    def test_resolution(): assert VERSION != "1.0"
    def test_constraints(): assert VERSION != "2.0"
    def test_prerelease(): assert "dev" not in VERSION
    def test_extras(): assert not importlib.util.find_spec("of_extra")
    def test_groups(): assert not importlib.util.find_spec("of_group")
    def test_args(): warnings.warn("old")
    def test_from_pypi(): assert "conda" in importlib.metadata.distribution("six").read_text("INSTALLER")
"""
CAUSES = {
    "resolution": ("package", "library"),
    "constraints": ("package", "library"),
    "prerelease": ("package", "library"),
    "extras": ("package", "of-extra"),
    "groups": ("package", "of-group"),
    "args": ("setting", "args"),
    "from_pypi": ("axis", "key"),
}


def test_each_key_reaches_the_jobs_of_a_plan_and_why(project, engine, index, tmp_path):
    shutil.rmtree(project.folder / "images")
    project.env["BENCHGRID_ENGINE"] = engine
    for version in ("1.0", "2.0", "3.0", "4.dev1"):
        index.add("library", version)
    index.add("of_extra", "1")
    index.add("of_group", "1")
    project.write("constraints.txt", "library==2.0")
    project.write("mine.py", "")
    project.write("examples/first.py", "import mine")
    project.write(
        "pyproject.toml",
        """
        project = {name = "mine", version = "1", optional-dependencies = {more = ["of-extra"]}}
        dependency-groups = {more = ["of-group"]}
        """,
    )
    project.matrix(
        f"""
        project: .
        pip: library>=1
        conda: six
        indexes: {{own: {{url: "{index.url}", packages: [library, of-extra, of-group]}}}}
        runners: {{any: {{labels: linux}}}}
        axes:
          key:
            plain: {{}}
            resolution: {{resolution: lowest}}
            constraints: {{constraints: constraints.txt}}
            prerelease: {{prerelease: true, relock: true, allow_failure: true}}
            extras: {{extras: more}}
            groups: {{groups: more}}
            args: {{args: -W error::UserWarning}}
            from_pypi: {{from_pypi: six}}
        """,
        "{unit: {path: tests, shards: 2}, examples: {scripts: examples/*.py}, own: {command: python -m mine}}",
    )
    project.tests(TESTS)
    project.benchgrid("lock", exit=0)
    plan, runs = tmp_path / "plan", tmp_path / "runs"
    jobs = json.loads(project.benchgrid("plan", "--json", "--out", plan, exit=0).stdout)["jobs"]
    index.add("library", "5.0.dev1")
    machine = Project(shutil.copytree(project.folder, tmp_path / "machine"), project.env)
    for name in (job["name"] for job in jobs):
        done = machine.benchgrid("run", "--strict", "--plan", plan, "--job", name, "--out", runs / name)
        assert done.returncode == 0 if "prerelease" in name else done.returncode in (0, 1), done.text

    merged = project.report(plan, runs)
    assert merged.exit == 1
    for name in merged.cells:
        outcomes = merged.outcomes(name)
        assert len(outcomes) == len(CAUSES) + 2
        assert [test for test, outcome in outcomes.items() if outcome != "passed"] == (
            [] if name == "plain" else [f"test_{name}"]
        )
    assert "4.dev1" in merged.result("test_prerelease", "prerelease")["message"]

    found = {}
    for key in CAUSES:
        words = ["why", f"test_{key}", "--run", runs, "--json"]
        answer = json.loads(project.benchgrid(*words, exit=0).stdout)
        found[key] = (answer["verdict"], answer["cause"]["changes"][0]["name"])
    assert found == CAUSES
