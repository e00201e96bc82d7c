"""`--since`, on the fake executor."""

import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.fakes import FILE, Crash, Interrupt, fails_if, leaves, written
from support.git import git

from benchgrid.errors import Exit, UsageError
from benchgrid.git import merge_base
from benchgrid.probe.protocol.execution import Execution, Outcome
from benchgrid.reports import formats
from benchgrid.results.events import Verdict
from benchgrid.run.verdicts import Suspect


def is_changed(process):
    return written(process, "code") == "new"


def raises(at_base, with_change):
    def test(process):
        if error := with_change if is_changed(process) else at_base:
            raise error

    return test


def by_chance(at_base, with_change):
    return fails_if(
        lambda process: process.random.random() < (with_change if is_changed(process) else at_base)
    )


@pytest.fixture
def base(fake):
    """The commit before a change that is not committed yet."""
    base = fake.commit("base", code="old")
    (fake.folder / "tests/code").write_text("new")
    return base


def report_of(finished, format="json"):
    text = "".join(formats.render(finished.report.analysis, format))
    return json.loads(text) if format == "json" else " ".join(text.split())


def verdicts(finished):
    found = {}
    for test in report_of(finished)["tests"]:
        for result in test["results"].values():
            if "before" in result:
                found[test["id"].rpartition("::")[2]] = result["verdict"], result["before"]
    return found


@pytest.mark.parametrize(
    ("test", "verdict", "before", "exit"),
    [
        (raises(None, KeyError(1)), "broken", "passed", Exit.FAILED),
        (raises(None, Crash()), "broken", "passed", Exit.FAILED),
        (raises(KeyError(1), KeyError(2)), "known", "failed", Exit.OK),
        (raises(Crash(), Crash()), "known", "crashed", Exit.OK),
        (raises(KeyError(1), TypeError(1)), "different", "failed", Exit.FAILED),
        (raises(ValueError("no rows"), ValueError("the shapes differ")), "different", "failed", Exit.FAILED),
        (by_chance(0.6, 1), "broken", "flaky", Exit.FAILED),
    ],
)
def test_only_a_regression_fails_the_run(fake, base, test, verdict, before, exit):
    fake.test(test, "test_it")
    fake.fillers(3)
    finished = fake.run(since=base)
    assert (verdicts(finished), finished.exit_code) == ({"test_it": (verdict, before)}, exit)
    assert len([id for _, id in fake.executed if "filler" in id]) == 3


@pytest.mark.parametrize(("at_base", "verdict"), [(None, "broken"), (True, "known")])
def test_a_message_that_differs_in_every_run_is_one_way_of_failing(fake, base, at_base, verdict):
    @fake.test
    def test_it(process):
        if at_base or is_changed(process):
            raise RuntimeError("".join(process.random.choices("ghijklmnop", k=9)))

    assert verdicts(fake.run(since=base))["test_it"][0] == verdict


def test_a_failure_in_a_file_that_is_not_committed_yet_is_a_regression(fake, base):
    (fake.folder / "tests/test_new.py").touch()
    fake.test(fails_if(lambda _: True), "test_new", "tests/test_new.py")
    finished = fake.run(since=base)
    assert (verdicts(finished), finished.exit_code) == ({"test_new": ("added", None)}, Exit.FAILED)


@pytest.mark.parametrize(("leaks_at_base", "verdict"), [(False, "broken"), (True, "known")])
def test_a_failure_that_needs_the_tests_before_it_is_compared_with_those(fake, base, leaks_at_base, verdict):
    fake.test(
        lambda process: (leaks_at_base or is_changed(process)) and leaves("dirt")(process), "test_first"
    )
    fake.test(fails_if(lambda process: process.state["dirt"]), "test_it")
    fake.test(lambda _: None, "test_last")
    finished = fake.run(since=base)
    assert verdicts(finished)["test_it"][0] == verdict
    assert ("only after the tests before it" in report_of(finished, "terminal")) == (verdict == "broken")
    assert len([id for _, id in fake.executed if "last" in id]) == 1


def test_a_change_to_the_matrix_is_a_change_too(fake):
    fake.matrix("axes: {lib: [a]}")
    fake.commit("base")
    git(fake.folder, "add", "--force", "matrix.yaml")
    base = fake.commit("with its matrix")
    fake.matrix("axes: {lib: [a, b]}\nenv: {JIT: 1}")
    fake.test(fails_if(lambda process: "JIT" in process.env), "test_it")
    (test,) = report_of(fake.run(since=base))["tests"]
    # The base's matrix has no cell `b`, so there today's stands in.
    assert {cell: result["verdict"] for cell, result in test["results"].items()} == {
        "a": "broken",
        "b": "known",
    }


def test_alike_failures_are_told_apart_and_the_regression_comes_first(fake, base):
    fake.test(raises(KeyError("same"), KeyError("same")), "test_a_known")
    fake.test(raises(None, KeyError("same")), "test_b_broken")
    finished = fake.run(since=base)
    findings = report_of(finished)["findings"]
    assert [(each["age"], each["counts"], len(each["tests"])) for each in findings] == [
        ("regression", True, 1),
        ("at_base", False, 1),
    ]
    for format in ("terminal", "markdown", "html"):
        assert "1 regression, 1 failure at the base too." in report_of(finished, format)
    change = fake.commit("the change")
    (answer,) = fake.why_run()
    assert (answer["test"], answer["verdict"]) == (f"{FILE}::test_b_broken", "commit")
    assert f"since the commit {change[:10]} (the change)" in answer["summary"]


def test_a_fix_is_found_in_the_stored_runs_and_checked_at_the_base(fake):
    base = fake.commit("base", code="old")
    fake.test(raises(KeyError(1), None), "test_fixed")
    fake.test(fails_if(lambda _: len(fake.executed) < 2), "test_failed_once")
    assert fake.run().report.analysis.grid.cells[0].failing == 2
    fake.commit("change", code="new")
    for _ in range(2):
        finished = fake.run(since=base)
        assert [each["id"] for each in report_of(finished)["fixed"]] == [f"{FILE}::test_fixed"]
        assert finished.exit_code is Exit.OK


def test_a_base_that_cannot_run_leaves_the_run_incomplete(fake, base):
    fake.test(fails_if(lambda _: True), "test_it")
    finished = fake.run(since="0" * 40)
    assert (verdicts(finished), finished.exit_code) == ({"test_it": ("unknown", "not-run")}, Exit.INCOMPLETE)
    assert "git could not check it out" in report_of(finished, "terminal")


def test_an_interrupted_comparison_clears_nothing_and_is_resumed(fake, base):
    fake.test(raises(Interrupt(), KeyError(1)), "test_it")
    finished = fake.run(since=base)
    assert (finished.exit_code, finished.report.exit_code) == (Exit.INTERRUPTED, Exit.INCOMPLETE)
    fake.test(raises(KeyError(1), KeyError(1)), "test_it")
    assert fake.run(resume=True).exit_code is Exit.OK


def test_the_base_is_where_the_branches_parted(fake, tmp_path):
    parting = fake.commit("first")
    git(fake.folder, "branch", "mine")
    git(fake.folder, "update-ref", "refs/remotes/origin/trunk", fake.commit("theirs"))
    git(fake.folder, "checkout", "-q", "mine")
    fake.commit("ours")
    assert merge_base(fake.folder, "origin/trunk") == parting
    with pytest.raises(UsageError, match=r"Did you mean origin/trunk\?"):
        merge_base(fake.folder, "trunk")
    with pytest.raises(UsageError, match="knows no commit '--all'"):
        merge_base(fake.folder, "--all")
    with pytest.raises(UsageError, match="needs a git repository"):
        merge_base(tmp_path, "main")


def judged(generator, at_base, with_change):
    """Returns the verdict on a test that fails at two rates, and has failed in the run."""

    def run(rate):
        return Execution("t.py::a", Outcome.FAILED if generator.random() < rate else Outcome.PASSED)

    suspect = Suspect("t.py::a", [run(1)])
    while True:
        suspect.there.append(run(at_base))
        if suspect.needs_a_run_here:
            suspect.here.append(run(with_change))
        if not suspect.quiet_runs and suspect.may_need_neighbours(is_last=False):
            suspect.start_over()
        elif verdict := suspect.judge(is_last=False):
            return verdict


@pytest.mark.parametrize(
    ("at_base", "with_change", "least", "most"),
    [(0.05, 0.05, 0, 10), (0.2, 0.2, 0, 10), (0.5, 0.5, 0, 10), (0, 0.2, 950, 1000), (0.2, 1, 980, 1000)],
)
def test_how_often_a_flaky_test_is_blamed_on_the_change(at_base, with_change, least, most):
    generator = random.Random(0)
    blamed = sum(judged(generator, at_base, with_change).is_regression for _ in range(1000))
    print(f"{blamed} of 1,000")
    assert least <= blamed <= most


@given(st.randoms(use_true_random=True), st.floats(0, 1))
def test_what_always_fails_at_the_base_is_never_blamed_and_what_never_does_is_never_known(generator, rate):
    assert judged(generator, 1, rate) is Verdict.KNOWN
    assert judged(generator, 0, rate) in (Verdict.BROKEN, Verdict.UNDECIDED)
