"""The real commands on a machine whose cards and driver are stand-ins."""

import json
import shutil
import subprocess
import sys

import pytest
from support.gpus import USES_GPU, stand_in_cards, stand_in_driver, uuid_of
from support.project import REPOSITORY, Project

A100, V100, RTX5090 = (
    "NVIDIA A100-SXM4-80GB, 8.0",
    "Tesla V100-SXM2-16GB, 7.0",
    "NVIDIA GeForce RTX 5090, 12.0",
)


@pytest.fixture
def shipped(tmp_path, machine_env):
    """The shipped matrix with its locks, for any vendor's CPU, and with suites that are empty."""
    project = Project(tmp_path / "shipped", machine_env)
    shutil.copytree(REPOSITORY / "images", project.folder / "images")
    for suite in ("numerics", "keras_layers", "haiku_modules"):
        project.write(f"bench/{suite}/test_it.py", "")
    text = (REPOSITORY / "matrix.yaml").read_text().replace("cpu: [amd, intel]", "cpu: [any]")
    project.write("matrix.yaml", text.partition("runners:")[0])
    return project


@pytest.fixture
def on_gpus(project, tmp_path, compiler):
    """Gives a function that puts cards into the machine. Cells find the driver by their matrix's `env`."""
    driver = stand_in_driver(tmp_path)

    def install(*cards):
        project.env |= stand_in_cards(tmp_path, *cards)
        return f"LD_LIBRARY_PATH: {driver}"

    return install


def reasons(project, *selectors, env=()):
    cells = json.loads(project.benchgrid("list", "--json", *selectors, env=env, exit=0).stdout)["cells"]
    return {"-".join(cell["name"].split("-")[:2]): cell["reason"] for cell in cells}


def test_a_card_that_the_locked_libraries_have_dropped_is_refused_with_the_pin(shipped, tmp_path):
    shipped.env |= stand_in_cards(tmp_path, V100)
    found = reasons(shipped, "cuda12")
    assert found["torch-cuda12"] is None
    for name in ("jax-cuda12", "tensorflow-cuda12"):
        assert "needs compute capability 7.5; the Tesla V100-SXM2-16GB has 7.0" in found[name]
        assert "pin `nvidia-cudnn-cu12<9.11`" in found[name]
    assert "nvidia-cudnn-cu12<9.11" in shipped.benchgrid("list", "jax-cuda12").text
    run = shipped.run("jax-cuda12-openblas", "--locked", exit=3)
    assert (run.cell["status"], run.cell["reason"]) == ("unavailable", found["jax-cuda12"])
    assert "building" not in run.text

    pascal = reasons(shipped, "torch-cuda12", env=stand_in_cards(tmp_path, "Tesla P100, 6.0"))
    assert "pin `torch>=2.1,<2.8`" in pascal["torch-cuda12"]


def test_a_plan_sends_a_cell_past_a_card_that_its_lock_has_dropped(shipped):
    with (shipped.folder / "matrix.yaml").open("a") as matrix:
        matrix.write("runners: {old: {gpu: v100, labels: old}, new: {gpu: a100, labels: new}}")
    jobs = json.loads(shipped.benchgrid("plan", "--json", "cuda12", "openblas", exit=0).stdout)["jobs"]
    assert [job["runner"] for job in jobs] == ["new", "old", "new"]


def test_tensorflow_says_before_the_run_what_it_cannot_do_on_arm_and_on_blackwell(shipped, project, tmp_path):
    warning = "TensorFlow 2.22.0 has no machine code for the NVIDIA GeForce RTX 5090"
    blackwell = stand_in_cards(tmp_path, RTX5090)
    assert warning in shipped.benchgrid("list", "tensorflow", env=blackwell, exit=0).text
    assert "PTX" not in shipped.benchgrid("list", "jax", "torch", env=blackwell, exit=0).text
    project.matrix("framework: tensorflow\ncuda: 12\ncpu: arm64")
    assert "TensorFlow publishes no CUDA build for linux-aarch64" in project.benchgrid("list", exit=0).text


def test_what_the_driver_compiles_is_kept_from_one_run_to_the_next(project, on_gpus, tmp_path):
    """The interpreter only lists TensorFlow as installed, and the test plays the driver."""
    project.write("site/tensorflow-2.22.0.dist-info/METADATA", "Name: tensorflow\nVersion: 2.22.0")
    project.matrix(f"cuda: 12\nenv: {{{on_gpus(RTX5090)}}}")
    project.tests(f"""
        def test_cache():
            {USES_GPU}
            with open(os.path.join(os.environ["CUDA_CACHE_PATH"], "index"), "a+") as index:
                print(index.tell())
                index.write("x")
    """)
    env = {"PYTHONPATH": f"{project.folder}/site:{project.env.get('PYTHONPATH', '')}"}
    env["BENCHGRID_CACHE"] = str(tmp_path / "cache")
    runs = [project.run("--python", sys.executable, engine="current", env=env, exit=0) for _ in range(2)]
    assert [int(run.result("test_cache")["output"]) for run in runs] == [0, 1]
    assert "can take 30 minutes or more" in runs[0].text


def test_a_cell_that_falls_back_to_the_cpu_or_gets_another_card_is_an_error(project, on_gpus):
    project.matrix(f"""
        cuda: 12
        env: {{{on_gpus(A100)}}}
        axes:
          fault:
            library: {{env: {{COMPLAINT: Unable to load cuSPARSE}}}}
            card: {{env: {{ATTACHED: {uuid_of(1)}}}}}
    """)
    project.tests("def test_one(): pass")
    report = project.run(exit=3)
    # The framework's own warning is what explains the fall back.
    assert report.cells["library"]["reason"].splitlines() == [
        "claimed cuda=12, observed a computation on the CPU",
        "Unable to load cuSPARSE",
    ]
    assert f"was lent {uuid_of(0)}, but sees {uuid_of(1)[4:]}" in report.cells["card"]["reason"]
    assert not report.json["tests"]


def test_the_local_engine_finds_a_driver_that_only_the_library_path_leads_to(project, on_gpus, tmp_path):
    on_gpus(A100)
    (tmp_path / "driver/libcudnn.so.9").touch()
    project.matrix("cuda: 12")
    project.tests(f"""
        def test_only_the_driver():
            {USES_GPU}
            assert os.listdir(os.environ["LD_LIBRARY_PATH"]) == ["libcuda.so.1"]
    """)
    project.run(env={"LD_LIBRARY_PATH": f"/nowhere:{tmp_path}/driver"}, exit=0)


def test_the_gpu_session_needs_no_network_and_skips_by_name_what_is_absent(machine_env, tmp_path):
    env = machine_env | stand_in_cards(tmp_path, A100) | {"TMPDIR": str(tmp_path), "PIP_NO_INDEX": "1"}
    command = [
        sys.executable,
        "-m",
        "nox",
        "-s",
        "gpu",
        "--",
        "--engine",
        "current",
        "--python",
        sys.executable,
    ]
    done = subprocess.run(command, cwd=REPOSITORY, env=env, capture_output=True, text=True)
    for framework in ("jax", "torch", "tensorflow"):
        assert f"| All | {framework} | skipped | `needs {framework}" in done.stdout, done.stderr
    assert done.returncode
