"""How often `bench` is right in real runs, every second one beside a busy process. `-s` shows the figures."""

import contextlib
import json
import shutil
import subprocess
import sys
import time

import pytest
from support.project import REPOSITORY, Project

pytestmark = pytest.mark.slow

RUNS = 10
WORK = """
    def spin(steps):
        total = 0
        for _ in itertools.repeat(None, steps):
            total ^= 1

    @pytest.mark.parametrize("size", range(1, int(os.environ["BENCHMARKS"]) + 1))
    def test_spin(benchmark, size):
        benchmark(spin, 20 * size * int(os.environ["WORK"]))
"""


@contextlib.contextmanager
def busy_process():
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as process:
        try:
            yield
        finally:
            process.kill()


def ten_runs(project, work, benchmarks):
    """Yields the other cell's timings in each run."""
    project.matrix(f"""
        pip: [pytest-benchmark]
        env: {{BENCHMARKS: {benchmarks}}}
        axes: {{side: {{one: {{env: {{WORK: 100}}}}, two: {{env: {{WORK: {work}}}}}}}}}
    """)
    project.tests(f"    import itertools\n{WORK}")
    for number in range(RUNS):
        with busy_process() if number % 2 else contextlib.nullcontext():
            start = time.monotonic()
            done = project.benchgrid("bench", "--engine", "local", "--json", exit=0, timeout=3000)
        timings = [each["cells"]["two"] for each in json.loads(done.stdout)["benchmarks"]]
        assert len(timings) == benchmarks
        print(
            f"run {number}: {time.monotonic() - start:.0f} s,",
            f"{max(len(each['rounds']) for each in timings)} rounds,",
            f"{sum(each['verdict'] != 'undecided' for each in timings)} of {benchmarks} decided,",
            f"{sum(holds(each, work / 100) for each in timings)} hold the true ratio,",
            f"resolution up to {max(each['resolution'] for each in timings):.0%}",
            flush=True,
        )
        yield timings


def holds(timing, ratio):
    return timing["interval"][0] <= ratio <= timing["interval"][1]


def test_identical_cells_seldom_have_a_winner(project):
    runs = list(ten_runs(project, 100, 20))
    assert sum(any(each["verdict"] != "undecided" for each in timings) for timings in runs) <= 1


def test_a_fifth_more_work_is_found(project):
    runs = list(ten_runs(project, 120, 3))
    assert sum(all(each["verdict"] == "slower" for each in timings) for timings in runs) >= 9
    assert sum(all(holds(each, 1.2) for each in timings) for timings in runs) >= 9


def test_the_shipped_benchmarks_pass_and_are_compared(tmp_path, machine_env):
    shutil.copytree(REPOSITORY / "bench", tmp_path / "bench", ignore=shutil.ignore_patterns("results"))
    project = Project(tmp_path, machine_env)
    project.benchgrid("lock", "--check", "-f", "bench/timings", exit=0)
    words = ["-f", "bench/timings", "--engine", "local", "--rounds", "2", "--json"]
    result = json.loads(project.benchgrid("bench", *words, exit=0, timeout=3000).stdout)
    assert len(result["cells"]) == 5
    assert {each["suite"] for each in result["benchmarks"]} == {"blas", "keras", "haiku"}
    assert all(timing["ratio"] for each in result["benchmarks"] for timing in each["cells"].values())
