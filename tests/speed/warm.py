"""The rows in which every environment is already built."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from race import (
    PROGRAMS,
    REPOSITORY,
    Race,
    bare_pytest,
    benchgrid,
    call,
    copy_shipped,
    runs_in,
    timed,
    variables_of,
)

from benchgrid.engines.local import copies, engine, installing
from benchgrid.hardware.host import this_machine
from benchgrid.matrix.load import load
from benchgrid.matrix.select import select

NUMPYS = ["1.25.2", "1.26.4", "2.0.2", "2.1.3", "2.2.6", "2.3.5"]

# Sorting uses one thread whatever the settings, which nox and tox leave alone.
SORTING = """
import numpy, pytest

@pytest.mark.parametrize("seed", range({count}))
def test_sorting(seed):
    values = numpy.random.default_rng(seed).random({size})
    assert (numpy.diff(numpy.sort(values, kind="stable")) >= 0).all()
"""

NOXFILE = """
import nox

@nox.session(python="3.11")
@nox.parametrize("numpy", {versions})
def tests(session, numpy):
    session.install("pytest", f"numpy=={{numpy}}")
    session.run("pytest", "test_it.py")
"""


def shipped_cells(folder: Path, engines: Sequence[str]) -> Iterator[Race]:
    copy_shipped(folder)
    selector = f"cpu-{this_machine().cpu}"
    cells = select(load(folder / "matrix.yaml").cells, [selector])
    ours = runs_in(folder, engines, selector)
    variables = {cell.name: variables_of(folder, cell.name) for cell in cells}

    def bare() -> None:
        with ThreadPoolExecutor(this_machine().cores) as pool:
            list(
                pool.map(
                    lambda c: [bare_pytest(folder, variables[c.name], *s.paths) for s in c.suites], cells
                )
            )

    yield Race("1.05", ours, {"bare pytest": timed(bare)})


def six_environments(folder: Path, engines: Sequence[str]) -> Iterator[Race]:
    (folder / "test_it.py").write_text(SORTING.format(count=30, size=1_000_000))
    values = ", ".join(f"{version}: {{pip: [numpy=={version}]}}" for version in NUMPYS)
    (folder / "matrix.yaml").write_text(
        f"python: 3.11\naxes: {{numpy: {{{values}}}}}\nsuites: {{it: test_it.py}}"
    )
    (folder / "noxfile.py").write_text(NOXFILE.format(versions=NUMPYS))
    sections = [f"[testenv:n{n}]\ndeps =\n pytest\n numpy=={version}" for n, version in enumerate(NUMPYS)]
    names = ",".join(f"n{n}" for n in range(len(NUMPYS)))
    common = f"[tox]\nenv_list = {names}\n[testenv]\nbase_python = python3.11\ncommands = pytest test_it.py"
    (folder / "tox.ini").write_text("\n".join([common, *sections]))
    (folder / ".gitignore").write_text(".nox\n.tox")
    call(folder, ["git", "init"])
    ours = runs_in(folder, engines)
    # They get the cells' own interpreter.
    env = {**os.environ, "PATH": variables_of(folder, NUMPYS[0])["PATH"]}
    baselines = {
        "nox -r": timed(call, folder, [PROGRAMS / "nox", "-r"], env),
        "tox": timed(call, folder, [PROGRAMS / "tox"], env),
    }
    for create_its_environments in baselines.values():
        create_its_environments()
    yield Race("0.6 local, 0.65 docker", ours, baselines)


def trivial_tests(folder: Path, engines: Sequence[str]) -> Iterator[Race]:
    for file in range(100):
        tests = [f"def test_{number}():\n    assert {number} + 1\n" for number in range(100)]
        (folder / f"test_{file}.py").write_text("".join(tests))
    (folder / "matrix.yaml").write_text("suites: {it: .}")
    ours = runs_in(folder, engines)
    bare = timed(bare_pytest, folder, variables_of(folder, "default"))
    bare()  # It keeps its rewritten bytecode from here on, as it would for a user.
    yield Race("1.15 local, 1.3 docker", ours, {"bare pytest": bare})


def one_test(folder: Path, engines: Sequence[str]) -> Iterator[Race]:
    (folder / "test_it.py").write_text("def test_it():\n    assert 1 + 1\n")
    (folder / "matrix.yaml").write_text("suites: {it: .}")
    ours = runs_in(folder, engines)
    bare = timed(bare_pytest, folder, variables_of(folder, "default"))
    yield Race("1 s more local, 2.5 s more docker", ours, {"bare pytest": bare})


def compile_cache(folder: Path, engines: Sequence[str]) -> Iterator[Race]:
    copy_shipped(folder)
    with (folder / "matrix.yaml").open("a") as matrix:
        matrix.write("compile_cache: true\n")
    cell = f"jax-cpu-openblas-{this_machine().cpu}"
    ours = runs_in(folder, engines, cell, "--suite", "haiku")
    for fill_the_cache in ours.values():
        fill_the_cache()
    bare = timed(bare_pytest, folder, variables_of(folder, cell), "bench/haiku_modules")
    yield Race("0.5", ours, {"bare pytest": bare})


def repeats(folder: Path, engines: Sequence[str]) -> Iterator[Race]:
    (folder / "test_it.py").write_text(SORTING.format(count=1, size=100_000))
    (folder / "matrix.yaml").write_text("pip: [numpy, pytest-repeat]\nsuites: {it: test_it.py}")
    ours = runs_in(folder, engines, "--repeat", "1000")
    bare = timed(bare_pytest, folder, variables_of(folder, "default"), "--count", "1000")
    yield Race("1.1", ours, {"pytest-repeat": bare})


def listing(folder: Path, engines: Sequence[str]) -> Iterator[Race]:
    ours = {"list": timed(benchgrid, REPOSITORY, "list")}
    yield Race("1.5", ours, {"nox -l": timed(call, REPOSITORY, [PROGRAMS / "nox", "-l"])})


def isolation(folder: Path, engines: Sequence[str]) -> Iterator[Race]:
    """All that the local engine does, for one trial, to keep a torch environment as it was locked."""
    (folder / "matrix.yaml").write_text("framework: torch\nblas: openblas\nsuites: {it: .}")
    prefix = Path(benchgrid(folder, "build", "--engine", "local").split()[-1])

    def trial(has_overlay: bool) -> None:
        assert installing.is_intact(prefix)
        engine.allows_overlays.cache_clear()
        assert engine.allows_overlays()
        with copies.borrow(prefix) as copy, tempfile.TemporaryDirectory() as layer:
            interpreter = engine._PrivateInterpreter(prefix, None if has_overlay else copy, {})
            call(folder, interpreter.fresh_command(["true"], Path(layer)))
            assert not interpreter.damage()

    for has_overlay in (False, False, True):  # The first makes the copy, whose new links the second takes in.
        trial(has_overlay)
    ours = {"overlay": timed(trial, True), "copy": timed(trial, False)}
    yield Race(
        "0.3 s", ours, {"import torch": timed(call, folder, [prefix / "bin/python", "-Bc", "import torch"])}
    )
