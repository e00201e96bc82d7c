"""`bench` and `bisect --slower` in real environments, and the page in a real browser."""

import itertools
import json
import os

import pytest
from support.git import commit_all, git
from support.marks import slow_in_docker

slow = pytest.mark.slow
NAME = "<img src=x onerror=alert(1)>"


def bench(project, *words, engine="local", exit=0):
    result = json.loads(project.benchgrid("bench", "--engine", engine, "--json", *words, exit=exit).stdout)
    return {each["id"].partition("::")[2]: each for each in result["benchmarks"]}, result


@slow_in_docker
def test_cells_are_compared_and_drawn(project, engine, page_at):
    project.matrix(
        "pip: [pytest-benchmark]\naxes: {pause: {short: {env: {PAUSE: 0.005}}, long: {env: {PAUSE: 0.05}}}}"
    )
    project.write("pytest.ini", "[pytest]\naddopts = --benchmark-disable -W error")
    project.tests(f"""
        PAUSE = float(os.environ["PAUSE"])

        @pytest.mark.parametrize("name", [{NAME!r}])
        def test_pause(benchmark, name):
            assert len(os.sched_getaffinity(0)) == 1
            pauses = [PAUSE, PAUSE, PAUSE, 0.2]
            benchmark.pedantic(lambda: time.sleep(pauses.pop()), rounds=4)
            assert not pauses

        def test_wrong(benchmark):
            assert benchmark(abs, -PAUSE) < 0.01

        def test_plain():
            raise AssertionError
    """)
    found, _ = bench(project, "--rounds", "4", engine=engine, exit=1)
    short, long = found[f"test_pause[{NAME}]"]["cells"].values()
    assert (short["verdict"], long["verdict"]) == ("baseline", "slower")
    assert 0.05 <= long["median"] < 0.1 < 0.2 <= long["first_call"]
    assert (list(found["test_wrong"]["cells"]), list(found["test_wrong"]["failures"])) == (
        ["short"],
        ["long"],
    )
    assert len(found) == 2

    page = page_at(*project.folder.glob("results/bench/*/bench.html"))
    assert page.inner_text("#summary") == "Against short: 1 slower. 1 failed."
    assert NAME in page.inner_text("tbody th")
    assert "assert 0.05 < 0.01" in page.inner_text(".reason.bad")
    one, bar, dot = (
        page.locator(f".slower {part}").bounding_box() for part in (".one", ".interval", "circle")
    )
    assert one["x"] < bar["x"] <= dot["x"] + dot["width"] / 2 <= bar["x"] + bar["width"]


@slow
def test_no_two_processes_overlap_and_xdist_and_coverage_do_no_harm(project, tmp_path):
    project.matrix(f"""
        pip: [pytest-benchmark, pytest-cov, pytest-xdist]
        env: {{LOG: {tmp_path / "log"}}}
        axes: {{side: [a, b, c]}}
    """)
    project.write("pytest.ini", "[pytest]\naddopts = -n 2 --cov=tests --cov-fail-under=100")
    project.tests("""
        def test_it(benchmark):
            start = time.time()
            benchmark(int)
            with open(os.environ["LOG"], "a") as log:
                print(start, time.time(), os.getpid(), *os.sched_getaffinity(0), file=log)

        def not_covered():
            pass
    """)
    project.tests("import nothing_of_the_kind", "test_broken.py")
    found, result = bench(project, "--rounds", "3", exit=3)
    assert "test_broken.py cannot be imported" in result["notes"][0]
    assert all(timing["median"] < 1e-6 for timing in found["test_it"]["cells"].values())
    turns = sorted([*map(float, line.split())] for line in (tmp_path / "log").read_text().splitlines())
    assert len({turn[2] for turn in turns}) == 9
    assert {tuple(turn[3:]) for turn in turns} == {(max(os.sched_getaffinity(0)),)}
    assert all(earlier[1] < later[0] for earlier, later in itertools.pairwise(turns))


@slow
@pytest.mark.parametrize("jax", ["jax", "jax==0.4.38"])
def test_jax_is_waited_for_and_its_compilation_is_timed_apart(project, jax):
    project.matrix(f"axes: {{framework: [jax]}}\npip: [pytest-benchmark, {jax}]")
    project.tests("""
        import jax, jax.numpy as jnp

        WAYS = {
            "blocked": lambda f, x: f(x).block_until_ready(),
            "returned": lambda f, x: f(x),
            "nested": lambda f, x: {"a": [f(x)]},
            "dropped": lambda f, x: f(x) is None,
        }

        @pytest.mark.parametrize("way", WAYS)
        def test_it(benchmark, way):
            benchmark(WAYS[way], jax.jit(lambda x: jnp.tanh(x @ x) @ x), jnp.ones((512, 512)))
    """)
    found, _ = bench(project, "--rounds", "12")
    timings = {name: next(iter(each["cells"].values())) for name, each in found.items()}
    print(
        {
            name: (each["median"], min(each["rounds"].values()), each["first_call"])
            for name, each in timings.items()
        }
    )
    blocked = min(timings["test_it[blocked]"]["rounds"].values())
    for timing in timings.values():
        assert min(timing["rounds"].values()) == pytest.approx(blocked, rel=0.25)
        assert timing["first_call"] > 1.5 * timing["median"]


@slow
def test_a_slow_commit_among_thirty_is_found(project):
    project.write(".gitignore", "results\nimages")
    project.matrix("pip: [pytest-benchmark]")
    project.write("pytest.ini", "[pytest]\npythonpath = .")
    project.tests("import library\ndef test_work(benchmark):\n    assert benchmark(library.work)")
    commit_all(project.folder)
    commits = []
    for number in range(30):
        steps = 20_000 if number < 18 else 40_000
        project.write("library.py", f"def work():\n    return sum(range({steps}))  # Step {number}")
        git(project.folder, "add", ".")
        git(project.folder, "commit", "-qm", f"Step {number}")
        commits.append(git(project.folder, "rev-parse", "HEAD").strip())
    words = ["--good", commits[0], "--bad", "HEAD", "--slower", "1.4", "--engine", "local"]
    done = project.benchgrid("bisect", "test_work", *words, exit=0, timeout=3000)
    print(done.stderr, done.stdout)
    assert f"It became slower in {commits[18][:10]} (Step 18)." in done.text


@slow
def test_a_change_is_timed_against_its_base(project):
    project.matrix("pip: [pytest-benchmark]")
    project.write("tests/pause.py", "SECONDS = 0.005")
    project.tests("""
        from pause import SECONDS

        def test_pause(benchmark):
            benchmark.pedantic(time.sleep, (SECONDS,), rounds=4)

        def test_wrong_on_both_sides(benchmark):
            assert benchmark(abs, -1) == -1
    """)
    commit_all(project.folder)
    project.write("tests/pause.py", "SECONDS = 0.05")
    found, _ = bench(project, "--since", "HEAD", "--rounds", "4")
    base, change = found["test_pause"]["cells"].values()
    assert (base["verdict"], change["verdict"]) == ("baseline", "slower")
    assert base["median"] < 0.05 <= change["median"]
