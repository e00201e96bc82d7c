"""The sessions that `add_sessions` gives to a user's noxfile."""

import os
import subprocess
import sys

import pytest

OWN = {
    "function": '@nox.session(python=False)\ndef trace(session):\n    print("my own")\n',
    "name": '@nox.session(name="trace", python=False)\ndef other(session):\n    print("my own")\n',
}
ADD = "benchgrid.nox.add_sessions()\n"


@pytest.mark.parametrize("name", ["trace", "bench", "history"])
@pytest.mark.parametrize("body", [OWN["function"] + ADD, ADD + OWN["function"], ADD + OWN["name"]])
def test_a_users_own_session_wins_over_a_newer_command_without_a_warning(tmp_path, body, name):
    (tmp_path / "noxfile.py").write_text(f"import nox, benchgrid.nox\n{body}".replace("trace", name))
    command = [sys.executable, "-W", "error::FutureWarning", "-m", "nox", "-s", name]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "my own\n"), done.stderr


def test_nox_does_not_remark_on_a_missing_uv(tmp_path):
    (tmp_path / "noxfile.py").write_text(f"import benchgrid.nox\n{ADD}")
    command = [sys.executable, "-m", "nox", "-s", "list", "--", "--help"]
    done = subprocess.run(
        command, cwd=tmp_path, env={**os.environ, "UV": "absent"}, capture_output=True, text=True
    )
    assert done.returncode == 0
    assert "Running session list" in done.stderr
    assert "uv" not in done.stderr
