import json
import re
import shlex
from pathlib import Path
from xml.etree import ElementTree

import jsonschema
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from rich.cells import cell_len
from support.grids import AWKWARD, Cell, grid, margin, mixed, product, raised, repeats, result

from benchgrid.findings.analysis import Analysis
from benchgrid.fleet.github import annotations
from benchgrid.reports import formats, markdown, terminal
from benchgrid.reports.layout import pivot
from benchgrid.results.merge import load

TESTS = Path(__file__).parents[1]
SCHEMA = json.loads((TESTS.parent / "docs/report.schema.json").read_text())
PIECES = [
    "::error::",
    "##[error]",
    "\n",
    "\r",
    " ",
    "\x1b[2J",
    "\x9b",
    "\u2028",
    "```",
    "<b>",
    "]]>",
    '"',
    "'",
    "日本語" * 9,
]
TEXT = st.lists(st.sampled_from(PIECES) | st.text(st.characters(exclude_categories=())), max_size=8).map(
    "".join
)
BENCHMARK = {"median": 2e-3, "min": 1e-3, "iqr": 1e-4, "rounds": 50}


def render(format, cells):
    return "".join(formats.render(Analysis(grid(cells)), format))


def saying(text):
    """Cells with this text wherever a user's text can be."""
    comparison = margin(0.9, site=text, dtype=text)
    results = [
        result(f"t.py::a[{text}]", "crashed", message=text, details=text, output=text, notes=[text]),
        result(f"{text}::b", output=text, margins=[comparison]),
        result("t.py::c", "failed", message=text),
        result("t.py::c", "failed", message="another symptom"),
    ]
    return [
        Cell({"n": "1"}, results, preamble=text, summary=text, facts={"packages": {"x": text}}),
        Cell({"n": "2"}, [result(event["id"]) for event in results], facts={"packages": {"x": "1"}}),
        Cell({"n": "3"}, failure={"event": "error", "reason": text}),
        Cell({"n": "4"}, failure={"event": "unavailable", "reason": text}),
    ]


def prose(report):
    """Without the commands, where a long word cannot be broken."""
    return re.sub(r"(?m)^  \$ (.*\\\n)*.*", "", report).split("\n")


@pytest.mark.parametrize("width", [60, 80, 120])
def test_thirty_cells_fit_a_terminal(width):
    lines = [line.plain for line in terminal.render(Analysis(grid(mixed())), width)]
    assert max(map(len, lines)) <= width
    assert len(re.findall("pass|FAIL|ERROR|MISSING| - ", "\n".join(lines[: lines.index("")]))) >= 29


def test_the_terminal_says_what_broke_where_and_how_to_see_it():
    report = render("terminal", mixed())
    for line in [
        "1 test fails when blas=mkl and cpu=amd",
        "  ..F...F...F...F...F...F.... tests/test_dot.py::test_sum",
        "  $ benchgrid single jax-cpu-mkl-amd -- tests/test_dot.py::test_sum",
        "  | last words",
        "  There, 14 of 140 runs failed: 10% (95%: 6.1% to 16%).",
        "Missing: tensorflow-cpu-blis-arm64",
    ]:
        assert line in report.splitlines()
    assert "* Stand-in (emulated)" in report


def test_long_names_fit_a_terminal():
    cells = product(first=["a" * 50, "b" * 50], second=["c" * 90, "d"])
    report = render(
        "terminal", [Cell(axes, [result("x" * 200, "failed", message="y" * 900)]) for axes in cells]
    )
    assert max(map(len, prose(report))) <= 80


def test_a_wrapped_command_can_be_pasted():
    id = "tests/" + "deep/" * 10 + "test_a.py::test[it's so]"
    report = render("terminal", [Cell({}, [result(id, "failed")])])
    command = re.search(r"\$ ((?:.*\\\n)+.*)", report)[1]
    assert shlex.split(command.replace("\\\n", "")) == ["benchgrid", "single", "default", "--", id]


def test_a_clean_record_says_what_it_rules_out():
    assert "0 of 100 runs failed, which rules out" in render("terminal", [Cell({}, repeats("t", 0, 100))])


def test_a_stand_ins_benchmark_is_never_compared():
    facts = {"packages": {"pytest-benchmark": "5"}}
    real = Cell({"cpu": "amd"}, [result("t", benchmark=BENCHMARK)], facts=facts)
    slow = [result("t", benchmark=BENCHMARK | {"median": 9.0})]
    report = render("terminal", [real, Cell({"cpu": "intel"}, slow, facts=facts, stand_ins=("emulated",))])
    assert "2.0 ms in amd" in report
    assert "9.0 s" not in report


def test_a_run_gives_benchmarks_in_the_cells_order_and_names_no_winner():
    facts = {"packages": {"pytest-benchmark": "5"}}
    cells = [
        Cell({"blas": blas}, [result("t", benchmark=BENCHMARK | {"median": median})], facts=facts)
        for blas, median in [("openblas", 3e-3), ("mkl", 1e-3)]
    ]
    report = render("terminal", cells)
    assert report.index("3.0 ms in openblas") < report.index("1.0 ms in mkl")
    assert "fastest" not in report


@pytest.mark.parametrize("format", ["terminal", "markdown"])
@given(text=TEXT)
@example(text=AWKWARD)
def test_users_text_drives_neither_a_terminal_nor_a_workflow(format, text):
    report = render(format, saying(text)).encode().decode()
    assert not re.search(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]|##\[|^\s*::", report, re.MULTILINE)


@given(TEXT)
def test_any_text_fits_a_terminal(text):
    report = render("terminal", saying(text.replace("\n", " ")))
    assert max(map(cell_len, prose(report))) <= 80


@given(TEXT)
@example(AWKWARD)
@example("[link](target) ![image](target) <img src=x> # *a* | `")
def test_users_text_adds_nothing_to_the_structure_of_markdown(text):
    html = MarkdownIt().enable("table").render(render("markdown", saying(f"a{text}")))
    plain = MarkdownIt().enable("table").render(render("markdown", saying("a")))
    assert re.findall(r"</?\w+", html) == re.findall(r"</?\w+", plain)


def test_markdown_stays_within_githubs_limit_and_says_so():
    results = [
        result(f"t{n}", "failed", message=f"{chr(0x4E00 + n)}é" * 3000, output="ü" * 9000) for n in range(300)
    ]
    report = render("markdown", [Cell({}, results)])
    assert 40_000 < len(report.encode()) <= markdown.LIMIT
    assert report.startswith("## benchgrid: ❌ failed")
    assert report.endswith("The HTML report has the rest._\n")
    assert report.count("```") % 2 == 0


@given(TEXT | st.binary().map(lambda data: data.decode(errors="surrogateescape")))
@example(AWKWARD)
def test_junit_is_well_formed_for_any_bytes(text):
    cells = saying(text)
    cells[0].suite = text
    root = ElementTree.fromstring(render("junit", cells).encode())
    assert [len(suite.findall("testcase")) for suite in root] == [3, 3, 1, 1]


def test_junit_totals_match_its_cases_and_no_cell_is_left_out():
    root = ElementTree.fromstring(render("junit", mixed()).encode())
    assert len(root) == 30
    for suite in root:
        found = [len(suite.findall(f"testcase{path}")) for path in ("", "/failure", "/error", "/skipped")]
        assert found == [int(suite.get(name)) for name in ("tests", "failures", "errors", "skipped")]
    assert root[-1].find("testcase/error").get("message") == "missing: planned, but never reported"
    assert (
        root[1].find("testcase").get("classname") == "jax-cpu-openblas-intel (emulated).unit.tests.test_dot"
    )


def test_junit_names_a_script_and_a_command_by_their_whole_ids():
    results = [result("examples/v1.0/mnist.py"), result("doctests"), result("tests/test_a.py::T::t[a/b]")]
    cases = ElementTree.fromstring(render("junit", [Cell({}, results)]).encode()).iter("testcase")
    assert [(case.get("classname"), case.get("name")) for case in cases] == [
        ("default.unit", "examples/v1.0/mnist.py"),
        ("default.unit", "doctests"),
        ("default.unit.tests.test_a.T", "t[a/b]"),
    ]


def test_an_annotation_points_at_the_line_of_a_script():
    details = 'Traceback (most recent call last):\n  File "examples/mnist.py", line 7, in <module>\nKeyError'
    script = result("examples/mnist.py", "failed", message="KeyError", details=details)
    command, script = annotations(Analysis(grid([Cell({}, [script, result("doctests", "failed")])])))
    assert ",file=examples/mnist.py,line=7::" in script
    assert command.startswith("::error title=1 test fails::doctests%0A")


@pytest.mark.parametrize("format", ["terminal", "markdown"])
def test_a_finding_gives_its_extent_and_says_when_its_messages_differ(format):
    def failure(file, case):
        return raised(f"{file}.py::t[{case}]", f"OSError: no data set {file!r}", "lib.py:3")

    cell = Cell({}, [failure(file, case) for file, cases in (("a", 200), ("b", 3)) for case in range(cases)])
    report = render(format, [cell]).replace("`", "")
    for text in (
        "203 tests in 2 files fail\n",
        "a.py::t[...] (200 cases)",
        "The messages differ:",
        "3 tests: OSError: no data set 'b'",
        "Raised at lib.py:3.",
    ):
        assert text in report


def test_the_table_of_failing_tests_has_room_for_every_finding():
    wide = [result(f"t.py::wide[{n}]", "failed") for n in range(50)]
    results = [*wide, result("t.py::narrow", "crashed")]
    assert "  C C  t.py::narrow\n  and 47 more" in render("terminal", [Cell({"n": n}, results) for n in "12"])


def strict(schema):
    """The published schema allows later additions. Ours must all be in it."""
    if not isinstance(schema, dict):
        return schema
    closed = {"additionalProperties": False} if "required" in schema else {}
    return {name: strict(value) for name, value in schema.items()} | closed


@pytest.mark.parametrize(
    "make",
    [
        lambda: grid(mixed()),
        lambda: grid(saying(AWKWARD)),
        lambda: grid([Cell({}, None)]),
        lambda: grid(
            [Cell({}, [result("t", benchmark=BENCHMARK), result("u", "failed", margins=[margin(None)])])]
        ),
        lambda: load([TESTS / "results/format1"]),
    ],
    ids=["mixed", "awkward", "nothing-ran", "measures", "real"],
)
def test_json_follows_the_published_schema(make):
    text = "".join(formats.render(Analysis(make()), "json"))
    jsonschema.validate(json.loads(text, parse_constant=pytest.fail), strict(SCHEMA))


def test_json_holds_results_as_they_were_stored():
    first, second, _ = json.loads(render("json", saying(AWKWARD)))["tests"]
    assert first["explained_by"] == [{"n": ["1"]}]
    assert first["results"]["1"]["output"] == second["results"]["1"]["output"] == AWKWARD
    assert (second["results"]["1"]["margin"], second["results"]["2"]["margin"]) == (0.9, None)


@given(
    st.lists(
        st.sampled_from([cell.axes for cell in mixed()] + [{"cpu": "arm64"}, {}]), min_size=1, unique_by=str
    ),
    st.integers(0, 8),
)
def test_the_pivot_places_every_cell_once(axes, most):
    cells = grid(map(Cell, axes)).cells
    placed = [cell.label for row in pivot(cells, most).rows.values() for cell in row.values()]
    assert sorted(placed) == sorted(cell.label for cell in cells)


def test_a_report_that_fails_halfway_leaves_the_old_file(tmp_path, monkeypatch):
    def broken(_):
        yield "half"
        raise OSError("the disk is full")

    monkeypatch.setitem(formats.FORMATS, "json", ("report.json", broken))
    (tmp_path / "old").write_text("whole")
    with pytest.raises(OSError, match="full"):
        formats.write(Analysis(grid([Cell({})])), "json", tmp_path / "old")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["whole"]
