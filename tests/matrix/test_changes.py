"""The changes and the kinds of suite that say what a project's CI does."""

import pytest

from benchgrid.matrix.cell import Driver
from benchgrid.matrix.changes import Changes, Index
from benchgrid.matrix.model import RESERVED_KEYS, ChangesEntry

PYPROJECT = """
[project]
name = "mine"
dependencies = ["six"]
optional-dependencies = {plots = ["matplotlib"]}
[dependency-groups]
docs = ["sphinx"]
"""
LATER_KEYS = [key for key in ChangesEntry.model_fields if key not in RESERVED_KEYS]


@pytest.mark.parametrize("key", ["prerelease", "relock", "allow_failure"])
def test_a_value_and_then_an_include_override_the_top_level(folder, key):
    text = f"""
        {key}: true
        axes: {{deps: {{a: , b: {{{key}: false}}, c: {{{key}: false}}}}}}
        include: {{deps: c, {key}: true}}
    """
    assert [getattr(cell.changes, key) for cell in folder.load(text).cells] == [True, False, True]


def test_arguments_add_up_and_are_for_pytest_alone(folder):
    folder.write("a.py", "")
    cell = folder.cell("""
        args: -W error
        axes: {mode: {slow: {args: [-m, "slow or not slow"]}}}
        include: {mode: slow, args: -W ignore}
        suites: {unit: {path: tests, args: -x}, examples: {scripts: a.py, args: --small}}
    """)
    assert list(map(cell.arguments_of, cell.suites)) == [
        ("-W", "error", "-m", "slow or not slow", "-W", "ignore", "-x"),
        ("--small",),
    ]


def test_extras_and_groups_reach_only_their_cells(folder):
    folder.write("pyproject.toml", PYPROJECT)
    matrix = folder.load("""
        project: .
        axes: {deps: {least: , plots: {extras: plots}, docs: }}
        suites: {unit: tests, docs: {path: tests, groups: docs, when: {deps: docs}}}
    """)
    least, plots, docs = (set(cell.changes.pip) for cell in matrix.cells)
    assert "six" in least
    assert (plots - least, docs - least) == ({"matplotlib"}, {"sphinx"})


def test_a_later_index_takes_its_packages_from_an_earlier_one(folder):
    stable, nightly = folder.load("""
        indexes: {own: {url: "https://a.example/simple", packages: [kernels, numpy]}}
        axes:
          deps:
            stable:
            nightly: {indexes: {nightly: {url: "https://b.example/simple", packages: NumPy}}}
    """).cells
    assert stable.changes.indexes == (Index("own", "https://a.example/simple", ("kernels", "numpy")),)
    assert [(index.name, index.packages) for index in nightly.changes.indexes] == [
        ("own", ("kernels",)),
        ("nightly", ("numpy",)),
    ]


@pytest.mark.parametrize("key", LATER_KEYS)
def test_an_axis_with_the_name_of_a_change_stays_an_axis(folder, key):
    matrix = folder.load(f"""
        axes: {{{key}: [lowest, "true"], mode: [a]}}
        exclude: {{{key}: "true"}}
        include: [{{{key}: lowest, env: {{SMALL: 1}}}}, {{{key}: huge, mode: b}}]
    """)
    assert {cell.name: cell.changes for cell in matrix.cells} == {
        "lowest-a": Changes(env={"SMALL": "1"}),
        "huge-b": Changes(),
    }


def test_scripts_are_the_python_files_that_globs_match(folder):
    for name in ("examples/b.py", "examples/a.py", "examples/deep/c.py", "examples/notes.md", "x[1].py"):
        folder.write(name, "")
    (suite,) = folder.cell(
        'suites: {examples: {scripts: ["x[1].py", examples/b.py, "examples/**/*"]}}'
    ).suites
    assert suite.driver is Driver.SCRIPTS
    assert suite.paths == ("x[1].py", "examples/b.py", "examples/a.py", "examples/deep/c.py")


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("resolution: oldest", "Use 'highest' or 'lowest'"),
        ("include: {resolution: [lowest]}", "Use 'highest' or 'lowest'"),
        ("axes: {resolution: [a]}\ninclude: {resolution: [b, c]}", "takes one value here"),
        ("constraints: uv.lock", "'uv.lock' does not exist"),
        ("axes: {deps: {a: {prerelease: perhaps}}}", "prerelease must be true or false"),
        ("relock: daily", "relock must be true or false"),
        ("include: {allow_failure: [a]}", "allow_failure must be true or false"),
        ("from_pypi: torch>=2", "is not a package's name"),
        ("args: -k 'a", "unclosed quote"),
        ("extras: plots", "Add `project: .`"),
        ("project: .\naxes: {deps: {a: {extras: plot}}}", "no extra 'plot'. Did you mean 'plots'?"),
        ("project: .\ninclude: {groups: doc}", "no group 'doc'. Did you mean 'docs'?"),
        ("axes: {deps: {a: {indexes: {n: {ulr: 'https://a.example', packages: a}}}}}", "Did you mean 'url'?"),
        ("include: {indexes: {n: {url: a.example, packages: a}}}", "is not an index"),
        ("axes: {deps: {a: {shards: 2}}}", "Put it on a suite"),
        ("suites: {a: {path: tests, allow_failure: true}}", "holds for whole cells"),
        ("suites: {a: {path: tests, shards: 0}}", "a count is a whole number"),
        ("suites: {a: {scripts: 'examples/*.py'}}", "matches no Python file"),
        ("suites: {a: {scripts: tests}}", "as in 'tests/*.py'"),
        ("suites: {a: {scripts: gone.py}}", "does not exist"),
        ("suites: {a: {command: ' '}}", "Give a shell command"),
        ("suites: {a: {command: [make, test]}}", "must be one piece of text"),
        ("suites: {a: {command: make, path: tests}}", "has both `path` and `command`"),
        ("suites: {a: {command: make, args: test}}", "Write them into the command"),
        ("suites: {a: {command: make, shards: 2}}", "cannot be split"),
    ],
)
def test_a_bad_value_is_one_error_with_a_remedy(folder, text, advice):
    folder.write("pyproject.toml", PYPROJECT)
    ((_, message),) = folder.errors(text)
    assert advice in message
