"""Measures what tracing costs in each library: `python tests/speed/tracing.py`.

A test makes small operations in a loop, and appends the loop's time to a file. `run` gives the time without
tracing, and the first runs of `trace` the time with it.
"""

import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from support.planted import LIBRARIES
from support.project import Project
from support.traces import trace, with_faults

OPERATIONS = 2_000
TEST = """
import time
import numpy as np
{imports}
LIBRARY, FAULTS = {library!r}, {{"cos": 0.01}}

def test_it():
    x = {make}(np.ones(64, np.float32))
    xp.sin(x) * 0.5
    started = time.perf_counter()
    for _ in range({operations} // 2):
        x = xp.sin(x) * 0.5
    with open({times!r}, "a") as file:
        print(time.perf_counter() - started, file=file)
    np.testing.assert_allclose(xp.cos(x), 1, rtol=1e-4)
"""


def measure(folder: Path, library: str) -> str:
    project, times = with_faults(Project(folder / library, os.environ), library), folder / f"{library}.txt"
    imports, make = LIBRARIES[library]
    text = TEST.format(imports=imports, make=make, library=library, operations=OPERATIONS, times=str(times))
    project.write("tests/test_it.py", text)
    project.run("--jobs", 1, exit=1)
    started = time.perf_counter()
    runs, seconds = trace(project, "test_it")["runs"], time.perf_counter() - started
    each = [float(line) / OPERATIONS * 1000 for line in times.read_text().split()]
    bare, traced = statistics.median(each[:2]), statistics.median(each[2:6])
    return f"| {library} | {bare:.3f} ms | {traced:.2f} ms | {seconds:.0f} s, in {runs} runs |"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        print("| Library | An operation | Traced | The whole command |\n|---|--:|--:|--:|")
        for library in LIBRARIES:
            print(measure(Path(folder), library), flush=True)
