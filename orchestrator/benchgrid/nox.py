"""Gives a noxfile benchgrid's commands as sessions. This module is the whole public Python API.

    import benchgrid.nox

    benchgrid.nox.add_sessions()

It imports nothing but nox, so that it also works from a checkout in which benchgrid is not installed.
"""

import ast
import contextlib
import ctypes
import hashlib
import importlib.metadata
import inspect
import logging
import os
import signal
import subprocess
import sys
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
_ADDED_LATER = frozenset({"trace", "bench", "history"})
"""A noxfile that is older than these commands may have sessions of its own with their names."""


def add_sessions(*names: str) -> None:
    """Adds the named sessions, or all of them. Bare `nox` runs none.

    `nox -s NAME -- ARGS` does what `benchgrid NAME ARGS` does, exit code included. `matrix` is `run`.
    """
    # nox looks for uv before every session, and says so if there is none. These sessions do not use it.
    logging.getLogger("nox").addFilter(_is_not_about_uv)
    noxfile = inspect.currentframe().f_back.f_code.co_filename  # type: ignore[union-attr]
    taken = _ADDED_LATER & {*nox.registry.get(), *_sessions_in(Path(noxfile))}
    for name in names or (name for name in _SESSIONS if name not in taken):
        if name not in _SESSIONS:
            raise ValueError(f"benchgrid has no session {name!r}. Choose from: {', '.join(_SESSIONS)}.")
        nox.session(name=name, python=False, default=False)(_session(name))


def _is_not_about_uv(record: logging.LogRecord) -> bool:
    return record.msg != "uv binary not found."


def _sessions_in(noxfile: Path) -> set[str]:
    """Returns the names of the sessions that a file defines. nox does not know of those further down yet."""
    names = set()
    for node in ast.walk(ast.parse(noxfile.read_bytes() if noxfile.is_file() else "")):
        for decorator in node.decorator_list if isinstance(node, ast.FunctionDef) else ():
            if ast.unparse(getattr(decorator, "func", decorator)).endswith("session"):
                given = {keyword.arg: keyword.value for keyword in getattr(decorator, "keywords", ())}
                names.add(getattr(given.get("name"), "value", node.name))  # type: ignore[attr-defined]
    return names


def _session(name: str) -> Callable[[nox.Session], None]:
    def run(session: nox.Session) -> None:
        command = [
            _python(session),
            "-P",
            "-m",
            "benchgrid",
            "run" if name == "matrix" else name,
            *session.posargs,
        ]
        # session.run would turn every failure into exit 1.
        if code := _wait_for(command):
            raise SystemExit(code if code > 0 else 128 - code)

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
