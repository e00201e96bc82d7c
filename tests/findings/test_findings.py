import shlex

import pytest
from support.grids import Cell, analyse, grid, product, repeats, result

from benchgrid.findings.analysis import Analysis

CELLS = product(blas=["openblas", "mkl"], cpu=["amd", "intel"])
NOISE = "Not equal to tolerance rtol=1e-07, atol=0"


def findings(*cells):
    return Analysis(grid(cells)).findings


def failing_when(fails, cells=CELLS):
    return findings(*(Cell(axes, [result("t", "failed" if fails(**axes) else "passed")]) for axes in cells))


def hints(failure, *others, **fields):
    [finding] = findings(Cell({"blas": "mkl"}, [result("t", "failed", **failure)], **fields), *others)
    return [match.id for match in finding.signatures]


@pytest.mark.parametrize(
    ("fails", "title"),
    [
        (lambda blas, cpu: blas == "mkl", "1 test fails when blas=mkl"),
        (lambda blas, cpu: (blas, cpu) == ("mkl", "amd"), "1 test fails when blas=mkl and cpu=amd"),
        (lambda blas, cpu: blas == "mkl" or cpu == "amd", "1 test fails in 3 of 4 cells"),
        (lambda blas, cpu: True, "1 test fails in all 4 cells that ran it"),
    ],
)
def test_titles(fails, title):
    assert [finding.title for finding in failing_when(fails)] == [title]


def test_one_cell_is_named_rather_than_all_its_values():
    cells = product(blas=["openblas", "mkl"], cpu=["amd", "intel"], framework=["jax", "torch"])
    [finding] = failing_when(lambda **axes: axes == cells[0], cells)
    assert finding.title == "1 test fails only in openblas-amd-jax"


def test_confounded_axes_and_versions_are_all_shown():
    bad = Cell({"a": "1", "b": "1", "c": "1"}, [result("t", "failed")], facts={"packages": {"numpy": "2.1"}})
    good = Cell({"a": "2", "b": "2", "c": "2"}, [result("t")], facts={"packages": {"numpy": "2.0"}})
    [finding] = findings(bad, good)
    assert finding.title == "1 test fails when a=1, or equally when b=1"
    assert finding.remarks == [
        "Or equally when c=1.",
        "This matrix cannot tell those apart.",
        "Versions differ there too: numpy 2.1 against 2.0.",
    ]


def test_tests_that_fail_alike_are_grouped_and_the_widest_comes_first():
    messages = {"a": "KeyError", "b": "off by 1.5e-3", "c": "off by 27"}
    results = [result(id, "failed", message=message) for id, message in messages.items()]
    found = findings(Cell({}, [*results, result("d", "crashed")]))
    assert [[test.id for test in finding.tests] for finding in found] == [["b", "c"], ["d"], ["a"]]


def test_a_flake_in_one_cell_by_chance_is_not_attributed_and_its_rate_is_over_all_cells():
    cells = [
        Cell(axes, repeats("t", 2 if n == 0 else 0, 25), facts={"packages": {"x": str(n)}})
        for n, axes in enumerate(CELLS)
    ]
    [finding] = findings(*cells)
    assert finding.explained_by == []
    assert finding.title == "1 test is flaky, seen in 1 of 4 cells"
    assert finding.remarks == [
        "2 of 100 runs failed: 2% (95%: 0.55% to 7%).",
        "No axis differs beyond chance.",
    ]
    assert finding.command() == "benchgrid single openblas-amd --repeat 38 -- t"


def test_the_command_prefers_real_hardware_and_survives_a_shell():
    id = "t.py::test[it's $HOME]"
    emulated = Cell({"cpu": "intel"}, [result(id, "failed")], stand_ins=("emulated",))
    [finding] = findings(emulated, Cell({"cpu": "amd"}, emulated.results))
    assert shlex.split(finding.command()) == ["benchgrid", "single", "amd", "--", id]
    assert "stand-ins: emulated" in finding.remarks[0]


def test_the_command_names_the_suite_among_several_and_no_test_for_a_stage():
    several = grid([Cell({}, [result("(shutdown)", "crashed")])])
    several.cells[0].results["other"] = {}
    several.cells[0].rerun = ["nox", "-s", "single", "--", "default", "--"]
    assert Analysis(several).findings[0].command() == "nox -s single -- default --suite unit"


@pytest.mark.parametrize(
    "failure", [{"message": NOISE}, {"output": NOISE}, {"details": f"E   {NOISE}"}, {"notes": [NOISE]}]
)
def test_a_signature_is_found_anywhere_in_a_failure(failure):
    assert hints(failure, Cell({"blas": "blis"}, [result("t")])) == ["tolerance"]


@pytest.mark.parametrize(
    "passing",
    [
        Cell({"blas": "blis"}, [result("t", output=NOISE.replace("07", "05"))]),
        Cell({"blas": "blis"}, [result("t")], preamble=NOISE),
        Cell({"blas": "blis"}, [result("earlier", output=NOISE), result("t")]),
    ],
    ids=["same-test", "on-import", "another-test"],
)
def test_a_line_that_passing_cells_print_too_is_not_blamed(passing):
    assert hints({"output": NOISE}, passing) == []
    assert hints({}, passing, preamble=NOISE) == []


def test_what_a_test_raises_is_blamed_though_another_test_prints_it():
    assert hints({"message": NOISE}, Cell({"blas": "blis"}, [result("other", output=NOISE)])) == ["tolerance"]


def test_the_quoted_source_of_a_test_is_not_blamed():
    assert (
        hints({"details": f"    with raises(match='{NOISE}'):\n>       check('{NOISE}')\nE   KeyError"}) == []
    )


def test_own_signatures_travel_with_the_run_and_apply_to_broken_cells(tmp_path):
    own = {"id": "licence", "pattern": ["seat limit"], "cause": "No seat.", "remedy": "Wait."}
    cell = Cell({}, failure={"event": "error", "reason": "seat limit reached"})
    analysis = analyse(tmp_path, [cell], signatures=[own])
    assert [match.id for match in analysis.hints_for(analysis.grid.cells[0])] == ["licence"]


def test_the_command_keeps_pytests_options_apart_from_ours():
    several = grid([Cell({}, [result("t.py::t"), result("t.py::t", "failed")])])
    several.cells[0].results["other"] = {}
    several.cells[0].rerun = ["benchgrid", "single", "default", "--", "-k", "t"]
    ours, pytests = Analysis(several).findings[0].command().split(" -- ")
    assert ours.startswith("benchgrid single default --suite unit --repeat ")
    assert pytests == "-k t t.py::t"
