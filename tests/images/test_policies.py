"""What the keys that choose versions and builds do, short of calling a solver."""

import itertools
from dataclasses import replace
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchgrid.errors import LockError
from benchgrid.factors import kinds
from benchgrid.factors.kind import Draft
from benchgrid.factors.kinds.package import Release
from benchgrid.factors.setup import Factor, Setup
from benchgrid.images import levelling, solve
from benchgrid.images.conflicts import UnsolvableError, explain
from benchgrid.images.derived import DerivedImages
from benchgrid.images.held import held_versions
from benchgrid.images.inputs import SolverInputs
from benchgrid.images.lock import Lock, LockFile, Pin, PypiPackage
from benchgrid.images.lowest import lowest_caps, names_to_lower
from benchgrid.images.recipe import Recipe
from benchgrid.images.surprises import surprises
from benchgrid.images.targets import image_targets
from benchgrid.matrix.changes import Index
from benchgrid.matrix.load import load

INDEX = "indexes: {own: {url: 'https://example.org/simple', packages: [a, b]}}"


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "c.txt").write_text("a==1\nb==1\nc==1\ntensorflow==2.18.0")
        (tmp_path / "matrix.yaml").write_text(f"{text}\nsuites: {{unit: .}}")
        return load(tmp_path / "matrix.yaml")

    return read


def recipe_of(matrix):
    return Recipe.of(matrix.cells[0], "linux-64")


def inputs_of(matrix):
    return SolverInputs(recipe := recipe_of(matrix), held_versions(recipe), {}, {})


def lock_of(versions, **fields):
    file = LockFile(inputs="", platform="linux-64", base="", download_size=0, conda={}, **fields)
    return Lock(file, tuple(itertools.starmap(PypiPackage, versions.items())))


@pytest.mark.parametrize(
    "key", ["resolution: lowest", "constraints: c.txt", "prerelease: true", "relock: true", INDEX]
)
def test_images_with_different_policies_are_not_levelled_or_compared(read, key):
    def pair(change):
        one, other = image_targets(read(f"axes: {{v: {{x: {{}}, y: {{{change}}}}}}}"), "linux-64").targets
        return [(one, {"p": Pin("2")}), (other, {"p": Pin("1")})]

    assert levelling.differences(pair("from_pypi: q"))
    locked = pair(key)
    assert (levelling.differences(locked), len(levelling.groups(locked))) == ([], 2)
    assert [levelling.preferred_versions(target, locked) for target, _ in locked] == [{}, {}]


def test_keys_with_their_defaults_leave_the_digest_as_it_was(read):
    said = "resolution: highest\nprerelease: false\nrelock: false\nfrom_pypi: []"
    assert recipe_of(read(said)).digest == recipe_of(read("")).digest


@pytest.mark.parametrize(
    ("now", "then", "kept"),
    [
        ("pip: a", {}, ["a", "c"]),
        ("resolution: lowest", {}, []),
        ("", {"resolution": "lowest"}, []),
        ("prerelease: true", {}, []),
        ("prerelease: true", {"prerelease": True}, ["a", "c"]),
        (INDEX, {}, ["c"]),
        (INDEX, {"indexes": {"own": ["a"]}}, ["a", "c"]),
    ],
)
def test_an_earlier_lock_does_not_defeat_a_new_key(read, now, then, kept):
    (target,) = image_targets(read(now), "linux-64").targets
    assert list(levelling.kept_versions(target, lock_of({"a": "1", "c": "1"}, **then))) == kept


def test_only_direct_requirements_with_a_lower_bound_are_lowered(read, tmp_path):
    (tmp_path / "pyproject.toml").write_text("""
        build-system = {requires = ["setuptools>=61", "cython>=3", "numpy>=1.22"]}
        project = {name = "mine", version = "1", dependencies = ["numpy>=1.22", "setuptools>=40", "torch~=2.1"]}
    """)
    matrix = read("""
project: .
resolution: lowest
pip: [pytest>=7, bare, "capped<2", exact==1, series==1.*, "above>1", "elsewhere>=1; os_name == 'nt'"]
conda: [toolz>=0.10, zlib, "zstd<2", "mpich 4.*"]
""")
    assert names_to_lower(recipe_of(matrix)) == ["torch", "above", "mpich", "series", "toolz", "numpy"]


@given(st.sets(st.tuples(*[st.integers(0, 5)] * 4), min_size=1))
def test_the_caps_are_the_lowest_solution_in_the_order_of_the_packages(solutions):
    succeeded = []

    def fits(caps):
        found = any(all(s["abcd".index(name)] <= int(cap) for name, cap in caps.items()) for s in solutions)
        succeeded.extend([caps] if found else [])
        return found

    caps = lowest_caps(dict.fromkeys("abcd", "012345"), fits)
    assert tuple(int(caps[name]) for name in "abcd") == min(solutions)
    assert succeeded[-1] == caps


def test_cudas_extras_are_dropped_only_from_an_image_without_cuda(read):
    pip = "pip: ['jax[cuda12,k8s]>=0.5', 'tensorflow[and-cuda]', 'other[cuda]']"
    on_cpu, on_gpu = inputs_of(read(pip)), inputs_of(read(f"{pip}\ncuda: 12"))
    assert on_cpu.requirements[:3] == ["jax[cpu,k8s]>=0.5", "other[cuda]", "tensorflow"]
    assert {"jax[cuda12,k8s]>=0.5", "tensorflow[and-cuda]"} <= set(on_gpu.requirements)
    assert ("jax-cuda12-plugin" in on_cpu.excluded, on_gpu.excluded) == (True, [])


def test_a_constraint_on_tensorflow_holds_its_cpu_build(read):
    assert "tensorflow-cpu==2.18.0" in inputs_of(read("framework: tensorflow\nconstraints: c.txt")).limits


@pytest.mark.parametrize("key", ["from_pypi: torch", INDEX.replace("a, b", "torch")])
def test_a_wheel_takes_the_place_of_conda_forges_build(read, key):
    inputs = inputs_of(read(f"framework: torch\n{key}"))
    assert (inputs.conda_specs, "torch" in inputs.requirements) == (["python 3.12.*"], True)


@pytest.mark.parametrize(
    ("text", "warning"),
    [("", "`lock --upgrade` takes conda-forge's CPU build"), ("from_pypi: torch", ""), ("cuda: 12", "")],
)
def test_an_existing_lock_with_cudas_torch_gets_a_warning_unless_that_was_meant(read, text, warning):
    lock = lock_of({"torch": "2.9.0", "nvidia-cublas-cu12": "12.8"})
    found = "".join(surprises(recipe_of(read(text)), lock))
    assert warning in found if warning else not found


@pytest.mark.parametrize(
    ("text", "reasoning", "first", "last"),
    [
        (
            "pip: [a>=2, a>=0.1, other]\nconstraints: c.txt",
            "Because you require a>=2 and a==1, we can conclude that your requirements are unsatisfiable.",
            "a>=2 (`pip`) and a==1 (`constraints`: c.txt) conflict.",
            "Change `pip` or `constraints`.",
        ),
        (
            "pip: a>=2\nas_of: 2024-01-01",
            "Because only a<=1 is available and you require a>=2.\n\nhint: `a` was filtered by `exclude-newer`",
            "a>=2 (`pip`) cannot be met.",
            "Change `pip` or `as_of`.",
        ),
        (
            "framework: jax\npython: 3.9",
            "Because all versions of jax depend on Python>=3.10 and you require jax.",
            "jax (`framework`: jax) cannot be met.",
            "Change `framework` or `python`.",
        ),
        (
            "pip: a\nblas: mkl",
            "Because only numpy==2.0 is available and all versions of a depend on numpy>=3.",
            "a (`pip`) cannot be met.",
            "Change `pip` or `blas`. With `blas: bundled`, NumPy and SciPy are PyPI's wheels.",
        ),
    ],
)
def test_a_conflict_is_explained_by_its_requirements_and_keys(read, text, reasoning, first, last):
    matrix = read(text)
    error = UnsolvableError("PyPI", f"error: No solution found\n  cause: {reasoning}", {"numpy": "2.0"})
    lines = explain(error, recipe_of(matrix), matrix).splitlines()
    assert (lines[0], lines[-1]) == (first, last)


def changed(matrix, kind="package", attempt=0, **values):
    """Returns a matrix's first cell as an experiment changes it."""
    draft = Draft(matrix, matrix.cells[0], matrix.cells[0].suites[0], attempt=attempt)
    kinds.apply(Setup({Factor(kind, name): value for name, value in values.items()}), draft)
    return draft.cell


def test_a_pin_in_an_experiment_overrides_the_resolution_and_the_constraints(read):
    matrix = read("resolution: lowest\nconstraints: c.txt\npip: a>=1")
    recipe = Recipe.of(changed(matrix, a="==5"), "linux-64")
    assert (recipe.resolution, recipe.pip) == (None, ("a", "a==5"))
    held = held_versions(recipe).requirements
    assert ("c==1" in held, "tensorflow==2.18.0" in held, any(text.startswith("a=") for text in held)) == (
        1,
        1,
        0,
    )
    assert held_versions(Recipe.of(changed(matrix, attempt=1, a="==5"), "linux-64")).requirements == []


def test_a_wheel_stays_a_wheel_in_an_experiment(read, tmp_path, monkeypatch):
    def refuse(recipe, preferred, *_, **__):
        raise LockError(" ".join(recipe.from_pypi))

    matrix = read("pip: a")
    images = DerivedImages(matrix, "linux-64", tmp_path / "derived")
    own = SimpleNamespace(lock=SimpleNamespace(pins={"torch": Pin("2"), "q": Pin("1", "b_0")}))
    monkeypatch.setattr(images, "_of_matrix", lambda recipe: own if recipe.pip == ("a",) else None)
    monkeypatch.setattr(solve, "solve", refuse)
    with pytest.raises(LockError, match=r"^torch$"):
        images.image(changed(matrix, a="==5"), "linux-64")


def test_an_experiment_never_trades_an_address_for_the_index_unasked(read):
    address = "private @ git+https://example.org/private"
    matrix = read(f"pip: ['{address}', a]")
    assert address in changed(matrix, attempt=2, a="==1").changes.pip
    assert address in changed(matrix, private="==1").changes.pip
    assert changed(matrix, private=Release("1")).changes.pip == ("private", "a", "private==1")


def test_an_experiment_moves_packages_between_indexes(read):
    matrix = read(INDEX)
    (own,) = matrix.cells[0].changes.indexes
    other = Index("own", "https://example.org/nightly", ("c", "d"))
    assert changed(matrix, a=Release("1"), c=Release.on(other, "1")).changes.indexes == (
        replace(own, packages=("b",)),
        Index("own-other", other.url, ("c",)),
    )


def test_a_set_up_with_another_policy_prefers_nothing(read):
    matrix = read("axes: {deps: {old: {resolution: lowest}, new: {}}, lib: {x: {}, y: {pip: y}}}")
    assert changed(matrix, "axis", lib="y").keeps_versions_of == matrix.cells[0]
    assert changed(matrix, "axis", deps="new").keeps_versions_of is None
