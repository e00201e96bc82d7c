"""The table of `nox -s gpu`, from real reports of its own matrix. The fake executor plays the card."""

import json
import shutil
from dataclasses import replace

import pytest
from gpu import checks
from support.fakes import FakeConnection, Interrupt
from support.project import SUITES

from benchgrid.hardware.gpus import Gpu
from benchgrid.probe.protocol.events import GpuUse, Observation, ProcessFacts

H100 = Gpu("0", "GPU-checks-0", "NVIDIA H100", "580.1", 9.0)


def prints(seen, failure=None):
    def test(process):
        process.execution.output = f"a warning\nseen: {seen}\n{failure or ''}"
        assert not failure

    return test


def memory(process):
    is_reserved = process.env["XLA_PYTHON_CLIENT_PREALLOCATE"] == "true"
    prints("32 GiB", is_reserved and "Out of memory while trying to allocate 268435456 bytes")(process)


HEALTHY = {
    "test_devices.py::test_no_gpu": prints(0),
    "test_devices.py::test_one_gpu": prints(1),
    "test_devices.py::test_two_gpus": prints(2),
    "test_memory.py::test_a_second_process_gets_memory": memory,
    "test_fork.py::test_a_fork_uses_the_gpu": prints(
        "status 1", "Cannot re-initialize CUDA in forked subprocess"
    ),
    "test_fork.py::test_after_the_fork": prints(""),
    "test_precision.py::test_nothing_is_rounded": prints("4e-07"),
    "test_precision.py::test_a_product_is_rounded": prints("3e-04"),
    "test_precision.py::test_layers": prints("1.0 2.0"),
    "test_hidden.py::test_on_the_cpu": prints(""),
}


@pytest.fixture
def results(fake, monkeypatch):
    """Gives a function that runs the matrix with some tests replaced, and returns the rows and the table."""
    shutil.copytree(SUITES / "gpu", fake.folder, dirs_exist_ok=True)
    ask = FakeConnection._ask

    def on_a_cuda_13_gpu(connection, request):
        seen = request.launch.env["CUDA_VISIBLE_DEVICES"].replace("GPU-", "")
        if targets := tuple(word.lstrip("./") for word in getattr(request, "args", [])):
            request.select = [id for id in fake.tests if id.startswith(targets)]
            yield ProcessFacts(blas=None, sees_gpu="test_hidden.py" not in targets, imported_from={})
            yield GpuUse(bool(seen))
        for event in ask(connection, request):
            if isinstance(event, Observation) and seen:
                event.facts |= {"device": "gpu", "gpu": H100.model, "gpu_uuids": seen.split(",")}
                event.facts |= {
                    "cublas": "13.1.0",
                    "cudnn": "9.20.0",
                    "driver": "580.1",
                    "tf32_compiled": False,
                }
            yield event

    monkeypatch.setattr(FakeConnection, "_ask", on_a_cuda_13_gpu)

    def run(replaced=(), gpus=2):
        cards = tuple(replace(H100, uuid=f"GPU-checks-{index}") for index in range(gpus))
        fake.engine.hardware = replace(fake.engine.hardware, gpus=cards)
        fake.tests = {id: dict(replaced).get(id.partition("::")[2], test) for id, test in HEALTHY.items()}
        report = json.loads((fake.run(selectors=["jax"], jobs=1).report.folder / "report.json").read_text())
        rows = checks.rows(report, ["jax"])
        return rows, checks.table(report, rows, 60)

    return run


def test_the_fake_has_the_tests_that_the_suite_has():
    defined = [
        f"{file.name}::{line[4:].partition('(')[0]}"
        for file in (SUITES / "gpu").glob("test_*.py")
        for line in file.read_text().splitlines()
        if line.startswith("def test_")
    ]
    assert sorted(defined) == sorted(HEALTHY)


def test_a_healthy_card_passes_every_check_with_the_cuda_that_it_has(results):
    rows, table = results()
    assert [row.result for row in rows] == [checks.OK] * len(checks.CHECKS), table
    assert "| jax | ok | `NVIDIA H100, cuda ?, cublas 13.1.0, cudnn 9.20.0, driver 580.1` |" in table
    assert checks.exit_code(rows) == 0


def test_a_single_card_skips_only_the_pair(results):
    rows, _ = results(gpus=1)
    ((claim, _, result, seen),) = [row for row in rows if row.result != checks.OK]
    assert (checks.CHECKS[claim], result, checks.exit_code(rows)) == (checks.two_gpus, checks.SKIPPED, 0)
    assert "needs 2 GPUs" in seen


def differs_on_the_cpu(process):
    prints("1.0 2.0" if process.env["CUDA_VISIBLE_DEVICES"] else "1.0 2.001")(process)


@pytest.mark.parametrize(
    ("name", "test", "check"),
    [
        ("test_one_gpu", prints(2, "two"), checks.device),
        ("test_nothing_is_rounded", prints("3e-04", "rounded"), checks.tf32_off),
        ("test_a_product_is_rounded", prints("4e-07", "exact"), checks.tf32_on),
        ("test_a_second_process_gets_memory", prints("32 GiB"), checks.fight_over_memory),
        ("test_a_second_process_gets_memory", prints("", "CUDA out of memory"), checks.shared_memory),
        ("test_a_fork_uses_the_gpu", prints("status 1", "an unknown error"), checks.fork),
        ("test_two_gpus", prints(1, "one"), checks.two_gpus),
        ("test_layers", differs_on_the_cpu, checks.against_cpu),
    ],
)
def test_each_fault_fails_its_own_row(results, name, test, check):
    rows, table = results({name: test})
    assert [checks.CHECKS[row.claim] for row in rows if row.result != checks.OK] == [check], table
    assert checks.exit_code(rows) == 1


def test_a_run_that_ends_early_is_neither_ok_nor_failed(results):
    def out_of_time(process):
        raise Interrupt

    rows, table = results({"test_after_the_fork": out_of_time})
    assert {row.result for row in rows} == {checks.OK, checks.NOT_RUN}, table
    assert checks.exit_code(rows) == 3
