"""The checks of `suites/cards` can pass and can fail. Here each suite is written for the stand-in driver instead."""

import shutil
from functools import partial

import pytest
from gpu import checks, suites
from support.gpus import CARD, stand_in_cards, stand_in_driver

SOUND = "def test_a(): launch(0)\ndef test_b(): launch(0)"
LEAK = (
    "@pytest.mark.parametrize('n', range(3))\ndef test_batch(n): allocate(10)\ndef test_large(): allocate(15)"
)
MISSING_WAIT = "def test_it():\n    launch(0)\n    assert os.getenv('CUDA_LAUNCH_BLOCKING')"


@pytest.fixture
def outcome(project, tmp_path, compiler, monkeypatch):
    env = (
        project.env
        | stand_in_cards(tmp_path, "A100, 8.0")
        | {"LD_LIBRARY_PATH": str(stand_in_driver(tmp_path))}
    )
    for name, value in env.items():
        monkeypatch.setenv(name, value)

    def check(function, tests, seconds=600):
        project.write("tests/card.py", CARD)
        project.matrix("cuda: 13", "{unit: {path: tests, shards: auto}}")
        project.tests(f"from card import *\n{tests}")
        shutil.rmtree(tmp_path / "copy", ignore_errors=True)
        return checks.outcome(
            function, suites.Suite(project.folder, tmp_path / "copy", "12", ["--engine", "local"], seconds)
        )

    return check


def test_every_suite_has_a_check():
    folders = {folder.name for folder in suites.SUITES.iterdir()}
    assert folders - {name for name, *_ in suites.CHECKS} == {"stand-in"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("function", "tests"),
    [
        (suites.only_the_first_crashes, "def test_a(): launch(1)\ndef test_b(): assert not launch(0)"),
        (suites.is_an_error, "def test_it(): pass"),
        (partial(suites.is_explained, words="launches block"), MISSING_WAIT),
        (partial(suites.is_explained, words="GPU memory from"), LEAK),
    ],
)
def test_a_check_passes_only_on_its_own_kind_of_suite(outcome, function, tests):
    result, seen = outcome(function, tests)
    assert result == checks.OK, seen
    assert outcome(function, SOUND)[0] == checks.FAILED


@pytest.mark.slow
def test_another_cause_too_little_gain_and_too_little_time_are_not_ok(outcome):
    assert outcome(partial(suites.is_explained, words="TF32"), MISSING_WAIT)[0] == checks.FAILED
    result, seen = outcome(suites.is_faster_in_shards, SOUND)
    assert (result, "s in 1 shards" in seen) == (checks.FAILED, True)
    assert outcome(suites.counts_its_tests, SOUND) == (
        checks.FAILED,
        "0 of 2 tests used it, with up to 0 MiB",
    )
    assert outcome(suites.is_an_error, SOUND, seconds=0.1)[0] == checks.NOT_RUN
