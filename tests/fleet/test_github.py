"""What the product does for a workflow: its address, its share of the cells, and its history."""

import importlib.metadata
import json
import os

import pytest
from support.grids import Cell, result, write_run

from benchgrid.errors import NothingToDoError
from benchgrid.fleet import github
from benchgrid.fleet.plan import plan_matrix
from benchgrid.fleet.workflows import UNKNOWN_ADDRESS, Side, own_requirement
from benchgrid.results.store import RunRequest


@pytest.mark.parametrize(
    ("origin", "address"),
    [
        ({"url": "https://example.com/a/b.git"}, "git+https://example.com/a/b.git@abc"),
        ({"url": "https://me:secret@example.com:8443/a?token=x"}, "git+https://example.com:8443/a@abc"),
        ({"url": "ssh://git@example.com:22/a/b"}, "git+https://example.com/a/b@abc"),
        (
            {"url": "https://example.com/a", "subdirectory": "b"},
            "git+https://example.com/a@abc#subdirectory=b",
        ),
        ({"url": "file:///home/me/benchgrid"}, UNKNOWN_ADDRESS),
    ],
)
def test_the_runners_install_the_same_commit_from_an_address_that_they_can_reach(
    monkeypatch, origin, address
):
    text = json.dumps({**origin, "vcs_info": {"vcs": "git", "commit_id": "abc"}})
    monkeypatch.setattr(importlib.metadata.PathDistribution, "read_text", lambda *_: text)
    assert own_requirement() == f"benchgrid @ {address}"


MATRIX = """
    include:
      - {cpu: any}
      - {cpu: arm64}
      - {cpu: amd}
      - {cuda: 12}
      - {cpu: any, isa: avx512}
      - {cpu: any, threads: 16}
      - {cpu: any, blas: openblas, relock: true}
    runners: {big: {cpu: amd, isa: avx512, gpu: any, labels: [self-hosted]}}
"""


@pytest.mark.parametrize(
    ("event", "side", "cells"),
    [
        ("pull_request", Side.HOSTED, {"any": "github", "arm64": "github-arm"}),
        ("schedule", Side.HOSTED, {"any-openblas": "github"}),
        ("", Side.HOSTED, {"any": "github", "arm64": "github-arm", "any-openblas": "github"}),
        ("push", Side.SELF_HOSTED, dict.fromkeys(["amd", "cuda12", "any-avx512", "any-threads16"], "big")),
    ],
)
def test_each_cell_belongs_to_one_workflow(fake, monkeypatch, event, side, cells):
    fake.matrix(MATRIX)
    monkeypatch.setenv("GITHUB_EVENT_NAME", event)
    plan, _ = plan_matrix(fake.load(), RunRequest(), None, for_github=False, side=side)
    assert {cell: job.runner for job in plan.jobs for cell in job.cells} == cells
    assert not plan.left_out


def test_a_matrix_without_runners_is_planned_for_githubs_own(fake):
    fake.matrix("axes: {cuda: [none, 12]}")
    plan, _ = plan_matrix(fake.load(), RunRequest(), None, for_github=False)
    assert ([job.runner for job in plan.jobs], list(plan.left_out)) == (["github"], ["cuda12"])
    with pytest.raises(NothingToDoError, match="nothing runs cuda12"):
        plan_matrix(fake.load(), RunRequest(), None, for_github=False, side=Side.SELF_HOSTED)


@pytest.mark.parametrize(
    ("limit", "value", "kept"),
    [("_MOST_RUNS", 4, [9, 10, 11, 12]), ("_MOST_BYTES", 2**20, [10, 11, 12]), ("_MOST_BYTES", 0, [11, 12])],
)
def test_the_oldest_runs_are_dropped_from_the_history(stored, monkeypatch, limit, value, kept):
    monkeypatch.setattr(github, limit, value)
    monkeypatch.setenv("GITHUB_RUN_ATTEMPT", "1")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(stored.folder / "summary"))
    for number in range(7, 13):
        cell = Cell({}, [result("t.py::a", output=os.urandom(140_000).hex())])
        run = write_run(
            stored.folder / f"runs{number}/run-a-1", [cell], number, plan=f"github-{number}", job="a"
        )
        monkeypatch.setenv("GITHUB_RUN_ID", str(number))
        stored.benchgrid("report", run.parent, "--github")
    assert sorted(int(path.name) for path in stored.results.glob("github/[0-9]*")) == kept
    assert stored.text("history").startswith(f"{len(kept)} runs")
