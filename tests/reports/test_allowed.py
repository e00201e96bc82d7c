"""A failure that the matrix allows is shown in every format, is marked, and does not count."""

import json
from xml.etree import ElementTree

import pytest
from support.grids import Cell, grid, result, summarise_json

from benchgrid.findings.analysis import Analysis
from benchgrid.findings.compare import compare
from benchgrid.fleet.github import annotations
from benchgrid.reports import formats, terminal, wording
from benchgrid.reports.changes import render_changes
from benchgrid.results.model import Grid

GREEN = Cell({"deps": "stable"}, [result("t.py::a"), result("t.py::b")])
RED = Cell({"deps": "stable"}, [result("t.py::a"), result("t.py::b", "failed", message="KeyError: ours")])
NIGHTLY = Cell(
    {"deps": "nightly"},
    [result("t.py::a", "failed", message="TypeError: theirs", details="the stack"), result("t.py::b")],
    allow_failure=True,
)
UNSOLVED = Cell({"deps": "next"}, failure={"event": "error", "reason": "no solution"}, allow_failure=True)


def render(format, shown):
    return "".join(formats.render(Analysis(shown), format))


def totals(suite):
    counted = [len(suite.findall(f"testcase{path}")) for path in ("", "/failure", "/error", "/skipped")]
    assert counted == [int(suite.get(name)) for name in ("tests", "failures", "errors", "skipped")]
    return counted


@pytest.mark.parametrize(
    ("cells", "status"),
    [
        ([GREEN, NIGHTLY], "passed, with allowed failures"),
        ([GREEN, UNSOLVED], "passed, with allowed failures"),
        ([Cell({}, [result("t")], allow_failure=True)], "passed"),
        ([UNSOLVED], "nothing tested"),
        ([RED, NIGHTLY], "failed"),
        ([NIGHTLY, Cell({"deps": "lost"}, None, allow_failure=True)], "incomplete"),
    ],
)
def test_the_headline(cells, status):
    assert wording.overall_status(grid(cells)) == status
    assert render("markdown", grid(cells)).partition("\n")[0].endswith(f" {status}")


@pytest.mark.parametrize("format", ["terminal", "markdown"])
def test_what_is_allowed_is_marked_and_comes_after_what_counts(format):
    broken = Cell({"deps": "old"}, failure={"event": "error", "reason": "no build"})
    report = " ".join(render(format, grid([NIGHTLY, UNSOLVED, RED, broken])).split())
    for text in (
        "fail 1 (allowed)",
        "error (allowed)",
        "1 test fails when deps=nightly (allowed)",
        "Error (allowed):",
        "Cells: 1 failed, 1 error, 1 failed (allowed), 1 error (allowed).",
        "Tests: 1 failed, 2 passed, 1 failed (allowed).",
    ):
        assert text in report
    assert max(map(report.index, ["ours", "no build"])) < min(map(report.index, ["theirs", "no solution"]))


def test_a_finding_that_also_has_a_cell_that_counts_is_not_allowed_and_is_run_again_there():
    stable = Cell({"deps": "stable"}, NIGHTLY.results)
    [finding] = Analysis(grid([NIGHTLY, stable])).findings
    assert (finding.is_allowed, finding.command()) == (False, "benchgrid single stable -- t.py::a")
    assert finding.remarks == ["This counts, although nightly may fail."]


def test_junit_has_them_as_skipped_with_their_text():
    red, nightly, unsolved = ElementTree.fromstring(render("junit", grid([RED, NIGHTLY, UNSOLVED])).encode())
    assert list(map(totals, (red, nightly, unsolved))) == [[2, 1, 0, 0], [2, 0, 0, 1], [1, 0, 0, 1]]
    skipped = nightly.find("testcase/skipped")
    assert (skipped.get("message"), skipped.text) == ("Allowed failure: TypeError: theirs", "the stack")
    assert "no solution" in unsolved.find("testcase/skipped").text


def test_a_cell_that_was_cut_off_is_an_error_though_it_may_fail():
    cut_off = Grid([summarise_json(NIGHTLY.planned, NIGHTLY.events()[:-3])])
    [suite] = ElementTree.fromstring(render("junit", cut_off).encode())
    assert totals(suite) == [3, 0, 2, 1]
    assert [line.split()[0] for line in annotations(Analysis(cut_off))] == ["::error", "::warning"]


def test_json_keeps_the_status_and_says_what_is_excused():
    passing = Cell({"deps": "beta"}, GREEN.results, allow_failure=True)
    cells = json.loads(render("json", grid([RED, NIGHTLY, passing])))["cells"]
    assert [(cell["status"], cell["allow_failure"], cell["excused"]) for cell in cells] == [
        ("failed", False, False),
        ("failed", True, True),
        ("passed", True, False),
    ]


def test_many_allowed_findings_crowd_out_no_error():
    many = [result(f"t.py::{name}", "failed", message=f"{name}Error: {name}") for name in "cdefghijklmnopqr"]
    analysis = Analysis(grid([Cell({"deps": "nightly"}, many, allow_failure=True), UNSOLVED, RED]))
    lines = annotations(analysis)
    assert [line.split()[0] for line in lines] == ["::error", *["::warning"] * 10]
    assert ("ours" in lines[0], "no solution" in lines[1]) == (True, True)
    assert "ours" in "".join(line.plain for line in terminal.render(analysis, 80)[-36:])


def test_compare_marks_a_new_failure_that_is_allowed():
    before = grid([GREEN, Cell({"deps": "nightly"}, GREEN.results)])
    lines = [line.plain for line in render_changes(compare(before, grid([NIGHTLY, RED])), 80)]
    assert lines.index("stable") < lines.index("nightly (allowed to fail)")
    assert lines[-1] == "1 newly failing, 1 newly failing (allowed)."
