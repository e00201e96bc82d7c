"""What `init` makes of the layouts that repositories have."""

import pytest

from benchgrid.adopt.init.draft import draft_for
from benchgrid.adopt.init.render import render
from benchgrid.errors import UsageError
from benchgrid.matrix.load import load
from benchgrid.matrix.requirements import pip_name


def cells_for(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    (folder / "matrix.yaml").write_text(render(draft_for(folder), with_runners=False))
    return load(folder / "matrix.yaml").cells


@pytest.mark.parametrize(
    ("files", "frameworks"),
    [
        ({"requirements.txt": "jaxlib", "tests/test_a.py": "import torch"}, {"jax"}),
        ({"requirements.txt": "keras", "tests/test_a.py": ""}, {"jax", "torch", "tensorflow"}),
        ({"tests/test_a.py": "from jax.numpy import ones\ndef test():\n    import torch"}, {"jax", "torch"}),
        ({"tests/test_a.py": "import jaxtyping  # import torch"}, {"none"}),
    ],
)
def test_frameworks_come_from_the_requirements_or_else_from_imports(tmp_path, files, frameworks):
    assert {cell.values["framework"] for cell in cells_for(tmp_path, files)} == frameworks


@pytest.mark.parametrize(
    "files",
    [
        {"pyproject.toml": '[tool.pytest.ini_options]\ntestpaths = ["checks"]', "tests/test_b.py": ""},
        {"pytest.ini": "[pytest]\ntestpaths = checks absent", "tests/test_b.py": ""},
        {"setup.cfg": "[tool:pytest]\ntestpaths =\n  checks", "tests/test_b.py": ""},
        {"tox.ini": "not an ini file", "venv/pyvenv.cfg": "", "venv/test_b.py": "", ".tox/test_c.py": ""},
    ],
)
def test_the_tests_are_found_where_pytest_would_look(tmp_path, files):
    (cell,) = cells_for(tmp_path, {"checks/a_test.py": "", **files})
    assert cell.suites[0].paths == ("checks",)


def test_files_that_pytest_would_pass_over_are_named_to_it(tmp_path):
    (cell,) = cells_for(tmp_path, {"tests/solver_tests.py": ""})
    assert cell.suites[0].args == ("-o", "python_files=*tests.py")


def test_a_folder_with_no_tests_is_refused(tmp_path):
    with pytest.raises(UsageError, match="no tests here"):
        cells_for(tmp_path, {"main.py": ""})


POETRY = """
[tool.poetry]
name = "mine"
version = "1"
[tool.poetry.dependencies]
python = ">=3.9,<3.12"
jax = "^0.4.20"
idna = {version = "*", optional = true}
[tool.poetry.group.test.dependencies]
toolz = "*"
"""
SETUP_CFG = (
    "[metadata]\nname = mine\n[options]\ninstall_requires = jax\n[options.extras_require]\ntest = toolz"
)
SETUP_PY = "setup(name='mine', install_requires='jax', extras_require={'test': 'toolz'})"


@pytest.mark.parametrize(
    "files", [{"pyproject.toml": POETRY}, {"setup.cfg": SETUP_CFG}, {"setup.py": SETUP_PY}]
)
def test_dependencies_are_read_wherever_they_are_declared(tmp_path, files):
    cell = cells_for(tmp_path, {"tests/test_a.py": "", **files})[0]
    assert (cell.project.name, cell.values["framework"]) == ("mine", "jax")
    assert set(map(pip_name, cell.changes.pip)) - {"setuptools", "wheel"} == {"jax", "toolz"}


def test_a_module_is_taken_from_the_package_that_provides_it(tmp_path):
    imports = "import pylab\nfrom mpl_toolkits.mplot3d import Axes3D\nimport skimage\nimport unheard_of"
    cell = cells_for(tmp_path, {"tests/test_a.py": imports})[0]
    assert set(map(pip_name, cell.changes.pip)) == {"matplotlib", "scikit-image"}
    assert "The tests import unheard-of, which" in (tmp_path / "matrix.yaml").read_text()
