"""A reproducer holds the instruments of the trial that failed, and runs them with no benchgrid installed."""

import json
import os
import random
import subprocess

import pytest
from support.project import Project

SCRIPT = """
    import random
    assert random.getrandbits(64) != random.Random(7).getrandbits(64), "the unlucky draw"
"""
TESTS = """
    import fcntl, random

    def test_draw():
        drawn = random.random()
        assert drawn < 0.5, f"drew {drawn}"

    def test_unlucky():
        assert random.random() != random.Random(7).random(), "the unlucky draw"

    def test_total():
        import numpy
        assert not (numpy.empty(3) == 1e30).any(), "the unfilled array"

    def test_holder():
        sys.held = getattr(sys, "held", None) or open(__file__)
        fcntl.flock(sys.held, fcntl.LOCK_SH)

    def test_exclusive():
        for _ in range(100):
            with open(__file__) as file:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            time.sleep(0.005)

    def test_switch():
        import tensorflow
        assert tensorflow.is_tf32_allowed, "full precision"
"""
TENSORFLOW = """
    import sys, types

    is_tf32_allowed = True

    def _enable(enabled):
        sys.modules[__name__].is_tf32_allowed = enabled

    config = types.SimpleNamespace(experimental=types.SimpleNamespace(enable_tensor_float_32_execution=_enable))
"""


class Reproducer:
    """A folder that `repro` wrote. Its script runs here in the cell's packages; another test builds an image."""

    def __init__(self, project, test, folder):
        assert "did not fail" not in project.benchgrid("repro", test, "--out", folder, exit=0).text
        self._project, self.folder = project, folder
        self.readme = (folder / "README.md").read_text()

    def run(self):
        script = (self.folder / "run.sh").read_text().replace("/work/", f"{self.folder}/")
        env = {"PATH": f"{self._project.environment}/bin:{os.defpath}"}
        done = subprocess.run(["sh", "-c", script], env=env, capture_output=True, text=True)
        return done.returncode, done.stdout + done.stderr

    def set_instruments(self, instruments):
        path = self.folder / "replay/trial.json"
        path.write_text(json.dumps(json.loads(path.read_text()) | {"instruments": instruments}))


@pytest.fixture(scope="module")
def project(tmp_path_factory, machine_env):
    project = Project(tmp_path_factory.mktemp("reproducers"), machine_env)
    project.matrix("pip: [numpy]", "{unit: tests, example: {scripts: draw.py}}")
    project.tests(TESTS)
    project.write("tests/tensorflow.py", TENSORFLOW)
    project.write("draw.py", SCRIPT)
    project.environment = project.benchgrid("build", "--engine", "local", exit=0).stdout.split()[-1]
    return project


@pytest.mark.parametrize(
    ("test", "change", "error", "in_readme"),
    [
        ("test_unlucky", "seed=7", "the unlucky draw", '"seed": 7'),
        ("test_total", "fill=large", "the unfilled array", '"value": "large"'),
        ("test_exclusive", "beside=tests/test_it.py::test_holder", "BlockingIOError", "test_holder"),
        ("test_switch", "precision=highest", "full precision", "`full_precision`"),
    ],
    ids=["seed", "fill", "neighbour", "axis"],
)
def test_a_failure_that_needs_an_instrument_fails_in_its_reproducer(
    project, tmp_path, test, change, error, in_readme
):
    project.run("--suite", "unit", "--with", change, "--", f"tests/test_it.py::{test}", exit=1)
    reproducer = Reproducer(project, test, tmp_path / "repro")
    status, output = reproducer.run()
    assert (status, error in output, "1 failed" in output) == (1, True, True), output
    assert in_readme in reproducer.readme

    reproducer.set_instruments({})
    status, output = reproducer.run()
    assert (status, "1 passed" in output) == (0, True), output


@pytest.mark.slow
def test_a_reproducer_draws_with_the_seed_that_why_found(project, tmp_path):
    project.run("--suite", "unit", "--repeat", "40", "--", "tests/test_it.py::test_draw", exit=1)
    answer = json.loads(project.benchgrid("why", "test_draw", "--json", exit=0).stdout)
    assert answer["verdict"] == "seed"
    seed = int(answer["cause"]["failing"])
    reproducer = Reproducer(project, "test_draw", tmp_path / "repro")
    status, output = reproducer.run()
    assert (status, f"drew {random.Random(seed).random()}" in output) == (1, True), output
    assert f'"seed": {seed}' in reproducer.readme


@pytest.mark.slow
def test_a_reproducer_rounds_as_simulated_tf32_did(tmp_path, machine_env):
    project = Project(tmp_path / "project", machine_env)
    project.matrix("framework: torch\nprecision: tf32")
    project.tests("""
        def test_product():
            import torch
            torch.backends.cuda.matmul.allow_tf32 = True
            x = torch.full((1, 1), 1 + 2**-20)
            assert x @ torch.ones(1, 1) == x, "the rounded product"
    """)
    project.environment = project.benchgrid("build", "--engine", "local", exit=0).stdout.split()[-1]
    project.run(exit=1)
    reproducer = Reproducer(project, "test_product", tmp_path / "repro")
    status, output = reproducer.run()
    assert (status, "the rounded product" in output) == (1, True), output

    reproducer.set_instruments({})
    assert reproducer.run()[0] == 0


def test_a_script_gets_its_instruments_and_does_not_run_without_them(project, tmp_path):
    project.run("--suite", "example", "--with", "seed=7", exit=1)
    reproducer = Reproducer(project, "draw.py", tmp_path / "repro")
    status, output = reproducer.run()
    assert (status, output.splitlines()[-1]) == (1, "AssertionError: the unlucky draw")

    reproducer.set_instruments({"absent": {}})
    status, output = reproducer.run()
    assert (status, "The instrument `absent` does not work here" in output) == (125, True), output
