"""Telling tests from options among the words after `--`."""

import pytest

from benchgrid.run.arguments import Arguments


@pytest.mark.parametrize(
    ("words", "tests"),
    [
        ("--backend jax -x", ()),
        ("--rootdir . -k tests", ()),
        ("--runslow tests", ("tests",)),
        ("--backend=jax tests/test_a.py::test_b", ("tests/test_a.py::test_b",)),
        ("-x ./tests/", ("tests",)),
    ],
)
def test_an_options_value_is_not_a_test_though_a_folder_has_its_name(tmp_path, monkeypatch, words, tests):
    for name in ("jax/core.py", "tests/test_a.py"):
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).touch()
    monkeypatch.chdir(tmp_path)
    parsed = Arguments.parse(words.split(), tmp_path, tmp_path)
    assert (parsed.tests, len(parsed.options)) == (tests, len(words.split()) - len(tests))
