"""Checks what a valid matrix means, however it is typed."""

from datetime import date

import pytest

from benchgrid.matrix.cell import Expectation, Suite
from benchgrid.matrix.changes import Index
from benchgrid.matrix.load import load


def test_only_suites_are_required(folder):
    matrix = folder.load("suites: {unit: tests}")
    [cell] = matrix.cells
    assert (cell.name, cell.suites) == ("default", (Suite("unit", ("tests",), timeout=300),))
    assert cell.values == {
        "framework": "none", "cuda": "none", "blas": "bundled", "cpu": "any", "python": "3.12",
        "gpu": "any", "isa": "native", "threads": "1", "precision": "default",
    }  # fmt: skip
    assert (cell.network, cell.memory, matrix.images) == (False, None, folder.path / "images")


def test_the_shipped_matrix(repository):
    matrix = load(repository / "matrix.yaml")
    assert (len(matrix.cells), matrix.warnings) == (33, ())
    assert matrix.cells[0].name == "jax-cpu-openblas-amd"
    assert matrix.cells[-1].name == "jax-cpu-openblas-arm64-py3.13"
    for cell in matrix.cells:
        assert ("dm-haiku" in cell.changes.pip) == (cell.values["framework"] == "jax")


@pytest.mark.parametrize(
    ("axis", "names"),
    [
        ("framework: [JAX, pytorch, TensorFlow]", "jax torch tensorflow"),
        ("Framework: jax", "jax"),
        ("cuda: [cpu, 12, CUDA 13, 12.10]", "cpu cuda12 cuda13 cuda12.10"),
        ("python: [3.8, 3.10, '3.13', py3.11]", "py3.8 py3.10 py3.13 py3.11"),
        ("blas: [OpenBLAS, MKL, blis, netlib, bundled]", "openblas mkl blis netlib bundled"),
        ("cpu: [AMD, intel, aarch64, any]", "amd intel arm64 any"),
        ("gpu: [A100, RTX 3080]", "a100 rtx3080"),
        ("isa: [native, avx, AVX2, AVX-512]", "native avx avx2 avx512"),
        ("threads: [1, 2]", "threads1 threads2"),
        ("precision: [default, highest, TF32]", "default highest tf32"),
        ("mode: [on, no, 010, 1e3, null, just-in-time, é]", "on no 010 1e3 null just_in_time é"),
        ("mode: [a, b: {env: {X: 1}}]", "a b"),
        ("mode: {a: , b: {}, c: ~}", "a b c"),
    ],
)
def test_values_and_labels(folder, axis, names):
    assert folder.names(f"axes:\n  {axis}") == names.split()


def test_an_axis_at_the_top_level_is_in_no_name(folder):
    cell = folder.cell("python: 3.10\nframework: JAX")
    assert (cell.name, cell.values["python"], cell.values["framework"]) == ("default", "3.10", "jax")
    assert cell.stated == {"python", "framework"}


@pytest.mark.parametrize("nothing", ["", "null", "~"])
@pytest.mark.parametrize(
    "key", ["gpu", "python", "memory", "as_of", "pip", "env", "axes", "include", "expect"]
)
def test_a_key_with_no_value_is_unset(folder, key, nothing):
    assert folder.cell(f"{key}: {nothing}") == folder.cell("")


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8-sig", "\n"), ("utf-8", "\r\n"), ("utf-8", "\r"), ("utf-16", "\r\n")]
)
def test_however_an_editor_saved_it(folder, encoding, newline):
    folder.write("mes tests/été.py", "")
    text = "suites:\n  unit: mes tests/été.py\n".replace("\n", newline)
    assert folder.cell(text.encode(encoding)).suites[0].paths == ("mes tests/été.py",)


@pytest.mark.parametrize("value", ["±", "é", "µ ü", "日本", "Ã©"])
def test_a_few_letters_of_utf_8_are_not_taken_for_another_encoding(folder, value):
    assert folder.cell(f"env: {{A: {value}}}").changes.env == {"A": value}


def test_a_lock_that_powershell_redirected_is_read(folder):
    lock = 'lock-version = "1.0"\r\npackages = [{name = "six", version = "1.16.0"}]\r\n'
    folder.write("pylock.toml", lock.encode("utf-16"))
    [constraints] = folder.cell("constraints: pylock.toml").changes.constraints
    assert constraints.requirements == ("six==1.16.0",)


def test_anchors_and_merge_keys(folder):
    cell = folder.cell("""
        x-first: &first {path: tests, timeout: 5, args: -x}
        .second: &second {timeout: 6, args: -q, env: {A: 1}}
        suites:
          unit: {args: -v, <<: [*first, *second]}
    """)
    assert cell.suites == (Suite("unit", ("tests",), args=("-v",), env={"A": "1"}, timeout=5),)


def test_changes_combine(folder):
    cell = folder.cell("""
        pip: numpy>=1
        as_of: 2025-03-01
        env: {A: top, B: top, C: top, D: top, EMPTY: , TEXT: 010}
        axes:
          one: {x: {pip: numpy<3, as_of: 2024-01-02, env: {B: one, C: one, D: one}}}
          two: {y: {conda: zlib, env: {C: two, D: two}}}
        include: [{apt: git, env: {D: include}}]
        suites:
          unit: {path: tests, pip: [six, numpy>=1], env: {D: suite}}
    """)
    changes = cell.changes
    assert (changes.pip, changes.conda, changes.apt) == (("numpy>=1", "numpy<3", "six"), ("zlib",), ("git",))
    assert changes.as_of == date(2024, 1, 2)
    assert changes.env == {"A": "top", "B": "one", "C": "two", "D": "include", "EMPTY": "", "TEXT": "010"}
    assert cell.suites[0].env == {"D": "suite"}


def test_a_built_in_value_takes_pins(folder):
    cells = folder.load("axes: {framework: {JAX: {pip: jax==0.4.25}, torch: }}").cells
    assert {cell.name: cell.changes.pip for cell in cells} == {"jax": ("jax==0.4.25",), "torch": ()}


def test_conditions_see_defaults_and_take_lists(folder):
    cells = folder.load("""
        blas: mkl
        axes: {framework: [jax, torch, tensorflow], threads: [1, 2]}
        exclude: {cuda: cpu, blas: MKL, threads: "2"}
        expect: {test: [a, b], when: {framework: pytorch}, reason: known}
        suites:
          some: {path: tests, when: {framework: [jax, tensorflow], python: 3.12}, pip: six}
    """).cells
    assert [(len(cell.suites), cell.changes.pip) for cell in cells] == [(1, ("six",)), (0, ()), (1, ("six",))]
    known = (Expectation("a", "known"), Expectation("b", "known"))
    assert [cell.expectations for cell in cells] == [(), known, ()]


def test_suites_in_every_form(folder):
    folder.write("tests/test_a.py", "")
    cell = folder.cell(r"""
        timeout: 2m
        suites:
          several: [./tests/, 'tests\test_a.py::test_b']
          installed: {pyargs: numpy.fft, args: -k "a and b", data: tests, timeout: 1.5}
    """)
    assert cell.suites == (
        Suite("several", ("tests", "tests/test_a.py::test_b"), timeout=120),
        Suite("installed", pyargs=("numpy.fft",), args=("-k", "a and b"), data=("tests",), timeout=1.5),
    )


def test_settings(folder):
    matrix = folder.load("""
        version: 1
        base: ubuntu:24.04
        images: build/images
        platforms: linux-aarch64
        memory: 1.5 GiB
        network: yes
        pass_env: TOKEN
        indexes: {nightly: {url: "https://example.org/simple", packages: [Tf_Nightly]}}
        signatures: {mine: {pattern: boom, cause: It blew up.}}
    """)
    [cell] = matrix.cells
    assert (matrix.images, matrix.platforms) == (folder.path / "build/images", ("linux-aarch64",))
    assert matrix.signatures == ({"id": "mine", "pattern": ["boom"], "cause": "It blew up.", "remedy": ""},)
    assert (cell.base, cell.memory, cell.network) == ("ubuntu:24.04", 3 * 2**29, True)
    assert cell.pass_env == ("TOKEN",)
    assert cell.changes.indexes == (Index("nightly", "https://example.org/simple", ("tf-nightly",)),)


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        ("exclude: [{framework: tensorflow}]", "this exclude matches no cell."),
        ("exclude: [{}]", "this exclude matches no cell."),
        ("exclude: [{framework: troch}]", "Did you mean 'torch'?"),
        ("expect: [{test: a, when: {cuda: 12}}]", "never applies"),
        ("suites: {a: {path: tests, when: {cuda: 12}}}", "the suite 'a' never runs"),
        ("suites: {a: {path: tests, when: {framework: [jax, troch]}}}", "Did you mean 'torch'?"),
        ("suites: {a: {path: tests, when: {mode: [eager, jitt]}}}", "Did you mean 'jit'?"),
    ],
)
def test_a_condition_that_misses_is_a_warning(folder, text, warning):
    [(line, message)] = folder.warnings(f"axes: {{framework: [jax, torch], mode: [eager, jit]}}\n{text}")
    assert line == 2
    assert warning in message


def test_an_include_that_leaves_an_axis_out_gets_the_changes_of_its_default(folder):
    matrix = folder.load("""
        axes: {python: [3.11], blas: {bundled: {pip: [numpy==2.0.0]}, mkl: {}}}
        include: [{python: 3.13}]
    """)
    assert (matrix.cells[-1].name, matrix.cells[-1].changes.pip) == ("py3.13", ("numpy==2.0.0",))


def test_an_axis_of_versions_that_installs_nothing_is_a_warning(folder):
    [(_, message)] = folder.warnings("axes: {numpy: [1.26.4, 2.3.5]}")
    assert not folder.warnings(f"axes: {{{message.split('`')[1]}}}")
    assert not folder.warnings("axes: {numpy: [1.26.4, 2.3.5]}\ninclude: [{numpy: 2.3.5, pip: numpy==2.3.5}]")
