"""Trials that share the machine, against the fake executor, whose host has four cores."""

import threading
import time
from dataclasses import replace

import pytest
from support.fakes import FILE, fails_if, leaves

from benchgrid.investigate.search.sampling import Count


class Crowd:
    """A test that notes how many of its runs are under way at once."""

    def __init__(self, fails):
        self.fails, self.sizes, self._present, self._lock = fails, [], set(), threading.Lock()

    def __call__(self, process):
        with self._lock:
            self._present.add(id(process))
        time.sleep(0.03)
        with self._lock:
            self.sizes.append(size := len(self._present))
            self._present.remove(id(process))
        assert not self.fails(process, size), "planted"

    @property
    def most(self):
        return max(self.sizes)


def crowd_in(fake, fails=lambda process, size: True, **request):
    fake.test(crowd := Crowd(fails), "test_it")
    fake.run(**request)
    crowd.sizes.clear()
    return crowd


def test_repeats_of_a_trial_fill_the_cores_after_one_run_alone(fake):
    crowd = crowd_in(fake)
    with fake.investigation("test_it") as investigation:
        assert investigation.run(investigation.failing, 9).count == Count(9, 9)
    assert (crowd.sizes[0], crowd.most, len(crowd.sizes)) == (1, 4, 9)


@pytest.mark.parametrize(("matrix", "most"), [("threads: 2", 2), ("threads: 4", 1), ("memory: 6G", 2)])
def test_a_cells_threads_and_memory_limit_them(fake, matrix, most):
    fake.matrix(matrix)
    crowd = crowd_in(fake)
    with fake.investigation("test_it") as investigation:
        investigation.run(investigation.failing, 5)
    assert crowd.most == most


def test_a_flaky_test_keeps_the_machine_to_itself(fake):
    crowd = crowd_in(fake, lambda process, size: process.position == 2, repeat=3)
    with fake.investigation("test_it") as investigation:
        investigation.run(investigation.failing, 5)
    assert crowd.most == 1


@pytest.mark.parametrize("fails_alone", [True, False])
def test_what_a_neighbour_causes_is_no_evidence(fake, fails_alone):
    crowd = crowd_in(fake)
    crowd.fails = lambda process, size: (size == 1) == fails_alone
    with fake.investigation("test_it") as investigation:
        assert investigation.run(investigation.failing, 20).count == Count(20 * fails_alone, 20)
    assert crowd.most > 1
    assert set(crowd.sizes[5:]) == {1}


def test_a_flake_that_first_shows_beside_others_is_kept(fake):
    crowd = crowd_in(fake)
    crowd.fails = lambda process, size: len(crowd.sizes) not in (3, 7)
    with fake.investigation("test_it") as investigation:
        assert investigation.run(investigation.failing, 12).count == Count(10, 12)
    assert set(crowd.sizes[5:]) == {1}


@pytest.mark.parametrize("isolates", [True, False])
def test_a_polluter_is_found_although_the_victim_also_fails_beside_itself(fake, isolates):
    fake.engine.isolates = isolates
    fake.test(leaves("dirt"), "test_polluter")
    fake.fillers(5)
    crowd_in(fake, lambda process, size: process.state["dirt"] or size > 1)
    assert fake.why("test_it")["cause"]["tests"] == [f"{FILE}::test_polluter"]


@pytest.mark.parametrize(
    ("isolates", "matrix", "most"), [(True, "", 3), (True, "network: true", 1), (False, "", 1)]
)
def test_different_trials_go_together_only_in_isolated_sandboxes(fake, isolates, matrix, most):
    fake.engine.isolates = isolates
    fake.matrix(matrix)
    crowd = crowd_in(fake, lambda process, size: process.env.get("X") != "2")
    with fake.investigation("test_it") as investigation:
        investigation.run(investigation.failing, 1)
        setups = [investigation.failing.with_env({"X": value}) for value in "123"]
        investigation.look_ahead(setups)
        assert [investigation.fails(setup) for setup in setups] == [True, False, True]
    assert crowd.most == most


def test_a_trial_on_a_gpu_is_never_shared(fake):
    fake.test(fails_if(lambda process: True), "test_it")
    fake.run()
    with fake.investigation("test_it") as investigation:
        trial, side_by_side = (
            investigation.run(investigation.failing, 1).trial,
            investigation.runner.side_by_side,
        )
        on_gpu = replace(
            trial, placement=replace(trial.placement, fit=replace(trial.placement.fit, gpus=("a",)))
        )
        vars(on_gpu)["digest"] = trial.digest
        assert (side_by_side.accepts(trial), side_by_side.accepts(on_gpu)) == (True, False)
