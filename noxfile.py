"""`nox -s matrix` runs the matrix, and `nox -l` lists the rest. Bare `nox` runs lint and tests."""

import os
import subprocess
import sys
from pathlib import Path

import nox

sys.path.insert(0, str(Path(__file__).parent / "orchestrator"))

import benchgrid.nox

benchgrid.nox.add_sessions()

# The tests of one file stay together, since some share a daemon.
IN_PARALLEL = ("-n", "2", "--dist", "loadfile")


def install(session: nox.Session, group: str) -> None:
    session.install("-e", ".", *nox.project.dependency_groups(nox.project.load_toml("pyproject.toml"), group))


@nox.session(reuse_venv=True)
def lint(session: nox.Session) -> None:
    """Check style, types and the direction of imports."""
    install(session, "lint")
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")
    session.run("mypy", "--strict")
    session.run("lint-imports")


@nox.session(reuse_venv=True)
def tests(session: nox.Session) -> None:
    """Run benchgrid's own tests: one real example of each mechanism."""
    install(session, "test")
    session.run("pytest", "-m", "not slow", *IN_PARALLEL, *session.posargs)


@nox.session(reuse_venv=True, default=False)
def quick(session: nox.Session) -> None:
    """Run the tests that need no environment."""
    install(session, "test")
    session.run("pytest", "-m", "not slow", "--ignore=tests/e2e", *IN_PARALLEL, *session.posargs)


@nox.session(reuse_venv=True, default=False)
def slow(session: nox.Session) -> None:
    """Run the other real examples, and those that build every framework, CUDA images included."""
    install(session, "test")
    session.run("pytest", "-m", "slow", *session.posargs)


@nox.session(python=False, default=False)
def gpu(session: nox.Session) -> None:
    """Check every claim about GPUs on a real card, and print a table."""
    env = {"PYTHONPATH": os.pathsep.join(filter(None, ["orchestrator", os.environ.get("PYTHONPATH")]))}
    # A GPU machine may have no network, so nothing is installed if nox's own Python has what benchgrid needs.
    trial = subprocess.run(
        [sys.executable, "-m", "benchgrid", "list"], env=os.environ | env, capture_output=True
    )
    python = benchgrid.nox._python(session) if trial.returncode else sys.executable
    session.run(python, "tests/gpu", *session.posargs, env=env)


@nox.session(reuse_venv=True, default=False)
def speed(session: nox.Session) -> None:
    """Time benchgrid beside bare pytest, nox, tox and plain Dockerfiles."""
    install(session, "speed")
    session.run("python", "tests/speed", *session.posargs)
