import itertools
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchgrid.errors import UsageError
from benchgrid.fleet.plan import make_plan, plan_matrix
from benchgrid.matrix.cell import Cell
from benchgrid.matrix.load import load
from benchgrid.matrix.select import pairwise
from benchgrid.results.store import RunRequest


def matrix_of(tmp_path, text):
    (tmp_path / "matrix.yaml").write_text(f"{text}\nsuites: {{unit: .}}")
    return load(tmp_path / "matrix.yaml")


def plan_of(tmp_path, text):
    matrix = matrix_of(tmp_path, text)
    return make_plan(matrix, matrix.cells, matrix.runners, "linux-64")


def pairs(cells):
    return {pair for cell in cells for pair in itertools.combinations(cell.axes.items(), 2)}


def test_cells_go_to_a_runner_with_their_hardware_grouped_by_image(tmp_path):
    plan = plan_of(
        tmp_path,
        """
axes: {cuda: [none, 12, 13], cpu: [amd, intel], threads: [1, 8]}
exclude: [{cuda: [12, 13], threads: 8}]
runners:
  big: {cpu: AMD, gpu: A100-SXM4, cuda: 12, labels: big}
  small: {cpu: amd, cores: 4, labels: small}""",
    )
    assert {job.name: job.cells for job in plan.jobs} == {
        "small-cpu": ["cpu-amd-threads1"],
        "big-cpu": ["cpu-amd-threads8"],
        "big-cuda12": ["cuda12-amd-threads1"],
    }
    assert len(plan.left_out) == 5
    assert plan.left_out["cuda13-amd-threads1"] == "no runner provides cpu=amd, threads=1, cuda=13"


def test_cells_that_need_several_gpus_get_jobs_of_their_own_where_there_are_enough(tmp_path):
    (tmp_path / "matrix.yaml").write_text("""
cuda: 12
axes: {size: [one, two, eight]}
suites:
  unit: .
  pair: {path: ., gpu_count: 2, when: {size: two}}
  node: {path: ., gpu_count: 8, when: {size: eight}}
runners:
  small: {gpu: any, slurm: "--gres=gpu:1"}
  big: {gpu: any, gpu_count: 4, labels: big}""")
    plan, _ = plan_matrix(load(tmp_path / "matrix.yaml"), RunRequest(), None, for_github=False)
    assert [(job.name, job.gpu_count) for job in plan.jobs] == [
        ("small-default", 1),
        ("big-default-2gpus", 2),
    ]
    assert plan.left_out == {
        "eight": "no runner provides cuda=12, gpu_count=8. To plan its other suites, name them with --suite"
    }
    plan, _ = plan_matrix(load(tmp_path / "matrix.yaml"), RunRequest(suites=["unit"]), None, for_github=False)
    assert [(job.name, len(job.cells)) for job in plan.jobs] == [("small-default", 3)]


@pytest.mark.parametrize(
    ("runner", "for_github", "is_planned"),
    [
        ("gpu_count: 4, slurm: --gres=gpu:1", True, True),
        ("gpu_count: 4, slurm: --gres=gpu:1", False, False),
        ("gpu_count: 2, slurm: --gres=gpu:4", False, False),
    ],
)
def test_sbatchs_options_only_lower_a_runners_count_and_only_for_slurm(
    tmp_path, monkeypatch, runner, for_github, is_planned
):
    monkeypatch.setenv("GITHUB_OUTPUT", str(tmp_path / "output"))
    (tmp_path / "matrix.yaml").write_text(
        f"cuda: 12\nsuites: {{all: {{path: ., gpu_count: 4}}}}\nrunners: {{one: {{gpu: any, labels: x, {runner}}}}}"
    )
    plan, _ = plan_matrix(load(tmp_path / "matrix.yaml"), RunRequest(), None, for_github=for_github)
    assert bool(plan.jobs) is is_planned


@pytest.mark.parametrize("first", ["none", "False", "Quadro RTX 8000"])
def test_a_runner_without_a_fit_card_is_passed_over(tmp_path, first):
    runners = f"runners: {{first: {{gpu: {first}, labels: x}}, second: {{gpu: a100, labels: y}}}}"
    assert [job.runner for job in plan_of(tmp_path, f"cuda: 12\nprecision: tf32\n{runners}").jobs] == [
        "second"
    ]


@pytest.mark.parametrize(
    "text", ["axes: {gpu_count: [1, 2]}", "axes: {num_gpus: [1, 2]}", "runners: {one: {gpu: 2, labels: x}}"]
)
def test_a_number_of_gpus_that_has_no_effect_draws_a_warning(tmp_path, text):
    (warning,) = matrix_of(tmp_path, f"cuda: 12\n{text}").warnings
    assert "gpu_count: 2" in warning


@pytest.mark.parametrize("text", ["gpu_count: 2", "include: [{cuda: 12, gpu_count: 2}]"])
def test_a_suites_key_in_another_place_is_sent_there(tmp_path, text):
    with pytest.raises(UsageError, match="Put it on a suite"):
        matrix_of(tmp_path, text)


def test_a_plan_keeps_within_githubs_limit_and_loses_no_cell(tmp_path):
    values = {f"v{n}": {"pip": f"package{n}"} for n in range(300)}
    plan = plan_of(tmp_path, f"axes: {{lib: {json.dumps(values)}}}\nrunners: {{one: {{labels: x}}}}")
    assert len({job.name for job in plan.jobs}) == 256
    assert sorted(cell for job in plan.jobs for cell in job.cells) == sorted(values)


@pytest.mark.parametrize(
    ("runner", "message"),
    [
        ("{cpu: amd}", "needs `labels`"),
        ("{cpu: intl, labels: x}", "'intel'"),
        ("{label: x}", "'labels'"),
        ("{gpu_count: 2, labels: x}", "needs `gpu`"),
        ("{gpu: any, gpu_count: 0, labels: x}", "from 1 to 999"),
    ],
)
def test_a_bad_runner_is_explained(tmp_path, runner, message):
    with pytest.raises(UsageError, match=message):
        matrix_of(tmp_path, f"runners: {{one: {runner}}}")


def test_pairwise_cuts_over_five_hundred_cells_to_under_forty(tmp_path):
    cells = matrix_of(
        tmp_path,
        """
axes:
  framework: [jax, torch, tensorflow]
  cuda: [none, 12, 13]
  blas: [openblas, mkl, blis, netlib]
  cpu: [amd, intel]
  python: [3.11, 3.12, 3.13]
  isa: [avx, avx2, avx512]
exclude: [{framework: tensorflow, cuda: 13}]""",
    ).cells
    chosen = pairwise(cells)
    assert len(cells) == 576
    assert len(chosen) < 40
    assert pairs(chosen) == pairs(cells)


@given(
    st.lists(st.integers(1, 4), min_size=2, max_size=5),
    st.lists(st.dictionaries(st.integers(0, 4), st.integers(0, 3), min_size=1, max_size=2)),
)
def test_pairwise_covers_every_allowed_pair_and_is_stable(sizes, excludes):
    rows = [dict(enumerate(row)) for row in itertools.product(*map(range, sizes))]
    rows = [row for row in rows if not any(exclude.items() <= row.items() for exclude in excludes)]
    cells = [Cell(axes := {f"a{axis}": f"v{value}" for axis, value in row.items()}, axes) for row in rows]
    chosen = pairwise(cells)
    assert pairs(chosen) == pairs(cells)
    assert all(cell in cells for cell in chosen)
    assert chosen == pairwise(list(cells))
