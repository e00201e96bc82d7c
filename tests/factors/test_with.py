"""`--with`, which changes any one factor, against the fake engine."""

import shlex
from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.fakes import fails_if

from benchgrid.errors import Exit, UsageError
from benchgrid.factors.overrides import factors_of, parse_overrides, spelt
from benchgrid.factors.setup import Factor
from benchgrid.matrix.cell import Cell, Matrix
from benchgrid.results.store import read_manifest


@pytest.fixture
def seen(fake):
    """Runs a cell with some words of `--with`, and returns its test's process."""
    processes = []
    fake.test(processes.append, "test_it")
    for version in (1, 2, 3):
        fake.index.add("lib", f"{version}.0", ["base"], day=date(2020 + version, 1, 1))
        fake.index.add("base", f"{version}.0", day=date(2020 + version, 1, 1))
    fake.matrix(
        "pip: [lib>=2]\naxes: {mode: {a: {env: {MODE: a}}, b: {env: {MODE: b}, pip: base==1.0}}}",
        "{unit: {path: tests, env: {TZ: UTC0}}}",
    )

    def run(*words, **request):
        finished = fake.run(selectors=["a"], with_words=words, **request)
        assert finished.exit_code is Exit.OK
        run.finished = finished
        return processes[-1]

    return run


def test_a_cell_keeps_its_name_and_takes_values_variables_and_instruments(seen):
    process = seen("threads=2", "TZ=a=b c", "env:lower=1", "seed=7")
    assert [process.env[name] for name in ("OMP_NUM_THREADS", "TZ", "lower")] == ["2", "a=b c", "1"]
    assert process.settings == {"seed": {"seed": 7, "others": {}}}
    assert seen.finished.report.analysis.grid.cells[0].name == "a"


@pytest.mark.parametrize(
    ("word", "lib", "base"),
    [
        ("lib==1.0", "1.0", "3.0"),
        ("lib=1.0", "1.0", "3.0"),
        ("lib<3", "2.0", "3.0"),
        ("base=2.0", "3.0", "2.0"),
        ("as_of=2022-06-01", "2.0", "2.0"),
        ("mode=b", "3.0", "1.0"),
    ],
)
def test_packages_change_as_asked_and_their_lock_goes_with_the_results(fake, seen, word, lib, base):
    seen()
    locks = {path: path.read_bytes() for path in fake.folder.glob("images/*/*")}
    process = seen(word)
    assert process.packages == {"lib": lib, "base": base}
    assert "lib" not in process.env
    (kept,) = seen.finished.report.folder.glob("images/*/requirements.txt")
    assert f"lib=={lib}" in kept.read_text()
    assert locks == {path: path.read_bytes() for path in fake.folder.glob("images/*/*")}


def test_the_other_packages_keep_their_locked_versions(fake, seen):
    seen()
    fake.index.add("base", "4.0")
    assert seen("lib==2.0").packages == {"lib": "2.0", "base": "3.0"}


def test_an_axis_that_needs_another_image_changes(seen):
    seen("python=3.13")
    assert seen.finished.report.analysis.grid.cells[0].observed["python"] == "3.13.0"


def test_a_version_that_cannot_be_had_is_an_error(fake, seen):
    (cell,) = fake.run(selectors=["a"], with_words=["lib==9"]).report.analysis.grid.cells
    assert (cell.status, "cannot be locked" in cell.reason) == ("error", True)


def test_an_engine_that_installs_nothing_refuses_a_date(fake):
    with pytest.raises(UsageError, match="needs a whole other environment"):
        fake.run(with_words=["as_of=2024-01-01"])


def test_the_command_to_run_it_again_has_every_word(seen):
    seen("lib=1.0", "mode=b", "env:seed=3", "fill=nan")
    rerun = shlex.join(seen.finished.report.analysis.grid.cells[0].rerun)
    assert "--with lib==1.0 --with mode=b --with env:seed=3 --with fill=nan" in rerun


def test_why_starts_from_such_a_run_and_goes_on_to_the_release(fake, seen):
    fake.test(fails_if(lambda process: process.packages["lib"] == "1.0"), "test_it")
    folder = fake.run(selectors=["a"], with_words=["lib<2"]).report.folder
    answer = fake.why("test_it")
    assert answer["factors"] == [{"kind": "package", "name": "lib", "passing": "2.0", "failing": "1.0"}]
    assert "--with 'lib<2'" in answer["command"]
    assert read_manifest(folder).request.overrides == {"package:lib": "<2"}


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("TZ", "takes NAME=VALUE"),
        ("a b=1", "takes NAME=VALUE"),
        ("lbi=1.0", "The nearest are: lib"),
        ("thread=2", "The nearest are: threads"),
        ("proxy=1", "write env:proxy=VALUE"),
        ("mode=c", "cannot take 'c'"),
        ("threads=many", "cannot take 'many'"),
        ("lib==one two", "as in numpy==1.26.4"),
        ("as_of=June", "YYYY-MM-DD"),
        ("seed=-1", "a whole number"),
        ("fill=zeros", "Did you mean 'zero'"),
        ("beside=test_a", "whole id"),
    ],
)
def test_a_bad_word_is_refused_with_the_remedy(seen, word, message):
    with pytest.raises(UsageError, match=message):
        seen(word)


def test_a_stored_name_without_a_kind_keeps_its_meaning():
    assert list(factors_of({"numpy": "1", "threads": "2", "beside": "a::b"})) == [
        Factor("variable", "numpy"),
        Factor("axis", "threads"),
        Factor("neighbour", "beside"),
    ]


NAMES = st.sampled_from(
    ["TZ", "env:TZ", "env:seed", "env:mode", "mode", "seed", "lib", "as_of", "threads", "x"]
)


@given(
    st.tuples(NAMES, st.sampled_from(["=", "==", "<", ">="]), st.text("12ab=<. -", max_size=4)).map("".join)
)
def test_any_word_is_refused_or_comes_back_as_it_was_meant(word):
    matrix = Matrix(None, (Cell({"mode": "a"}, {"mode": "a", "threads": "1"}),), None, frozenset())
    try:
        overrides = parse_overrides([word], matrix, lambda: {"lib"})
    except UsageError:
        return
    assert parse_overrides(spelt(overrides)[1:], matrix, set) == overrides
