import gc
import shutil
from datetime import UTC, datetime
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import grids
from support.grids import SUITE, Cell, repeats, result, write_run

from benchgrid.errors import Exit, UsageError
from benchgrid.findings.analysis import Analysis
from benchgrid.reports import json_report
from benchgrid.results.merge import load, merge
from benchgrid.results.read import StoredRun
from benchgrid.results.store import Manifest

AMD, INTEL = {"cpu": "amd"}, {"cpu": "intel"}
PASS, FAIL = [result("t")], [result("t", "failed")]
UNAVAILABLE = {"event": "unavailable", "reason": "needs an Intel CPU"}


def run(*cells, minute=0, **manifest):
    created = datetime(2025, 1, 1, 0, minute, tzinfo=UTC)
    return StoredRun(Path(), Manifest(created=created, **manifest), grids.grid(cells).cells)


def statuses(*runs):
    return {cell.label: str(cell.status) for cell in merge(runs).cells}


def as_json(runs):
    return "".join(json_report.render(Analysis(merge(runs))))


RESULTS = st.builds(
    result,
    st.sampled_from("ab"),
    st.sampled_from(["passed", "failed", "crashed", "skipped", "xfailed"]),
    message=st.sampled_from(["one 1", "one 2", "other"]),
    margins=st.lists(st.sampled_from([0.1, 0.9, None]).map(grids.margin), max_size=1),
    duration=st.sampled_from([0.5, 2.0]),
)


def cells(axes):
    return st.builds(
        Cell,
        st.just(axes),
        st.none() | st.lists(RESULTS, max_size=4),
        stand_ins=st.sampled_from([(), (), ("emulated",)]),
        lock=st.sampled_from(["old", "old", "new"]),
        failure=st.sampled_from([None, None, None, UNAVAILABLE, {"event": "error", "reason": "no build"}]),
    )


RUN = st.builds(
    run,
    cells(AMD),
    cells(INTEL),
    id=st.uuids().map(str),
    minute=st.integers(0, 1),
    plan=st.sampled_from(["", "p", "q"]),
    job=st.sampled_from("jk"),
    attempt=st.integers(1, 2),
)
RUNS = st.lists(RUN, min_size=1, max_size=4)


@given(RUNS, st.data())
def test_neither_order_nor_a_run_given_twice_changes_the_report(runs, data):
    again = data.draw(st.lists(st.sampled_from(runs), max_size=2))
    assert as_json(data.draw(st.permutations(runs + again))) == as_json(runs)


@given(RUNS)
def test_every_planned_cell_is_shown_under_a_name_of_its_own(runs):
    shown = merge(runs).cells
    assert {cell.name for cell in shown} == {"amd", "intel"}
    assert len({cell.label for cell in shown}) == len(shown)


@given(st.lists(st.lists(RESULTS, min_size=1, max_size=4), min_size=1, max_size=4))
def test_pooling_runs_is_like_repeating_within_one(batches):
    def counts(grid):
        return {
            test: (r.outcome, r.runs, r.failures, r.margin, r.symptoms) for test, r in grid.cells[0].items()
        }

    apart = merge(run(Cell(AMD, batch)) for batch in batches)
    together = merge([run(Cell(AMD, [event for batch in batches for event in batch]))])
    assert counts(apart) == counts(together)


def test_independent_runs_pool_their_counts():
    [cell] = merge([run(Cell(AMD, repeats("t", 0, 10))), run(Cell(AMD, repeats("t", 5, 5)))]).cells
    pooled = cell.results[SUITE]["t"]
    assert (cell.status, pooled.outcome, pooled.failures, pooled.runs) == ("failed", "flaky", 5, 15)


def test_the_latest_attempt_of_a_job_wins_whatever_the_clocks_say():
    first = run(Cell(AMD, FAIL), plan="p", job="j", attempt=1, minute=9)
    second = run(Cell(AMD, PASS), plan="p", job="j", attempt=2, minute=0)
    assert statuses(first, second) == statuses(second, first) == {"amd": "passed"}


def test_a_later_attempt_of_another_plan_hides_nothing():
    runs = run(Cell(AMD, FAIL), plan="p", job="j"), run(Cell(AMD, PASS), plan="q", job="j", attempt=2)
    assert statuses(*runs) == {"amd": "failed"}


@pytest.mark.parametrize(
    ("change", "word"),
    [({"lock": "new"}, "locks"), ({"sources": "new"}, "sources"), ({"facts": {"gpu": "A100"}}, "hardware")],
)
def test_runs_that_differ_are_shown_apart(change, word):
    grid = merge([run(Cell(AMD, PASS)), run(Cell(AMD, FAIL, **change), minute=1)])
    assert [(cell.label, cell.status) for cell in grid.cells] == [("amd@1", "passed"), ("amd@2", "failed")]
    assert word in grid.warnings[0]


def test_different_cells_of_different_sources_get_a_warning():
    [warning] = merge([run(Cell(AMD, PASS)), run(Cell(INTEL, PASS, sources="new"))]).warnings
    assert "same sources" in warning


def test_a_cell_is_missing_until_a_job_of_its_plan_reports_it():
    first = run(Cell(AMD, PASS), Cell(INTEL, None), plan="p", job="amd")
    second = run(Cell(AMD, None), Cell(INTEL, PASS), plan="p", job="intel")
    assert statuses(first) == {"amd": "passed", "intel": "missing"}
    assert (merge([first]).exit_code, merge([first, second]).exit_code) == (Exit.INCOMPLETE, Exit.OK)


@pytest.mark.parametrize(
    ("one", "other", "shown"),
    [
        (Cell(INTEL, FAIL, stand_ins=("emulated",)), Cell(INTEL, PASS), ["passed"]),
        (Cell(INTEL, PASS, stand_ins=("emulated",)), Cell(INTEL, None), ["missing", "passed"]),
        (Cell(INTEL, PASS, stand_ins=("emulated",)), Cell(INTEL, failure=UNAVAILABLE), ["passed"]),
        (Cell(INTEL, None), Cell(INTEL, failure=UNAVAILABLE), ["missing"]),
        (Cell(INTEL, None), Cell(INTEL, PASS), ["passed"]),
    ],
    ids=[
        "real-over-stand-in",
        "stand-in-keeps-missing",
        "stand-in-over-nothing",
        "unavailable-keeps-missing",
        "real-clears-missing",
    ],
)
def test_what_supersedes_what(one, other, shown):
    assert list(statuses(run(one), run(other)).values()) == shown


def test_a_copy_taken_halfway_gives_way_to_the_finished_run(tmp_path):
    whole = write_run(tmp_path / "b", [Cell(AMD, repeats("t", 0, 6))])
    for name in "ac":
        journal = shutil.copytree(whole, tmp_path / name) / "cells/amd/events.jsonl"
        journal.write_text("".join(journal.read_text().splitlines(keepends=True)[:7]))
    [cell] = load([tmp_path]).cells
    assert (cell.status, cell.results[SUITE]["t"].runs) == ("passed", 6)


def test_runs_are_found_where_ci_unpacks_them(tmp_path):
    write_run(tmp_path / "one", [Cell(AMD, PASS)])
    write_run(tmp_path / "two/results", [Cell(INTEL, PASS)], minute=1)
    assert [cell.name for cell in load([tmp_path, tmp_path / "one"]).cells] == ["amd", "intel"]
    assert gc.isenabled()
    with pytest.raises(UsageError, match="holds no run"):
        load([tmp_path / "one/cells"])


@pytest.mark.parametrize(
    ("cell", "code"),
    [
        (Cell(AMD, [result("t", "xfailed"), result("u", "xpassed"), result("v", "skipped")]), Exit.OK),
        (Cell(AMD, repeats("t", 1, 2)), Exit.FAILED),
        (Cell(AMD, [*FAIL, result("u", "not-run")]), Exit.INCOMPLETE),
        (Cell(AMD, []), Exit.INCOMPLETE),
    ],
)
def test_exit_codes(cell, code):
    assert merge([run(cell, Cell(INTEL, failure=UNAVAILABLE))]).exit_code is code
