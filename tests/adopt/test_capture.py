import sys

import pytest

from benchgrid.adopt.capture import from_interpreter
from benchgrid.adopt.capture.captured import as_matrix
from benchgrid.adopt.capture.report import from_report
from benchgrid.errors import UsageError
from benchgrid.matrix.load import load

FREEZE = """Here is my environment (Python 3.10):
Python 3.10.12
```
absl-py==2.1.0
jax==0.4.30
jax-cuda12-plugin==0.4.30
pip==24.0
torch==2.3.1+cu121
mylib @ file:///home/someone/mylib
secretlib @ git+https://me:hunter2@example.com/secretlib.git@abc
flax @ git+https://example.com/flax.git@abc123
-e /home/someone/work
-e git+ssh://git@example.com/someone/tool.git@abc#egg=tool
```"""

CONDA_LIST = """# packages in environment at /home/someone/envs/ml:
#
# Name      Version   Build                Channel
libblas     3.9.0     20_linux64_mkl       conda-forge
numpy       1.26.4    py311h64a7726_0      conda-forge
python      3.11.9    hb806964_0_cpython   conda-forge
python_abi  3.11      4_cp311              conda-forge
pytorch     2.3.0     cpu_mkl_py311_100    conda-forge
six         1.16.0    pypi_0               pypi
zlib        1.3.1     h4ab18f5_1           conda-forge
"""


def cell_of(captured, tmp_path):
    text = as_matrix(captured)
    assert "someone" not in text
    assert "hunter2" not in text
    (tmp_path / "matrix.yaml").write_text(text)
    (cell,) = load(tmp_path / "matrix.yaml").cells
    return cell, text


def test_a_pasted_freeze_becomes_a_matrix_without_paths_or_secrets(tmp_path):
    cell, text = cell_of(from_report(FREEZE.replace("\n", "\r\n")), tmp_path)
    assert [cell.values[axis] for axis in ("framework", "cuda", "python")] == ["jax", "12", "3.10"]
    assert {"absl-py==2.1.0", "torch==2.3.1"} <= set(cell.changes.pip)
    assert any(pin.startswith("flax") for pin in cell.changes.pip)
    assert "pip==24.0" not in cell.changes.pip
    assert "an editable package, mylib, secretlib, tool" in text


def test_a_conda_list_gives_its_blas_and_its_python_packages(tmp_path):
    cell, _ = cell_of(from_report(CONDA_LIST), tmp_path)
    assert [cell.values[axis] for axis in ("framework", "blas", "python")] == ["torch", "mkl", "3.11"]
    assert cell.changes.pip == ("numpy==1.26.4", "six==1.16.0", "torch==2.3.0")


def test_only_variables_that_sway_numerics_are_taken(tmp_path):
    facts = {
        "python": sys.version.split()[0],
        "cpu": "amd",
        "packages": {"six": "1.17.0", "mine": "1"},
        "unpublished": ["mine"],
    }
    variables = {
        "JAX_ENABLE_X64": "1",
        "XLA_FLAGS": "--xla_dump_to=/home/someone",
        "TF_TOKEN_app": "hunter2",
        "TF_VAR_DB": "hunter2",
        "JAX_password": "hunter2",
        "HOME": "someone",
    }
    cell, _ = cell_of(from_interpreter(facts, {**variables, "OMP_NUM_THREADS": "4"}), tmp_path)
    assert (cell.changes.env, cell.changes.pip, cell.threads) == (
        {"JAX_ENABLE_X64": "1"},
        ("six==1.17.0",),
        4,
    )


def test_text_with_no_packages_is_refused():
    with pytest.raises(UsageError, match="pip freeze"):
        from_report("it just crashes")


@pytest.mark.parametrize(
    "table", ["Package Version\n------- -------\njax 0.4.30\nnumpy 2.0.0", "jax   0.4.30\nnumpy 2.0.0"]
)
def test_prose_beside_a_table_is_not_taken_for_packages(table):
    captured = from_report(f"Ubuntu 22.04\nCUDA 12.2\n{table}\n\nRTX 3080")
    assert captured.packages == {"jax": "0.4.30", "numpy": "2.0.0"}
