"""`why` on a file, against the fake executor."""

import pytest
from support.fakes import fails_if, leaves, single_command

from benchgrid.causes.whole_run import why_run
from benchgrid.causes.why import FailureQuery
from benchgrid.engines.choose import EngineChoice
from benchgrid.packing.unpack import unpack


def why(fake, file, **fields):
    query = FailureQuery(fake.load(), [unpack(file)], "", [], EngineChoice(), **fields)
    (answer,) = why_run(query, 60, single_command).answers
    return answer.to_json()


def names(answer):
    return {(each["name"], each["failing"]) for each in answer["factors"]}


def test_a_setting_a_variable_and_an_order_are_named_together_among_decoys(fake, send):
    fake.test(leaves("dirt"), "test_polluter")
    fake.fillers(10)
    fake.test(
        fails_if(lambda it: it.state["dirt"] and it.machine["umask"] == "077" and it.env.get("TZ")), "test_it"
    )
    ours = dict(fake.engine.settings)
    fake.engine.settings |= {"umask": "077", "cpus": "2", "cpu_count": "64"}
    fake.engine.inherited = {"TZ": "JST-9", "LANG": "C"}
    file = send(pytest_args=["-x"])
    fake.engine.settings, fake.engine.inherited = ours, {}
    assert names(why(fake, file)) == {
        ("umask", "077"),
        ("TZ", "JST-9"),
        ("tests/test_it.py::test_polluter", "first"),
    }


def test_a_cell_that_fails_here_too_is_compared_with_cells_that_they_did_not_run(fake, send):
    fake.matrix("axes: {mode: {old: {}, new: {env: {NEW: '1'}}}}")
    fake.test(fails_if(lambda process: "NEW" in process.env), "test_it")
    assert names(why(fake, send(selectors=["new"]))) == {("NEW", "1")}


def test_what_could_not_be_varied_is_named(fake, send):
    fake.facts = {"cpu_model": "another CPU", "packages": {"pytest-evil": "1.0"}}
    fake.engine.inherited = {"XLA_FLAGS": "--anything"}
    fake.test(fails_if(lambda _: fake.facts), "test_it")
    file = send(pytest_args=["--device=cuda"])
    fake.facts, fake.engine.inherited = {}, {}
    answer = why(fake, file)
    assert answer["verdict"] == "not-reproduced"
    for left in ("another CPU", "pytest-evil", "XLA_FLAGS", "--device", "run --record"):
        assert left in answer["summary"]


@pytest.mark.parametrize("their_matrix", ["", "axes: {mode: [a]}"])
def test_their_cells_and_suites_need_not_be_ours(fake, send, their_matrix):
    fake.test(leaves("dirt"), "test_polluter")
    fake.test(fails_if(lambda process: process.state["dirt"]), "test_it")
    fake.matrix(their_matrix, "{everything: .}")
    file = send()
    (fake.folder / "other").mkdir()
    fake.matrix("axes: {kind: [b, c]}", "{other: other, unit: tests}")
    answer = why(fake, file)
    assert (answer["verdict"], answer["cell"], answer["suite"]) == ("order", "b", "unit")
