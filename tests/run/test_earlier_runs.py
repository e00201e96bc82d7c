"""What a run takes from earlier ones: failures for --failed, --lf and --ff, and durations for shards."""

import json
import shutil

import pytest
from support.fakes import FILE, Interrupt, fails_if, results_of

from benchgrid.errors import Exit, NothingToDoError, UsageError
from benchgrid.fleet.plan import plan_matrix
from benchgrid.results.merge import load
from benchgrid.results.store import RunRequest

AXES = "axes: {mode: {a: {env: {MODE: a}}, b: {env: {MODE: b}}, c: {env: {MODE: c}}}}"
SHARDED = "{unit: {path: tests, shards: 2}}"


def executed(fake, **request):
    """Runs, and returns the names of the tests that each cell ran, in their order."""
    fake.executed.clear()
    fake.run(**request)
    ran = {}
    for cell, id in fake.executed:
        ran.setdefault(cell, []).append(id.rpartition("_")[2])
    return ran


@pytest.fixture
def red(fake):
    fake.matrix(AXES)
    fake.test(lambda process: None, "test_fine")
    for mode in "ab":
        fake.test(fails_if(lambda process, mode=mode: process.env["MODE"] == mode), f"test_{mode}")
    fake.run(pytest_args=["--backend=x"])
    return fake


def test_failed_runs_each_failure_where_it_failed_with_the_options_of_then(red):
    assert executed(red, failed=True) == {"a": ["a"], "b": ["b"]}
    assert "--backend=x" in red.requests[-1].args
    assert executed(red, failed=True, selectors=["b"]) == {"b": ["b"]}
    with pytest.raises(NothingToDoError):
        red.run(failed=True, selectors=["c"])


def test_failed_needs_a_run_and_does_not_call_an_unfinished_one_green(fake):
    def stops(process):
        raise Interrupt

    with pytest.raises(UsageError, match="there is no run"):
        fake.run(failed=True)
    fake.test(stops)
    fake.run()
    with pytest.raises(NothingToDoError, match="--resume") as raised:
        fake.run(failed=True)
    assert raised.value.exit_code is Exit.INCOMPLETE


def test_last_failed_goes_by_each_cells_own_last_results(red):
    red.run(selectors=["c"])
    red.run(selectors=["a"], pytest_args=[f"{FILE}::test_fine"])
    assert executed(red, pytest_args=["--lf"]) == {"a": ["a"], "b": ["b"], "c": ["fine", "a", "b"]}
    assert "--lf" not in red.requests[-1].args
    red.test(lambda process: None, "test_a")
    assert executed(red, pytest_args=["--lf", "--lfnf", "none"]) == {"a": ["a"], "b": ["b"]}
    assert executed(red, pytest_args=["--last-failed", "--lfnf=none"]) == {"b": ["b"]}


def test_last_failed_runs_every_suite_once_the_failed_test_is_gone(fake):
    fake.matrix(suites="{unit: {path: tests, env: {STRICT: 1}}, other: tests}")
    fake.test(lambda process: None, "test_ok")
    fake.test(fails_if(lambda process: "STRICT" in process.env), "test_old")
    fake.run()

    def outcomes_and_notes():
        (cell,) = fake.run(pytest_args=["--lf"]).report.analysis.grid.cells
        return [
            (test.suite, test.id.partition("::")[2], result.outcome) for test, result in cell.items()
        ], cell.notes

    outcomes, notes = outcomes_and_notes()
    assert outcomes == [("unit", "test_old", "failed")]
    assert "--lf left out the suite other, in which nothing had failed" in notes

    fake.tests[f"{FILE}::test_new"] = fake.tests.pop(f"{FILE}::test_old")
    outcomes, _ = outcomes_and_notes()
    assert sorted(outcomes) == [
        ("other", "test_new", "passed"),
        ("other", "test_ok", "passed"),
        ("unit", "test_new", "failed"),
        ("unit", "test_ok", "passed"),
    ]
    fake.executed.clear()
    fake.run(resume=True)
    assert not fake.executed


def test_failed_first_runs_all_with_the_failures_first(red):
    assert executed(red, selectors=["b"], pytest_args=["--ff"]) == {"b": ["b", "fine", "a"]}


def test_a_resumed_run_keeps_the_failures_that_it_began_with(red):
    def stops(process):
        raise Interrupt

    red.test(lambda process: None, "test_a")
    red.test(stops, "test_b")
    red.run(failed=True, jobs=1)
    red.test(lambda process: None, "test_b")
    assert executed(red, resume=True) == {"b": ["b"]}


def count_by_shard(run):
    journals = sorted(run.glob("**/shard-*/events.jsonl"))
    events = [[json.loads(line) for line in journal.read_text().splitlines()] for journal in journals]
    return [sum(event["event"] == "result" for event in each) for each in events]


@pytest.fixture
def uneven(fake):
    """One test takes as long as the nine others together."""
    fake.matrix("runners: {any: {labels: [linux]}}", SHARDED)
    fake.fillers(9)
    fake.test(lambda process: setattr(process.execution, "duration", 0.9), "test_slow")
    return fake


def test_shards_go_by_count_and_then_by_the_durations_of_that_run(uneven):
    assert count_by_shard(uneven.run().report.folder) == [5, 5]
    assert count_by_shard(uneven.run().report.folder) == [1, 9]


def test_the_jobs_of_a_plan_go_by_its_durations_whatever_their_own_machine_has(uneven, tmp_path):
    uneven.run()
    plan, _ = plan_matrix(uneven.load(), RunRequest(), tmp_path / "plan", for_github=False)
    shutil.rmtree(uneven.results)
    for job in plan.jobs:
        uneven.run(plan=tmp_path / "plan", job=job.name, out=tmp_path / "runs" / job.name)
    assert count_by_shard(tmp_path / "runs") == [1, 9]
    grid = load([tmp_path / "runs"])
    assert (grid.exit_code, len(grid.cells), grid.counts.total()) == (Exit.OK, 1, 10)


def test_a_job_whose_shard_is_left_no_test_passes(fake, tmp_path):
    fake.matrix("runners: {any: {labels: [linux]}}", "{unit: {path: tests, shards: 3}}")
    fake.fillers(2)
    for job in plan_matrix(fake.load(), RunRequest(), tmp_path / "plan", for_github=False)[0].jobs:
        assert fake.run(plan=tmp_path / "plan", job=job.name, out=tmp_path / job.name).exit_code is Exit.OK


@pytest.mark.parametrize("allowed", ["true", "false"])
def test_a_lost_shard_leaves_the_cell_incomplete_and_resume_runs_only_that(uneven, allowed):
    uneven.matrix(f"allow_failure: {allowed}", SHARDED)
    run = uneven.run().report.folder
    shutil.rmtree(run / "cells/default/shard-2")
    grid = load([run])
    assert (grid.exit_code, grid.cells[0].reason) == (Exit.INCOMPLETE, "it lacks shard 2 of 2")
    assert len(executed(uneven, resume=True)["default"]) == 5
    assert load([run]).exit_code is Exit.OK


def test_shards_of_other_sources_do_not_make_a_green_cell(uneven, tmp_path):
    for job in plan_matrix(uneven.load(), RunRequest(), tmp_path / "plan", for_github=False)[0].jobs:
        (uneven.folder / FILE).write_text(f"# {job.name}")
        uneven.run(plan=tmp_path / "plan", job=job.name, out=tmp_path / "runs" / job.name)
    (cell,) = load([tmp_path / "runs"]).cells
    assert (cell.status, "different sources" in cell.reason) == ("error", True)


def test_a_suite_that_is_not_split_runs_once_beside_one_that_is(fake):
    fake.matrix("", "{unit: {path: tests, shards: 3}, whole: tests}")
    fake.fillers(6)
    (cell,) = fake.run().report.analysis.grid.cells
    assert (len(fake.executed), [len(results) for results in cell.results.values()]) == (12, [6, 6])


def test_why_finds_a_polluter_in_the_same_shard(fake):
    fake.matrix("", SHARDED)
    fake.test(lambda process: process.state.update(["leak"]), "test_a")
    fake.test(fails_if(lambda process: process.state["leak"]), "test_b")
    fake.fillers(6)
    assert results_of(fake.run())["test_b"].outcome == "failed"
    assert fake.why("test_b")["cause"] == {"tests": [f"{FILE}::test_a"], "state": []}


def test_why_finds_the_argument_that_fails_a_test_that_may_fail(fake):
    fake.matrix("axes: {mode: {lax: , strict: {args: -Werror, allow_failure: true}}, other: [x, y]}")
    fake.test(fails_if(lambda process: "-Werror" in process.args), "test_a")
    assert fake.run().exit_code is Exit.OK
    assert fake.why("test_a")["cause"] == {
        "changes": [{"name": "args", "passing": None, "failing": "-Werror"}]
    }
