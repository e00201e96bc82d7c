"""`trace` on generated programs, in real environments: 50 small ones, and two very large. `-rP` shows the figures."""

import contextlib
import json
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from support.planted import LIBRARIES, generate
from support.project import Project
from support.traces import named, trace, with_faults

pytestmark = pytest.mark.slow

PROGRAMS = 50


def score(project, library, seeds):
    programs = {f"tests/test_{seed:02}.py": generate(seed, library) for seed in seeds}
    for file, program in programs.items():
        project.write(file, program.text)
    project.run(exit=1)
    scores = []
    for file, program in programs.items():
        answer = trace(project, f"{file}::test_it", exit=None)
        causes, harmless = named(answer)["cause"], named(answer)["harmless"]
        own, caller = (f"{file}:{line}" for line in (program.line, program.calling_line))
        kinds = {(own,): "found", (caller,): "its jitted function", (): "no answer"}
        leads = [each["site"] for each in answer["leads"]]
        scores.append("wrong" if own in harmless or set(leads) - {own} else kinds.get(tuple(causes), "wrong"))
        if leads and causes == [caller]:
            scores[-1] = "its jitted function, with its line as the lead"
        print(
            library, file, program.operations, scores[-1], f"{len(harmless)} harmless, {answer['runs']} runs"
        )
        if scores[-1] != "found":
            print("   ", own, causes, answer["summary"], answer["untested"])
    return scores


def test_at_least_45_of_50_are_found_and_none_is_named_wrongly(tmp_path, machine_env):
    def share(number, library):
        project = with_faults(Project(tmp_path / library, machine_env), library)
        return score(project, library, range(number, PROGRAMS, len(LIBRARIES)))

    with ThreadPoolExecutor(2) as pool:
        scores = Counter(
            each for result in pool.map(share, range(len(LIBRARIES)), LIBRARIES) for each in result
        )
    print(dict(scores))
    assert scores["wrong"] == 0
    assert scores["found"] + scores["its jitted function, with its line as the lead"] >= 45


LARGE = """
import math
import numpy as np
{imports}
LIBRARY, FAULTS = {library!r}, {{"tanh": 2e-7, "cos": 0.01}}

def test_it():
    start = np.linspace(0.5, 1.5, 5000, dtype=np.float32)
    x = xp.tanh({make}(start))
    for step in range(50_000):
        x = x * 2
        x = x * 0.5
        if step == 40_000:
            x = xp.cos(x)
    np.testing.assert_allclose(x, [math.cos(math.tanh(each)) for each in start], rtol=1e-4)
"""


def peak_memory(process):
    """Waits for a process, and returns the most memory that it and its descendants held at once."""
    peak, root = 0, psutil.Process(process.pid)
    while process.poll() is None:
        with contextlib.suppress(psutil.Error):
            peak = max(peak, sum(each.memory_info().rss for each in (root, *root.children(recursive=True))))
        time.sleep(0.05)
    return peak / 2**20


@pytest.mark.parametrize("library", ["numpy", "torch"])
def test_100_000_operations_that_pass_2_gb_take_under_1_gib(project, library):
    """A harmless source at the start makes every later array differ."""
    imports, make = LIBRARIES[library]
    text = LARGE.format(imports=imports, make=make, library=library)
    with_faults(project, library).write("tests/test_it.py", text)
    project.benchgrid("build", exit=0)
    own = peak_memory(project.start("run", "--jobs", 1))
    started, tracing = time.monotonic(), project.start("trace", "test_it", "--json")
    extra = peak_memory(tracing) - own
    output = tracing.stdout.read()
    answer = json.loads(output[output.index("{") :])
    print(
        f"{extra:.0f} MiB beyond a run's {own:.0f}, {answer['runs']} runs, {time.monotonic() - started:.0f} s"
    )
    assert (named(answer)["cause"], named(answer)["harmless"]) == (
        ["tests/test_it.py:13"],
        ["tests/test_it.py:8"],
    )
    assert extra < 1024
