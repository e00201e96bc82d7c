"""The workflow's own step keeps the history within its bounds."""

import os
import subprocess
import sys

import pytest
import yaml
from support.grids import Cell, result, write_run

from benchgrid.fleet.github import workflow

(STEP,) = [
    step
    for step in yaml.safe_load(workflow(".", "matrix.yaml"))["jobs"]["merge"]["steps"]
    if step.get("name") == "Add this run to the history"
]


@pytest.mark.parametrize(
    ("limits", "kept"),
    [({"KEEP_RUNS": "4"}, [9, 10, 11, 12]), ({"KEEP_MIB": "1"}, [10, 11, 12]), ({"KEEP_MIB": "0"}, [11, 12])],
)
def test_the_oldest_runs_are_dropped(tmp_path, limits, kept):
    temporary = tmp_path / "temp dir"
    for number in range(7, 13):
        folder = "runs/run-a-1" if number == 12 else f"history/{number}/1/run-a-1"
        cell = Cell({}, [result("t.py::a", output=os.urandom(140_000).hex())])
        write_run(temporary / folder, [cell], number, plan=f"github-{number}", job="a")
    (temporary / "benchgrid").symlink_to(sys.prefix)
    env = {name: str(value) for name, value in STEP["env"].items()} | limits
    env |= {"RUNNER_TEMP": str(temporary), "GITHUB_RUN_ID": "12", "GITHUB_RUN_ATTEMPT": "1"}
    env |= {"MATRIX_FILE": "my tests/matrix.yaml"}
    printed = subprocess.check_output(["bash", "-e", "-c", STEP["run"]], cwd=tmp_path, env=os.environ | env)
    assert sorted(map(int, os.listdir(temporary / "history"))) == kept
    assert printed.startswith(b"%d runs" % len(kept))
