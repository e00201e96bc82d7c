"""Trials that share the machine, against the fake executor, whose host has four cores."""

import threading
import time
from dataclasses import replace

import pytest
from support.fakes import FILE, fails_if, leaves

from benchgrid.causes.search.sampling import Count
from benchgrid.factors.kinds.variable import variables
from benchgrid.factors.setup import Factor


class Crowd:
    """A test that notes how many of its runs are under way at once."""

    def __init__(self, fails, seconds):
        self.seconds = seconds
        self.fails, self.sizes, self._present, self._lock = fails, [], set(), threading.Lock()

    def __call__(self, process):
        process.execution.duration = self.seconds
        with self._lock:
            self._present.add(id(process))
        time.sleep(0.03)
        with self._lock:
            self.sizes.append(size := len(self._present))
            self._present.remove(id(process))
        assert not self.fails(process, size), "planted at 12:00"

    @property
    def most(self):
        return max(self.sizes)


def crowd_in(fake, fails=lambda process, size: True, seconds=0.1, **request):
    fake.test(crowd := Crowd(fails, seconds), "test_it")
    fake.run(**request)
    crowd.sizes.clear()
    return crowd


def test_repeats_of_a_trial_fill_the_cores_after_one_run_alone(fake):
    crowd = crowd_in(fake)
    with fake.failure("test_it") as (failure, oracle):
        assert oracle.run(failure.setup, 9).count == Count(9, 9)
    assert (crowd.sizes[0], crowd.most, len(crowd.sizes)) == (1, 4, 9)


@pytest.mark.parametrize(("matrix", "most"), [("threads: 2", 2), ("threads: 4", 1), ("memory: 6G", 2)])
def test_a_cells_threads_and_memory_limit_them(fake, matrix, most):
    fake.matrix(matrix)
    crowd = crowd_in(fake)
    with fake.failure("test_it") as (failure, oracle):
        oracle.run(failure.setup, 5)
    assert crowd.most == most


def test_a_flaky_test_keeps_the_machine_to_itself(fake):
    crowd = crowd_in(fake, lambda process, size: process.position == 2, repeat=3)
    with fake.failure("test_it") as (failure, oracle):
        oracle.run(failure.setup, 5)
    assert crowd.most == 1


@pytest.mark.parametrize("fails_alone", [True, False])
def test_what_a_neighbour_causes_is_no_evidence(fake, fails_alone):
    crowd = crowd_in(fake)
    crowd.fails = lambda process, size: (size == 1) == fails_alone
    with fake.failure("test_it") as (failure, oracle):
        assert oracle.run(failure.setup, 20).count == Count(20 * fails_alone, 20)
    assert crowd.most > 1
    assert set(crowd.sizes[5:]) == {1}


def test_a_flake_that_first_shows_beside_others_is_kept(fake):
    crowd = crowd_in(fake)
    crowd.fails = lambda process, size: len(crowd.sizes) not in (3, 9)
    with fake.failure("test_it") as (failure, oracle):
        oracle.run(failure.setup, 5)
        assert oracle.count(failure.setup).is_mixed
    assert set(crowd.sizes[5:]) == {1}


@pytest.mark.parametrize("seconds", [0.1, 2])
@pytest.mark.parametrize("isolates", [True, False])
def test_a_polluter_is_found_although_the_victim_also_fails_beside_itself(fake, isolates, seconds):
    fake.engine.isolates = isolates
    fake.fillers(15)
    fake.test(leaves("dirt"), "test_polluter")
    fake.fillers(5, "test_more")
    crowd_in(fake, lambda process, size: process.state["dirt"] or size > 1, seconds)
    assert fake.why("test_it")["cause"]["tests"] == [f"{FILE}::test_polluter"]


@pytest.mark.parametrize(
    ("isolates", "matrix", "again"), [(True, "", 1), (True, "network: true", 3), (False, "", 3)]
)
def test_only_a_known_failure_in_an_isolated_sandbox_is_not_run_again(fake, isolates, matrix, again):
    fake.engine.isolates = isolates
    fake.matrix(matrix)
    crowd = crowd_in(fake, lambda process, size: process.env.get("X") != "2")
    with fake.failure("test_it") as (failure, oracle):
        oracle.run(failure.setup, 1)
        setups = [failure.setup | variables({"X": value}) for value in "123"]
        assert oracle.look_ahead(setups) == [True, False, True]
        assert [bool(oracle.run(setup).failures) for setup in setups] == [True, False, True]
    assert (crowd.most, crowd.sizes[4:]) == (3, [1] * again)


def test_a_trial_that_needs_every_core_does_not_put_the_others_in_series(fake):
    crowd = crowd_in(fake)
    with fake.failure("test_it") as (failure, oracle):
        setups = [failure.setup | {Factor("axis", "threads"): "4"}]
        setups += [failure.setup | variables({"X": value}) for value in "123"]
        assert oracle.look_ahead(setups)[1:] == [True] * 3
    assert crowd.most == 3


def test_a_trial_on_a_gpu_is_never_shared(fake, monkeypatch):
    fake.test(fails_if(lambda process: True), "test_it")
    fake.run()
    with fake.failure("test_it") as (failure, oracle):
        assert oracle.width(failure.setup) == 4
        trial = oracle.trial(failure.setup)
        placement = replace(trial.placement, fit=replace(trial.placement.fit, gpus=("a",)))
        monkeypatch.setattr(oracle, "trial", lambda setup: replace(trial, placement=placement))
        assert oracle.width(failure.setup) == 1


def slow_victim(fake, fails, others=124):
    fake.fillers(others // 3)
    fake.test(leaves("dirt"), "test_polluter")
    fake.fillers(others - others // 3, "test_more")
    return crowd_in(fake, fails, seconds=2)


def test_the_search_for_a_slow_tests_polluter_uses_every_core(fake):
    crowd = slow_victim(fake, lambda process, size: process.state["dirt"])
    assert fake.why("test_it")["cause"]["tests"] == [f"{FILE}::test_polluter"]
    orders = [len(request.order) - 1 for request in fake.requests[1:] if len(request.order) > 2]
    assert orders == [25] * 4 + [5] * 4
    assert crowd.most == 4


def test_speculative_runs_are_not_made_again_when_the_command_is(fake):
    slow_victim(fake, lambda process, size: process.state["dirt"])
    first, made = fake.why("test_it"), len(fake.requests)
    assert (fake.why("test_it"), len(fake.requests)) == (first, made)


def test_a_failure_that_only_speculative_runs_show_is_no_cause(fake):
    crowd = slow_victim(fake, lambda process, size: True, others=9)
    crowd.fails = lambda process, size: size > 1
    answer = fake.why("test_it")
    assert answer["verdict"] == "not-reproduced"
    assert not any(each["failures"] for each in answer["evidence"])
    assert crowd.most > 1


def test_a_pass_that_only_a_speculative_run_shows_is_no_condition(fake):
    slow_victim(fake, lambda process, size: process.state["dirt"] and not ("TZ" in process.env and size > 1))
    answer = fake.why("test_it")
    assert any("TZ" in each["experiment"] and not each["failures"] for each in answer["evidence"])
    assert (answer["verdict"], answer["conditions"]) == ("order", [])


def test_a_condition_is_found_among_speculative_runs(fake):
    slow_victim(fake, lambda process, size: process.state["dirt"] and process.env.get("TZ") != "JST-9")
    assert fake.why("test_it")["conditions"] == [{"name": "TZ", "passing": "JST-9", "failing": None}]
