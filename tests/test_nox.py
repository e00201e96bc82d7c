"""The sessions that `add_sessions` gives to a user's noxfile."""

import os
import subprocess
import sys

import pytest

NAMES = ("matrix", "build", "trace", "bench", "history")
BY_FUNCTION = "".join(f"@nox.session(python=False)\ndef {name}(_): print('my own')\n" for name in NAMES)
BY_NAME = f"for name in {NAMES}:\n    nox.session(name=name, python=False)(lambda _: print('my own'))\n"
ADD = "benchgrid.nox.add_sessions()\n"
ADD_BY_NAME = f"benchgrid.nox.add_sessions(*{NAMES})\n"


@pytest.mark.parametrize(
    "body",
    [BY_FUNCTION + ADD, ADD + BY_FUNCTION, ADD + BY_NAME, BY_FUNCTION + ADD_BY_NAME, ADD_BY_NAME + BY_NAME],
    ids=["before", "after", "after, by name", "before a list of names", "after a list of names"],
)
def test_a_users_own_session_wins_without_a_warning(tmp_path, body):
    (tmp_path / "noxfile.py").write_text(f"import nox, benchgrid.nox\n{body}")
    command = [sys.executable, "-W", "error::FutureWarning", "-m", "nox", "-s", *NAMES]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "my own\n" * len(NAMES)), done.stderr


def test_nox_does_not_remark_on_a_missing_uv(tmp_path):
    (tmp_path / "noxfile.py").write_text(f"import benchgrid.nox\n{ADD}")
    command = [sys.executable, "-m", "nox", "-s", "list", "--", "--help"]
    done = subprocess.run(
        command, cwd=tmp_path, env={**os.environ, "UV": "absent"}, capture_output=True, text=True
    )
    assert done.returncode == 0
    assert "Running session list" in done.stderr
    assert "uv" not in done.stderr
