"""`bisect --slower` over real commits, on the fake executor and a simulated machine that keeps slowing down."""

import json
import random

import pytest
from support.git import git
from support.timings import seed_the_order, takes

from benchgrid.cli.app import invoke
from benchgrid.errors import UsageError
from benchgrid.run.executor import Executor

TEST = "tests/test_it.py::test_benchmark"


@pytest.fixture
def bisect(fake, monkeypatch, capsys):
    """Makes a commit for each time, and bisects them. A time of None fails. The answer has their positions."""
    monkeypatch.chdir(fake.folder)
    seed_the_order(monkeypatch)
    generator, running, execute = random.Random(0), {}, Executor.execute
    monkeypatch.setattr(
        Executor,
        "execute",
        lambda self, *given: running.update(commit=self.snapshot.commit) or execute(self, *given),
    )

    def bisect(times, ratio, *, backwards=False):
        git(fake.folder, "init", "-q")
        commits = []
        for number in range(len(times)):
            (fake.folder / "tests/test_it.py").write_text(f"def test_benchmark(): {number}")
            git(fake.folder, "add", ".")
            git(fake.folder, "commit", "-qm", f"Step {number}")
            commits.append(git(fake.folder, "rev-parse", "HEAD").strip())

        def seconds(_):
            drift = 1.01 ** len(fake.executed)
            return times[commits.index(running["commit"])] * drift * generator.lognormvariate(0, 0.03)

        fake.test(takes(seconds), "test_benchmark")
        good, bad = (commits[-1], commits[0]) if backwards else (commits[0], commits[-1])
        exit = invoke(["bisect", TEST, "--good", good, "--bad", bad, "--slower", str(ratio), "--json"])
        answer = json.loads(capsys.readouterr().out)
        assert exit == (0 if answer["after"] else 1)
        ends = [answer[end] and commits.index(answer[end]) for end in ("before", "after")]
        return (*ends, answer["exact"]), " ".join(answer["remarks"])

    return bisect


def test_a_slow_commit_among_thirty_is_found(bisect):
    found, remarks = bisect([1] * 11 + [2] * 19, 1.5)
    assert found == (10, 11, True)
    assert "Timed in turns" in remarks


def test_a_commit_that_made_it_faster_is_found(bisect):
    assert bisect([2] * 2 + [1] * 3, 1.5, backwards=True)[0] == (1, 2, True)


def test_a_slowdown_of_just_the_given_ratio_is_found(bisect):
    found, remarks = bisect([1] * 2 + [1.5] * 3, 1.5)
    assert found == (1, 2, True)
    assert "the line was drawn at 1.2" in remarks


def test_a_slowdown_in_steps_is_said_to_be_so(bisect):
    found, remarks = bisect([1, 1.3, 1.7, 2.3, 3], 2)
    assert found == (2, 3, True)
    assert "only a part of the slowdown" in remarks


@pytest.mark.parametrize("unclear", [None, 1.5], ids=["fails", "at the line"])
def test_a_commit_that_cannot_be_judged_is_skipped(bisect, unclear):
    assert bisect([1, 1, unclear, 3, 3], 1.5)[0] == (1, 3, False)


@pytest.mark.parametrize(
    ("times", "remark"),
    [
        ([1, 1, 1], "not shown to be slower at all"),
        ([1, 1, 1.3], "which is less than 2. To find that, give --slower 1.1"),
        ([None, 1, 3], "(Step 0) cannot serve: failed: TypeError"),
    ],
)
def test_ends_that_are_not_as_they_were_said_to_be_give_no_answer(bisect, times, remark):
    found, remarks = bisect(times, 2)
    assert found == (None, None, False)
    assert remark in remarks


@pytest.mark.parametrize("ratio", [0.2, 1, "nan", "inf"])
def test_a_ratio_must_be_above_one(bisect, ratio):
    with pytest.raises(UsageError, match=r"write --slower 1\.5"):
        bisect([1, 2], ratio)


def test_a_stand_in_is_refused(fake, bisect):
    fake.matrix("axes: {precision: [tf32], framework: [jax]}")
    with pytest.raises(UsageError, match="needs a stand-in"):
        bisect([1, 2], 1.5)
