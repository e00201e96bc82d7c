"""Gives a noxfile benchgrid's commands as sessions. This module is the whole public Python API.

    import benchgrid.nox

    benchgrid.nox.add_sessions()

It imports nothing but nox, so that it also works from a checkout in which benchgrid is not installed.
"""

import contextlib
import ctypes
import hashlib
import importlib.metadata
import logging
import os
import signal
import subprocess
import sys
import warnings
from collections.abc import Callable
from pathlib import Path

import nox
import nox.registry

__all__ = ["add_sessions"]

_SOURCE_ROOT = Path(__file__).parents[1]
_PR_SET_PDEATHSIG = 1
_SESSIONS = {
    "matrix": "Run every cell that this machine can, and print the grid.",
    "single": "Run one cell, with live output.",
    "list": "List the cells.",
    "lock": "Write each image's Dockerfile and locks.",
    "build": "Build images without running them.",
    "report": "Merge runs into one report.",
    "compare": "Show what changed between two runs.",
    "history": "Show the tests over the stored runs.",
    "bench": "Run the benchmarks in interleaved rounds, and compare the cells.",
    "explain": "Look for known failure signatures in a log.",
    "why": "Find the cause of a failure by experiment.",
    "trace": "Find the operation that makes a test fail in one cell and pass in another.",
    "bisect": "Find the release that broke or fixed a test.",
    "repro": "Write a folder that shows a failure with Docker alone.",
    "shell": "Open a shell in a cell.",
    "capture": "Turn an environment into a matrix.",
    "plan": "Split the cells into jobs for the matrix's runners.",
    "submit": "Run the matrix on a Slurm cluster.",
    "init": "Write a matrix for this repository.",
    "doctor": "Show what this machine can run.",
    "base": "Build a base image from Debian's packages.",
    "clean": "Remove images and environments that are not in use.",
}


def add_sessions(*names: str) -> None:
    """Adds the named sessions, or all of them. Bare `nox` runs none.

    `nox -s NAME -- ARGS` does what `benchgrid NAME ARGS` does, exit code included. `matrix` is `run`.
    A session of the noxfile's own wins over one of these with the same name.
    """
    # nox looks for uv before every session, and says so if there is none. These sessions do not use it.
    logging.getLogger("nox").addFilter(_is_not_about_uv)
    taken = nox.registry.get()
    for name in names or _SESSIONS:
        if name not in _SESSIONS:
            raise ValueError(f"benchgrid has no session {name!r}. Choose from: {', '.join(_SESSIONS)}.")
        if name in taken:
            continue
        nox.session(name=name, python=False, default=False)(_session(name))
        # nox lets a session further down the noxfile replace this one, and would warn of that.
        warnings.filterwarnings("ignore", f"The session {name!r} has already been registered", FutureWarning)


def _is_not_about_uv(record: logging.LogRecord) -> bool:
    return record.msg != "uv binary not found."


def _session(name: str) -> Callable[[nox.Session], None]:
    """Returns the function of the session that runs one of benchgrid's commands."""
    command = "run" if name == "matrix" else name

    def run(session: nox.Session) -> None:
        # session.run would turn every failure into exit 1.
        status = _wait_for([_python(session), "-P", "-m", "benchgrid", command, *session.posargs])
        if status < 0:
            raise SystemExit(128 - status)  # A signal ended it, and this is how a shell says so.
        if status > 0:
            raise SystemExit(status)

    run.__doc__ = _SESSIONS[name]
    return run


def _wait_for(command: list[str]) -> int:
    """Runs a command and returns its exit status.

    It passes signals on, so that ending nox ends benchgrid in the same way.
    """
    env = {**os.environ, "BENCHGRID_UNDER_NOX": "1"}
    with (
        subprocess.Popen(command, env=env, preexec_fn=_end_with_parent) as process,
        contextlib.ExitStack() as stack,
    ):
        for number in (signal.SIGINT, signal.SIGTERM):
            previous = signal.signal(number, lambda number, _: process.send_signal(number))
            stack.callback(signal.signal, number, previous)
        return process.wait()


def _end_with_parent() -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)


def _python(session: nox.Session) -> str:
    """Returns the interpreter that runs benchgrid.

    That is nox's own if benchgrid is installed there. In a bare checkout, it belongs to one environment that
    all the sessions share, which is created if need be.
    """
    with contextlib.suppress(importlib.metadata.PackageNotFoundError):
        importlib.metadata.distribution("benchgrid")
        return sys.executable
    checkout = _SOURCE_ROOT.parent
    folder = checkout / ".nox" / "benchgrid"
    python, stamp = folder / "bin" / "python", folder / "installed"
    wanted = hashlib.sha256((checkout / "pyproject.toml").read_bytes() + bytes(checkout)).hexdigest()
    if not (python.exists() and stamp.exists() and stamp.read_text() == wanted):
        session.log("Installing benchgrid and its dependencies, once.")
        session.run(sys.executable, "-m", "venv", "--clear", str(folder), silent=True, log=False)
        session.run(str(python), "-m", "pip", "install", "-e", str(checkout), silent=True, log=False)
        stamp.write_text(wanted)
    return str(python)
