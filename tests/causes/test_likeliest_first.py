"""What a failure says decides what is tried first, and how few processes an answer takes."""

import itertools
import random
from datetime import date, timedelta

import pytest
from support.fakes import FILE, FakeProject, fails_if, leaves

from benchgrid.causes.clues import Clues
from benchgrid.causes.search.sampling import OutOfTimeError
from benchgrid.causes.trials import TrialRunner
from benchgrid.probe.protocol.execution import Execution, Outcome

INSTALLED = {"packages": dict.fromkeys(["numpy", "scipy", "jax", "scikit-learn", "pytest"], "1")}
SERIES = [f"{major}.{minor}" for major, minor in itertools.product((1, 2), range(6))]
REMOVED = AttributeError("module 'lib' has no attribute 'old_name'")


@pytest.mark.parametrize(
    ("message", "frames", "is_a_release", "packages"),
    [
        ("AttributeError: `np.float_` was removed in the NumPy 2.0 release.", [], True, ["numpy"]),
        (
            "ImportError: cannot import name 'a' from 'sklearn.utils'",
            ["scipy/a.py"],
            True,
            ["scikit-learn", "scipy"],
        ),
        ("TypeError: clip() got an unexpected keyword argument 'a_min'", ["jax/a.py"], True, ["jax"]),
        ("DeprecationWarning: Use another.", ["scipy/a.py", "numpy/b.py"], True, ["numpy", "scipy"]),
        ("AttributeError: 'csr_matrix' object has no attribute 'A'", [], True, []),
        ("AttributeError: 'NoneType' object has no attribute 'shape'", [], False, []),
        ("ValueError: array must not contain NaNs", ["scipy/a.py"], False, ["scipy"]),
        ("AssertionError: assert 'removed' == 'numpy'", ["numpy/testing/utils.py"], False, []),
    ],
)
def test_the_clues_of_a_failure(message, frames, is_a_release, packages):
    details = "".join(f"/env/site-packages/{file}:1: in f\n    f()\n" for file in frames)
    clues = Clues.of(Execution("t.py::t", Outcome.FAILED, message=message, details=details), INSTALLED)
    assert (clues.points_to_a_release, clues.packages) == (is_a_release, packages)


def publish(fake, others=8):
    """Publishes 48 releases of `lib` over three years, and as many of some other packages. Returns the versions."""
    versions = [f"{series}.{patch}" for series in SERIES for patch in range(4)]
    names = ["lib", *(f"other{number}" for number in range(others))]
    for offset, name in enumerate(names):
        for age, version in enumerate(reversed(versions)):
            fake.index.add(name, version, day=date.today() - timedelta(23 * age + 2 * offset))
    return versions, f"pip: [{', '.join(names)}]"


def since(version, error):
    def is_as_new(process):
        return [*map(int, process.packages["lib"].split("."))] >= [*map(int, version.split("."))]

    return fails_if(is_as_new, error)


@pytest.mark.parametrize("series", SERIES[1:])
@pytest.mark.parametrize("has_a_passing_cell", [False, True])
def test_a_removed_name_takes_at_most_18_processes(fake, series, has_a_passing_cell):
    versions, pip = publish(fake)
    fake.matrix(
        pip + ("\naxes: {deps: {old: {pip: [lib==1.0.0, other0==1.0.0]}, new: {}}}" * has_a_passing_cell)
    )
    fake.test(since(f"{series}.0", REMOVED), "test_it")
    fake.run()
    made = len(fake.requests)
    answer = fake.why("test_it")
    before = versions[versions.index(f"{series}.0") - 1]
    assert answer["factors"] == [
        {"kind": "package", "name": "lib", "passing": before, "failing": f"{series}.0"}
    ]
    assert len(fake.requests) - made == answer["processes"] <= 18
    assert [each["runs"] for each in answer["evidence"] if each["runs"] > 1] == [5, 5]


def test_a_release_that_the_message_names_is_tried_first(fake):
    fake.matrix(publish(fake)[1])
    fake.test(since("1.3.0", AttributeError("`lib.f` was removed in the lib 1.3 release")), "test_it")
    fake.run()
    answer = fake.why("test_it")
    assert answer["evidence"][1]["experiment"] == "alone, in default with lib 1.2.3"
    assert answer["cause"]["changes"] == [{"name": "lib", "passing": "1.2.3", "failing": "1.3.0"}]


def test_a_name_that_is_still_to_come_leads_to_the_release_that_adds_it(fake):
    publish(fake)
    fake.matrix("pip: [lib==1.2.0]")
    fake.test(fails_if(lambda process: process.packages["lib"] < "2.1.0", REMOVED), "test_it")
    fake.run()
    assert fake.why("test_it")["cause"]["changes"] == [
        {"name": "lib", "passing": "2.1.0", "failing": "2.0.3"}
    ]


def test_a_release_is_parted_from_a_package_that_an_older_one_holds_back(fake):
    for version in ("1.0", "2.0", "2.1"):
        fake.index.add("lib", version)
    fake.index.add("user", "1")
    fake.index.add("user", "2", ["lib>=2"])
    fake.matrix("pip: [lib, user]")
    fake.test(since("2.0", REMOVED), "test_it")
    fake.run()
    assert fake.why("test_it")["cause"]["changes"] == [{"name": "lib", "passing": "1.0", "failing": "2.0"}]


@pytest.mark.parametrize("version", ["1.1.2", "2.0.0", "2.5.1"])
def test_a_release_that_nothing_points_to_is_found_by_its_date(fake, version):
    fake.matrix(publish(fake)[1])
    fake.test(since(version, None), "test_it")
    fake.run()
    assert [(each["name"], each["failing"]) for each in fake.why("test_it")["factors"]] == [("lib", version)]


@pytest.mark.parametrize("place", random.Random(0).sample(range(200), 6))
def test_a_polluter_among_200_takes_at_most_20_processes(fake, place):
    fake.facts = INSTALLED
    fake.fillers(place)
    fake.test(leaves("dirt"), "test_polluter")
    fake.fillers(199 - place, "test_more")
    fake.test(fails_if(lambda process: process.state["dirt"]), "test_victim")
    fake.run()
    answer = fake.why("test_victim")
    assert (answer["cause"]["tests"], answer["processes"] <= 20) == ([f"{FILE}::test_polluter"], True)


def test_a_setting_that_the_message_points_to_goes_before_the_others(fake):
    error = UnicodeDecodeError("ascii", b"\xff", 0, 1, "ordinal not in range(128)")
    fake.matrix("env: {LANG: C, A: 1, B: 2}")
    fake.test(fails_if(lambda process: process.env.get("LC_ALL") != "C.UTF-8", error), "test_it")
    fake.run()
    answer = fake.why("test_it")
    tried = [each["experiment"] for each in answer["evidence"]]
    assert answer["factors"][0]["name"] == "LC_ALL"
    assert [each for each in tried if "TZ" in each or "threads" in each] == []


def test_when_the_time_runs_out_the_narrowest_range_is_given(fake, monkeypatch):
    fake.matrix(publish(fake)[1])
    fake.test(since("2.0.0", REMOVED), "test_it")
    fake.run()
    execute, made = TrialRunner.execute, len(fake.requests)

    def until_the_fifth(runner, trial):
        if len(fake.requests) - made == 5:
            raise OutOfTimeError
        return execute(runner, trial)

    with monkeypatch.context() as patch:
        patch.setattr(TrialRunner, "execute", until_the_fifth)
        answer = fake.why("test_it")
    assert (answer["verdict"], answer["factors"]) == ("inconclusive", [])
    assert "it passes with lib 1.3.3, and fails with lib 2.1.3" in answer["summary"]
    assert fake.why("test_it")["factors"][0]["failing"] == "2.0.0"


def test_a_hasty_search_names_nothing_for_a_flake(tmp_path, monkeypatch):
    for seed in range(10):
        fake = FakeProject(tmp_path / str(seed), monkeypatch)
        fake.random = random.Random(seed)
        fake.matrix(publish(fake, others=0)[1])
        fake.test(fails_if(lambda process: process.random.random() < 0.5, REMOVED), "test_it")
        while not fake.run().exit_code:
            pass  # Until it has failed.
        assert fake.why("test_it")["factors"] == []
