"""`--with NAME=VALUE`."""

import pytest

from benchgrid.errors import UsageError
from benchgrid.matrix.load import load
from benchgrid.matrix.overrides import parse_overrides, with_overrides


@pytest.fixture
def overridden(tmp_path):
    (tmp_path / "tests").mkdir()
    (tmp_path / "matrix.yaml").write_text(
        "axes: {isa: [avx2]}\nsuites: {unit: {path: tests, env: {TZ: UTC0}}}"
    )
    return lambda *words: with_overrides(load(tmp_path / "matrix.yaml"), parse_overrides(words)).cells[0]


def test_a_cell_keeps_its_name_and_takes_values_variables_and_instruments(overridden):
    cell = overridden("threads=2", "TZ=a=b c", "seed=7")
    (suite,) = cell.suites
    assert (cell.name, cell.threads) == ("avx2", 2)
    assert (suite.env, suite.instruments) == ({"TZ": "a=b c"}, {"seed": {"seed": 7}})


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("TZ", "takes NAME=VALUE"),
        ("a b=1", "takes NAME=VALUE"),
        ("blas=mkl", "needs another image"),
        ("cpu=arm64", "needs another image"),
        ("isa=avx", "Select a cell"),
        ("threads=many", "cannot take 'many'"),
        ("seed=-1", "a whole number"),
        ("fill=zeros", "Did you mean 'zero'"),
        ("beside=test_a", "whole id"),
    ],
)
def test_a_bad_value_is_refused_with_the_remedy(overridden, word, message):
    with pytest.raises(UsageError, match=message):
        overridden(word)
