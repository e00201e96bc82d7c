"""The cells that `init` drafts, and that it lists whatever it does not understand."""

import pytest
from support.ci import jobs, workflow
from support.project import SUITES

from benchgrid.adopt.init.draft import draft_for
from benchgrid.adopt.init.locking import make_lockable
from benchgrid.adopt.init.render import notes_of, render
from benchgrid.errors import LockError
from benchgrid.images.conflicts import UnusableError
from benchgrid.matrix.load import load


def project(lines, dependencies="[]"):
    return {
        "pyproject.toml": f'[project]\nname = "mine"\nversion = "1"\ndependencies = {dependencies}\n{lines}'
    }


FROM_310 = 'requires-python = ">=3.10"\n'
UP_TO_313 = FROM_310 + 'classifiers = ["Programming Language :: Python :: 3.13"]\n'


@pytest.mark.parametrize(
    ("files", "names"),
    [
        (project(""), ["default"]),
        (project(FROM_310, '["numpy"]'), ["py3.10", "py3.14"]),
        (project('requires-python = ">=3.6,<3.13"'), ["py3.8", "py3.12"]),
        (project(UP_TO_313, '["numpy>=1.24"]'), ["py3.10-newest", "py3.10-oldest", "py3.13-newest"]),
        (
            project(UP_TO_313, '["jax>=0.4"]'),
            [
                "jax-cpu-py3.10-newest",
                "jax-cpu-py3.10-oldest",
                "jax-cpu-py3.13-newest",
                "jax-cuda12-py3.13-newest",
            ],
        ),
        (
            project(UP_TO_313, '["numpy>=1.24"]')
            | {"c.txt": "numpy<2.3"}
            | workflow("pip install -c c.txt .; pytest"),
            ["py3.10-locked", "py3.10-oldest", "py3.13-locked", "py3.13-newest"],
        ),
    ],
)
def test_a_handful_of_cells_has_the_oldest_and_the_newest(draft, files, names):
    assert draft(files).names == names


@pytest.mark.parametrize("command", ["pip install -e .[dev]", "pip install -e . -r requirements-dev.txt"])
def test_linters_and_documentation_tools_stay_out_of_a_list_for_developers(draft, command):
    extras = """
        optional-dependencies.test = ["toolz"]
        optional-dependencies.docs = ["ipywidgets"]
        optional-dependencies.dev = ["mine[test,docs]", "ruff", "pydata-sphinx-theme", "pandas-stubs", "six"]
    """
    found = draft(
        project(extras) | {"requirements-dev.txt": "toolz\nsix\nfuro\nmypy"} | workflow(command, "pytest")
    )
    assert found.pip == {"toolz", "six"}
    assert ("extras: [test]" in found.text) == ("[dev]" in command)


@pytest.mark.parametrize(
    ("name", "packages", "args"),
    [
        ("case", {"matplotlib"}, "not slow"),
        ("noxdefault", {"matplotlib", "hypothesis"}, None),
        ("parallel", {"matplotlib", "hypothesis"}, "not slow"),
        ("pixi", {"hypothesis"}, "not slow"),
        ("pixiargs", {"psutil"}, "not slow"),
        ("selfref", {"matplotlib", "hypothesis"}, None),
        ("toxcfg", {"hypothesis"}, "not slow"),
        ("toxrange", {"hypothesis", "psutil"}, "not slow"),
        ("toxref", {"hypothesis", "psutil"}, "not slow"),
    ],
)
def test_forms_of_ci_that_are_easy_to_misread(draft, name, packages, args):
    folder = SUITES / "ci-syntax" / name
    found = draft(
        {str(file.relative_to(folder)): file.read_text() for file in folder.rglob("*") if file.is_file()}
    )
    assert {*found.pip, *found.cell.changes.conda} == {"numpy", *packages}
    assert found.suite.args == (("-m", args) if args else ())
    assert "Not understood" not in found.notes


@pytest.mark.parametrize(
    "files",
    [
        {"hatch.toml": "envs.base.dependencies = ['six']\nenvs.t.template = 'base'"}
        | workflow("hatch run t:pytest"),
        {"tox.ini": "[shared]\ndeps = six\ncommands = pytest\n[testenv:t]\nbase = shared"}
        | workflow("tox -e t"),
    ],
)
def test_an_environment_inherits_from_the_one_that_it_names(draft, files):
    assert "six" in draft(files).pip


NOX = "import nox\n@nox.session({})\ndef tests(session):\n    {}\n    session.run('pytest')"


@pytest.mark.parametrize(
    ("files", "listed"),
    [
        (workflow({"uses": "someone/setup-thing@v1"}, "pytest"), "the action someone/setup-thing"),
        (workflow({"run": "true", "newfangled": "yes"}, "pytest"), "`newfangled` of a step"),
        (workflow("pytest", services={"db": {}}), "`services` of the job"),
        (workflow("pytest", strategy={"matrix": "${{ fromJSON(needs.a.outputs.b) }}"}), "its matrix"),
        (workflow({"run": "print()", "shell": "python"}, "pytest"), "a step in python"),
        (workflow("curl -O https://example.com/data", "pytest"), "`curl`"),
        (workflow("pytest", "rye sync --all"), "`rye sync`"),
        (workflow("pip uninstall -y six", "pytest"), "`pip uninstall`"),
        (workflow("python -m nltk.downloader punkt", "pytest"), "`nltk.downloader punkt`"),
        (workflow("./absent.sh; make absent", "pytest"), "`./absent.sh`, `make absent`"),
        (workflow("pip install ${{ newfangled(1) }}", "pytest"), "a value that `pip` is given"),
        (workflow("pip install --no-binary :all: six", "pytest"), "`--no-binary` of pip"),
        (workflow("if [ $(date) ]; then pip install six; fi", "pytest"), "whether it installs six"),
        (workflow("pytest", "if then ((("), "the syntax of a script"),
        (jobs(test={"uses": "someone/tests/.github/workflows/t.yml@v1"}), "the workflow someone/tests"),
        (workflow("just test"), "`just test`"),
        (
            {"tox.ini": "[testenv]\ninstall_command = x\ncommands = pytest"} | workflow("tox"),
            "`install_command` of tox",
        ),
        ({"tox.ini": "[testenv]\ncommands = pytest"} | workflow("tox -m unit"), "`-m` of tox"),
        (
            {"tox.toml": "[env_run_base]\ndeps = [{replace = 'glob'}]\ncommands = [['pytest']]"}
            | workflow("tox"),
            "a part of tox's `deps`",
        ),
        ({"noxfile.py": NOX.format("", "for a in b: session.install(a)")} | workflow("nox"), "noxfile.py:4"),
        ({"noxfile.py": NOX.format("requires=['a']", "pass")} | workflow("nox"), "`requires` of a session"),
        (
            {"hatch.toml": "envs.default.overrides.x = 1"} | workflow("hatch run pytest"),
            "`overrides` of Hatch",
        ),
        ({"pixi.toml": "tasks.t = {cmd = 'pytest', cwd = 'a'}"} | workflow("pixi run t"), "`cwd` of a task"),
    ],
)
def test_whatever_is_not_understood_is_listed(draft, files, listed):
    (note,) = [
        note for note in draft(files).notes.splitlines() if note.startswith("Not understood in the job")
    ]
    assert listed in note


@pytest.fixture
def lockable(draft, tmp_path, monkeypatch):
    """Drafts with a solver that refuses a recipe for the reason that a function gives."""

    def lockable(files, reason_against):
        def solve(recipe, *_):
            if reason := reason_against(recipe):
                raise reason if isinstance(reason, LockError) else UnusableError(reason)
            return type("Lock", (), {"source_only": frozenset()})

        monkeypatch.setattr("benchgrid.adopt.init.locking.solve", solve)
        draft(files)
        drafted = make_lockable(draft_for(tmp_path), tmp_path / "matrix.yaml")
        (tmp_path / "matrix.yaml").write_text(render(drafted, with_runners=False))
        return load(tmp_path / "matrix.yaml").cells, " ".join(notes_of(drafted))

    return lockable


def test_cells_that_cannot_be_locked_give_way_to_the_nearest_that_can(lockable):
    def reason_against(recipe):
        return (recipe.python in ("3.10", "3.14") or recipe.resolution or recipe.cuda == "12") and "no build"

    cells, notes = lockable(project(FROM_310, '["jax>=0.4"]'), reason_against)
    assert [cell.name for cell in cells] == ["jax-cpu-py3.11", "jax-cpu-py3.13", "jax-cuda13-py3.13"]
    for what in ("Python 3.14", "Python 3.10", "the oldest dependencies"):
        assert f"There is no cell with {what}: no build" in notes


def test_a_wish_of_the_ci_that_cannot_be_met_is_given_up(lockable):
    def reason_against(recipe):
        return next(
            (f"{text} at https://mirror.example" for text in ("six==0", "gone") if text in recipe.pip), None
        )

    files = project('optional-dependencies.test = ["gone", "toolz"]') | workflow(
        "pip install -e .[test] six==0; pytest"
    )
    (cell,), notes = lockable(files, reason_against)
    assert {"six", "toolz"} <= set(cell.changes.pip)
    assert "six==0 is taken in any version" in notes
    assert "gone is left out" in notes


def test_without_a_network_the_draft_stays_whole(lockable):
    files = project(FROM_310) | workflow("pip install six; pytest")
    cells, notes = lockable(
        files, lambda _: LockError("cannot fetch six from https://me:secret@mirror.example/six")
    )
    assert [("six" in cell.changes.pip) for cell in cells] == [True, True]
    assert notes.startswith("No cell could be locked here: cannot fetch six from an index")
