"""Requests and events survive their JSON, and the tests that a request names are those that are run."""

import json
from collections import Counter
from typing import get_args

from hypothesis import given
from hypothesis import strategies as st

from benchgrid.probe.drivers import selection
from benchgrid.probe.protocol.events import PluginEvent, SupervisorEvent, parse_supervisor_event
from benchgrid.probe.protocol.execution import Execution, Outcome
from benchgrid.probe.protocol.requests import Launch, PluginConfig, PytestRequest, Request
from benchgrid.results.events import JournalEvent

LAUNCH = Launch("python", "/", {"A": "1"}, 1, 2)
IDS = st.sampled_from(["t.py::a", "t.py::b", "t.py::c[1]"])


def through_json(message):
    return json.loads(json.dumps(message.to_json()))


@given(
    st.builds(
        Execution,
        IDS,
        st.sampled_from(Outcome),
        duration=st.floats(0, 9),
        output=st.text(),
        notes=st.lists(st.text(), min_size=1),
        runs=st.none() | st.integers(0, 2),
    )
)
def test_an_execution_survives_its_json(execution):
    parsed = parse_supervisor_event(through_json(execution))
    assert (parsed, type(parsed.outcome)) == (execution, Outcome)


@given(st.none() | st.lists(IDS), st.none() | st.integers(0, 1), st.booleans())
def test_a_request_survives_its_json(order, shuffle, benchmarks):
    request = PytestRequest(LAUNCH, "/", [], order=order, shuffle=shuffle, benchmarks=benchmarks)
    config = PluginConfig(request, "token")
    assert PluginConfig.from_json(through_json(config)) == config


def test_no_two_types_have_one_kind():
    types = {
        member
        for union in (PluginEvent, SupervisorEvent, JournalEvent, Request)
        for member in get_args(union)
    }
    assert len({member.KIND for member in types}) == len(types)


@given(st.lists(IDS, max_size=6), st.integers(1, 3), st.data())
def test_what_is_done_and_what_is_left_make_up_the_whole_order(order, repeat, data):
    whole = [id for id in order for _ in range(repeat)]
    done = data.draw(st.integers(0, len(whole)))
    request = PytestRequest(LAUNCH, "/", [], order=order, repeat=repeat, done=Counter(whole[:done]))
    assert selection.still_to_run(selection.choose(set(order), request).ids, request) == whole[done:]
