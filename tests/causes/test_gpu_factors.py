"""`why` names each usual cause on a GPU where it is planted, and no other."""

import json
import random

import pytest
from support.fakes import fails_if

from benchgrid.errors import UsageError
from benchgrid.factors.kinds import gpu

MATRIX = "axes: {cuda: [none, 12]}"
PREALLOCATING = "axes: {cuda: {none: {}, 12: {env: {XLA_PYTHON_CLIENT_PREALLOCATE: true}}}}"


def on_gpu(process):
    return bool(process.env["CUDA_VISIBLE_DEVICES"])


def switches(process):
    return process.settings.get("gpu_switches", {})


IS_THERE = {
    "precision": lambda process: process.env.get("NVIDIA_TF32_OVERRIDE") != "0",
    "CUDA_LAUNCH_BLOCKING": lambda process: process.env.get("CUDA_LAUNCH_BLOCKING") != "1",
    # XLA's older flag for determinism turns the autotuner off too.
    "autotuner": lambda process: not switches(process),
    "determinism": lambda process: "determinism" not in switches(process),
    "XLA_PYTHON_CLIENT_PREALLOCATE": lambda process: (
        process.env.get("XLA_PYTHON_CLIENT_PREALLOCATE") == "true"
    ),
}
WORDS = dict(
    zip(
        IS_THERE,
        ["TF32", "launches block", "autotuner picks", "from run to run", "preallocation"],
        strict=True,
    )
)


def check_names_only(answer, name):
    named = {factor["name"] for factor in answer["factors"]}
    assert named & IS_THERE.keys() == {name} - {None}, answer["summary"]
    assert [other for other, word in WORDS.items() if word in answer["summary"]] == [name] * bool(name)


@pytest.mark.parametrize("name", IS_THERE)
@pytest.mark.parametrize("rate", [1, 0.5])
@pytest.mark.parametrize("has_cpu_cell", [True, False])
def test_a_planted_factor_is_named(fake, name, rate, has_cpu_cell):
    fake.add_cards()
    fake.matrix(PREALLOCATING if has_cpu_cell else "cuda: 12\nenv: {XLA_PYTHON_CLIENT_PREALLOCATE: true}")
    fake.test(fails_if(lambda p: on_gpu(p) and IS_THERE[name](p) and p.random.random() < rate), "test_it")
    fake.run(repeat=1 if rate == 1 else 20)
    answer = fake.why("test_it")
    check_names_only(answer, name)
    assert [factor["name"] for factor in answer["factors"]] == [name]


def test_a_variable_that_the_passing_cell_has_from_an_axis_is_not_called_unset(fake):
    fake.add_cards()
    fake.matrix("cuda: 12\naxes: {memory: {shared: {}, whole: {env: {XLA_PYTHON_CLIENT_PREALLOCATE: true}}}}")
    fake.test(fails_if(IS_THERE["XLA_PYTHON_CLIENT_PREALLOCATE"]), "test_it")
    fake.run()
    answer = fake.why("test_it")
    check_names_only(answer, "XLA_PYTHON_CLIENT_PREALLOCATE")
    assert "With XLA_PYTHON_CLIENT_PREALLOCATE=false it passes" in answer["summary"]


OTHERS = {
    "the card": (on_gpu, "axis"),
    "everywhere": (lambda process: True, "always"),
    "a flake on the card": (lambda process: on_gpu(process) and process.random.random() < 0.4, None),
    "a flake": (lambda process: process.random.random() < 0.4, "flaky"),
    "the hash seed": (lambda process: on_gpu(process) and process.hash_seed % 2, None),
    "an order": (lambda process: on_gpu(process) and process.state["left"], "order"),
    "a variable": (lambda process: on_gpu(process) and process.env.get("TZ") != "JST-9", None),
}


@pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in range(1, 20))])
@pytest.mark.parametrize("cause", OTHERS)
def test_no_such_factor_is_named_for_another_cause(fake, cause, seed):
    condition, verdict = OTHERS[cause]
    fake.add_cards()
    fake.matrix(PREALLOCATING)
    fake.random = random.Random(seed)
    fake.test(lambda process: process.state.update(["left"]), "test_before")
    fake.test(fails_if(condition, AssertionError("Not equal to tolerance rtol=1e-05")), "test_it")
    fake.run(repeat=20, fresh=True)
    answer = fake.why("test_it")
    check_names_only(answer, None)
    assert answer["verdict"] == (verdict or answer["verdict"])
    assert not {each["name"] for each in answer["conditions"]} & IS_THERE.keys()


@pytest.mark.parametrize(("error", "is_named"), [("CUDA out of memory", True), ("a wrong label", False)])
def test_gpu_memory_that_builds_up_is_named_only_if_the_test_lacks_it(fake, error, is_named):
    def last(process):
        held = 100 * process.state["batches"]
        if "state" in process.instruments:
            process.execution.attach(
                "state", {"changed": {}, "literals": {}, "usage": {"GPU memory": [0, held]}}
            )
        if held > 500:
            raise RuntimeError(error)

    fake.add_cards()
    fake.matrix("cuda: 12")
    for number in range(9):
        fake.test(lambda process: process.state.update(["batches"]), f"test_batch[{number}]")
    fake.test(last, "test_large")
    fake.run()
    answer = fake.why("test_large")
    assert (answer["verdict"], len(answer["cause"]["tests"])) == ("order", 6)
    assert ("GPU memory from 0 MiB to 600 MiB" in answer["summary"]) is is_named


def test_the_switches_can_be_given_to_a_run(fake):
    fake.test(fails_if(lambda process: switches(process) != gpu.SWITCHES), "test_it")
    assert not fake.run(with_words=["determinism=on", "autotuner=off"]).exit_code
    with pytest.raises(UsageError, match="takes only `on`"):
        fake.run(with_words=["determinism=yes"])


def test_a_twin_in_the_same_cell_is_the_passing_side(fake):
    fake.add_cards()
    fake.matrix("cuda: 12")
    fake.test(lambda process: None, "test_x[cpu-float32]")
    fake.test(fails_if(on_gpu), "test_x[cuda:0-float32]")
    (finding,) = fake.run().report.analysis.findings
    assert "Its twin test_x[cpu-float32] passes in default." in finding.remarks
    answer = fake.why("test_x")
    assert answer["factors"] == [{"kind": "gpu", "name": "device", "passing": "cpu", "failing": None}]


def test_without_a_gpu_such_a_parameter_is_like_any_other(fake):
    fake.test(lambda process: None, "test_parse[cpu]")
    fake.test(fails_if(lambda process: True), "test_parse[gpu]")
    finished = fake.run()
    assert "twin" not in json.dumps(finished.report.analysis.findings[0].remarks)
    assert fake.why("test_parse")["verdict"] == "always"
