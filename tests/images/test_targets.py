import json
import tempfile
from pathlib import Path

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from benchgrid.errors import UsageError
from benchgrid.images.recipe import Recipe
from benchgrid.images.targets import image_targets
from benchgrid.matrix.load import load

X86, ARM = "linux-64", "linux-aarch64"


def read(folder, text):
    (folder / "matrix.yaml").write_text(text if "suites" in text else f"{text}\nsuites: {{unit: .}}")
    return load(folder / "matrix.yaml")


def names(matrix, host=X86):
    return [target.name for target in image_targets(matrix, host).targets]


def pretend_locked(matrix, images):
    for name in images:
        (matrix.images / name).mkdir(parents=True)
        (matrix.images / name / "lock.json").touch()


@pytest.mark.parametrize("host", [X86, ARM])
def test_the_shipped_images_are_those_planned(host):
    matrix = load(Path(__file__).parents[2] / "matrix.yaml")
    assert set(names(matrix, host)) == {path.parent.name for path in matrix.images.glob("*/lock.json")}


@pytest.mark.parametrize(
    ("text", "images"),
    [
        ("axes: {cpu: [amd, intel], isa: [avx, avx2], mode: {a: {env: {A: 1}}, b: }}", ["default"]),
        ("axes: {threads: [1, 2], blas: [mkl], v: {a: {pip: a}, b: }}", ["mkl-a", "mkl-b"]),
        ("axes: {v: {a: {pip: a}, b: , c: {env: {A: 1}}}}", ["a", "b"]),
        ("axes: {cpu: [amd, intel], threads: [1, 2]}\ninclude: [{cpu: intel, pip: a}]", ["amd", "intel"]),
        ("axes: {v: [a, b]}\nsuites: {unit: {path: ., when: {v: b}, pip: a}}", ["a", "b"]),
    ],
)
def test_a_name_has_only_the_axes_that_change_the_image(tmp_path, text, images):
    assert names(read(tmp_path, text)) == [f"{image}-{X86}" for image in images]


def test_platforms_apply_to_any_cpu_only(tmp_path):
    matrix = read(tmp_path, f"platforms: [{X86}, {ARM}]\naxes: {{cpu: [any, amd, arm64]}}")
    plan = image_targets(matrix, X86)
    assert {cell: list(images) for cell, images in plan.by_cell.items()} == {
        "any": [X86, ARM],
        "amd": [X86],
        "arm64": [ARM],
    }
    assert [target.name for target in plan.of(matrix.cells[2:])] == [f"default-{ARM}"]


@pytest.mark.parametrize(
    ("text", "first", "second"),
    [
        ("", X86, ARM),
        ("", ARM, X86),
        ("axes: {cpu: [any, arm64]}", X86, ARM),
        ("axes: {cpu: [any, amd]}", ARM, X86),
        ("axes: {cpu: [any, amd], v: [a, b]}\ninclude: [{v: a, pip: a}]", ARM, X86),
    ],
)
def test_another_kind_of_machine_keeps_the_first_locks(tmp_path, text, first, second):
    matrix = read(tmp_path, text)
    locked = names(matrix, first)
    assert any(name.endswith(first) for name in locked)
    pretend_locked(matrix, locked)
    assert names(matrix, second) == locked


def test_a_new_axis_keeps_the_first_platform(tmp_path):
    matrix = read(tmp_path, "axes: {blas: [blis]}")
    pretend_locked(matrix, [f"default-{ARM}"])
    assert names(matrix, X86) == [f"blis-{ARM}"]


VALUES = {
    "blas": ["bundled", "mkl"],
    "cpu": ["amd", "intel", "arm64"],
    "v": ["a", "b", "mkl"],
    "w": ["A", "b"],
}
changes = st.sampled_from([{}, {}, {"env": {"A": 1}}, {"pip": "p"}, {"pip": "q"}, {"as_of": "2025-01-01"}])
conditions = st.fixed_dictionaries({}, optional={axis: st.sampled_from(v) for axis, v in VALUES.items()})
matrices = st.fixed_dictionaries(
    {
        "axes": st.fixed_dictionaries(
            {axis: st.dictionaries(st.sampled_from(v), changes, min_size=1) for axis, v in VALUES.items()}
        ),
        "include": st.lists(st.builds(dict.__or__, conditions, changes), max_size=2),
        "suites": conditions.map(lambda when: {"unit": {"path": ".", "pip": "r", "when": when}}),
    }
)


@given(matrices)
def test_cells_share_a_name_exactly_when_they_share_a_recipe(document):
    with tempfile.TemporaryDirectory() as folder:
        try:
            matrix = read(Path(folder), json.dumps(document))
        except UsageError:
            assume(False)
        plan = image_targets(matrix, X86)
    pairs = {
        (target.name.casefold(), Recipe.of(cell, platform))
        for cell in matrix.cells
        for platform, target in plan.by_cell[cell.name].items()
    }
    assert len(pairs) == len(dict(pairs)) == len({recipe for _, recipe in pairs}) == len(plan.targets)
    assert pairs == {(target.name.casefold(), target.recipe) for target in plan.targets}
