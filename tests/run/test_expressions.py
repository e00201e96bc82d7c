"""What `-k` and `-m` make of a script, compared with pytest's own reading."""

import pytest
from _pytest.mark.expression import Expression
from hypothesis import given
from hypothesis import strategies as st

from benchgrid.errors import UsageError
from benchgrid.run.arguments import picks_unmarked

NAMES = st.sampled_from(["slow", "MNIST", "examples", "mnist.py", "a-b", "x[1]", "notable", "True", "1"])
EXPRESSIONS = st.recursive(
    NAMES,
    lambda inner: st.one_of(
        st.builds("not {}".format, inner),
        st.builds("({})".format, inner),
        st.builds("not({})".format, inner),
        st.builds("{} {} {}".format, inner, st.sampled_from(["and", "or"]), inner),
    ),
)


@given(EXPRESSIONS)
def test_an_expression_is_read_as_pytest_reads_it(text):
    compiled = Expression.compile(text)
    assert picks_unmarked(["-m", text], "examples/mnist.py") == compiled.evaluate(lambda name: False)
    by_name = compiled.evaluate(lambda name: name.lower() in "examples" or name.lower() in "mnist.py")
    assert picks_unmarked(["-k", text], "examples/mnist.py") == by_name


@pytest.mark.parametrize(
    ("options", "is_picked"),
    [
        (["-mslow"], False),
        (["-xk", "mnist"], True),
        (["-k=other"], False),
        (["-m", "slow", "-m", ""], True),
        (["-k", "mnist", "-m", "gpu"], False),
        (["-m", "not device(kind='a)', count=2)"], True),
        (["--maxfail=1", "-p", "mine"], True),
    ],
)
def test_the_ways_to_write_the_options(options, is_picked):
    assert picks_unmarked(options, "mnist.py") == is_picked


@pytest.mark.parametrize("text", ["not", "a b", "(a", "a, b", "a == b"])
def test_a_bad_expression_is_refused(text):
    with pytest.raises(UsageError, match="is not an expression"):
        picks_unmarked(["-k", text], "mnist.py")
