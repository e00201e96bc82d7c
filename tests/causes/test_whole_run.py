"""`why` with no test, against the fake executor."""

import itertools
import json
import time

import pytest
from support.fakes import FILE, fails_if, leaves

from benchgrid.findings.analysis import Analysis
from benchgrid.reports import formats
from benchgrid.results.merge import load


def names(answer):
    return [id.partition("::")[2] for id in answer["tests"]]


def causes(answers):
    return {tuple(names(each)): [factor["name"] for factor in each["factors"]] for each in answers}


def test_one_test_settles_its_finding_and_the_others_are_checked_together(fake):
    fake.matrix("axes: {mode: {a: {}, b: {env: {JIT: 1, LOUD: 1}}}}")
    for number in range(50):
        fake.test(
            fails_if(lambda process: "JIT" in process.env, KeyError("compiled")), f"test_it[{number:02}]"
        )
    fake.run()
    made = len(fake.requests)
    (answer,) = fake.why_run()
    assert (len(set(answer["tests"])), answer["factors"][0]["name"], answer["trace"]) == (50, "JIT", None)
    assert len(fake.requests) - made == answer["processes"] < 30


def test_time_is_spared_only_once_there_is_an_answer(fake):
    def is_loud(process):
        time.sleep(0.02)
        return "LOUD" in process.env

    fake.matrix("axes: {mode: {a: {}, b: {env: {JIT: 1}}, c: {env: {LOUD: 1}}}}")
    fake.test(fails_if(lambda process: "JIT" in process.env, KeyError("compiled")), "test_a")
    fake.test(fails_if(is_loud), "test_b")
    fake.run()
    first, second = fake.why_run(seconds=60, spare=60)
    assert causes([first]) == {("test_a",): ["JIT"]}
    assert "the time ran out" in second["untested"][-1]


def test_a_finding_is_split_where_its_cause_does_not_hold(fake):
    fake.matrix("axes: {mode: {a: {}, b: {env: {JIT: 1, LOUD: 1}}}}")
    for number, name in enumerate(["JIT", "LOUD", "JIT", "LOUD"]):
        fake.test(fails_if(lambda process, name=name: name in process.env), f"test_it[{number}]")
    assert len(fake.run().report.analysis.findings) == 1
    assert causes(fake.why_run()) == {
        ("test_it[0]", "test_it[2]"): ["JIT"],
        ("test_it[1]", "test_it[3]"): ["LOUD"],
    }


def test_a_test_that_fails_most_of_the_time_with_the_cause_shares_it(fake):
    fake.matrix("axes: {mode: {a: {}, b: {env: {JIT: 1}}}}")
    outcomes = itertools.cycle([True, False, True, True, True, True, True, True, True])
    fake.test(fails_if(lambda process: "JIT" in process.env), "test_it[0]")
    fake.test(fails_if(lambda process: "JIT" in process.env and next(outcomes)), "test_it[1]")
    fake.run()
    assert causes(fake.why_run()) == {("test_it[0]", "test_it[1]"): ["JIT"]}


def test_a_test_that_the_cause_only_makes_flaky_is_given_that_cause(fake):
    fake.matrix("env: {JIT: 1, LOUD: 1}")
    fake.test(fails_if(lambda process: "JIT" in process.env, KeyError("steady")), "test_a")
    fake.test(fails_if(lambda process: "JIT" in process.env and process.random.random() < 0.2), "test_b")
    fake.run(repeat=30)
    _, flaky = fake.why_run()
    assert [each["name"] for each in flaky["factors"]] == ["JIT"]
    assert [each for each in flaky["evidence"] if "seed" in each["experiment"]] == []


def test_findings_with_one_cause_share_its_answer(fake):
    fake.test(leaves("dirt"), "test_polluter")
    fake.test(fails_if(lambda process: process.state["dirt"], KeyError("one")), "test_a")
    fake.test(fails_if(lambda process: process.state["dirt"], OSError("another")), "test_b")
    fake.test(fails_if(lambda process: True, ValueError("a third")), "test_c")
    assert len(fake.run().report.analysis.findings) == 3
    assert causes(fake.why_run()) == {("test_a", "test_b"): [f"{FILE}::test_polluter"], ("test_c",): []}


def test_always_is_shared_only_by_a_test_that_fails_in_every_set_up(fake):
    for name in ("test_it[0]", "test_it[1]"):
        fake.test(fails_if(lambda process: True), name)
    fake.test(fails_if(lambda process: process.env.get("TZ") != "JST-9"), "test_it[2]")
    fake.run()
    assert causes(fake.why_run()) == {("test_it[0]", "test_it[1]"): [], ("test_it[2]",): ["TZ"]}


def test_no_finding_waits_for_guesses_about_another(fake):
    fake.matrix("axes: {mode: {a: {}, b: {env: {JIT: 1}}}}")
    for number in range(3):
        fake.test(fails_if(lambda process: True, OSError("the widest finding")), f"test_broken[{number}]")
    fake.test(fails_if(lambda process: "JIT" in process.env), "test_it")
    fake.run()
    assert [each["verdict"] for each in fake.why_run()] == ["setting", "always"]


def test_a_finding_without_a_cause_is_not_taken_test_by_test(fake):
    for number in range(9):
        fake.test(fails_if(lambda process: True), f"test_it[{number}]")
    fake.run()
    fake.tests = dict.fromkeys(fake.tests, lambda process: None)
    assert [(each["verdict"], len(each["tests"])) for each in fake.why_run()] == [("not-reproduced", 1)] * 2


def test_a_green_run_has_no_answers(fake):
    fake.fillers(1)
    fake.run()
    assert fake.why_run() == []


@pytest.mark.parametrize("format", formats.FORMATS)
def test_every_report_shows_the_answer_beside_its_finding(fake, format):
    fake.matrix("env: {JIT: <b>}")
    for number in range(2):
        fake.test(fails_if(lambda process: "JIT" in process.env), f"test_it[{number}]")
    folder = fake.run().report.folder

    def report():
        return " ".join("".join(formats.render(Analysis(load([folder])), format)).split())

    assert "It fails because of JIT" not in report()
    fake.why_run()
    (folder / "experiments/why-damaged.json").write_text("{")
    (folder / "experiments/why-other.json").write_text("[1]")
    assert report().count("It fails because of JIT") == (2 if format in ("junit", "json") else 1)
    if format == "json":
        assert names(json.loads(report())["answers"][0]) == ["test_it[0]", "test_it[1]"]
    elif format != "terminal":
        assert "JIT=<b>" not in report()


def test_asking_about_one_test_again_keeps_those_that_share_its_cause(fake):
    fake.matrix("env: {JIT: 1}")
    for number in range(2):
        fake.test(fails_if(lambda process: "JIT" in process.env), f"test_it[{number}]")
    fake.run()
    fake.why_run()
    assert names(fake.why("test_it[0]")) == ["test_it[0]", "test_it[1]"]
