"""`trace` against a recording, in real environments. `-rP` shows the figures."""

import shlex
import shutil
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.planted import LIBRARIES, generate
from support.project import REPOSITORY, Project
from support.traces import PACKAGES, named, trace
from uv import find_uv_bin

pytestmark = pytest.mark.slow
PROGRAMS, IN_ONE_FILE = 50, 7


def with_faults_elsewhere(project, library):
    """Gives a project one cell, whose functions are inexact only for a user who has set FAULTY."""
    shutil.rmtree(project.folder / "images", ignore_errors=True)
    project.env |= {"BENCHGRID_ENGINE": "local", "FAULTY": "no"}
    project.copy_suite("traces/planted")
    project.matrix(f"{PACKAGES[library]}\npass_env: FAULTY")
    return project


def record(project, file, *words):
    project.benchgrid("run", "--record", "--out", file, *words, env={"FAULTY": "yes"}, exit=1)
    shutil.rmtree(project.folder / "results")


def score(project, library, seeds):
    programs = {f"tests/test_{seed:02}.py": generate(seed, library) for seed in seeds}
    for file, program in programs.items():
        project.write(file, program.text)
    scores = []
    for number, (file, program) in enumerate(programs.items()):
        packed = f"failure-{number // IN_ONE_FILE}.zip"
        if not number % IN_ONE_FILE:
            record(project, packed, "--", *list(programs)[number : number + IN_ONE_FILE])
        answer = trace(project, f"{file}::test_it", "--run", packed, exit=None)
        causes, leads = named(answer)["cause"], [each["site"] for each in answer["leads"]]
        own, caller = (f"{file}:{line}" for line in (program.line, program.calling_line))
        if own in named(answer)["harmless"] or set(leads) - {own} or set(causes) - {own, caller}:
            scores.append("wrong")
        elif causes == [own]:
            scores.append("found")
        elif causes:
            scores.append("its jitted function" + (", with its line as the lead" if leads else ""))
        else:
            scores.append("no answer")
        print(
            library,
            file,
            scores[-1],
            f"{len(answer['harmless'])} harmless, {answer['runs']} runs",
            flush=True,
        )
        if scores[-1] != "found":
            print("   ", own, causes, answer["summary"], answer["untested"], flush=True)
    return scores


def test_at_least_45_of_50_are_found_and_none_is_named_wrongly(tmp_path, machine_env):
    def share(number, library):
        project = with_faults_elsewhere(Project(tmp_path / library, machine_env), library)
        return score(project, library, range(number, PROGRAMS, len(LIBRARIES)))

    with ThreadPoolExecutor(2) as pool:
        scores = Counter(
            each for result in pool.map(share, range(len(LIBRARIES)), LIBRARIES) for each in result
        )
    print(dict(scores))
    assert scores["wrong"] == 0
    assert scores["found"] + scores["its jitted function, with its line as the lead"] >= 45


@pytest.mark.parametrize("framework", ["jax", "torch", "tensorflow"])
def test_keras_under_tf32_is_traced_from_the_file_alone(tmp_path, machine_env, framework):
    project = Project(tmp_path / "case", {**machine_env, "BENCHGRID_ENGINE": "local"})
    shutil.copytree(REPOSITORY / "bench/cases/keras-tf32", project.folder, dirs_exist_ok=True)
    record(project, "failure.zip", f"{framework}-cpu-tf32", "--suite", "attention")
    answer = trace(project, "test_attention", "--run", "failure.zip")
    print(answer["summary"], [each["library_site"] for each in answer["causes"]])
    assert answer["against"] == f"{framework}-cpu-highest"
    assert set(named(answer)["cause"]) == {"test_attention.py:16"}
    assert all("keras/src/layers/" in each["library_site"] for each in answer["causes"])
    assert "That confirms the cause" in project.benchgrid(*shlex.split(answer["command"])[1:], exit=1).text


def test_why_rebuilds_their_tf32_with_a_stand_in_and_says_so(tmp_path, machine_env):
    project = Project(tmp_path / "case", {**machine_env, "BENCHGRID_ENGINE": "local"})
    shutil.copytree(REPOSITORY / "bench/cases/keras-tf32", project.folder, dirs_exist_ok=True)
    record(project, "failure.zip", "jax-cpu-tf32")
    done = project.benchgrid("why", "test_attention", "--run", "failure.zip", exit=0)
    assert "It fails because of precision=tf32. With precision=highest it passes." in done.text
    assert "That rests on a stand-in" in done.text


def test_one_of_scipys_own_tests_under_netlib_is_traced_from_the_file_alone(project, tmp_path):
    """conda-forge's build has no tests, so they are taken from the wheel."""
    wheel = ["pip", "install", "--quiet", "--no-deps", "--python", sys.executable, "--python-version", "3.12"]
    subprocess.run([find_uv_bin(), *wheel, "--target", tmp_path / "wheel", "scipy==1.13.1"], check=True)
    project.env["BENCHGRID_ENGINE"] = "local"
    project.matrix("axes: {blas: [openblas, netlib]}\npip: [scipy==1.13.1, numpy<2.1, hypothesis]")
    for name in ("conftest.py", "linalg/tests/test_decomp.py"):
        shutil.copy(tmp_path / "wheel/scipy" / name, project.folder / "tests")
    record(project, "failure.zip", "netlib", "--", "-k", "TestEig")
    answer = trace(project, "TestEig::test_singular", "--run", "failure.zip")
    assert answer["against"] == "openblas"
    assert [(each["operation"], each["site"]) for each in answer["causes"]] == [
        ("scipy.linalg.eig", "tests/test_decomp.py:215")
    ]


# As on a GPU, three functions are made of other operations, and random numbers come from another generator.
OTHER_DEVICE = """
import functools, torch
import torch.nn.functional as F

class Product(torch.autograd.Function):
    @staticmethod
    def forward(context, x, weight):
        context.save_for_backward(x, weight)
        return (x[:, None] * weight).sum(-1) * (1 + ERRORS.get("forward", 2e-7))

    @staticmethod
    def backward(context, grad):
        x, weight = context.saved_tensors
        of_weight = (grad[..., None] * x[:, None]).sum(0) * (1 + ERRORS.get("backward", 0))
        return (grad[..., None] * weight).sum(1), of_weight

def step(self):
    for group in self.param_groups:
        rate = -group["lr"] * (1 + ERRORS.get("step", 0))
        weights = group["params"]
        torch._foreach_add_([each.data for each in weights], [each.grad for each in weights], alpha=rate)

F.linear = functools.wraps(F.linear)(lambda x, weight, bias=None: Product.apply(x, weight))
torch.optim.SGD.step = functools.wraps(torch.optim.SGD.step)(step)
torch.randn = functools.wraps(torch.randn)(lambda *size, real=torch.randn: real(2, *size)[1].clone())
"""
TRAINING = """
import os, numpy as np, torch
if os.environ["FAULTY"] == "yes":
    exec(compile({device!r}, "<device>", "exec"), {{"ERRORS": {errors}}})

def test_it():
    x, weight = torch.randn(5, 4), torch.nn.Parameter(torch.randn(3, 4))
    optimiser = torch.optim.SGD([weight], lr=0.5)
    a, w = x.numpy().astype(float), weight.detach().numpy().astype(float)
    y = torch.nn.functional.linear(x, weight)  # forward
    (y * y).sum().backward()  # backward
    optimiser.step()  # step
    np.testing.assert_allclose(weight.detach(), w - w @ a.T @ a, atol=1e-4)
"""


@pytest.mark.parametrize("fault", ["forward", "backward", "step"])
def test_another_devices_operations_are_aligned_at_the_calls_in_the_project(project, fault):
    text = TRAINING.format(device=OTHER_DEVICE, errors={fault: 1e-3})
    lines = with_faults_elsewhere(project, "torch").write("tests/test_it.py", text).read_text().splitlines()
    (project.folder / "conftest.py").unlink()
    record(project, "failure.zip")
    answer = trace(project, "test_it", "--run", "failure.zip")
    (site,) = named(answer)["cause"]
    assert lines[int(site.rpartition(":")[2]) - 1].endswith(f"# {fault}")
    assert not answer["paths_part"]
    confirming = shlex.split(answer["command"])[1:]
    assert "That confirms the cause" in project.benchgrid(*confirming, env={"FAULTY": "yes"}, exit=1).text
