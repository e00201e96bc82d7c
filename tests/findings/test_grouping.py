"""Failures with one cause are one finding, and failures with different causes are not."""

import os
import random
import subprocess
import sys
import time
from xml.etree import ElementTree

import pytest
from support.grids import Cell, grid, product, raised, result

from benchgrid.findings.analysis import Analysis
from benchgrid.findings.messages import for_display
from benchgrid.probe.protocol.execution import FAILING
from benchgrid.reports.layout import outline
from benchgrid.results.model import TestKey as Key

NUMPY = "/env/lib/python3.12/site-packages/numpy"
TOLERANCE = "AssertionError: \nNot equal to tolerance rtol=1e-07\nMax difference: {}"
LIBRARY = """
import json

def load(name): raise FileNotFoundError(f"no data set {name!r} in /data/{name}.npz")
def layer(name): raise ValueError(f"unknown layer {name}")
def fit(): raise ValueError("that did not work")
def predict(): raise ValueError("that did not work")
def first(items): return items[0]
def last(items): return items[-1]
def answer(): return 41
def config(): return json.loads("")
def weights(): return json.loads("[]")[0]
def old(): return json.gone

def wrap(call):
    try: call()
    except Exception as error: raise RuntimeError("the layer failed") from error
"""
SUITE = """
import pytest, library
from helpers_test import check

@pytest.fixture(scope="session")
def server(): raise ConnectionError("cannot reach the server")

@pytest.mark.parametrize("name", ["iris", "mnist"])
def test_names_1(name): library.load(name)
def test_names_2(): library.load("cifar")
def test_words_1(): library.layer("dense")
def test_words_2(): library.layer("conv")
def test_fixture_1(server): pass
def test_fixture_2(server): pass
def test_gone_1(): library.old()
def test_gone_2(): library.wrap(library.old)
def test_gone_3(): from json import gone
def test_wrapped_1(): library.wrap(library.config)
def test_rewrapped_1(): library.wrap(library.weights)
def test_fit_1(): library.fit()
def test_predict_1(): library.predict()
def test_first_1(): library.first([])
def test_last_1(): library.last([])
def test_one_1(): assert 1 == 2
def test_other_1(): assert 3 == 4
def test_helped_1(): check(1, 2)
def test_aided_1(): check(3, 4)
def test_answer_1(): assert library.answer() == 42
def test_answer_2(): assert library.answer() == 42
@pytest.mark.parametrize("text", ["a", "b c"])
def test_cases_1(text): assert text == ""
"""


def groups(*cells):
    return sorted(sorted(test.id for test in finding.tests) for finding in Analysis(grid(cells)).findings)


def findings(*cells):
    return Analysis(grid(cells)).findings


@pytest.mark.parametrize("style", ["auto", "long", "short", "native"])
def test_pytests_own_tracebacks_are_grouped_by_the_planted_causes(tmp_path, style):
    (tmp_path / "library.py").write_text(LIBRARY)
    (tmp_path / "helpers_test.py").write_text("def check(one, other): assert one == other")
    (tmp_path / "test_it.py").write_text(SUITE)
    options = [
        "-c",
        "/dev/null",
        "-p",
        "no:cacheprovider",
        f"--tb={style}",
        "--junitxml=out.xml",
        "test_it.py",
    ]
    env = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}  # Loading them takes most of the time.
    subprocess.run(
        [sys.executable, "-m", "pytest", *options], cwd=tmp_path, env=env, capture_output=True, check=False
    )
    results, planted = [], {}
    for case in ElementTree.parse(tmp_path / "out.xml").iter("testcase"):
        id, (problem,) = f"test_it.py::{case.get('name')}", case
        message = problem.get("message").removeprefix('failed on setup with "').rstrip('"')
        details = problem.text.replace(f"{tmp_path}/", "")
        results.append(result(id, "failed", message=message, details=details))
        planted.setdefault(case.get("name").split("_")[1], []).append(id)
    assert len(results) == 24
    assert groups(Cell({}, results)) == sorted(map(sorted, planted.values()))


def test_a_missing_name_is_one_cause_in_imports_fixtures_and_tests_and_in_any_wording():
    removed = "AttributeError: `np.float_` was removed in the NumPy 2.0 release."
    [finding] = findings(
        Cell(
            {"n": "new"},
            [
                raised("a.py", "ImportError: cannot import name 'float_' from 'numpy'", outcome="error"),
                raised("b.py::t", removed, f"{NUMPY}/__init__.py:400", outcome="error"),
                raised("c.py::t", "AttributeError: module 'numpy' has no attribute 'float_'", "lib.py:3"),
            ],
        ),
        Cell({"n": "old"}, [result(id) for id in ("a.py::t", "a.py::u", "b.py::t", "c.py::t")]),
    )
    assert finding.title == "2 tests fail and 1 file cannot be collected when n=new"
    assert finding.remarks == [
        "It is used at lib.py:3.",
        "That leaves out 2 tests, which other cells collected.",
    ]
    assert len(finding.variants) == 3


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("ModuleNotFoundError: No module named 'h5py'", "ModuleNotFoundError: No module named 'h4py'"),
        (
            "AttributeError: module 'x' has no attribute 'f8'",
            "AttributeError: module 'x' has no attribute 'f4'",
        ),
        ("RuntimeError: the device ran out of memory", "RuntimeError: no kernel fits this device"),
        ("TypeError: it is not valid here", "ValueError: it is not valid here"),
    ],
)
def test_different_causes_at_one_line_and_in_the_same_cells_stay_apart(one, other):
    failing = [raised(f"t.py::{id}", text, f"{NUMPY}/core.py:9") for id, text in (("a", one), ("b", other))]
    assert (
        len(groups(Cell({"n": "1"}, failing), Cell({"n": "2"}, [result("t.py::a"), result("t.py::b")]))) == 2
    )


def test_comparisons_at_different_lines_are_joined_only_by_a_pattern_and_that_is_said():
    failing = [raised(f"t.py::t{n}", TOLERANCE.format(n), f"t.py:{n}", "helpers.py:5") for n in (1, 2)]
    assert len(groups(Cell({"blas": "mkl"}, failing))) == 2
    [finding] = findings(
        Cell({"blas": "mkl"}, failing), Cell({"blas": "blis"}, [result(e["id"]) for e in failing])
    )
    assert finding.title == "2 tests fail when blas=mkl"
    assert "may have more than one cause" in finding.remarks[0]


def test_one_message_from_native_code_is_one_cause_at_any_line():
    message = "RuntimeError: CUDA error: no kernel image is available"
    [finding] = findings(Cell({}, [raised(f"t.py::t{n}", message, f"lib.py:{n}") for n in (1, 2, 3)]))
    assert (finding.title, finding.remarks) == ("3 tests fail", ["Raised at 3 different lines."])


def test_an_error_in_a_library_names_its_line_and_the_projects():
    frames = "t.py:1", "lib.py:8", f"{NUMPY}/linalg.py:144", "/env/lib/python3.12/contextlib.py:9"
    [finding] = findings(Cell({}, [raised("t.py::t", "LinAlgError: Singular matrix", *frames)]))
    assert finding.remarks == ["Raised at numpy/linalg.py:144, from lib.py:8."]


def test_crashes_are_told_apart_by_where_the_running_thread_was():
    def crash(id, line):
        other = 'Thread 0x1 (most recent call first):\n  File "pool.py", line 1 in wait\n\n'
        stack = f'Current thread 0x2 (most recent call first):\n  File "lib.py", line {line} in f\n'
        caller = f'  File "t.py", line {ord(id)} in {id}'
        return result(
            id, "crashed", message="The process was killed by SIGSEGV.", details=other + stack + caller
        )

    assert groups(Cell({}, [crash("a", 1), crash("b", 1), crash("c", 2)])) == [["a", "b"], ["c"]]


def test_programs_are_grouped_by_what_they_said_and_not_by_their_exit_status():
    ends = "The process exited with status 1. Its output ends:\nstarting\n"
    said = {"a.py": f"{ends}no licence", "b.py": f"{ends}no licence", "docs": f"{ends}3 examples failed"}
    said |= dict.fromkeys(["c.py", "d.py"], "The process exited with status 1.")
    cell = Cell({}, [result(id, "failed", message=message) for id, message in said.items()])
    assert groups(cell) == [["a.py", "b.py"], ["c.py"], ["d.py"], ["docs"]]


def test_a_skip_in_some_cells_does_not_split_a_cause_and_a_pass_does():
    def cell(name, **outcomes):
        missing = "ModuleNotFoundError: No module named 'x'"
        return Cell({"n": name}, [result(id, outcome, message=missing) for id, outcome in outcomes.items()])

    assert groups(
        cell("1", a="failed", b="failed", c="failed"), cell("2", a="failed", b="skipped", c="passed")
    ) == [["a", "b"], ["c"]]


def test_a_test_with_another_cause_in_another_cell_is_counted_under_both():
    missing = "ModuleNotFoundError: No module named 'x'"
    wide, own = findings(
        Cell({"n": "old"}, [raised("t.py::a", "KeyError: 'k'", "t.py:1"), result("t.py::b")]),
        Cell({"n": "new"}, [raised("t.py::a", missing), raised("t.py::b", missing)]),
    )
    assert (wide.title, own.title) == ("2 tests fail when n=new", "1 test fails in old")
    assert own.remarks == ["Raised at t.py:1.", "It fails in another way in new."]


def test_a_test_that_fails_in_each_frameworks_words_is_one_finding():
    def outcome(framework, cuda):
        return result("t") if cuda == "none" else result("t", "failed", message=f"{framework}Error: no GPU")

    [finding] = findings(
        *(Cell(a, [outcome(**a)]) for a in product(framework=["jax", "torch"], cuda=["none", "12"]))
    )
    assert finding.title == "1 test fails when cuda=12"
    assert [variant.cells for variant in finding.variants] == [["jax-cuda12"], ["torch-cuda12"]]


def test_cases_that_fail_in_scattered_cells_are_one_finding_with_no_condition():
    chance = random.Random(0)

    def outcome(id):
        return (
            raised(id, TOLERANCE.format(chance.random()), "t.py:5") if chance.random() < 0.3 else result(id)
        )

    cells = [Cell({"n": str(n)}, [outcome(f"t.py::t[{case}]") for case in range(300)]) for n in range(6)]
    [finding] = findings(*cells)
    assert (finding.explained_by, finding.title.endswith("tests fail, seen in 6 of 6 cells")) == ([], True)
    assert "Which of these tests fail differs from cell to cell." in finding.remarks


def planted(chance, cause, id):
    """One failure of a numbered cause, with names, shapes and lines of the tests that vary."""
    name, shape = (
        "".join(chance.choices("abcdef", k=5)),
        tuple(chance.sample(range(99), chance.randint(1, 4))),
    )
    own = f"{id.partition('::')[0]}:{chance.randint(1, 500)}"
    line, outcome = cause + 1, chance.choice(["error", "failed"])
    return [
        raised(id, f"ModuleNotFoundError: No module named 'lib{cause}'", own, outcome=outcome),
        raised(id, f"ValueError: the shape {shape} does not fit {name!r}", own, f"{NUMPY}/core.py:{line}"),
        raised(id, f"OSError: cannot open /data/{name}.npz", own, f"files.py:{line}", source="raise error"),
        raised(id, "IndexError: list index out of range", own, f"layers.py:{line}"),
    ][cause % 4]


def random_cells(chance, fails_in):
    """Returns cells, and the planted cause of each test that fails in any."""
    ids = [f"tests/test_{chance.randrange(5)}.py::test_{n}" for n in range(chance.randint(1, 40))]
    causes = {id: chance.randrange(12) for id in ids}
    cells = [
        Cell(axes, allow_failure=chance.random() < 0.3) for axes in product(a=["1", "2", "3"], b=["x", "y"])
    ]
    for number, cell in enumerate(cells):
        for id, cause in causes.items():
            cell.results.append(planted(chance, cause, id) if fails_in(cause, number) else result(id))
    return cells, causes


@pytest.mark.parametrize("seed", range(40))
def test_planted_causes_are_recovered_in_any_order(seed):
    chance = random.Random(seed)
    patterns = chance.sample(range(1, 64), 12)  # Each cause has cells of its own, as the bits of a number.
    everywhere = chance.random() < 0.5
    cells, causes = random_cells(chance, lambda cause, cell: everywhere or patterns[cause] >> cell & 1)
    expected = sorted(sorted(id for id in causes if causes[id] == cause) for cause in set(causes.values()))
    assert groups(*cells) == expected
    for cell in cells:
        chance.shuffle(cell.results)
    assert groups(*chance.sample(cells, len(cells))) == expected


@pytest.mark.parametrize("seed", range(40))
def test_every_failure_is_in_one_finding_whose_claims_hold_for_each_of_its_tests(seed):
    chance = random.Random(seed)
    rate = chance.random()
    cells, _ = random_cells(chance, lambda *_: chance.random() < rate)
    for cell in cells:
        for event in chance.sample(cell.results, len(cell.results) // 5):
            event["outcome"] = "skipped"
    analysis = Analysis(grid(cells))
    listed = [(each.cell.label, each.test) for finding in analysis.findings for each in finding.failures]
    assert sorted(listed) == sorted((c.label, test) for c in analysis.grid.cells for test in c.where(FAILING))
    for finding in analysis.findings:
        assert finding.is_allowed == all(each.cell.allow_failure for each in finding.failures)
        assert finding.example.cell.allow_failure == finding.is_allowed
        for condition in finding.explained_by:
            inside = [c for c in analysis.grid.cells if all(c.values[a] in v for a, v in condition.items())]
            assert all(any(each.cell is cell for cell in inside) for each in finding.failures)
            assert not any(cell.get(test).outcome == "passed" for cell in inside for test in finding.tests)


def test_the_time_grows_in_step_with_the_number_of_distinct_messages():
    def seconds(count):
        chance = random.Random(0)
        texts = (" ".join("".join(chance.choices("abcdef", k=6)) for _ in range(4)) for _ in range(count))
        failures = grid(
            [Cell({}, [raised(f"t.py::t{n}", f"Error: {t}", "lib.py:1") for n, t in enumerate(texts)])]
        )
        started = time.process_time()
        assert len(Analysis(failures).findings) == count
        return time.process_time() - started

    assert seconds(3000) < 30 * seconds(300)


@pytest.mark.parametrize(
    ("ids", "lines"),
    [
        (["a.py::t[1]", "run.py"], ["a.py::t[1]", "run.py"]),
        (["a.py::u", *(f"a.py::t[{n}]" for n in range(200))], ["a.py::t[...] 200 cases", "a.py::u"]),
        ([f"a.py::T::t{n}" for n in range(9)], ["a.py::T::t... 9 cases"]),
        ([f"a.py::{name}::{test}" for name in "TU" for test in "tu"], ["a.py::T 2 tests", "a.py::U 2 tests"]),
        ([f"a.py::{test}" for test in "tuvw"], ["a.py::t", "a.py::u", "and 2 more in that file"]),
        (
            [f"{file}.py::{t}" for file in "abcd" for t in "tu"],
            ["a.py 2 tests", "b.py 2 tests", "and 4 more in 2 files"],
        ),
    ],
)
def test_an_outline_shows_the_extent_in_a_few_lines(ids, lines):
    entries, rest = outline([Key("unit", id) for id in ids], 2)
    assert [*(f"{name} {extent}".strip() for name, extent, _ in entries), *filter(None, [rest])] == lines


def test_jaxs_note_on_tracebacks_is_not_shown():
    note = "\n--------------------\nFor simplicity, JAX has removed its internal frames from the traceback."
    assert for_display(f"TypeError: no a_min{note}") == "TypeError: no a_min"
