"""The searches of `trace`, on simulated outcomes."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchgrid.causes.evidence import is_numeric
from benchgrid.causes.search.smallest import smallest
from benchgrid.probe.protocol.execution import Execution, Outcome
from benchgrid.probe.protocol.tracing import Distance, End, Frame, Place, Step
from benchgrid.trace.records import Trace, where_paths_part
from benchgrid.trace.sources import Call, Source
from benchgrid.trace.swaps import MOST_CAUSES, sort_sources
from benchgrid.trace.wording import Card


@given(
    st.integers(1, 200).flatmap(
        lambda n: st.tuples(st.just(n), st.sets(st.integers(0, n - 1), min_size=1, max_size=5))
    )
)
def test_the_needed_candidates_are_found_in_few_trials(case):
    (count, needed), trials = case, []

    def works(chosen):
        trials.append(chosen)
        return needed <= set(chosen)

    assert smallest(range(count), works, 5) == sorted(needed)
    assert len(trials) <= len(needed) * (2 * math.log2(count) + 4)
    assert smallest(range(count), works, len(needed) - 1) is None


@given(st.sets(st.frozensets(st.integers(0, 5), min_size=1), max_size=40))
def test_whatever_works_a_set_that_is_returned_works_and_has_nothing_to_spare(working):
    if found := smallest(range(6), lambda chosen: frozenset(chosen) in working, 6):
        assert frozenset(found) in working
        assert not any(frozenset(found) - {each} in working for each in found)


def step(key, place=0, error=0.0, branches=None):
    measures = {"outputs": Distance(abs(error), None, 1.0)}
    return Step(place, key, (), "", (key,), ("float32[]",), 0, 0, False, branches, False, measures)


def place(line, **fields):
    return Place("add", (Frame("t.py", line, "project", ()),), **fields)


class Sum:
    """A test that fails where the errors of its calls add up to more than 1. Swapping wipes out earlier errors."""

    def __init__(self, errors, fail_a_later_line=()):
        self.fail_a_later_line = fail_a_later_line
        self.errors = {f"{n}.{k}": error for n, calls in enumerate(errors) for k, error in enumerate(calls)}
        self.sources = [
            Source(
                place(n),
                [Call(*[step(f"{n}.{k}", n, error)] * 2) for k, error in enumerate(calls)],
                n,
                len(calls),
            )
            for n, calls in enumerate(errors)
        ]

    def harm(self, sources):
        return abs(sum(self.errors[call.passing.key] for source in sources for call in source.calls)) > 1

    def upset(self, sources):
        return self.harm(sources) or any(source.position in self.fail_a_later_line for source in sources)

    def swapped_in(self, sources):
        return sources

    def mend(self, sources):
        last = max(list(self.errors).index(call.passing.key) for source in sources for call in source.calls)
        return abs(sum(list(self.errors.values())[last + 1 :])) <= 1

    def sorted(self):
        return [None, *sort_sources(sorted(self.sources, key=lambda each: -each.calls[0].size), self)][-1]


@given(st.lists(st.lists(st.floats(-2, 2), min_size=1, max_size=3), min_size=1, max_size=12))
def test_causes_flip_the_outcome_both_ways_and_harmless_sources_do_not(errors):
    test = Sum(errors)
    if sorting := test.sorted():
        assert 0 < len(sorting.causes) <= MOST_CAUSES
        assert test.harm(sorting.causes)
        assert test.mend(sorting.causes)
        assert not {each.position for each in sorting.causes} & {each.position for each in sorting.harmless}


@given(st.lists(st.floats(-0.01, 0.01), max_size=40), st.integers(0, 40), st.floats(1.5, 100))
def test_one_decisive_source_is_told_from_those_before_and_after_it(small, at, large):
    errors = [[each] for each in [*small[:at], large, *small[at:]]]
    causes, harmless, _ = Sum(errors).sorted()
    assert [each.position for each in causes] == [min(at, len(small))]
    assert len(harmless) == len(small)


def test_the_one_call_that_decides_is_singled_out():
    (cause,) = Sum([[0.01, 0.02, 5, 0.01]]).sorted().causes
    assert ([call.passing.key for call in cause.calls], cause.is_whole) == (["0.2"], False)


def test_errors_that_only_cancel_each_other_are_not_called_harmless():
    causes, harmless, _ = Sum([[1.5], [-1.5], [0.001], [3]]).sorted()
    assert ([each.position for each in causes], [each.position for each in harmless]) == ([3], [2])


def test_a_source_that_fails_another_line_is_neither_a_cause_nor_harmless():
    sorting = Sum([[3], [0.001], [0.002], [0.003]], fail_a_later_line={1, 3}).sorted()
    assert [sorted(each.position for each in part) for part in sorting] == [[0], [2], [1, 3]]


def test_an_error_that_builds_up_from_many_has_no_cause():
    assert Sum([[0.05]] * 30).sorted() is None


def trace_of(*steps, branches=None):
    places = [place(1), place(2), place(3, is_check=True)]
    return Trace(places, {each.key: each for each in steps}, End(branches or {}))


def test_a_run_that_stops_at_its_failure_has_taken_no_other_path():
    failing = trace_of(step("a.0"), step("message.0", place=2))
    assert where_paths_part(failing, trace_of(step("a.0"), step("b.0", place=1))) is None


def test_paths_part_at_the_branch_or_else_at_the_first_other_operation():
    once = trace_of(step("a.0"), branches={"t.py:7": [1, 0]})
    twice = trace_of(step("a.0"), step("a.1", branches={"t.py:7": [0, 1]}))
    assert where_paths_part(once, twice) == where_paths_part(twice, once) == "t.py:7"
    assert where_paths_part(trace_of(step("b.0", place=1)), trace_of(step("a.0"))) == "t.py:2"


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("AssertionError: \nNot equal to tolerance rtol=0, atol=0", True),
        ("assert 0.30000000000000004 == 0.3", True),
        ("assert 2e-05 < 1e-05", True),
        ("assert '1.16.0' < '1.15'", False),
        ("assert 3 == 4", False),
        ("ValueError: 0.5 is too small", False),
    ],
)
def test_why_suggests_trace_only_where_numbers_are_compared(message, expected):
    assert is_numeric(Execution("t.py::test", Outcome.FAILED, message=message)) is expected


def test_a_line_keeps_its_indent_among_its_neighbours_and_loses_it_alone():
    body = ("    a = 1", "    b = 2", "    return a - b", "", "")
    frames = Frame("t.py", 7, "project", body), Frame("t.py", 20, "project", ("", "", "    check()", "", ""))
    own, caller = Card("Amplifier", Place("subtract", frames), []).excerpts
    assert own.lines == [(5, "    a = 1", False), (6, "    b = 2", False), (7, "    return a - b", True)]
    assert caller == ("called from t.py:20", [(20, "check()", True)])
