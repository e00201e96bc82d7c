"""`why` on twelve public bug reports, which `suites/reports` recreates. `answers.yaml` has their sources."""

import json
import shlex
import shutil

import pytest
import yaml
from support.git import commit_all, git
from support.project import SUITES

pytestmark = pytest.mark.slow
ANSWERS = yaml.safe_load((SUITES / "reports/answers.yaml").read_text())


@pytest.mark.parametrize("name", ANSWERS)
def test_why_gives_the_cause_that_the_thread_found(project, name):
    right, folder = ANSWERS[name], SUITES / "reports" / name
    project.env["BENCHGRID_ENGINE"] = "local"
    shutil.rmtree(project.folder / "images")
    shutil.copytree(folder, project.folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("history"))
    if commits := sorted(folder.glob("history/*")):
        project.write(".gitignore", "results\nimages")
        commit_all(project.folder)
    *earlier, last = right["run"]
    for words in earlier:
        project.run(*words)
    for commit in commits:
        shutil.copytree(commit, project.folder, dirs_exist_ok=True)
        git(project.folder, "add", ".")
        git(project.folder, "commit", "--quiet", "-m", commit.name)
    if not project.run(*last).exit and "--hunt" not in right["why"]:
        pytest.skip("it does not fail on this machine")

    answer = json.loads(project.benchgrid("why", *right["why"], "--json").stdout)
    print(json.dumps(answer, indent=1))
    assert answer["verdict"] == right["verdict"]
    assert [word for word in right["names"] if word not in json.dumps(answer["cause"])] == []
    project.benchgrid(*shlex.split(answer["command"])[1:], exit=1)
