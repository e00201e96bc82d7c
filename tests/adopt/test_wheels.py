"""`init` chooses `install: wheel` where the CI installs a built package, and the tests allow it."""

import json

import pytest

PACKAGE = {"mine/__init__.py": "VERSION = 1"}


def workflow(*commands, **keys):
    job = {"runs-on": "ubuntu-latest", "steps": [{"run": command} for command in commands], **keys}
    return {".github/workflows/ci.yml": json.dumps({"on": "push", "jobs": {"test": job}})}


def after(command, **keys):
    return workflow(command, "pytest", **keys)


def tox(setting="", core=""):
    return {"tox.ini": f"[tox]\nenvlist = py312\n{core}\n[testenv]\ncommands = pytest\n{setting}"}


def nox(arguments):
    body = f"session.install({arguments}); session.run('pytest')"
    return {"noxfile.py": f"@nox.session\ndef tests(session): {body}"}


def hatch(setting):
    return workflow("hatch run pytest") | {"hatch.toml": f"[envs.default]\n{setting}"}


def pixi(source):
    return workflow("pixi run pytest") | {"pixi.toml": f"[pypi-dependencies]\nmine = {source}"}


@pytest.mark.parametrize(
    "files",
    [
        after("pip install ."),
        after("python -m pip install -v '.[test]'"),
        after("python -m build && uv pip install dist/*.whl"),
        after("pip install dist/mine-*.tar.gz"),
        after("pip install --no-index --find-links dist 'mine[test]'"),
        after("python -m installer dist/*.whl"),
        after("python setup.py install"),
        after("pip install -e . && pip install ."),
        after("pip install -r ci.txt") | {"ci.txt": ".[test]"},
        workflow("uv sync --no-editable", "uv run --no-sync pytest"),
        workflow("uv run pytest", env={"UV_NO_EDITABLE": "1"}),
        tox(),
        tox("package = wheel\nusedevelop = false"),
        tox("usedevelop =\n  dev: true"),
        tox("deps = .", core="skipsdist = true"),
        nox("'.'"),
        hatch("dev-mode = false"),
        pixi('{path = "."}'),
    ],
)
def test_a_built_package_is_tested_as_a_wheel(draft, files):
    assert not draft(PACKAGE | files).cell.project.is_editable


@pytest.mark.parametrize(
    "files",
    [
        {},
        after("pip install pytest"),
        after("pip install -e ."),
        after("pip install -ve '.[test]'"),
        after("pip install --editable=. vendor/other-1.0-py3-none-any.whl"),
        after("pip install -e . && pip install . && pip install -e ."),
        after("python setup.py develop"),
        after("poetry install"),
        workflow("pytest", "pip install ."),
        workflow("uv sync --no-editable", "uv run pytest"),  # The second command installs it again.
        workflow("tox --develop") | tox(),
        tox("usedevelop = True"),
        tox("package = editable"),
        tox("package = skip"),
        tox("skip_install = true"),
        tox(core="skipsdist = true"),
        {"tox.toml": '[env_run_base]\nuse_develop = true\ncommands = [["pytest"]]'},
        nox("'-e', '.'"),
        hatch(""),
        pixi('{path = ".", editable = true}'),
    ],
)
def test_any_other_install_stays_editable(draft, files):
    found = draft(PACKAGE | files)
    assert (found.cell.project.is_editable, "built package" in found.text) == (True, False)


@pytest.mark.parametrize(
    ("arguments", "files", "reason"),
    [
        ("mine", {"mine/tests/test_c.py": ""}, "the tests are inside mine"),
        ("--pyargs mine", {"mine/test_c.py": ""}, "the tests are inside mine"),
        (".", {"lib/other/__init__.py": "A = 1", "lib/other/test_c.py": ""}, "inside lib/other"),
        (".", {"src/space/part.py": "A = 1", "src/space/test_c.py": ""}, "inside src/space"),
        ("tests mine --doctest-modules", {}, "doctests are collected from mine"),
        (".", {"pytest.ini": "[pytest]\naddopts = --doctest-modules"}, "doctests are collected from mine"),
    ],
)
def test_tests_that_need_the_checkout_keep_it(draft, arguments, files, reason):
    found = draft(PACKAGE | files | workflow("pip install .", f"pytest {arguments}"))
    assert (found.cell.project.is_editable, reason in found.notes) == (True, True)


@pytest.mark.parametrize(
    ("arguments", "files"),
    [
        (".", {"tests/__init__.py": "", "tests/helpers.py": "A = 1", "conftest.py": "A = 1"}),
        (".", {"integration/__init__.py": "", "integration/test_c.py": ""}),
        ("tests --doctest-modules", {}),
        ("tests", {"mine/tests/test_c.py": ""}),
    ],
)
def test_tests_beside_the_package_allow_a_wheel(draft, arguments, files):
    found = draft(PACKAGE | files | workflow("pip install .", f"pytest {arguments}"))
    assert not found.cell.project.is_editable
