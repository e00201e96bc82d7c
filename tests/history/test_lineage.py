"""The history follows git's ancestry, and a cell through a change of axes."""

import pytest
from support.git import git
from support.grids import Cell, result
from support.histories import TEST


@pytest.fixture
def commit(stored):
    git(stored.folder, "init", "-q", "--initial-branch=main")

    def commit():
        git(stored.folder, "commit", "-q", "--allow-empty", "-m", str(stored.count))
        return git(stored.folder, "rev-parse", "HEAD").strip()

    return commit


def run_at(stored, commit, letter, dirty=False):
    stored.runs(letter, origin={"commit": commit, "dirty": dirty})


def test_a_fix_on_another_branch_does_not_make_an_old_failure_new(stored, commit):
    main = commit()
    run_at(stored, main, "F")
    run_at(stored, main, ".", dirty=True)
    git(stored.folder, "switch", "-qc", "fix")
    run_at(stored, commit(), ".")
    git(stored.folder, "switch", "-q", "main")
    run_at(stored, main, "F")
    assert "Failures: 1 known." in stored.text("report", exit=1)
    assert [run["id"] for run in stored.json()["runs"]] == ["r0", "r1", "r3"]
    assert "1 run of commits that did not lead to HEAD" in stored.errors


def test_a_visit_to_an_old_commit_takes_its_place_in_the_past(stored, commit):
    old, new = commit(), commit()
    for at, letter in ((new, "F"), (old, "."), (new, "F")):
        run_at(stored, at, letter)
    assert "Failures: 1 known." in stored.text("report", exit=1)
    assert [run["id"] for run in stored.json()["runs"]] == ["r1", "r0", "r2"]


def test_a_merge_is_compared_with_its_first_parent(stored, commit):
    commit()
    git(stored.folder, "branch", "side")
    run_at(stored, commit(), "F")
    git(stored.folder, "switch", "-q", "side")
    run_at(stored, commit(), ".")
    git(stored.folder, "switch", "-q", "main")
    git(stored.folder, "merge", "-q", "-m", "merge", "side")
    run_at(stored, git(stored.folder, "rev-parse", "HEAD").strip(), "F")
    assert stored.state() == ("failing", "r0")


@pytest.mark.parametrize("unknown", [None, "f" * 40, "--output=x"])
def test_a_run_of_which_git_knows_nothing_is_kept(stored, commit, unknown):
    run_at(stored, unknown, ".")
    run_at(stored, commit(), "F")
    assert stored.state() == ("new", "r1")


def cell(letter, packages=None, **axes):
    results = [result(TEST, "failed" if letter == "F" else "passed")]
    return Cell(axes, results, sources=letter, facts={"packages": packages or {}})


@pytest.mark.parametrize(
    ("added", "heir"),
    [
        ([{"python": "3.11"}, {"python": "3.12"}], "a-py3.12"),
        ([{"blas": "mkl"}, {"blas": "bundled"}], "a-bundled"),
        ([{"deps": "oldest", "packages": {"six": "1"}}, {"deps": "newest"}], "a-newest"),
    ],
)
def test_a_cell_keeps_its_past_when_an_axis_is_added(stored, added, heir):
    stored.add(cell("F", lib="a"), cell(".", lib="b"))
    stored.add(*(cell("F", lib=lib, **more) for lib in "ab" for more in added))
    assert "Failures: 1 new, 2 with no earlier result, 1 known." in stored.text("report", exit=1)
    assert len(stored.cells()) == 4
    assert stored.state(cell=heir) == ("failing", "r0")
    assert stored.state(cell=f"b{heir[1:]}") == ("new", "r1")


def test_the_past_outlives_further_changes_of_axes(stored):
    stored.add(cell("F"))
    stored.add(cell("F", lib="a"))
    stored.add(cell("F", lib="a", python="3.12"))
    stored.add(cell("F", python="3.12"))
    assert {name: each["since"] for name, each in stored.cells().items()} == {"py3.12": "r0"}


def test_another_cell_of_the_same_matrix_inherits_nothing(stored):
    stored.add(cell("F", lib="a"), axes=["deps", "lib"], request={"selectors": ["a"]})
    stored.add(cell("F", lib="a", deps="nightly"), axes=["deps", "lib"], request={"selectors": ["nightly"]})
    assert {name: each["since"] for name, each in stored.cells().items()} == {"a": "r0", "a-nightly": "r1"}
