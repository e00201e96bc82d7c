"""The build steps that the engines share."""

import json

import pytest

from benchgrid.cancel import Cancel
from benchgrid.engines import building
from benchgrid.engines.protocol import Build
from benchgrid.errors import EngineError

# A thread of rattler's that is late does the same to a real shutdown, but too seldom for a test.
CRASH_AT_SHUTDOWN = "import atexit, os; atexit.register(os.abort)"


def test_the_installer_ends_without_shutting_python_down_under_rattlers_threads(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(CRASH_AT_SHUTDOWN)
    (tmp_path / "conda.json").write_text(json.dumps({"platform": "linux-64", "packages": []}))
    arguments = ["conda", tmp_path, tmp_path / "prefix", tmp_path / "cache"]
    building.install_step(
        "installing", arguments, Build(tmp_path / "log", Cancel()), {"PYTHONPATH": str(tmp_path)}
    )
    assert (tmp_path / "prefix/conda-meta").is_dir()


def test_a_step_that_dies_in_silence_is_said_to_have_been_killed(tmp_path):
    with pytest.raises(EngineError, match="installing failed: it was killed by SIGKILL"):
        building.run_step(
            "installing", ["/bin/sh", "-c", "kill -9 $$"], {}, Build(tmp_path / "log", Cancel())
        )
