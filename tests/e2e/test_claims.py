"""A cell is what it claims, is labelled as a stand-in, or is an error."""

import json
import shutil
import sys

import pytest
from support.gpus import A100, MIG, USES_GPU, stand_in_driver, stand_in_nvidia_smi
from support.guards import require_cell
from support.marks import slow_in_docker
from support.project import COMMAND

from benchgrid.hardware.host import this_machine

HOST = this_machine()
OTHER = "intel" if HOST.cpu == "amd" else "amd"
x86 = pytest.mark.skipif(HOST.isa not in ("avx2", "avx512"), reason="needs an x86-64 CPU with AVX2")


@x86
@pytest.mark.slow
def test_numerics_are_explained_by_the_blas_and_the_vendor(project, engine):
    require_cell(cpu=OTHER)
    project.copy_suite("numerics")
    # The suite's figures are for AVX2. With AVX-512, OpenBLAS fuses the product as MKL does.
    with (project.folder / "matrix.yaml").open("a") as matrix:
        matrix.write("isa: avx2\n")
    report = project.run("--emulate", engine=engine, exit=1)
    assert report.statuses == {
        "openblas-amd": "passed",
        "openblas-intel": "passed",
        "mkl-amd": "failed",
        "mkl-intel": "failed",
    }
    for name, cell in report.cells.items():
        assert f"{cell['observed']['blas']}-{cell['observed']['cpu']}" == name
        assert cell["stand_ins"] == (["emulated"] if name.endswith(OTHER) else [])
    assert report.test("test_explained_by_mkl")["explained_by"] == [{"blas": ["mkl"]}]
    assert report.test("test_explained_by_mkl_and_amd")["explained_by"] == [{"blas": ["mkl"], "cpu": ["amd"]}]
    assert [report.result("test_explained_by_mkl_and_amd", cell)["margin"] for cell in report.cells] == [
        0.5,
        0.5,
        2.5,
        0.5,
    ]
    assert report.result("test_passes_with_margin_of_095")["margin"] == pytest.approx(0.95)
    assert report.result("test_comparison_meant_to_fail_sets_no_margin")["margin"] is None


@x86
@slow_in_docker
def test_emulation_reaches_children_and_survives_crashes(project, engine):
    require_cell(cpu=OTHER)
    suites = "{children: tests/test_it.py, hang: {path: tests/test_hang.py, timeout: 0.15}}"
    project.matrix(f"cpu: {OTHER}", suites)
    project.tests(f"""
        import multiprocessing
        from benchgrid_probe.cpuid import identify
        CHILD = "from benchgrid_probe.cpuid import identify; print(identify()[0])"
        @pytest.mark.parametrize("python", [sys.executable, "python"], ids=["executable", "path"])
        def test_child(python):
            assert subprocess.check_output([python, "-c", CHILD], text=True).strip() == "{OTHER}"
        def test_abort():
            os.abort()
    """)
    project.tests("def test_hang():\n    time.sleep(999)", "test_hang.py")
    report = project.run(command="single", engine=engine, exit=1)
    assert list(report.outcomes().values()) == ["passed", "passed", "crashed", "timeout"]
    assert "after 3 s" in report.result("test_hang")["message"]
    assert "in test_hang" in report.result("test_hang")["details"]


@x86
@pytest.mark.slow
def test_arm_runs_under_emulation(project, engine):
    require_cell(cpu="arm64")
    project.matrix("cpu: arm64\npython: 3.13\nblas: openblas")
    project.tests("""
        import numpy, platform
        def test_arm():
            assert platform.machine() == "aarch64"
            assert (numpy.ones((9, 9)) @ numpy.ones((9, 9))).sum() == 729
    """)
    report = project.run("--emulate", engine=engine, exit=0)
    assert (report.cell["observed"]["cpu"], report.cell["stand_ins"]) == ("arm64", ["emulated"])


@x86
@pytest.mark.parametrize("others", ["bundled, mkl", pytest.param("blis, netlib", marks=pytest.mark.slow)])
def test_each_blas_is_really_loaded_and_capped_and_the_test_process_is_untouched(project, others):
    project.matrix(f"axes: {{blas: [openblas, {others}]}}\nisa: avx\npython: 3.11\npip: [numpy]")
    project.tests("""
        import ctypes, threading
        def test_observing_leaves_the_test_process_untouched():
            assert not {"numpy", "scipy", "threadpoolctl"} & set(sys.modules)
            assert threading.active_count() == 1
        def test_mkl_takes_more_threads_than_there_are_cores():
            import numpy
            numpy.ones((64, 64)) @ numpy.ones((64, 64))
            for path in {line.split()[-1] for line in open("/proc/self/maps") if "libmkl_rt" in line}:
                mkl, many = ctypes.CDLL(path), 2 * os.cpu_count()
                mkl.MKL_Set_Num_Threads(many)
                assert mkl.MKL_Get_Max_Threads() == many
    """)
    report = project.run(exit=0)
    assert {name: cell["observed"]["blas"] for name, cell in report.cells.items()} == {
        name: name for name in report.cells
    }
    assert [pool["kernel"] for pool in report.cells["openblas"]["observed"]["pools"]] == ["Sandybridge"]
    assert not any(
        "V3" in feature for cell in report.cells.values() for feature in cell["observed"]["numpy_isa"]
    )


@x86
def test_a_cell_that_is_not_what_it_claims_is_an_error_with_both_sides(project):
    project.matrix("blas: openblas\npython: 3.11")
    environment = project.benchgrid("build", "--engine", "local", exit=0).stdout.split()[-1]
    project.matrix(f"""
        python: 3.11
        include:
          - {{blas: mkl, env: {{LD_PRELOAD: {environment}/lib/libopenblas.so.0}}}}
          - {{blas: openblas, threads: 1, env: {{OPENBLAS_NUM_THREADS: 2}}}}
          - {{blas: openblas, isa: avx, env: {{OPENBLAS_CORETYPE: Haswell}}}}
    """)
    project.tests("def test_one(): pass")
    report = project.run(exit=3)
    assert set(report.statuses.values()) == {"error"}
    assert not report.json["tests"]
    assert report.cells["mkl"]["reason"].startswith("claimed blas=mkl, observed mkl+openblas")
    assert "claimed threads=1, observed OPENBLAS_NUM_THREADS=2" in report.cells["openblas-threads1"]["reason"]
    assert report.cells["openblas-avx"]["reason"] == "claimed isa=avx, observed Haswell in openblas"


@pytest.mark.skipif(bool(HOST.gpus or HOST.gpu_fault), reason="needs a machine with no GPU")
def test_single_stands_in_for_an_absent_gpu_and_says_so_first_and_last(project, tmp_path):
    project.matrix(f"axes: {{cuda: [12], cpu: [{OTHER}, {HOST.cpu}]}}")
    project.tests("def test_one(): pass")
    project.benchgrid("lock", exit=0)
    lines = project.start("single", "cuda12", "--engine", "local").communicate()[0].splitlines()
    assert "NOT TESTED ON A GPU" in lines[0]
    assert "NOT TESTED ON A GPU" in " ".join(line.strip() for line in lines[-2:])
    report = project.report()
    assert (report.cell["name"], report.cell["stand_ins"]) == (f"cuda12-{HOST.cpu}", ["no-gpu"])
    for format in ("html", "markdown", "junit"):
        assert any(
            label in project.benchgrid("report", "--format", format).stdout
            for label in ("no-gpu", "NOT TESTED")
        )

    strict = project.run("cuda12", HOST.cpu, "--strict", command="single", exit=3)
    assert "needs an NVIDIA GPU" in strict.cell["reason"]
    broken = stand_in_nvidia_smi(tmp_path, "echo 'Driver/library version mismatch'; exit 18")
    assert "version mismatch" in project.run(command="single", env=broken, exit=3).cell["reason"]
    assert "version mismatch" in project.benchgrid("doctor", env=broken, exit=0).text


def test_each_gpu_serves_one_cell_at_a_time_across_runs(project, tmp_path, compiler):
    """With no framework a cell asks the driver for its GPU, so a stand-in driver lets the tests run."""
    project.matrix(f"cuda: 12\naxes: {{copy: [a, b]}}\nenv: {{LD_LIBRARY_PATH: {stand_in_driver(tmp_path)}}}")
    (started := tmp_path / "started").mkdir()
    project.tests(f"""
        def test_hold():
            {USES_GPU}
            start = time.time()
            open(f"{started}/{{start}}", "w").close()
            # The first cell waits for the second, so that two are sure to run at once.
            while len(os.listdir("{started}")) < 2 and time.time() < start + 60:
                time.sleep(0.05)
            time.sleep(1)
            print(os.environ["CUDA_VISIBLE_DEVICES"], os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"], start, time.time())
    """)
    project.env |= {**stand_in_nvidia_smi(tmp_path), "CUDA_VISIBLE_DEVICES": f"0,{MIG[0]}"}
    project.benchgrid("lock", exit=0)
    runs = [project.start("run", "--engine", "local", "--jobs", "2", "--out", out) for out in ("one", "two")]
    assert [run.wait() for run in runs] == [0, 0]
    reports = [project.report(out) for out in ("one", "two")]
    uses = [report.result("test_hold", cell)["output"].split() for report in reports for cell in "ab"]
    assert {(gpu, preallocate) for gpu, preallocate, _, _ in uses} == {(A100, "false"), (MIG[0], "false")}
    overlaps = [
        (a[0], b[0]) for a in uses for b in uses if a is not b and float(a[2]) <= float(b[2]) < float(a[3])
    ]
    assert overlaps
    assert all(one != other for one, other in overlaps)


def test_the_current_engine_runs_what_an_interpreter_satisfies_and_loads_no_resolver(project):
    version = f"{sys.version_info.major}.{sys.version_info.minor}"
    project.matrix(
        f"axes: {{python: ['{version}', 3.8], lib: {{has: {{pip: rich}}, lacks: {{pip: rich<1}}}}}}"
    )
    project.tests("def test_environment():\n    import rich\n    assert os.environ['MINE'] == 'kept'")
    shutil.rmtree(project.folder / "images")
    project.command = [COMMAND[0], "-X", "importtime", *COMMAND[1:]]
    imports = project.benchgrid("run", "--python", sys.executable, env={"MINE": "kept"}, exit=0).stderr
    report = project.report()
    assert list(report.statuses.values()) == ["passed", *["unavailable"] * 3]
    assert "needs Python 3.8, rich<1" in report.cells["py3.8-lacks"]["reason"]
    assert not (project.folder / "images").exists()

    modules = {
        line.rpartition("|")[2].strip() for line in imports.splitlines() if line.startswith("import time")
    }
    assert "benchgrid.engines.current" in modules
    assert not modules & {"docker", "rattler", "uv"}


@slow_in_docker
def test_a_precision_that_conftest_undoes_is_an_error(project, engine):
    project.copy_suite("trust/conftest-precision")
    # Without CUDA, the image is one that other tests have built.
    project.matrix("framework: jax\nprecision: tf32", "{unit: test_product.py}")
    report = project.run(engine=engine, exit=3)
    assert "the tests ran with jax_default_matmul_precision=float32" in report.cell["reason"]


SETS_THREADS = """
    import os, pytest
    @pytest.fixture(autouse={})
    def many(monkeypatch, request):
        if request.node.name != {!r}:
            monkeypatch.setenv("OMP_NUM_THREADS", "4")
"""


def test_a_claim_is_undone_by_what_all_tests_get_and_not_by_what_one_asks_for(project):
    project.write("tests/asked/conftest.py", SETS_THREADS.format(False, ""))
    project.tests("def test_asks(many): pass", "asked/test_it.py")
    project.write("tests/own/test_it.py", SETS_THREADS.format(True, "") + "    def test_in_its_file(): pass")
    for folder, spared in {"some": "test_plain", "all": ""}.items():
        project.write(f"tests/{folder}/conftest.py", SETS_THREADS.format(True, spared))
        project.tests("def test_other(): pass\ndef test_plain(): pass", f"{folder}/test_it.py")
    suites = {
        case: {"path": f"tests/{case}", "when": {"case": case}} for case in ("asked", "own", "some", "all")
    }
    suites["program"] = {"command": "PYTHONPATH=. pytest tests/all", "when": {"case": "program"}}
    project.matrix(f"threads: 1\naxes: {{case: [{', '.join(suites)}]}}", json.dumps(suites))

    report = project.run(exit=3)
    for case in ("asked", "own"):
        assert report.statuses[case] == "passed"
        assert "OMP_NUM_THREADS" not in json.dumps(report.cells[case])
    assert report.statuses["some"] == "passed"
    assert "some tests ran with OMP_NUM_THREADS=4, and so without threads=1" in report.text
    for case in ("all", "program"):
        assert "claimed threads=1, but the tests ran with OMP" in report.cells[case]["reason"]
