"""A cell that several jobs of a plan share is whole only when all of them have reported it."""

import json
import shutil

import pytest

from benchgrid.errors import Exit
from benchgrid.fleet.plan import plan_matrix
from benchgrid.results.merge import load
from benchgrid.results.store import RunRequest


@pytest.fixture
def folders(fake, tmp_path):
    """A plan, and the runs of its two jobs, each of which has one suite of the only cell."""
    fake.matrix("runners: {any: {labels: [self-hosted]}}", "{one: tests, two: tests}")
    fake.fillers(1)
    plan_matrix(fake.load(), RunRequest(), tmp_path / "plan", for_github=False)
    jobs = [{"name": name, "runner": "any", "cells": ["default"]} for name in ("one", "two")]
    (tmp_path / "plan/plan.json").write_text(json.dumps({"jobs": jobs, "unprovided": {}}))
    for name in ("one", "two"):
        assert (
            fake.run(plan=tmp_path / "plan", job=name, suites=[name], out=tmp_path / name).exit_code
            is Exit.OK
        )
    return {name: tmp_path / name for name in ("plan", "one", "two")}


def test_the_cell_is_green_when_both_jobs_report(folders):
    grid = load(folders.values())
    assert (grid.exit_code, list(grid.cells[0].results)) == (Exit.OK, ["one", "two"])


@pytest.mark.parametrize("names", [("plan", "one"), ("one",)], ids=["with the plan", "without it"])
def test_the_cell_is_missing_when_a_job_is_lost_and_keeps_the_rest(folders, names):
    grid = load(folders[name] for name in names)
    [cell] = grid.cells
    assert (grid.exit_code, cell.status, list(cell.results)) == (Exit.INCOMPLETE, "missing", ["one"])
    assert "planned for two" in cell.reason


@pytest.mark.parametrize("is_first_release", [False, True])
def test_a_job_that_died_before_the_cell_is_lost_too(folders, is_first_release):
    shutil.rmtree(folders["two"] / "cells")
    for file in [folders[name] / "run.json" for name in ("one", "two") if is_first_release]:
        file.write_text(
            json.dumps({name: v for name, v in json.loads(file.read_text()).items() if name != "jobs"})
        )
    assert load([folders["one"], folders["two"]]).cells[0].status == "missing"


@pytest.mark.parametrize(("suites", "code"), [([], Exit.OK), (["one"], Exit.INCOMPLETE)])
def test_only_a_run_of_the_whole_cell_makes_up_for_a_lost_job(fake, folders, suites, code):
    other = fake.run(suites=suites).report.folder
    assert load([folders["plan"], folders["one"], other]).exit_code is code
