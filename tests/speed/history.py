"""Measures `history` on many large runs: `python tests/speed/history.py [--runs N] [--cells N] [--results N]`.

Each figure is that of the real command in a process of its own, its start included.
"""

import argparse
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from speed.scale import CELLS, result
from support import grids

TEST = "test_case_5[float32-0]"


def write(results: Path, runs: int, cells: int, tests: int) -> None:
    """Each run has new sources, one new test and other margins. Each cell has 100 packages."""
    chance = random.Random(0)
    for run in range(runs):
        packages = {f"package-{number}": f"1.{(run + number) // 50}" for number in range(100)}
        stored = (
            grids.Cell(
                axes,
                [result(number, axes, chance) for number in (*range(tests - 1), tests + run)],
                sources=f"sources-{run}",
                facts={"packages": packages},
            )
            for axes in [*CELLS[1:], CELLS[0]][:cells]
        )
        grids.write_run(results / f"run-{run}", stored, minute=run)


def measure(folder: Path, *words: str) -> tuple[float, float, float]:
    """Returns the seconds by the clock, the CPU seconds, and the peak of resident memory in MiB."""
    started = time.perf_counter()
    command = [sys.executable, "-m", "benchgrid", *words]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        errors = process.stderr.read()
        _, status, usage = os.wait4(process.pid, 0)
    assert os.waitstatus_to_exitcode(status) in (0, 1), errors
    assert b"Traceback" not in errors, errors
    return time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def measure_all(folder: Path, runs: int) -> None:
    latest = f"results/run-{runs - 1}"
    commands = {
        "report, with no earlier run": ["report", latest, "-f", "elsewhere/matrix.yaml"],
        "report, before indexing": ["report", latest],
        "history TEST, indexing": ["history", TEST],
        "history TEST": ["history", TEST],
        "history": ["history"],
        "history --out": ["history", "--out", "history.html"],
        "history --json": ["history", "--json"],
        "report": ["report", latest],
    }
    print(f"{'':30}{'clock s':>8}{'CPU s':>8}{'MiB':>6}")
    for name, words in commands.items():
        print("{:30}{:8.2f}{:8.2f}{:6.0f}".format(name, *measure(folder, *words)), flush=True)
    for name, pattern in (("journals", "*/cells/*/events.jsonl"), ("index", ".history/*")):
        size = sum(file.stat().st_size for file in (folder / "results").glob(pattern))
        print(f"{name}: {size / 2**20:,.0f} MiB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--cells", type=int, default=10, help="at most 100")
    parser.add_argument("--results", type=int, default=20_000, help="in each run, over all its cells")
    parser.add_argument("--keep", type=Path, help="a new folder in which to leave the runs")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = options.keep or Path(temporary)
        write(folder / "results", options.runs, options.cells, options.results // options.cells)
        measure_all(folder, options.runs)


if __name__ == "__main__":
    main()
