"""Which of the user's files a cell gets."""

import contextlib
import os
import tarfile
from pathlib import Path

import pytest
from support.git import git

from benchgrid.matrix.load import load
from benchgrid.run.sources.snapshot import Snapshot


def write(folder, files):
    """Writes files. A path in place of a text makes a link."""
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).symlink_to(text) if isinstance(text, Path) else (folder / name).write_text(text)


def snapshot_of(folder, files, matrix="matrix.yaml", repository=None):
    """Returns the members of the copy by name, and the notices."""
    write(folder, files)
    if repository:
        git(folder / repository, "init", "-q")
    snapshot = Snapshot(load(folder / matrix))
    with contextlib.closing(snapshot), tarfile.open(fileobj=snapshot.open(), mode="r|") as tar:
        return {m.name.removeprefix("src/"): m for m in tar if m.name.startswith("src/")}, snapshot.notices


def copied(*arguments, **options):
    return {name for name, member in snapshot_of(*arguments, **options)[0].items() if member.isfile()}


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


PLAIN = {"matrix.yaml": "suites: {unit: tests}", "tests/test_a.py": ""}
PRIVATE = {
    ".env": "",
    "tests/.env": "",
    "local_settings.py": "",
    "tests/notes.json": "",
    "build/lib/pkg/core.py": "",
}


@pytest.mark.parametrize(
    ("tracked", "needed"),
    [
        (
            {},
            {
                "tests/test_generated.py": "",
                "tests/gen/b_test.py": "",
                "conftest.py": "",
                "tests/gen/conftest.py": "",
            },
        ),
        (
            {},
            {
                "tests/test_gen.py": "import helper",
                "tests/helper.py": "from gen import (\n a, # one\n b)",
                "gen/b.py": "",
            },
        ),
        ({}, {"pytest.ini": "[pytest]\npython_files = check_*.py", "tests/check_it.py": ""}),
        (
            {"pyproject.toml": "[tool.pytest]\naddopts = ['--doctest-glob=*.md', '-p', 'own']"},
            {"tests/a.md": "", "own.py": ""},
        ),
        (
            {"tests/conftest.py": "pytest_plugins = ['fixtures.made']"},
            {"fixtures/made.py": "", "fixtures/__init__.py": ""},
        ),
        (
            {
                "tests/test_a.py": "import pkg",
                "src/pkg/__init__.py": "",
                "src/pkg/core.py": "from . import _version, _ext",
            },
            {"src/pkg/_version.py": "", "src/pkg/_ext.cpython-312-x86_64-linux-gnu.so": ""},
        ),
        (
            {"tests/test_a.py": "sys.path.append(str(ROOT / 'out' / 'py'))\nimport made_pb2"},
            {"out/py/made_pb2.py": ""},
        ),
        (
            {"tox.ini": "[pytest]\npythonpath = out", "tests/test_a.py": "import os, made as m"},
            {"out/made.py": ""},
        ),
        (
            {
                "tests/conftest.py": "def pytest_collect_file(path):\n  if path.name.startswith('case') and '.json': 0"
            },
            {"tests/case_1.json": ""},
        ),
        ({"tests/test_a.py": "\ufefffrom os import sep; from gen import x"}, {"gen.py": ""}),
        (
            {"tests/test_a.py": "from pkg import *", "pkg/__init__.py": "__all__ = ['gen']"},
            {"pkg/gen.py": ""},
        ),
        ({"tox.ini": "[pytest]\nnorecursedirs = . out\naddopts = -pown", "tests/sub/a": ""}, {"own.py": ""}),
        ({"deploy.py": "import local_settings"}, {}),
        ({"tests/test_linked.py": Path("../out/made.py")}, {"out/made.py": ""}),
        ({"tests/linked": Path("../out")}, {"out/test_made.py": ""}),
    ],
)
def test_an_ignored_file_is_taken_only_if_pytest_would_collect_or_import_it(tmp_path, tracked, needed):
    rules = "".join(f"/{name}\n" for name in (*PRIVATE, *needed))
    tracked = PLAIN | {".gitignore": rules} | tracked
    wanted = {name for name, text in (tracked | needed).items() if isinstance(text, str)} - {"matrix.yaml"}
    assert copied(tmp_path, tracked | PRIVATE | needed, repository=".") == wanted


def test_an_ignored_suite_brings_its_tests_and_says_what_it_leaves(tmp_path):
    files = PLAIN | {".gitignore": "tests/", "tests/.env": "", "tests/cases/one.csv": ""}
    members, notices = snapshot_of(tmp_path, files, repository=".")
    assert set(members) == {".gitignore", "tests", "tests/test_a.py"}
    assert notices == [
        "git ignores tests/cases/one.csv, so no cell gets it. List what the tests read under the suite's `data`."
    ]
    members, notices = snapshot_of(
        tmp_path, {"matrix.yaml": "suites: {unit: {path: tests, data: tests/cases}}"}
    )
    assert ("tests/cases/one.csv" in members, notices) == (True, [])


@pytest.mark.parametrize("repository", [".", None])
def test_environments_are_left_out_and_a_large_copy_is_announced(tmp_path, repository):
    files = {
        "web/node_modules/a/test_b.py": "",
        "tests/env/pyvenv.cfg": "",
        "tests/env/test_c.py": "",
        "data/big/x": "",
    }
    members, notices = snapshot_of(tmp_path, PLAIN | files, repository=repository)
    assert ({name for name in members if members[name].isfile()}, notices) == (
        {"tests/test_a.py", "data/big/x"},
        [],
    )
    for name in "xy":
        with (tmp_path / "data/big" / name).open("wb") as file:
            file.truncate(30 * 10**6)
    (notice,) = snapshot_of(tmp_path, {})[1]
    assert "60 MB in 3 files, of which data/big is the largest part" in notice


def test_submodules_and_nested_repositories_follow_their_own_rules(tmp_path):
    inner = {"vendor/.gitignore": ".env", "vendor/.env": "", "vendor/lib.py": ""}
    write(tmp_path, inner)
    git(tmp_path / "vendor", "init", "-q")
    git(tmp_path, "init", "-q")
    git(tmp_path, "update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},tests/empty")
    (tmp_path / "tests/empty").mkdir(parents=True)
    members, _ = snapshot_of(tmp_path, PLAIN)
    assert set(members) == {
        "tests",
        "tests/empty",
        "tests/test_a.py",
        "vendor",
        "vendor/.gitignore",
        "vendor/lib.py",
    }


def test_a_worktree_is_a_repository_even_inside_a_git_hook(tmp_path, monkeypatch):
    write(tmp_path / "main", PLAIN | {".gitignore": "private"})
    for command in (
        ["init", "-q"],
        ["add", "."],
        ["commit", "-qm", "First"],
        ["worktree", "add", "-q", "../other"],
    ):
        git(tmp_path / "main", *command)
    monkeypatch.setenv("GIT_DIR", str(tmp_path / "nowhere"))
    assert copied(tmp_path / "other", {"private": "", "new.py": ""}) == {
        ".gitignore",
        "new.py",
        "tests/test_a.py",
    }


def test_without_a_repository_all_is_taken_but_a_dotenv(tmp_path):
    files = PLAIN | {".gitignore": "*.npy", "tests/a.npy": "", ".env": "", ".env.local": ""}
    assert copied(tmp_path, files) == {".gitignore", "tests/a.npy", "tests/test_a.py"}


@pytest.mark.parametrize("repository", ["mine", None])
def test_a_link_stays_one_only_within_the_sources(tmp_path, repository):
    files = {
        "mine/matrix.yaml": "suites: {unit: tests}",
        "mine/lib.py": "",
        "mine/tests": Path("../elsewhere"),
        "mine/inner": tmp_path / "mine/lib.py",
        "mine/here": Path("."),
        "mine/up": Path(".."),
        "mine/dangling": Path("nothing"),
        "mine/loop": Path("loop"),
        "elsewhere/test_a.py": "",
        "elsewhere/.env": "",
        "elsewhere/again": Path("."),
        "neighbour/notes": "",
    }
    write(tmp_path, files)
    os.mkfifo(tmp_path / "mine/pipe")
    members, _ = snapshot_of(tmp_path, {}, "mine/matrix.yaml", repository)
    assert {name: member.linkname for name, member in members.items()} == {
        **dict.fromkeys(["lib.py", "tests", "tests/test_a.py"], ""),
        "inner": "lib.py",
        "here": ".",
    }


def test_what_git_tracks_is_taken_from_any_folder(tmp_path):
    write(tmp_path, PLAIN | {"tests/node_modules/a.js": ""})
    git(tmp_path, "init", "-q")
    git(tmp_path, "add", ".")
    assert copied(tmp_path, {"node_modules/b.js": ""}) == {"tests/test_a.py", "tests/node_modules/a.js"}


def test_a_link_does_not_bring_in_what_the_repository_ignores(tmp_path):
    files = {".gitignore": ".env", ".env": "", "shared": "", "ci/matrix.yaml": "suites: {unit: .}"}
    links = {"ci/settings": Path("../.env"), "ci/shared": Path("../shared")}
    assert copied(tmp_path, files | links, "ci/matrix.yaml", ".") == {"shared"}
