"""Which of the user's files a cell gets."""

import contextlib
import tarfile

import pytest
from support.git import git

from benchgrid.execution.sources import Snapshot
from benchgrid.matrix.load import load


def copied(folder, files, matrix, repository=None):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    if repository:
        git(folder / repository, "init", "-q")
    snapshot = Snapshot(load(folder / matrix))
    with contextlib.closing(snapshot), tarfile.open(fileobj=snapshot.open(), mode="r|") as tar:
        return {m.name.removeprefix("src/") for m in tar if m.isfile() and m.name.startswith("src/")}


@pytest.mark.parametrize("repository", ["mine", None])
def test_a_path_outside_the_project_brings_none_of_its_neighbours(tmp_path, repository):
    files = {
        "mine/matrix.yaml": "suites: {unit: {path: [tests, ../more], data: ../datasets}}",
        "mine/tests/test_a.py": "",
        "more/test_b.py": "",
        "datasets/a.csv": "",
        "private/notes": "",
    }
    wanted = {"mine/tests/test_a.py", "more/test_b.py", "datasets/a.csv"}
    if repository:
        files |= {"mine/.gitignore": ".env", "mine/.env": "SECRET=1"}
        wanted.add("mine/.gitignore")
    assert copied(tmp_path, files, "mine/matrix.yaml", repository) == wanted


@pytest.mark.parametrize(
    ("name", "text", "is_needed"),
    [
        ("pyproject.toml", "[tool.pytest.ini_options]", True),
        ("pytest.ini", "", True),
        ("conftest.py", "", True),
        ("pyproject.toml", "[tool.ruff]", False),
    ],
)
def test_a_matrix_in_a_subfolder_keeps_the_repositorys_pytest_settings(tmp_path, name, text, is_needed):
    files = {"tests/matrix.yaml": "suites: {unit: .}", "tests/test_a.py": "", name: text}
    wanted = {name, "tests/test_a.py"} if is_needed else {"test_a.py"}
    assert copied(tmp_path, files, "tests/matrix.yaml", ".") == wanted


@pytest.mark.parametrize(("marker", "is_project"), [("pyproject.toml", True), ("notes.txt", False)])
def test_without_git_the_folder_above_is_taken_only_if_it_is_a_project(tmp_path, marker, is_project):
    files = {"ci/matrix.yaml": "suites: {unit: ../tests}", "tests/test_a.py": "", "mine.py": "", marker: ""}
    assert ("mine.py" in copied(tmp_path, files, "ci/matrix.yaml")) == is_project
