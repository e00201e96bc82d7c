"""Which trial a reproducer holds, against the fake executor."""

import pytest
from support.fakes import FILE, counts_runs, fails_if, leaves

from benchgrid.causes.reproduction import find_reproduction


def reproduction(fake, test):
    with fake.failure(test) as (failure, oracle):
        return find_reproduction(failure, oracle)


def names(found):
    return [id.removeprefix(f"{FILE}::") for id in found.trial.tests]


def test_a_test_that_fails_alone_is_run_alone(fake):
    fake.fillers(3)
    fake.test(fails_if(lambda process: True), "test_it")
    fake.run()
    found = reproduction(fake, "test_it")
    assert (names(found), found.trial.repeat, found.attempts, found.has_failed) == (["test_it"], 1, 1, True)


@pytest.mark.parametrize("asks_why", [False, True])
def test_a_test_that_spoils_its_own_second_run_is_run_twice(fake, asks_why):
    count = counts_runs()
    fake.fillers(3)
    fake.test(fails_if(lambda process: count(process) > 1), "test_it")
    fake.run(repeat=4)
    if asks_why:
        fake.why("test_it")
    found = reproduction(fake, "test_it")
    assert (names(found), found.trial.repeat, found.has_failed) == (["test_it", "test_it"], 1, True)


def test_a_shuffled_order_is_kept_until_why_has_shortened_it(fake):
    fake.fillers(6)
    fake.test(leaves("dirt"), "test_polluter")
    fake.test(fails_if(lambda process: process.state["dirt"]), "test_victim")
    fake.run(repeat=8, fresh=True, shuffle=3)
    whole = reproduction(fake, "test_victim")
    assert whole.has_failed
    assert "test_polluter" in names(whole)[:-1]
    fake.why("test_victim")
    assert names(reproduction(fake, "test_victim")) == ["test_polluter", "test_victim"]


def test_the_hash_seed_that_why_found_is_kept(fake):
    fake.test(fails_if(lambda process: process.hash_seed % 3 == 0), "test_it")
    fake.run(repeat=30, fresh=True)
    fake.why("test_it")
    assert int(reproduction(fake, "test_it").trial.variables["PYTHONHASHSEED"]) % 3 == 0


@pytest.mark.parametrize("fresh", [False, True])
def test_a_flaky_test_is_repeated_as_the_run_repeated_it(fake, fresh):
    fake.test(fails_if(lambda process: process.random.random() < 0.1), "test_it")
    fake.run(repeat=100, fresh=fresh)
    found = reproduction(fake, "test_it")
    repeated, single = (found.attempts, found.trial.repeat) if fresh else (found.trial.repeat, found.attempts)
    assert (repeated > 40, single, found.has_failed) == (True, 1, True)


def test_what_a_hunt_has_found_is_kept(fake):
    fake.test(fails_if(lambda process: process.env.get("TZ") == "JST-9"), "test_it")
    fake.run()
    fake.why("test_it", hunts=True)
    found = reproduction(fake, "test_it")
    assert (found.trial.variables["TZ"], found.has_failed) == ("JST-9", True)


def test_a_failure_that_does_not_come_back_is_not_claimed(fake):
    fake.test(fails_if(lambda process: True), "test_it")
    fake.run()
    fake.test(lambda process: None, "test_it")
    assert not reproduction(fake, "test_it").has_failed


def test_a_damaged_answer_is_done_without(fake):
    fake.test(fails_if(lambda process: True), "test_it")
    folder = fake.run().report.folder
    fake.why("test_it")
    (answer,) = folder.glob("experiments/why-*.json")
    answer.write_text("[")
    assert reproduction(fake, "test_it").has_failed
