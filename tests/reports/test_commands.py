import contextlib
import json
import os
import pty
import subprocess
import sys

import pytest
from support.grids import AWKWARD, Cell, mixed, result, write_run

from benchgrid.errors import UsageError

COMMAND = [sys.executable, "-m", "benchgrid"]
ENV = {name: value for name, value in os.environ.items() if "COLOR" not in name} | {
    "COLUMNS": "80",
    "TERM": "xterm",
}
LOG = "step 1\nNot equal to tolerance rtol=1e-07\nNot equal to tolerance rtol=1e-05\n"


@pytest.fixture
def benchgrid(stored):
    """Runs a command in this process, beside a good run and a bad one, and returns what it printed."""
    write_run(stored.folder / "good", [Cell({}, [result("t.py::a")], facts={"packages": {"numpy": "2.0"}})])
    failure = result("t.py::a", "failed", message=AWKWARD)
    write_run(stored.folder / "bad", [Cell({}, [failure], facts={"packages": {"numpy": "2.1"}})])
    return stored.benchgrid


def in_a_pipe(folder, *words, exit, input=None, **env):
    done = subprocess.run(
        [*COMMAND, *words], cwd=folder, env=ENV | env, input=input, capture_output=True, text=True
    )
    assert done.returncode == exit, done.stderr
    assert "Traceback" not in done.stderr
    return done.stderr if exit == 2 else done.stdout


def in_a_terminal(*words, **env):
    ours, theirs = pty.openpty()
    shown = b""
    with subprocess.Popen([*COMMAND, *words], env=ENV | env, stdout=theirs), open(ours, "rb", 0) as screen:
        os.close(theirs)
        # Linux ends a terminal's output with an error.
        with contextlib.suppress(OSError):
            while data := screen.read(4096):
                shown += data
    return shown.decode()


def test_report_merges_and_exits_by_the_result(benchgrid):
    assert "1 passed" in benchgrid("report", "good", exit=0)
    [test] = json.loads(benchgrid("report", "good", "bad", "good", "--format", "json", exit=1))["tests"]
    assert (test["results"]["default"]["outcome"], test["results"]["default"]["runs"]) == ("flaky", 2)


def test_report_takes_the_latest_run_and_pipes_plain_text_in_80_columns(tmp_path):
    write_run(tmp_path / "results/1", [Cell({})])
    write_run(tmp_path / "results/2", mixed())
    report = in_a_pipe(tmp_path, "report", exit=3, PYTHONIOENCODING="ascii")
    assert "when blas=mkl and cpu=amd" in report
    assert "\x1b" not in report
    assert max(map(len, report.splitlines())) <= 80


def test_a_terminal_gets_colour_unless_told_otherwise(tmp_path):
    run = write_run(tmp_path, [Cell({}, [result("t", "failed", message=AWKWARD)])])
    coloured, plain = in_a_terminal("report", run), in_a_terminal("report", run, NO_COLOR="1")
    assert "\x1b[1;31m" in coloured
    assert "\x1b[2J" not in coloured
    assert "\x1b" not in plain
    assert "\\x1b[2J" in plain


@pytest.mark.parametrize(
    ("name", "start"), [("a.html", "<!doctype"), ("a.md", "## "), ("new/a.xml", "<?xml")]
)
def test_report_writes_the_format_that_a_file_name_suggests(benchgrid, tmp_path, name, start):
    assert benchgrid("report", "bad", "--out", name, exit=1) == ""
    assert (tmp_path / name).read_text().startswith(start)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["report"], "there is no run"),
        (["report", "good", "--format", "htm"], "'html'"),
        (["report", "good", "--out", "bad"], "is a folder"),
        (["report", "good", "--out", "a.pdf"], "or give --format"),
        (["compare", "good", "nowhere"], "holds no run"),
        (["explain", "nowhere.log"], "cannot read"),
    ],
)
def test_mistakes_get_a_message(benchgrid, words, message):
    with pytest.raises(UsageError, match=message):
        benchgrid(*words)


def test_a_mistake_is_printed_without_a_traceback(tmp_path):
    assert "there is no run" in in_a_pipe(tmp_path, "report", exit=2)


def test_compare_fails_only_on_a_new_failure(benchgrid):
    report = benchgrid("compare", "good", "bad", exit=1)
    assert "newly failing t.py::a" in report
    assert "numpy 2.0 -> 2.1" in report
    [cell] = json.loads(benchgrid("compare", "bad", "good", "--json", exit=0))["cells"]
    assert [change["kind"] for change in cell["changes"]] == ["fixed"]


def test_compare_says_once_what_changed_in_every_cell(benchgrid, tmp_path):
    for sources in ("old", "new"):
        cells = [Cell({"blas": blas}, [result("t.py::a")], sources=sources) for blas in ("mkl", "blis")]
        write_run(tmp_path / sources, cells)
    report = " ".join(benchgrid("compare", "old", "new", exit=0).split())
    assert report == "In 2 cells The sources changed. No result changed."


def test_explain_reads_a_log_in_utf_16(benchgrid, tmp_path):
    (tmp_path / "log").write_text(LOG, "utf-16")
    [found] = json.loads(benchgrid("explain", "log", "--json", exit=0))["signatures"]
    assert (found["id"], found["count"], found["line"]) == (
        "tolerance",
        2,
        "Not equal to tolerance rtol=1e-07",
    )


def test_explain_reads_standard_input(tmp_path):
    assert "tolerance (2 lines)" in in_a_pipe(tmp_path, "explain", "-", input=LOG, exit=0)
    assert "No known signature" in in_a_pipe(tmp_path, "explain", "-", input="all is well", exit=0)
