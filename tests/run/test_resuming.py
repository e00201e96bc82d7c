"""Stopping a run and going on with it, against the fake executor."""

import json
from collections import Counter
from dataclasses import replace

import pytest
from support.fakes import FILE, Crash, Interrupt, fails_if, results_of

from benchgrid.errors import EngineError, Exit, UsageError
from benchgrid.hardware import gpu_locks


def interrupt_after(fake, executions):
    """Has the fake suite interrupt its run once, when so many executions are done."""
    pending = [executions]

    def interrupting(test):
        def wrapped(process):
            if pending == [len(fake.executed)]:
                pending.clear()
                raise Interrupt
            test(process)

        return wrapped

    fake.tests = {id: interrupting(test) for id, test in fake.tests.items()}


def counts(finished):
    return {name: (str(r.outcome), r.runs, r.failures) for name, r in results_of(finished).items()}


@pytest.mark.parametrize("request_", [{}, {"repeat": 2}, {"repeat": 2, "fresh": True, "shuffle": 5}], ids=str)
@pytest.mark.parametrize("stop", range(4))
def test_a_run_that_is_stopped_anywhere_ends_as_an_undisturbed_one(fake, request_, stop):
    def crash(process):
        raise Crash

    fake.test(lambda process: None, "test_pass")
    fake.test(lambda process: None, "test_benchmark")
    fake.test(crash, "test_crash")
    fake.test(fails_if(lambda process: True), "test_fail")
    undisturbed, executed = fake.run(**request_), fake.executed
    fake.executed = []
    interrupt_after(fake, stop * request_.get("repeat", 1) + len(request_) // 2)
    stopped = fake.run(**request_)
    assert stopped.exit_code is Exit.INTERRUPTED
    resumed = fake.run(out=stopped.report.folder, resume=True)
    assert (resumed.exit_code, counts(resumed)) == (Exit.FAILED, counts(undisturbed))
    assert fake.executed == executed


def test_a_finished_run_is_resumed_without_starting_anything(fake):
    fake.fillers(2)
    fake.run()
    fake.engine.build_error = EngineError("nothing should be built")
    assert fake.run(resume=True).exit_code is Exit.OK
    assert len(fake.executed) == 2


@pytest.mark.parametrize(
    "changed",
    [
        "sources",
        "new file",
        "variable",
        "suite",
        "timeout",
        "arguments",
        "repeat",
        "cpu",
        "name",
        "artifacts",
    ],
)
def test_a_cell_starts_over_when_its_trials_have_changed(fake, changed):
    fake.fillers(2)
    fake.run()
    request = {"arguments": {"pytest_args": ["-q"]}, "repeat": {"repeat": 2}}.get(changed, {})
    changes = {
        "sources": lambda: (fake.folder / FILE).write_text("# edited"),
        "new file": lambda: (fake.folder / "helper.py").touch(),
        "variable": lambda: fake.matrix("env: {A: 1}"),
        "suite": lambda: fake.matrix(suites="{unit: {path: tests, env: {A: 1}}}"),
        "name": lambda: fake.matrix(suites="{renamed: tests}"),
        "artifacts": lambda: fake.matrix(suites="{unit: {path: tests, artifacts: plots}}"),
        "timeout": lambda: fake.matrix("timeout: 7"),
        "cpu": lambda: setattr(fake.engine, "hardware", replace(fake.engine.hardware, model="another")),
    }
    changes.get(changed, list)()
    runs = request.get("repeat", 1)
    assert [result.runs for result in results_of(fake.run(resume=True, **request)).values()] == [runs, runs]
    assert len(fake.executed) == 2 + 2 * runs


def test_a_resumed_run_keeps_the_arguments_that_it_was_last_given(fake):
    fake.fillers(1)
    fake.run()
    fake.run(resume=True, pytest_args=["-q"])
    fake.run(resume=True)
    assert len(fake.executed) == 2


def test_a_cell_starts_over_with_another_value_of_a_passed_setting(fake, monkeypatch):
    fake.matrix("pass_env: [BACKEND]")
    fake.test(fails_if(lambda process: process.env["BACKEND"] != "old"), "test_1")
    fake.test(fails_if(lambda process: process.env["BACKEND"] != "new"), "test_2")
    interrupt_after(fake, 1)
    monkeypatch.setenv("BACKEND", "old")
    fake.run()
    monkeypatch.setenv("BACKEND", "new")
    resumed = fake.run(resume=True)
    assert resumed.exit_code is Exit.FAILED
    assert counts(resumed) == {"test_1": ("failed", 1, 1), "test_2": ("passed", 1, 0)}


@pytest.mark.parametrize(
    ("out", "resume", "reason"),
    [
        ("out", False, "holds another run"),
        ("tests", True, "holds other files"),
        ("matrix.yaml", False, "is a file"),
    ],
)
def test_out_never_overwrites(fake, out, resume, reason):
    fake.fillers(1)
    fake.run(out=fake.folder / "out")
    with pytest.raises(UsageError, match=reason):
        fake.run(out=fake.folder / out, resume=resume)


def test_a_new_value_of_a_credential_keeps_the_results_and_shows_in_the_trials(fake, monkeypatch):
    fake.matrix("pass_env: [TOKEN]")
    fake.fillers(2)
    interrupt_after(fake, 1)
    monkeypatch.setenv("TOKEN", "of yesterday")
    folder = fake.run().report.folder
    monkeypatch.setenv("TOKEN", "of today")
    assert fake.run(resume=True).exit_code is Exit.OK
    assert len(fake.executed) == 2
    journal = (folder / "cells/default/events.jsonl").read_text()
    trials = [event["trial"] for event in map(json.loads, journal.splitlines()) if event["event"] == "suite"]
    assert len({trial["private_variables"] for trial in trials}) == 2
    assert "yesterday" not in journal


def test_a_build_that_fails_takes_nothing_from_the_results_so_far(fake):
    fake.fillers(3)
    interrupt_after(fake, 2)
    fake.run()
    fake.engine.build_error = EngineError("the daemon went away")
    failed = fake.run(resume=True)
    assert failed.exit_code is Exit.INCOMPLETE
    assert Counter(outcome for outcome, _, _ in counts(failed).values()) == {"passed": 2, "not-run": 1}
    fake.engine.build_error = None
    assert (fake.run(resume=True).exit_code, len(fake.executed)) == (Exit.OK, 3)


def test_a_resumed_cell_that_is_interrupted_while_it_waits_is_not_left_green(fake, monkeypatch):
    fake.fillers(1)
    fake.run()
    (fake.folder / FILE).write_text("# edited")
    monkeypatch.setattr(
        gpu_locks, "borrow", lambda _, count, cancel, join: cancel.request() or cancel.check()
    )
    assert fake.run(resume=True).report.exit_code is Exit.INCOMPLETE


def test_a_new_expectation_applies_to_the_stored_results(fake):
    fake.test(fails_if(lambda process: True), "test_it")
    assert fake.run().exit_code is Exit.FAILED
    fake.matrix("expect: [{test: test_it}]")
    assert (fake.run(resume=True).exit_code, len(fake.executed)) == (Exit.OK, 1)
