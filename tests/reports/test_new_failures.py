"""Reports put new failures first, apart from known ones."""

import json
import re
import shutil

import pytest
from support.fakes import fails_if
from support.grids import Cell, raised, result
from support.histories import TEST

from benchgrid.errors import Exit
from benchgrid.history import stored_runs


def failure(name):
    return raised(f"t.py::{name}", f"{name.title()}Error: it broke", f"{name}.py:1")


@pytest.fixture
def aged(stored):
    """The known finding is the widest, so it would come first without a history."""
    known = [raised(f"t.py::known[{n}]", "OSError: no data", "io.py:1") for n in range(3)]
    stored.run(
        *known, result("t.py::young"), result("t.py::shaky"), request={"pytest_args": ["-k", "not added"]}
    )
    stored.run(*known, result("t.py::shaky"), sources="last", request={"pytest_args": ["-k", "not young"]})
    stored.run(*known, failure("young"), failure("shaky"), failure("added"), sources="last")
    return stored


@pytest.mark.parametrize("format", ["terminal", "markdown"])
def test_failures_are_listed_by_age(aged, format):
    text = aged.text("report", "results/r2", "--format", format, exit=1)
    in_order = [
        *("New failures", "young", "New. Last passed in r0.", "The sources changed."),
        *("Failures with no earlier result", "added"),
        *("Flaky failures", "shaky", "Failed in this run and passed in r1"),
        *("Known failures", "known", "Failing since r0."),
    ]
    assert re.search(".*".join(map(re.escape, in_order)), text)
    assert "Failures: 1 new, 1 with no earlier result, 1 flaky, 3 known." in text


def test_a_test_that_fails_as_it_joins_a_whole_suite_is_new(stored):
    stored.run(result("t.py::old"))
    stored.run(result("t.py::old"), failure("added"))
    assert "New. It had not run before." in stored.text("report", "results/r1", exit=1)
    assert stored.state("t.py::added") == ("new", "r1")


@pytest.mark.parametrize("format", ["json", "junit"])
def test_the_formats_for_programs_do_not_depend_on_the_history(aged, format):
    with_history = aged.benchgrid("report", "results/r2", "--format", format, exit=1)
    shutil.move(aged.results, "moved")
    without = aged.benchgrid("report", "moved/r2", "--format", format, exit=1)
    if format == "json":  # Only its findings say what is new.
        with_history, without = [json.loads(text) | {"findings": None} for text in (with_history, without)]
    assert without == with_history


def test_a_report_goes_only_by_the_runs_before_it(aged):
    assert "Failures:" not in aged.text("report", "results/r0", exit=1)
    assert "Failures: 3 known." in aged.text("report", "results/r1", exit=1)


def test_a_finding_with_a_new_failure_among_known_ones_is_new_and_reruns_that(stored):
    def failing(id):
        return raised(id, "OSError: no data", "io.py:1")

    stored.run(failing("t.py::a"), result("t.py::z"))
    stored.run(failing("t.py::a"), failing("t.py::z"))
    text = stored.text("report", "results/r1", exit=1)
    assert "Known failures" not in text
    assert re.search(
        r"New failures.*1 test in default: New\..*1 test in default: Failing since r0.*-- t.py::z", text
    )


def test_a_known_failure_with_another_message_says_so(stored):
    for message in ("assert 1 == 2", "assert 3 == 2", "KeyError: 'axis'"):
        stored.run(result(TEST, "failed", message=message))
    assert "another message" not in stored.text("report", "results/r1", exit=1)
    assert "had another message: assert 3 == 2" in stored.text("report", "results/r2", exit=1)


def test_an_allowed_new_failure_stays_behind_a_known_one_that_counts(stored):
    for outcome in ("passed", "failed"):
        nightly = Cell({"lib": "nightly"}, [result(TEST, outcome)], allow_failure=True, sources=outcome)
        stored.add(nightly, Cell({"lib": "stable"}, [failure("old")]))
    text = stored.text("report", "results/r1", exit=1)
    assert re.search(r"Known failures.*Allowed failures.*New\. Last passed in r0.*Failures: 1 known\.", text)


def test_a_report_reads_only_so_much_and_says_so(stored, monkeypatch):
    for outcome in ("passed", "failed", "failed"):
        stored.run(result(TEST, outcome, output="x" * 10_000))
    stored.runs("F")
    monkeypatch.setattr(stored_runs, "_BYTES_FOR_ANY_REPORT", 0)
    assert "Failures" not in stored.text("report", "results/r3", exit=1)
    assert "index the earlier runs" in stored.errors
    monkeypatch.setattr(stored_runs, "_BYTES_FOR_ANY_REPORT", 15_000)
    text = stored.text("report", "results/r3", exit=1)
    assert re.search(r"Failing since at least r2\..*Not read yet: 2 earlier runs", text)
    stored.json()
    text = stored.text("report", "results/r3", exit=1)
    assert "Failing since r1." in text
    assert "Not read" not in text


def test_a_run_tells_its_new_failures_and_keeps_its_exit_code(fake):
    fake.test(fails_if(lambda process: True), "test_old")
    fake.test(fails_if(lambda process: process.env.get("BROKEN")), "test_young")
    assert fake.run().report.analysis.ages is None
    fake.matrix("env: {BROKEN: '1'}")
    finished = fake.run()
    assert finished.exit_code is Exit.FAILED
    assert "The cell's settings changed." in (finished.report.folder / "report.md").read_text()
    assert "Failures: 1 new, 1 known." in (finished.report.folder / "report.txt").read_text()
    again = fake.run(failed=True)
    assert "Failures: 2 known." in (again.report.folder / "report.txt").read_text()


def test_a_run_without_failures_reads_no_history(fake):
    fake.fillers(1)
    assert [fake.run().exit_code for _ in range(2)] == [Exit.OK, Exit.OK]
    assert not (fake.results / ".history").exists()


def test_a_history_that_cannot_be_read_never_breaks_a_run(fake, monkeypatch, notices):
    fake.test(fails_if(lambda process: True), "test_old")
    fake.run()
    monkeypatch.setattr(stored_runs, "load_history", lambda *_, **__: 1 / 0)
    finished = fake.run()
    assert (finished.exit_code, (finished.report.folder / "report.html").exists()) == (Exit.FAILED, True)
    assert "the earlier runs cannot be read" in notices[-1]
