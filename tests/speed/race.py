"""What a row is made of: contenders, and the means to run benchgrid and bare pytest in one environment."""

import json
import os
import resource
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
PROGRAMS = Path(sys.executable).parent

Contender = Callable[[], dict[str, float]]
"""Does the work once, and returns what it cost, by unit."""


@dataclass(frozen=True)
class Race:
    target: str
    ours: dict[str, Contender]
    baselines: dict[str, Contender]


def timed(work: Callable[..., object], *arguments: object) -> Contender:
    def contend() -> dict[str, float]:
        start = time.perf_counter()
        work(*arguments)
        return {"s": time.perf_counter() - start}

    return contend


def timed_on_cpu(work: Callable[..., object], *arguments: object) -> Contender:
    """Counts the time of all the processes that the work starts and waits for."""

    def so_far() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    def contend() -> dict[str, float]:
        start = so_far()
        work(*arguments)
        return {"s of CPU": so_far() - start}

    return contend


def call(folder: Path, command: Sequence[str | Path], env: Mapping[str, str] | None = None) -> str:
    """Work that fails would be quick for the wrong reason, so a failure ends the measurement."""
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"{' '.join(map(str, command))} exited with {done.returncode}:\n{done.stdout}{done.stderr}")
    return done.stdout


def benchgrid(folder: Path, *words: str) -> str:
    return call(folder, [PROGRAMS / "benchgrid", *words])


def runs_in(folder: Path, engines: Sequence[str], *words: str) -> dict[str, Contender]:
    """`benchgrid run` in each engine, with its images built beforehand."""
    selectors = [word for word in words[:1] if not word.startswith("-")]
    for engine in engines:
        benchgrid(folder, "build", *selectors, "--engine", engine)
    return {engine: timed(benchgrid, folder, "run", *words, "--engine", engine) for engine in engines}


def variables_of(folder: Path, cell: str) -> dict[str, str]:
    """Those that the cell's tests get, with its local environment first on the PATH."""
    show = "import json, os; print(json.dumps(dict(os.environ)))"
    found = json.loads(benchgrid(folder, "shell", cell, "--engine", "local", "--", "python", "-c", show))
    return {name: value for name, value in found.items() if name != "TMPDIR"} | {"HOME": os.fspath(folder)}


def bare_pytest(folder: Path, variables: Mapping[str, str], *arguments: str) -> None:
    call(folder, ["python", "-m", "pytest", *arguments], variables)


def copy_shipped(folder: Path) -> None:
    for name in ("bench", "images"):
        shutil.copytree(REPOSITORY / name, folder / name, ignore=shutil.ignore_patterns("results"))
    shutil.copy(REPOSITORY / "matrix.yaml", folder)
