"""What `init` carries over from workflows, and from the scripts and tools that they start."""

import json

import pytest
from support.ci import WORKFLOW, job, jobs, workflow


def test_the_python_the_packages_the_variables_and_the_arguments(draft):
    found = draft(
        workflow(
            {"uses": "actions/setup-python@v5", "with": {"python-version": "${{ matrix.python }}"}},
            'pip install -e ".[test,docs,gpu]" six ruff\necho "FROM_EARLIER=1" >> $GITHUB_ENV',
            "export LEVEL=2\nHERE=$PWD/data python -m pytest -xvv tests -m 'not slow' -n auto --cov mine",
            strategy={"matrix": {"python": ["3.10", "3.11"]}},
            env={"FAST": "yes", "PIP_NO_CACHE_DIR": "1", "TASK_ENV": "unit"},
        )
    )
    assert found.names == ["py3.10", "py3.11"]
    assert found.pip == {"six", "toolz"}
    expected = {"FAST": "yes", "FROM_EARLIER": "1", "LEVEL": "2", "HERE": "data"}
    assert dict(found.cell.changes.env) == expected
    assert (found.suite.paths, found.suite.args) == (("tests",), ("-m", "not slow"))
    for said in ("the extra gpu", "`shards", "coverage"):
        assert said in found.notes


RUN = "pytest tests -k fast"
TOX = (
    f"[tox]\nenvlist = py311, lint\n[testenv]\nextras = test\nsetenv = MODE = on\ncommands =\n  !lint: {RUN}"
)
NOX = """
    import nox
    raise SystemExit("executed")
    @nox.session(python=["3.11"])
    def tests(session):
        session.install(".[test]")
        session.run("pytest", "tests", *(session.posargs or ["-k", "fast"]), env={"MODE": "on"})
"""
HATCH = (
    f'[envs.default]\nfeatures = ["test"]\nenv-vars = {{MODE = "on"}}\nscripts = {{check = "{RUN} {{args}}"}}'
)
PIXI = f"""
    environments = {{
        ci = ["test"],
    }}
    activation = {{env = {{MODE = "on"}}}}
    tasks = {{check = "{RUN}"}}
"""
STEPS = ["pip install .[test]", f"MODE=on {RUN}"]
ACTION = {
    "inputs": {"words": {"default": "slow"}},
    "runs": {"steps": [{"run": STEPS[0]}, {"run": "MODE=on pytest tests -k ${{ inputs.words }}"}]},
}


@pytest.mark.parametrize(
    "files",
    [
        {"tox.ini": TOX},
        {"tox.ini": TOX} | workflow("tox -e py311"),
        {"noxfile.py": NOX},
        {"noxfile.py": NOX} | workflow("uvx nox -s tests"),
        {"hatch.toml": HATCH} | workflow("hatch run check"),
        {"pixi.toml": PIXI} | workflow("pixi run -e ci check"),
        {"Makefile": f"K ?= slow\ndeps:\n\t@{STEPS[0]}\ncheck: deps\n\tMODE=on pytest tests -k $(K)"}
        | workflow("make check K=fast"),
        {"ci/run.sh": f'cd "$(dirname "$0")/.."\n{STEPS[0]}\ncase $1 in unit) {STEPS[1]};; *) pytest;; esac'}
        | workflow("bash ci/run.sh unit"),
        {".github/actions/test/action.yml": json.dumps(ACTION)}
        | workflow({"uses": "./.github/actions/test", "with": {"words": "fast"}}),
        {".github/workflows/called.yml": json.dumps({"on": "workflow_call", "jobs": {"inner": job(*STEPS)}})}
        | jobs(test={"uses": "./.github/workflows/called.yml"}),
        workflow(f"MODE=on uv run --no-dev --extra test coverage run -m {RUN}"),
        workflow(STEPS[0], {"run": "pytest . -k fast", "working-directory": "tests", "env": {"MODE": "on"}}),
    ],
    ids=lambda files: "+".join(name.rpartition("/")[2] for name in files),
)
def test_every_way_to_start_pytest_gives_the_same_draft(draft, files):
    found = draft(files)
    assert (found.suite.paths, found.suite.args) == (("tests",), ("-k", "fast"))
    assert (found.pip, dict(found.cell.changes.env)) == ({"toolz"}, {"MODE": "on"})


def test_nothing_is_executed(draft, tmp_path):
    mark = tmp_path / "executed"
    python = f"open({str(mark)!r}, 'w')\n"
    draft(
        {"noxfile.py": python, "setup.py": python, "conftest.py": python, "run_tests.py": python}
        | {"Makefile": f"X := $(shell touch {mark})\nall:\n\ttouch {mark}"}
        | workflow(f"touch {mark}; pytest $(touch {mark}) `touch {mark}`; make; nox; python run_tests.py")
    )
    assert not mark.exists()


@pytest.mark.parametrize(
    ("command", "env", "args"),
    [
        ("MINE_BACKEND=${{ matrix.backend }} pytest", {"MINE_BACKEND": "pytorch"}, ()),
        ("pytest --backend ${{ matrix.backend }}", {}, (("--backend", "pytorch"),)),
    ],
)
def test_each_back_end_gets_its_switch_and_its_packages(draft, command, env, args):
    found = draft(
        workflow(
            {"run": "pip install torch six", "if": "matrix.backend == 'pytorch'"},
            'if [[ "${{ matrix.backend }}" == jax ]]; then pip install "jax[cuda12]" idna; fi',
            command,
            strategy={"matrix": {"backend": ["numpy", "jax", "pytorch", "paddle"]}},
        )
    )
    cells = {cell.values["framework"]: cell for cell in found.cells}
    assert set(cells) == {"none", "jax", "torch"}
    assert (dict(cells["torch"].changes.env), cells["torch"].changes.args) == (env, args)
    assert [name for name, cell in cells.items() if "six" in cell.changes.pip] == ["torch"]
    assert [name for name, cell in cells.items() if "idna" in cell.changes.pip] == ["jax"]
    assert "cuda12" not in found.text
    assert "paddle" in found.text


def test_a_switch_that_no_workflow_shows_is_asked_for(draft):
    library = "import os\nname = os.environ['MINE_BACKEND']"
    found = draft({"mine/choice.py": library, "tests/test_a.py": "import jax\nimport torch"})
    assert "# `framework: {jax: {env: {MINE_BACKEND: jax}}" in found.text
    assert [dict(cell.changes.env) for cell in found.cells] == [{}, {}]


def test_the_draft_follows_the_widest_usual_job_on_linux_and_lists_the_others(draft):
    found = draft(
        jobs(
            windows=job("pytest --windows", **{"runs-on": "windows-latest"}),
            nightly=job("pip install --pre numpy", "pytest -W error"),
            oldest=job("uv pip install --resolution lowest-direct .", "pytest"),
            part=job("pytest tests/slow --runslow"),
            main=job("pip install .[test]", "pytest"),
        )
    )
    assert 'follows the job "main" of ci.yml' in found.text
    assert (found.suite.args, found.pip) == ((), {"toolz"})
    assert '# tests2: {path: tests/slow, args: "--runslow"}' in found.text
    for said in ("Windows", "`prerelease`", "`resolution: lowest`"):
        assert said in found.notes


@pytest.mark.parametrize(("option", "files"), [("--locked", ["uv.lock"]), ("--upgrade", [])])
def test_uvs_lock_holds_unless_the_ci_upgrades(draft, option, files):
    lock = 'version = 1\n[[package]]\nname = "idna"\nversion = "3.7"\nsource = {registry = "https://example.org"}'
    found = draft({"uv.lock": lock} | workflow(f"uv sync {option}", "uv run --no-sync pytest"))
    assert [file.path.name for file in found.cell.changes.constraints] == files
    assert found.pip == {"idna"}


@pytest.mark.parametrize("other", ["", "==1.16.0"])
def test_a_pin_that_varies_over_the_jobs_matrix_is_not_taken(draft, other):
    found = draft(
        workflow(
            "pip install pytest 'six${{ matrix.six }}' 'idna<4'",
            "pytest",
            strategy={"matrix": {"include": [{"six": "==1.15.0"}, {"six": other}]}},
        )
    )
    assert found.pip == {"six", "idna<4"}


@pytest.mark.parametrize(
    ("pin", "is_kept"), [("<60", False), ("==59.*", False), ("<81", True), ("==70.0", True)]
)
def test_a_setuptools_that_cannot_install_the_project_is_left_out(draft, pin, is_kept):
    found = draft(workflow(f"pip install pytest 'setuptools{pin}'", "pytest"))
    assert (f"setuptools{pin}" in found.pip, "too old" in found.notes) == (is_kept, not is_kept)


def test_no_secret_is_copied(draft):
    found = draft(
        workflow(
            "pip install https://me:hunter2@example.org/private.zip",
            "pytest",
            env={"HUB_TOKEN": "hunter2", "ACCOUNT": "${{ secrets.ACCOUNT }}", "DB": "db://me:hunter2@host"},
        )
    )
    assert "hunter2" not in found.text
    assert found.notes.count("`pass_env`") == 3


@pytest.mark.parametrize(
    ("name", "text"),
    [(WORKFLOW, "jobs: [unclosed"), ("noxfile.py", "def ("), ("tox.ini", "no section")],
)
def test_a_broken_file_is_named_and_the_declared_packages_serve(draft, name, text):
    found = draft({name: text})
    assert "not read" in found.notes
    assert found.pip == {"toolz"}


def test_scripts_that_call_each_other_for_ever_end(draft):
    loop = "for a in 1 2 3 4 5 6 7 8 9; do bash ./loop.sh; done"
    assert "only in part" in draft({"loop.sh": loop} | workflow("bash loop.sh")).notes


def test_a_package_that_starts_pytest_is_followed(draft):
    runner = "import subprocess\nsubprocess.run(f'pytest {file}', shell=True)"
    found = draft({"tests/__main__.py": runner} | workflow("pip install pytest six", "python -m tests"))
    assert (found.pip, found.suite.paths) == ({"six"}, ("tests",))
    assert "through tests/__main__.py" in found.notes


def test_only_a_framework_is_taken_from_pypi_in_place_of_another_index(draft):
    found = draft(
        workflow("pip install pytest; pip install torch torch-extra -f https://example.org", "pytest")
    )
    assert (found.cell.values["framework"], found.pip) == ("torch", set())
    assert "torch-extra from another index" in found.notes


def test_frameworks_that_are_tested_together_share_a_cell_and_need_no_switch(draft):
    found = draft(
        {"tests/test_a.py": "import jax, torch"} | workflow("pip install pytest jax torch", "pytest")
    )
    assert (found.cell.values["framework"], found.pip, found.notes) == ("jax", {"torch"}, "")


@pytest.mark.parametrize(
    ("command", "back_end"), [("pytest", "tensorflow"), ("KERAS_BACKEND=jax pytest", None)]
)
def test_keras_stays_on_tensorflow_beside_another_framework(draft, command, back_end):
    found = draft({"tests/test_a.py": "import jax"} | workflow("pip install pytest jax tensorflow", command))
    assert (found.cell.values["framework"], found.cell.changes.env.get("KERAS_BACKEND")) == ("jax", back_end)
