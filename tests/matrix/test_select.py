import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchgrid.axes import value_label
from benchgrid.errors import UsageError
from benchgrid.matrix.load import load
from benchgrid.matrix.select import select


@pytest.fixture(scope="module")
def cells(repository):
    return load(repository / "matrix.yaml").cells


def names(cells, words):
    return " ".join(cell.name for cell in select(cells, words.split()))


@pytest.mark.parametrize(
    ("words", "selected"),
    [
        ("JAX-CPU-MKL-AMD", "jax-cpu-mkl-amd"),
        ("torch-cpu-mkl-intel jax-cpu-mkl-amd", "jax-cpu-mkl-amd torch-cpu-mkl-intel"),
        ("jax-cuda12 amd", "jax-cuda12-openblas-amd jax-cuda12-mkl-amd"),
        ("jax torch mkl cpu amd", "jax-cpu-mkl-amd torch-cpu-mkl-amd"),
        ("jax-cpu-mkl-amd arm64", "jax-cpu-mkl-amd jax-cpu-openblas-arm64-py3.13"),
        ("PyTorch cuda=none-cpu=amd blas=MKL", "torch-cpu-mkl-amd"),
        ("python=3.13", "jax-cpu-openblas-arm64-py3.13"),
        ("jax-cpu-mkl-amd-py3.12-threads1-isa=native", "jax-cpu-mkl-amd"),
        ("jax-cuda1?-mkl-amd", "jax-cuda12-mkl-amd jax-cuda13-mkl-amd"),
        ("t*-cpu-mkl-amd", "torch-cpu-mkl-amd tensorflow-cpu-mkl-amd"),
        ("torch*13*mkl*amd", "torch-cuda13-mkl-amd"),
        ("*-arm64-*", "jax-cpu-openblas-arm64-py3.13"),
    ],
)
def test_words(cells, words, selected):
    assert names(cells, words) == selected


def test_no_words_select_all(cells):
    assert select(cells, []) == list(cells)


@pytest.mark.parametrize(
    ("words", "near"),
    [
        ("jax-cpu-mlk-amd", "jax-cpu-mkl-amd"),
        ("tensorflow cuda13", "tensorflow-cuda12"),
        ("jax troch", "torch"),
        ("jax-cpu-mkl-amd torhc", "torch"),
    ],
)
def test_a_miss_lists_the_nearest_names(cells, words, near):
    with pytest.raises(UsageError, match=rf"(?s)no cell matches.*\n  {near}"):
        names(cells, words)


def test_a_label_on_two_axes_needs_its_axis(folder):
    cells = folder.load("axes: {numpy: [old, new], scipy: [old, new]}").cells
    assert names(cells, "numpy=old") == "old-old old-new"
    assert names(cells, "old-new") == "old-new"
    with pytest.raises(UsageError, match="numpy=old or scipy=old"):
        names(cells, "old")


def test_a_label_goes_before_an_alias_or_a_default(folder):
    cells = folder.load("axes: {cuda: [none, 12], jit: [off, default]}").cells
    assert names(cells, "off") == "cpu-off cuda12-off"
    assert names(cells, "default") == "cpu-default cuda12-default"


@pytest.mark.parametrize("word", ["just_in_time", "mode=just-in-time", "MODE=just_in_time"])
def test_a_value_with_dashes(folder, word):
    assert names(folder.load("axes: {mode: [Just-In-Time, eager]}").cells, word) == "Just_In_Time"


@given(st.data())
def test_terms_are_alternatives_on_an_axis_and_all_apply_across_axes(cells, data):
    pairs = sorted({pair for cell in cells for pair in cell.axes.items()})
    terms = data.draw(st.lists(st.sampled_from(pairs), min_size=1, max_size=5))
    words = [
        data.draw(st.sampled_from([value_label(a, v), value_label(a, v).upper(), f"{a}={v}"]))
        for a, v in terms
    ]
    expected = [cell for cell in cells if all((axis, cell.values[axis]) in terms for axis, _ in terms)]
    if expected:
        assert select(cells, words) == expected
    else:
        with pytest.raises(UsageError):
            select(cells, words)


@given(
    st.lists(st.lists(st.sampled_from([*"-=*?[]!\\ ", "jax", "cpu", "cuda", "12"])).map("".join) | st.text())
)
def test_any_words_select_some_cells_in_order_or_are_refused(cells, words):
    try:
        selected = select(cells, words)
    except UsageError:
        return
    assert selected
    assert selected == [cell for cell in cells if cell in selected]
