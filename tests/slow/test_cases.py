"""The five cases under bench/cases, and regressions whose answers are known."""

import json

import pytest
from support.traces import trace

pytestmark = pytest.mark.slow
FRAMEWORKS = ("jax", "torch", "tensorflow")


def test_haiku_amd_is_a_matter_of_test_order(case):
    haiku = case("haiku-amd")
    haiku.run(exit=1, timeout=2000)
    done = haiku.benchgrid(
        "why", "test_jit_Recurrent(Conv1DLSTM, dynamic_unroll)", "--json", exit=0, timeout=2000
    )
    answer = json.loads(done.stdout)
    assert answer["verdict"] == "order"
    assert [id.rpartition("::")[2] for id in answer["cause"]["tests"]] == ["test_policy_for_reloaded_class"]
    names = [state["name"] for state in answer["cause"]["state"]]
    assert "haiku._src.mixed_precision._thread_local_state._cls_policy" in names


def test_keras_tf32_is_visibly_fragile_and_fails_under_rounding(case):
    report = case("keras-tf32").run("cpu", exit=1)
    for framework in FRAMEWORKS:
        exact, rounded = (
            report.result("test_attention", f"{framework}-cpu-{p}") for p in ("highest", "tf32")
        )
        assert (exact["outcome"], exact["margin"]) == ("passed", pytest.approx(0.95, abs=0.01))
        assert (rounded["outcome"], rounded["margin"]) == ("failed", pytest.approx(1.28, abs=0.01))
    assert "Where it passes, it is up to 0.95" in report.text
    assert report.test("test_attention")["explained_by"] == [{"precision": ["tf32"]}]
    fork, spawn = (
        report.result(f"test_a_worker_can_use_jax_after_its_parent_has[{m}]") for m in ("fork", "spawn")
    )
    assert (fork["outcome"], fork["signatures"], spawn["outcome"]) == (
        "timeout",
        ["fork-after-init"],
        "passed",
    )


@pytest.mark.parametrize(
    ("framework", "product"),
    [("jax", "jax.einsum"), ("torch", "aten.bmm"), ("tensorflow", "tf.BatchMatMulV2")],
)
def test_trace_names_the_product_whose_rounding_fails_keras_tf32(case, framework, product):
    keras = case("keras-tf32")
    keras.run(f"{framework}-cpu", "--suite", "attention", exit=1)
    (cause,) = trace(keras, "test_attention")["causes"]
    assert (cause["operation"], cause["site"]) == (product, "test_attention.py:16")
    assert cause["library_site"].startswith("keras/src/layers/attention/multi_head_attention.py:")
    assert cause["float64"]["passing"]["ulps"] < 4 < 1000 < cause["float64"]["failing"]["ulps"]


def test_the_slice_race_has_a_rate_and_a_clean_control(case):
    report = case("tf-slice-race").run("--repeat", "300", exit=1)
    control, racing = (
        report.result("test_two_threads_can_slice_at_once", cell) for cell in ("first", "second")
    )
    assert (control["outcome"], racing["outcome"]) == ("passed", "flaky")
    assert 0 < racing["interval"][0] < racing["interval"][1] < 1


def test_the_cpu_parts_of_the_gpu_cases_run(case):
    siren = case("siren-autotuner").run("cpu", exit=1)
    assert siren.statuses == {"cpu-highest": "passed", "cpu-tf32": "failed"}
    assert set(case("gpu-memory").run("cpu", exit=0).statuses.values()) == {"passed"}


LOADTXT = """
    import io, numpy
    def test_it():
        rows = numpy.loadtxt(io.StringIO("a\\n" * 130_000), dtype=str, skiprows=60_000, max_rows=60_000)
        assert len(rows) == 60_000
"""
ARRAY_EQUAL = "import numpy\ndef test_it():\n    assert not numpy.array_equal('a', 1)"
UNIFORM = """
    import jax
    def test_it():
        assert float(jax.random.uniform(jax.random.PRNGKey(0))) == pytest.approx(0.41845703)
"""
DETERMINANT = (
    "import numpy, scipy.linalg\ndef test_it():\n    assert numpy.isscalar(scipy.linalg.det([[2.0]]))"
)


def bisect(project, pip, test, package, good, bad, exit=0):
    project.matrix(f"python: 3.11\npip: {json.dumps(pip)}")
    project.tests(test)
    words = ["tests/test_it.py::test_it", "--package", package, "--good", good, "--bad", bad]
    return json.loads(project.benchgrid("bisect", *words, "--engine", "local", "--json", exit=exit).stdout)


@pytest.mark.parametrize(
    ("pip", "test", "package", "good", "bad", "answer"),
    [
        (["numpy"], LOADTXT, "numpy", "1.26.4", "2.1.3", ("2.0.0", "2.0.1")),
        (["numpy"], LOADTXT, "numpy", "2.2.6", "2.1.3", ("2.2.3", "2.2.4")),
        (["numpy"], ARRAY_EQUAL, "numpy", "1.26.3", "2.0.1", ("1.26.4", "2.0.0")),
        (["numpy"], ARRAY_EQUAL, "numpy", "2.0.2", "2.1.0", ("2.0.2", "2.1.0")),
        (["jax"], UNIFORM, "jax", "0.4.35", "0.5.2", ("0.4.38", "0.5.0")),
        (
            ["jax[cpu]", "dm-haiku==0.0.10", "typing_extensions", "numpy<2", "scipy<1.13"],
            "import haiku\ndef test_it(): pass",
            "jax",
            "0.4.20",
            "0.4.26",
            ("0.4.23", "0.4.24"),
        ),
        (
            ["jax==0.4.25", "jaxlib==0.4.25", "scipy==1.13.1"],
            "import jax\ndef test_it():\n    jax.numpy.ones(3)",
            "numpy",
            "1.26.3",
            "2.0.1",
            ("1.26.4", "2.0.0"),
        ),
        (["scipy"], DETERMINANT, "scipy", "1.10.1", "1.11.0", ("1.10.1", "1.11.0")),
    ],
    ids=[
        "loadtxt broke",
        "loadtxt fixed",
        "array_equal",
        "array_equal again",
        "uniform",
        "haiku",
        "segfault",
        "yanked",
    ],
)
def test_a_known_regression_is_found(project, pip, test, package, good, bad, answer):
    found = bisect(project, pip, test, package, good, bad)
    assert (found["before"], found["after"], found["exact"]) == (*answer, True)
    assert package != "jax" or "jaxlib" in found["moved"]


def test_a_regression_that_lived_only_in_a_yanked_release_gets_an_honest_message(project):
    found = bisect(project, ["scipy"], DETERMINANT, "scipy", "1.10.1", "1.11.1", exit=1)
    assert found["before"] is None
    assert "Yanked within this range: 1.11.0" in found["remarks"][-1]
