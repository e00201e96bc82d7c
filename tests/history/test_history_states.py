"""The state of a test, from its outcomes over time."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchgrid.history.states import Occasion, State, judge

FAILS, PASSES = "CMTFE~", ".X"
STEPS = st.lists(st.tuples(st.sampled_from("..FFEC~xXs? "), st.integers(0, 6)), max_size=25)


def judged(letters, conditions=None):
    return judge(letters, list(map(Occasion, conditions or range(len(letters)))))


def of_steps(steps):
    return judged("".join(letter for letter, _ in steps), [conditions for _, conditions in steps])


@pytest.mark.parametrize(
    ("letters", "state", "since"),
    [
        (".", "passing", 0),
        ("F", "failing", 0),
        (".F", "new", 1),
        (".s? C", "new", 4),
        ("sF", "failing", 1),
        (".FsE", "failing", 1),
        (".Fs", "new", 1),
        ("F.", "fixed", 1),
        ("F..", "passing", 1),
        ("F.F", "new", 2),
        ("xF", "new", 1),
        ("Fx", "passing", 1),
        ("FX", "fixed", 1),
        (".~", "flaky", 1),
        ("~FF", "flaky", 0),
        ("~FFF", "failing", 0),
        ("~" + "." * 9 + "F", "flaky", 0),
        ("~" + "." * 10 + "F", "new", 11),
    ],
)
def test_the_state_when_each_run_has_other_sources(letters, state, since):
    assert judged(letters)[:2] == (state, since)


def test_a_flake_is_never_outdated_in_its_own_conditions():
    assert judged(".FFFFFF", "aaaaaaa")[:2] == ("flaky", 1)
    assert judged("F" + "." * 20, "a" * 21)[:2] == ("flaky", 0)


def test_an_expected_failure_is_no_evidence_of_a_flake():
    assert judged("xF", "aa").state is State.NEW


def test_a_replaced_attempt_is_evidence_only_of_a_flake():
    occasions = [Occasion("a"), Occasion("b", is_replaced=True), Occasion("b")]
    assert judge(".FF", occasions)[:2] == ("new", 2)
    assert judge(".F.", occasions)[:2] == ("flaky", 1)


@given(STEPS)
def test_every_state_has_its_evidence(steps):
    ran = [letter for letter, _ in steps if letter not in "s? "]
    judgement = of_steps(steps)
    assert (judgement is None) == (not ran)
    match judgement and judgement.state:
        case State.NEW:
            assert (ran[-2] in FAILS, ran[-1] in FAILS) == (False, True)
        case State.FIXED:
            assert (ran[-2] in FAILS, ran[-1] in PASSES) == (True, True)
        case State.FAILING:
            assert all(letter in FAILS for letter in ran[-2:])
            assert all(letter in FAILS + "s? " for letter, _ in steps[judgement.since :])
            assert judgement.before is None or steps[judgement.before][0] not in FAILS
        case State.PASSING:
            assert ran[-1] not in FAILS
        case State.FLAKY:
            (passed, conditions), (failed, same) = (steps[at] for at in judgement.flake)
            assert (passed in PASSES + "~", failed in FAILS, conditions) == (True, True, same)


@given(STEPS, st.permutations(".F"))
def test_a_pass_and_a_failure_in_the_latest_conditions_are_always_flaky(steps, letters):
    assert of_steps([(letters[0], 99), *steps, (letters[1], 99)]).state is State.FLAKY


@given(STEPS)
def test_runs_without_a_result_change_no_state(steps):
    with_idle, without = of_steps(steps), of_steps([step for step in steps if step[0] not in "s? "])
    assert (with_idle and with_idle.state) == (without and without.state)
