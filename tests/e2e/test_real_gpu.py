"""Observation and precision on a real GPU.

By default these build a CUDA 12 environment for each framework. On a machine without a network, name an
interpreter that has the frameworks in BENCHGRID_TEST_PYTHON, and they use the current engine.
"""

import os

import pytest
from support.project import Project

from benchgrid.hardware.host import this_machine

GPUS = this_machine().gpus
PYTHON = os.environ.get("BENCHGRID_TEST_PYTHON")
pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not GPUS, reason="needs an NVIDIA GPU")]


@pytest.fixture(params=["jax", "torch", "tensorflow"])
def run(request, tmp_path, machine_env):
    project = Project(tmp_path / "project", machine_env)

    def run(axes, conftest=""):
        project.matrix(f"framework: {request.param}\naxes: {{cuda: {[12, 13] if PYTHON else [12]}, {axes}}}")
        project.write("conftest.py", conftest)
        project.tests(
            f"def test_import():\n    import {request.param}\n    getattr({request.param}, 'devices', str)()"
        )
        report = project.run("--python", PYTHON, engine="current") if PYTHON else project.run(engine="auto")
        cells = [cell for cell in report.cells.values() if cell["status"] != "unavailable"]
        return cells or pytest.skip(report.cell["reason"])

    return run


def test_the_gpu_and_its_libraries_are_observed(run):
    (cell, *_) = run("precision: [default]")
    observed = cell["observed"]
    assert (cell["status"], cell["stand_ins"], observed["device"]) == ("passed", [], "gpu"), cell["reason"]
    assert observed["gpu"].startswith(tuple(gpu.model for gpu in GPUS))
    assert observed["cublas"].partition(".")[0] == cell["axes"]["cuda"]
    assert observed["cudnn"]
    assert observed["driver"] == GPUS[0].driver


def test_each_precision_takes_effect(run):
    for cell in run("precision: [highest, tf32]"):
        assert cell["status"] == "passed", cell["reason"]
        assert cell["observed"]["tf32"]["matmul"] is (cell["axes"]["precision"] == "tf32")


def test_a_conftest_that_hides_the_gpu_makes_the_cell_an_error(run):
    (cell, *_) = run(
        "precision: [default]", "import os\nos.environ.update(CUDA_VISIBLE_DEVICES='', JAX_PLATFORMS='cpu')"
    )
    assert "no GPU in sight" in cell["reason"]
