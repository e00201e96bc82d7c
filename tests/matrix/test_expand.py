import json

from hypothesis import assume, given
from hypothesis import strategies as st

from benchgrid.matrix.expand import expand


def test_githubs_example_of_include():
    includes = [
        {"color": "green"},
        {"color": "pink", "animal": "cat"},
        {"fruit": "apple", "shape": "circle"},
        {"fruit": "banana"},
        {"fruit": "banana", "animal": "cat"},
    ]
    combinations = expand({"fruit": ["apple", "pear"], "animal": ["cat", "dog"]}, [], includes, {})
    assert [combination.values for combination in combinations] == [
        {"fruit": "apple", "animal": "cat", "color": "pink", "shape": "circle"},
        {"fruit": "apple", "animal": "dog", "color": "green", "shape": "circle"},
        {"fruit": "pear", "animal": "cat", "color": "pink"},
        {"fruit": "pear", "animal": "dog", "color": "green"},
        {"fruit": "banana"},
        {"fruit": "banana", "animal": "cat"},
    ]


def test_githubs_example_of_exclude(folder):
    names = folder.names("""
        axes: {system: [macos, windows], release: [12, 14, 16], stage: [staging, production]}
        exclude:
          - {system: macos, release: 12, stage: production}
          - {system: windows, release: 16}
    """)
    assert len(names) == 9
    assert not {"macos-12-production", "windows-16-staging", "windows-16-production"} & set(names)


def test_an_include_brings_back_what_was_excluded(folder):
    assert folder.names("""
        axes: {framework: [jax, torch], cuda: [none, 12]}
        exclude: [{cuda: 12}]
        include: [{python: 3.13, cuda: 12, framework: jax}]
    """) == ["jax-cpu", "torch-cpu", "jax-cuda12-py3.13"]


def test_includes_alone(folder):
    assert folder.names("include: [{framework: jax}, {framework: torch, cuda: 12}]") == [
        "jax",
        "torch-cuda12",
    ]


VALUES = {
    "blas": ["bundled", "mkl", "blis"],
    "cpu": ["any", "amd", "intel"],
    "isa": ["native", "avx", "avx2"],
}
DEFAULTS = {axis: values[0] for axis, values in VALUES.items()}
entries = st.lists(
    st.fixed_dictionaries({}, optional={a: st.sampled_from(v) for a, v in VALUES.items()}).filter(bool),
    max_size=4,
)
axes = st.fixed_dictionaries(
    {}, optional={a: st.lists(st.sampled_from(v), min_size=1, unique=True) for a, v in VALUES.items()}
)


def reference(axes, excludes, includes):
    """Returns each cell's values and includes, worked out cell by cell rather than include by include."""
    rows = [{}] if axes or not includes else []
    for axis, values in axes.items():
        rows = [row | {axis: value} for row in rows for value in values]
    rows = [row for row in rows if all(DEFAULTS | row | exclude != DEFAULTS | row for exclude in excludes)]
    cells, unused = [], dict(enumerate(includes))
    for row in rows:
        fitting = [n for n, include in enumerate(includes) if row | include == include | row]
        cells.append((row | {a: v for n in fitting for a, v in includes[n].items()}, fitting))
        unused = {n: include for n, include in unused.items() if n not in fitting}
    return cells + [(include, [n]) for n, include in unused.items()]


@given(axes, entries, entries)
def test_a_matrix_expands_as_the_reference_does(reused_folder, axes, excludes, includes):
    expected = reference(axes, excludes, includes)
    assume(expected)
    marked = [include | {"pip": f"p{n}"} for n, include in enumerate(includes)]
    text = json.dumps({"axes": axes, "exclude": excludes, "include": marked, "suites": {"unit": "tests"}})
    names = [tuple((dict.fromkeys(a for a in axes if a in row) | row).values()) for row, _ in expected]
    if len(set(names)) < len(names):
        assert all("two cells are named" in message for _, message in reused_folder.errors(text))
    else:
        cells = reused_folder.load(text).cells
        assert [(cell.axes, [int(p[1:]) for p in cell.changes.pip]) for cell in cells] == expected
        assert [cell.name for cell in cells] == ["-".join(name) or "default" for name in names]
