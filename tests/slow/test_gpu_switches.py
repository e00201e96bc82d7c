"""The switches for a GPU's kernels, and the tracing of a nondeterministic one, with the real frameworks on a CPU."""

import json

import pytest
from support.project import NUMPY_FOR_TENSORFLOW

pytestmark = pytest.mark.slow

# With several threads, torch adds these with atomics on a CPU too.
ATOMICS = """
    import torch

    def pool(values, groups):
        scaled = values * 2
        return torch.zeros(8).index_put_((groups,), scaled, accumulate=True)

    def test_pooling_is_repeatable():
        generator = torch.Generator().manual_seed(0)
        values = torch.randn(1_000_000, generator=generator)
        groups = torch.randint(8, (1_000_000,), generator=generator)
        assert len({tuple(pool(values, groups).tolist()) for _ in range(20)}) == 1
"""


def trace(project):
    return json.loads(project.benchgrid("trace", "test_pooling", "--json", exit=0).stdout)


def test_an_operation_that_varies_is_confirmed_as_the_cause_and_the_switch_cures_it(project):
    project.matrix("framework: torch\naxes: {threads: [1, 2]}")
    project.tests(ATOMICS)
    assert list(project.run(exit=1).statuses.values()) == ["passed", "failed"]
    answer = trace(project)
    for key in ("causes", "varies"):
        ((operation, site),) = [(each["operation"], each["site"]) for each in answer[key]]
        assert ("index_put" in operation, site) == (True, "tests/test_it.py:8")
    assert answer["both_ways"]
    project.run("--with", "determinism=on", exit=0)


def test_with_no_side_that_passes_the_operation_is_named_but_not_as_a_cause(project):
    project.matrix("framework: torch\naxes: {threads: [2, 3]}")
    project.tests(
        ATOMICS.replace("def test_p", "calls = []\n    def test_p").replace(
            "assert", "calls.append(1)\n        assert len(calls) > 1 or"
        )
    )
    project.run("--repeat", "2", exit=1)
    answer = trace(project)
    assert (answer["verdict"], answer["causes"]) == ("nondeterministic", [])
    assert [each["site"] for each in answer["varies"]] == ["tests/test_it.py:8"]


@pytest.mark.parametrize(
    ("matrix", "check"),
    [
        ("framework: jax", "import jax; assert jax.numpy.ones(2).sum() == 2"),
        ("framework: jax\nas_of: 2024-02-20", "import jax; assert jax.numpy.ones(2).sum() == 2"),
        ("framework: jax\nas_of: 2024-08-05", "import jax; assert jax.numpy.ones(2).sum() == 2"),
        (
            f"framework: tensorflow\npip: [{NUMPY_FOR_TENSORFLOW}]",
            "import tensorflow as tf; assert tf.function(tf.abs, jit_compile=True)(-2.0) == 2; "
            "pytest.raises(RuntimeError, tf.random.normal, [1])",
        ),
        ("framework: torch", "import torch; assert torch.are_deterministic_algorithms_enabled()"),
    ],
)
def test_each_framework_takes_the_switches_and_has_no_counters_without_a_card(project, matrix, check):
    project.matrix(matrix)
    project.tests(f"""
        from benchgrid_probe.frameworks import FRAMEWORKS

        def test_it():
            {check}
            name = os.environ["KERAS_BACKEND"]
            assert list(FRAMEWORKS[name].gpu_counters(sys.modules[name])) == []
    """)
    project.run("--with", "determinism=on", "--with", "autotuner=off", exit=0)
