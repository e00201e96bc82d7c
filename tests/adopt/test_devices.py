"""`init` gives a CUDA cell the option or the variable by which its suite chooses a device."""

import pytest

from benchgrid.adopt.init.draft import draft_for
from benchgrid.adopt.init.render import render
from benchgrid.matrix.load import load

OPTION = "def pytest_addoption(parser):\n    parser.addoption({})\n"
WORKFLOW = """
on: push
jobs:
  test:
    runs-on: ubuntu-latest
    env: {{{}}}
    steps:
      - run: pip install torch pytest && pytest {}
"""


def drafted(folder, conftest, env="", arguments=""):
    """Returns each cell's arguments and variables."""
    (folder / ".github/workflows").mkdir(parents=True)
    (folder / ".github/workflows/ci.yml").write_text(WORKFLOW.format(env, arguments))
    (folder / "conftest.py").write_text(conftest)
    (folder / "test_it.py").write_text("import torch\ndef test_it(): pass\n")
    (folder / "matrix.yaml").write_text(render(draft_for(folder), with_runners=False))
    found = {}
    for cell in load(folder / "matrix.yaml").cells:
        variables = [f"{name}={value}" for name, value in cell.changes.env.items()]
        found[cell.values["cuda"]] = " ".join([*cell.arguments_of(cell.suites[0]), *variables])
    return found


@pytest.mark.parametrize(
    ("conftest", "on_cpu", "on_gpu"),
    [
        (OPTION.format('"--device", action="store", default="cpu"'), "--device=cpu", "--device=cuda"),
        (
            OPTION.format("\n'-D',\n'--torch-device', choices=['cpu', 'gpu']"),
            "--torch-device=cpu",
            "--torch-device=gpu",
        ),
        (OPTION.format('"--run-gpu", action="store_true"'), "", "--run-gpu"),
        (OPTION.format('"--cuda", action="store_true"'), "", "--cuda"),
        (
            'import os\nDEVICE = os.environ.get("LIB_TEST_DEVICE", "cpu")',
            "LIB_TEST_DEVICE=cpu",
            "LIB_TEST_DEVICE=cuda",
        ),
        ('import os\nif os.getenv("USE_CUDA"): pass', "", "USE_CUDA=1"),
        ('import torch\nDEVICE = "cuda" if torch.cuda.is_available() else "cpu"', "", ""),
        (OPTION.format('"--no-cuda", action="store_true"'), "", ""),
        (OPTION.format('"--skip-gpu", action="store_true"'), "", ""),
        (OPTION.format('"--num-devices", type=int, help="how many GPUs"'), "", ""),
        ('import os\nos.environ.get("CUDA_VISIBLE_DEVICES"), os.getenv("HIP_VISIBLE_DEVICES")', "", ""),
    ],
)
def test_the_switch_goes_on_the_values_of_cuda(tmp_path, conftest, on_cpu, on_gpu):
    assert drafted(tmp_path, conftest) == {"none": on_cpu, "12": on_gpu}


def test_the_choice_of_the_ci_does_not_overrule_the_axis(tmp_path):
    option = OPTION.format('"--device", default="cpu"')
    found = drafted(tmp_path / "a", option, arguments="--device cpu --dtype float32")
    assert found["12"] == "--device=cuda --dtype float32"
    found = drafted(tmp_path / "b", 'import os\nos.getenv("TEST_DEVICE", "cpu")', env="TEST_DEVICE: cpu")
    assert found["12"] == "TEST_DEVICE=cuda"


def test_a_torch_suite_that_never_speaks_of_a_gpu_gets_no_cuda_cell(tmp_path):
    assert drafted(tmp_path, "") == {"none": ""}
