from dataclasses import replace

import pytest
from support import gpus as smi
from support.fakes import fails_if

from benchgrid.axes import DEFAULTS, claims
from benchgrid.axes.base import NO_GPU, TF32_SIMULATED, Fit
from benchgrid.axes.fit import fit
from benchgrid.axes.isa import caps_for
from benchgrid.frameworks.base import NoCapError
from benchgrid.hardware import gpus
from benchgrid.hardware.gpus import Gpu
from benchgrid.hardware.host import Host
from benchgrid.matrix.cell import Cell, Suite

A100 = Gpu("0", smi.A100, "NVIDIA A100-SXM4-40GB", "550.54.15", 8.0)
V100 = replace(A100, model="Tesla V100", driver="580.1", capability=7.0)
HOST = Host("amd", "EPYC", "avx2", 8, 2**34)


def cell(**values):
    return Cell(values, DEFAULTS | values, frozenset(values))


def test_a_model_is_named_by_whole_words(fake):
    cards = (replace(A100, model="NVIDIA A100-SXM4-80GB"), replace(A100, uuid="GPU-2", model="NVIDIA A10G"))
    fake.engine.hardware, fake.facts = replace(HOST, gpus=cards), {"device": "gpu"}
    fake.matrix("cuda: 12\naxes: {gpu: [a100-80gb, a10]}")
    fake.fillers(1)
    fitting, other = fake.run().report.analysis.grid.cells
    assert (fitting.status, other.status) == ("passed", "unavailable")
    assert other.reason == "needs the GPU a10; this machine has NVIDIA A100-SXM4-80GB, NVIDIA A10G"


def test_a_part_of_a_word_fits_no_card(fake):
    fake.engine.hardware = replace(HOST, gpus=(replace(A100, model="NVIDIA L40S"),))
    fake.matrix("cuda: 12\naxes: {gpu: [l40, l4, h100]}")
    assert {cell.status for cell in fake.run().report.analysis.grid.cells} == {"unavailable"}


@pytest.mark.parametrize(
    ("values", "gpu", "reason"),
    [
        ({"cuda": "13"}, A100, "needs driver 580"),
        ({"cuda": "13"}, V100, "needs compute capability 7.5"),
        ({"cuda": "12", "precision": "tf32"}, V100, "TF32 needs compute capability 8.0"),
        ({"isa": "avx512"}, A100, "goes up to avx2"),
        ({"cpu": "intel"}, A100, "needs an Intel CPU"),
        ({"precision": "tf32"}, A100, "set `framework`"),
    ],
)
def test_hardware_that_is_present_but_unfit_gets_no_stand_in(values, gpu, reason):
    assert (
        reason in fit(cell(**values), replace(HOST, gpus=(gpu,)), frozenset({NO_GPU, TF32_SIMULATED})).reason
    )


def test_stand_ins_add_up_and_only_where_allowed():
    wanted = cell(framework="jax", cuda="12", precision="tf32")
    assert fit(wanted, HOST, frozenset({NO_GPU, TF32_SIMULATED})).stand_ins == (NO_GPU, TF32_SIMULATED)
    assert fit(wanted, HOST, frozenset({TF32_SIMULATED})).reason
    assert fit(wanted, replace(HOST, gpus=(A100,)), frozenset()) == Fit("linux-64", gpus=(A100,))


def test_several_gpus_are_whole_cards_of_one_model():
    wanted = replace(cell(cuda="12"), suites=(Suite("pair", gpu_count=2),))
    second, other = replace(A100, uuid="GPU-2"), replace(A100, uuid="GPU-3", model="NVIDIA T400")
    assert fit(wanted, replace(HOST, gpus=(other, A100, second)), frozenset()).gpus == (A100, second)
    for present in ((A100, other), gpus.find(smi.answer, None)):
        reason = fit(wanted, replace(HOST, gpus=present), frozenset({NO_GPU})).reason
        assert reason == "the suite pair needs 2 whole GPUs of one model; this machine has 1 that can run it"


def test_start_up_has_more_time_only_where_the_driver_must_compile(fake):
    fake.matrix("framework: tensorflow\ncuda: 12")
    fake.facts, fake.engine.versions = {"device": "gpu"}, {"tensorflow": "2.22.0"}
    for capability in (9.0, 12.0):
        fake.engine.hardware = replace(HOST, gpus=(replace(A100, capability=capability),))
        fake.run()
    assert [request.launch.startup_timeout / 60 for request in fake.requests] == [15, 105]


def test_each_suite_sees_as_many_gpus_as_it_asks_for(fake):
    first, second = replace(A100, uuid="GPU-first"), replace(A100, uuid="GPU-second")
    fake.engine.hardware, fake.facts = replace(HOST, gpus=(V100, first, second)), {"device": "gpu"}
    fake.matrix("cuda: 12", "{one: tests, two: {path: tests, gpu_count: 2}}")
    fake.fillers(1)
    assert fake.run().report.analysis.grid.cells[0].status == "passed"
    seen = [request.launch.env["CUDA_VISIBLE_DEVICES"] for request in fake.requests]
    assert seen == ["GPU-first", "GPU-first,GPU-second"]

    fake.engine.hardware = replace(HOST, gpus=(first,))
    assert fake.run().report.analysis.grid.cells[0].reason == (
        "the suite two needs 2 GPUs; this machine has 1 that can run it. To run the rest, add `--suite one`"
    )
    assert fake.run(suites=["one"]).report.analysis.grid.cells[0].status == "passed"


def test_precision_highest_reaches_triton(fake):
    fake.engine.hardware, fake.facts = replace(HOST, gpus=(A100,)), {"device": "gpu"}
    fake.matrix("cuda: 12\nprecision: highest")
    fake.test(fails_if(lambda process: process.env["TRITON_F32_DEFAULT"] != "ieee"), "test_triton")
    assert fake.run().report.analysis.grid.cells[0].status == "passed"


def test_another_vendor_is_unavailable_unless_emulation_is_asked_for(fake):
    fake.matrix("cpu: intel")
    assert fake.run().report.analysis.grid.cells[0].status == "unavailable"


def test_why_names_gpu_count_when_it_sets_two_suites_apart(fake):
    fake.engine.hardware = replace(HOST, gpus=(A100, replace(A100, uuid="GPU-2")))
    fake.facts = {"device": "gpu"}
    fake.matrix("cuda: 12", "{one: tests, two: {path: tests, gpu_count: 2}}")
    fake.test(fails_if(lambda process: "," in process.env["CUDA_VISIBLE_DEVICES"]), "test_it")
    fake.run()
    assert fake.why("test_it")["cause"] == {
        "changes": [{"name": "gpu_count", "passing": "1", "failing": "2"}]
    }


@pytest.mark.parametrize(
    ("features", "disabled"),
    [
        (["X86_V3", "X86_V4", "AVX512_ICL"], "X86_V3 X86_V4 AVX512_ICL"),
        (["SSE42", "AVX", "F16C", "FMA3", "AVX2"], "FMA3 AVX2"),
    ],
)
def test_numpy_is_capped_in_its_own_spelling(features, disabled):
    caps = caps_for("avx", {"cpu": "amd", "packages": {}, "numpy_isa": features})
    assert caps["NPY_DISABLE_CPU_FEATURES"] == disabled


def test_a_jaxlib_that_would_abort_on_the_cap_is_refused():
    with pytest.raises(NoCapError, match=r"0\.4\.34"):
        caps_for("avx", {"cpu": "amd", "packages": {"jaxlib": "0.4.30"}})


@pytest.mark.parametrize(
    ("seen", "sentence"),
    [
        ({"cublas": "13.1.0"}, "claimed cuda=12, observed cuBLAS 13.1.0"),
        ({"gpu": "NVIDIA A10"}, "claimed gpu=a100, observed NVIDIA A10"),
        (
            {"tf32": {"matmul": False, "convolution": True}},
            "claimed precision=highest, observed inputs rounded to TF32",
        ),
        (
            {"tf32_compiled": True},
            "claimed precision=highest, observed inputs rounded to TF32 in a compiled product",
        ),
        ({}, None),
    ],
)
def test_what_is_seen_on_a_gpu_is_held_against_the_claim(seen, sentence):
    claimed, fitted = cell(cuda="12", gpu="a100", precision="highest"), Fit("linux-64", gpus=(A100,))
    facts = {"python": "3.12.1", "cpu": "amd", "device": "gpu", "gpu": A100.model, "cuda": "12.8", **seen}
    env = claims.variables(claimed, fitted, {})
    assert claims.broken(claimed, fitted, facts, env) == ([sentence] if sentence else [])
