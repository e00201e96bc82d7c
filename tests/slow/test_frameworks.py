"""What only a real framework can show."""

import shutil

import pytest
from support.gpus import stand_in_driver
from support.project import NUMPY_FOR_TENSORFLOW, REPOSITORY, short

from benchgrid.hardware.host import this_machine

pytestmark = pytest.mark.slow


def test_simulated_tf32_rounds_what_it_should_and_fixes_no_configuration(project):
    project.copy_suite("precision")
    project.matrix(
        f"axes: {{framework: [jax, torch, tensorflow]}}\nprecision: tf32\npip: [keras, scipy, {NUMPY_FOR_TENSORFLOW}]",
        suites="{rounding: test_rounding.py, configuration: test_configuration.py}",
    )
    report = project.run(exit=0)
    for cell in report.cells.values():
        assert (cell["status"], cell["stand_ins"]) == ("passed", ["tf32-simulated"])
        assert cell["observed"]["tf32"] == {"matmul": True, "convolution": True}


@pytest.mark.skipif(this_machine().isa not in ("avx2", "avx512"), reason="needs an x86-64 CPU with AVX2")
def test_a_cap_of_avx_changes_the_bits_of_a_jax_product(project):
    project.matrix("framework: jax\naxes: {isa: [native, avx]}")
    project.tests("""
        import jax, numpy as np
        def test_fused():
            a, c = np.full(16, 1 + 2**-12, np.float32), np.full(16, -(1 + 2**-11), np.float32)
            print(float(jax.jit(lambda a, c: a * a + c)(a, c)[0]))
    """)
    report = project.run(exit=0)
    assert [float(report.result("test_fused", cell)["output"]) for cell in ("native", "avx")] == [2**-24, 0]


def test_jax_may_have_a_thread_for_each_of_several_cpu_devices(project):
    project.matrix("framework: jax\nenv: {XLA_FLAGS: --xla_force_host_platform_device_count=4}")
    project.tests("import jax\ndef test_devices():\n    assert jax.device_count() == 4")
    observed = project.run(exit=0).cell["observed"]["framework"]
    assert (observed["threads"], observed["devices"]) == (4, 4)


def test_torch_records_margins_beside_the_wheels_own_numpy(project):
    project.matrix("framework: torch\nblas: bundled")
    project.tests("""
        import torch
        def test_close():
            torch.testing.assert_close({"a": torch.tensor([1.0, 2.5])}, {"a": torch.tensor([1.0, 2.0])}, rtol=0, atol=1)
    """)
    report = project.run(exit=0)
    assert (report.cell["observed"]["blas"], report.result("test_close")["margin"]) == ("bundled", 0.5)


def test_jaxlibs_crash_under_numpy_2_comes_with_numpys_own_message(project):
    project.matrix("python: 3.11\npip: [jax==0.4.25, jaxlib==0.4.25, numpy==2.0.0]")
    project.tests("import jax\ndef test_jax():\n    jax.numpy.ones(3)")
    result = project.run(exit=1).result("test_jax")
    assert (result["outcome"], result["signatures"]) == ("crashed", ["numpy-abi"])
    assert "compiled using NumPy 1.x cannot be run in" in result["output"]


def test_precision_highest_sets_tensorflows_switch_and_probes_a_compiled_product(project):
    project.matrix(
        f"axes: {{framework: [jax, tensorflow], precision: [default, highest]}}\npip: {NUMPY_FOR_TENSORFLOW}"
    )
    project.tests("""
        def test_switch():
            tf = pytest.importorskip("tensorflow")
            tf.config.set_logical_device_configuration(
                tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
            )
            print("TF32", tf.config.experimental.tensor_float_32_execution_enabled())
    """)
    report = project.run(exit=0)
    switches = [
        report.result("test_switch", f"tensorflow-{value}")["output"] for value in ("default", "highest")
    ]
    assert [output.split()[-1] for output in switches] == ["True", "False"]
    assert [cell["observed"].get("tf32_compiled") for cell in report.cells.values()] == [None, False] * 2


def test_the_triton_kernel_multiplies(shipped):
    """Triton's interpreter runs it on the CPU, and its compiler shows what a GPU would be told."""
    script = """if True:
        import os, sys, torch, triton
        from benchgrid_probe.frameworks.torch import triton_matmul as own
        if "TRITON_INTERPRET" in os.environ:
            matrix = torch.randn(own.SIZE, own.SIZE)
            torch.testing.assert_close(own.square(matrix), matrix @ matrix)
        else:
            types = {"source": "*fp32", "target": "*fp32", "size": "constexpr"}
            source = triton.compiler.ASTSource(own._kernel, types, {"size": own.SIZE})
            print("tf32" in triton.compile(source, triton.backends.compiler.GPUTarget("cuda", 80, 32)).asm["ptx"])
    """
    shutil.copytree(REPOSITORY / "orchestrator/benchgrid/probe", shipped.folder / "benchgrid_probe")
    outputs = [
        shipped.benchgrid(
            "shell",
            "torch-cuda12-openblas",
            "--engine",
            "local",
            "--",
            "env",
            variable,
            "python",
            "-c",
            script,
            exit=0,
        ).stdout.strip()
        for variable in ("TRITON_INTERPRET=1", "DEFAULT=1", "TRITON_F32_DEFAULT=ieee")
    ]
    assert outputs == ["", "True", "False"]


def test_the_suite_of_the_gpu_session_runs_in_every_framework(project, tmp_path, compiler):
    """On a CPU, with simulated TF32 and a stand-in for the driver. So only the counts of GPUs are wrong."""
    project.copy_suite("gpu")
    project.matrix(
        f"""
        axes: {{framework: [jax, torch, tensorflow], precision: [highest, tf32]}}
        pip: [{NUMPY_FOR_TENSORFLOW}]
        env: {{LD_LIBRARY_PATH: {stand_in_driver(tmp_path)}}}
        """,
        "{all: {path: ., when: {precision: highest}}, tf32: {path: test_precision.py, when: {precision: tf32}}}",
    )
    report = project.run(exit=1, timeout=1800)
    for name, cell in report.cells.items():
        results = [(short(test["id"]), test["results"].get(name)) for test in report.json["tests"]]
        # A fork may or may not hang on a CPU.
        failed = {test for test, result in results if result and result["outcome"] != "passed"} - {
            "test_a_fork_uses_the_gpu"
        }
        if cell["axes"]["precision"] == "tf32":
            assert failed == {"test_nothing_is_rounded"}
        else:
            assert failed == {"test_one_gpu", "test_two_gpus", "test_a_product_is_rounded"}
