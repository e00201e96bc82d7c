"""What a run records, and how it shares the machine, against the fake executor."""

import json
import threading
import time

import pytest
from support.fakes import FILE, Crash

from benchgrid.errors import Exit
from benchgrid.results.read import read_executions


class Gauge:
    """A test that notes how many cells are running it at once."""

    def __init__(self, wait_for=1):
        self.now = self.most = 0
        self._wait_for, self._changed = wait_for, threading.Condition()

    def __call__(self, process):
        with self._changed:
            self.now += 1
            self.most = max(self.most, self.now)
            self._changed.notify_all()
            self._changed.wait_for(lambda: self.most >= self._wait_for, timeout=10)
        time.sleep(0.01)
        with self._changed:
            self.now -= 1


@pytest.mark.parametrize(
    ("matrix", "jobs", "most"),
    [
        ("", None, 4),
        ("", 1, 1),
        ("", 6, 6),
        ("threads: 2", None, 2),
        ("memory: 5G", None, 3),
        ("memory: 99G", None, 1),
    ],
)
def test_as_many_cells_run_at_once_as_the_cores_and_the_memory_allow(fake, matrix, jobs, most):
    fake.matrix(f"axes: {{copy: [a, b, c, d, e, f]}}\n{matrix}")
    fake.test(gauge := Gauge(wait_for=most), "test_it")
    assert fake.run(jobs=jobs).exit_code is Exit.OK
    assert gauge.most == most


def test_a_benchmark_runs_last_and_beside_nothing(fake):
    fake.matrix("axes: {copy: [a, b, c]}")
    gauge, beside = Gauge(), []

    @fake.test
    def test_benchmark(process):
        time.sleep(0.005)
        beside.append(gauge.now)
        gauge(process)
        beside.append(gauge.now)

    fake.test(gauge, "test_plain")
    fake.run()
    assert beside == [0] * 6
    assert [id for cell, id in fake.executed if cell == "a"] == [
        f"{FILE}::test_plain",
        f"{FILE}::test_benchmark",
    ]


def test_every_execution_is_kept_with_its_process_and_position(fake):
    def crash(process):
        raise Crash

    fake.test(lambda process: None, "test_a")
    fake.test(crash, "test_b")
    fake.test(lambda process: None, "test_c")
    [cell] = fake.run(repeat=2, fresh=True).report.analysis.grid.cells
    [executions] = read_executions(cell)
    assert [(each.id[-1], each.process, each.position) for _, each in executions] == [
        *[("a", 1, 1), ("b", 1, 2), ("c", 2, 1)],
        *[("a", 3, 1), ("b", 3, 2), ("c", 4, 1)],
    ]


def test_each_fresh_repeat_is_stored_as_a_trial_with_its_own_seed(fake):
    fake.matrix("env: {A: 1}", "{unit: {path: tests, env: {B: 2}, args: [-x]}}")
    fake.fillers(2)
    journal = fake.run(repeat=3, fresh=True, shuffle=0).report.folder / "cells/default/events.jsonl"
    trials = [
        event["trial"] for event in map(json.loads, journal.read_text().splitlines()) if "trial" in event
    ]
    assert [trial["shuffle"] for trial in trials] == [0, 1, 2]
    assert {"A": "1", "B": "2", "OMP_NUM_THREADS": "1"}.items() <= trials[0]["variables"].items()
    assert (trials[0]["targets"], trials[0]["arguments"]) == (["tests"], ["-x"])


@pytest.mark.parametrize(("repeat", "is_on"), [(1, True), (2, False)])
def test_the_compile_cache_is_off_for_repeats_and_benchmarks(fake, repeat, is_on):
    fake.matrix("compile_cache: true")
    fake.test(lambda process: None, "test_benchmark")
    fake.run(repeat=repeat)
    assert ["JAX_COMPILATION_CACHE_DIR" in request.launch.env for request in fake.requests] == [is_on, False]


def test_no_test_runs_in_a_cell_that_is_not_what_it_claims(fake):
    fake.matrix("cpu: amd")
    fake.fillers(1)
    fake.facts = {"cpu": "intel"}
    [cell] = fake.run().report.analysis.grid.cells
    assert (cell.status, cell.is_true, fake.executed) == ("error", False, [])


def test_an_unavailable_instrument_is_a_note_unless_the_cell_needs_it(fake):
    fake.matrix("framework: jax\naxes: {precision: [default, tf32]}")
    fake.fillers(1)
    fake.unavailable_instruments = {"tf32": "matmul was not rounded"}
    plain, rounded = fake.run().report.analysis.grid.cells
    assert (plain.status, rounded.status) == ("passed", "unavailable")
    assert plain.notes == ("the instrument `tf32` is unavailable: matmul was not rounded",)
    assert "matmul was not rounded" in rounded.reason
