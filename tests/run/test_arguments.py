"""The words after `--`: telling tests from options, and refusing what cannot work."""

import pytest

from benchgrid.errors import Exit, UsageError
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


@pytest.mark.parametrize(
    ("option", "remedy"),
    [
        ("--pdb", "benchgrid single"),
        ("--sw", "--failed"),
        ("--looponfail", "--failed"),
        ("--fixtures", "benchgrid shell"),
        ("--lfnf=few", "`none`"),
    ],
)
def test_an_option_that_cannot_work_is_refused_by_name(fake, option, remedy):
    with pytest.raises(UsageError, match=f"{option.partition('=')[0]} .*{remedy}") as raised:
        fake.run(pytest_args=[option])
    assert raised.value.exit_code == Exit(2)
