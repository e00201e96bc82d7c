"""What plugins add to pytest's closing summary reaches the reports."""

import json

from support.grids import Cell, grid, result

from benchgrid.findings.analysis import Analysis
from benchgrid.reports import json_report, terminal

TABLE = f"{'=' * 50} coverage {'=' * 50}\nName      Cover\nlib.py      \x1b[32m90%\x1b[0m\n"


def analyse(*texts):
    return Analysis(grid(Cell({"n": f"c{n}"}, [result("t")], summary=text) for n, text in enumerate(texts)))


def lines_of(analysis, **options):
    return [line.plain for line in terminal.render(analysis, 80, **options)]


def test_equal_texts_come_once_before_the_grid_with_their_columns_kept():
    lines = lines_of(analyse(TABLE, TABLE, ""))
    assert lines[:5] == [
        "From pytest in c0, c1",
        f"{'=' * 34} coverage {'=' * 34}",
        "Name      Cover",
        "lib.py      90%",
        "",
    ]
    assert lines[5].split() == ["c0", "c1", "c2"]


def test_a_caller_can_leave_them_out():
    assert lines_of(analyse(TABLE, TABLE), summaries=False) == lines_of(analyse("", ""))


def test_long_and_many_texts_are_cut_and_keep_their_totals():
    texts = ["\n".join([*(f"file{n}.py" for n in range(500)), f"TOTAL {cell}%"]) for cell in range(30)]
    lines = lines_of(analyse(*(text + ("\n=== slowest ===" + "\n1s call" * 12) * 9 for text in texts)))
    assert len(lines) < 600
    assert "  The HTML report has 4 more sections." in lines
    assert {"TOTAL 0%", "  The HTML report has 441 more lines."} <= set(lines)
    assert "The HTML report has 26 more, under each cell." in lines


def test_json_has_them_as_they_were_stored():
    cells = json.loads("".join(json_report.render(analyse(TABLE, ""))))["cells"]
    assert [cell["summaries"] for cell in cells] == [{"unit": TABLE}, {}]
