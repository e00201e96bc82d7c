"""Runs each suite of `suites/cards`, and checks that benchgrid gives the answer that the makers' documents lead to."""

import json
import re
import shutil
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

from gpu.checks import NOT_RUN, SKIPPED, NotOkError, require

SUITES = Path(__file__).parents[1] / "suites" / "cards"
LEAST_SPEED_UP = 3


def run_within(words, deadline, **options):
    """Runs benchgrid, and returns what it has printed. When time is up, it is interrupted and writes its report."""
    command = [sys.executable, "-m", "benchgrid", *map(str, words)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            return process.communicate(timeout=max(0, deadline - time.monotonic()))[0]
        except subprocess.TimeoutExpired:
            process.send_signal(signal.SIGINT)
            return process.communicate()[0]


class Suite:
    """A copy of one suite, for the CUDA major that is to be checked."""

    def __init__(self, source, folder, major, options, seconds):
        self.matrix, self.options, self.seconds = folder / "matrix.yaml", options, seconds
        self._failing = []
        shutil.copytree(source, folder)
        self.matrix.write_text(re.sub(r"\b1[23]\b", major, self.matrix.read_text()))

    def benchgrid(self, command, *words):
        started = time.monotonic()
        if self.seconds > 0:
            output = run_within([command, "-f", self.matrix, *self.options, *words], started + self.seconds)
            self.seconds -= time.monotonic() - started
        if self.seconds <= 0:
            raise NotOkError(NOT_RUN, "the time ran out")
        return output

    def run(self):
        """Returns the last cell, which is one with CUDA, and its result for each test."""
        print(self.benchgrid("run"), file=sys.stderr)
        reports = sorted(self.matrix.parent.glob("results/*/report.json"))
        require(reports, "the run has left no report")
        report = json.loads(reports[-1].read_text())
        cell = report["cells"][-1]
        if cell["status"] == "unavailable":
            raise NotOkError(SKIPPED, cell["reason"])
        tests = [test for test in report["tests"] if cell["name"] in test["results"]]
        return cell, {test["id"].partition("::")[2]: test["results"][cell["name"]] for test in tests}

    def ask(self, command):
        """Runs the suite unless that has been done, and returns the answer of `why` or `trace` on its failure."""
        if not self._failing:
            cell, results = self.run()
            self._failing = [name for name, result in results.items() if result["outcome"] != "passed"]
            require(
                len(self._failing) == 1, cell["reason"] or f"{len(self._failing)} tests failed, and not one"
            )
        output = self.benchgrid(command, self._failing[0], "--json")
        require(output, f"{command} gave no answer")
        return json.loads(output)


def only_the_first_crashes(suite):
    cell, results = suite.run()
    require(results, cell["reason"])
    first, *others = results.values()
    passed = sum(result["outcome"] == "passed" for result in others)
    seen = f"{first['outcome']}: {first['message']} Then {passed} of {len(others)} passed."
    require(first["outcome"] == "crashed" and passed == len(others), seen)
    require(cell["observed"]["used_gpu"], f"{seen} But the use of the card was not seen.")
    return seen


def is_an_error(suite):
    cell, _ = suite.run()
    seen = f"{cell['status']}, with used_gpu={cell['observed'].get('used_gpu')}"
    require(cell["status"] == "error" and "no test used the GPU" in cell["reason"], seen)
    return seen


def is_explained(suite, *, words=None, operation=None):
    """Checks for some words in the answer of `why`, and for an operation in that of `trace`."""
    seen = []
    if words:
        seen.append(suite.ask("why")["summary"])
        require(words in seen[0], seen[0])
    if operation:
        answer = suite.ask("trace")
        seen.append(answer["summary"])
        require(
            any(re.search(operation, cause["operation"]) for cause in answer["causes"][:1]), " ".join(seen)
        )
    return " ".join(seen)


def is_faster_in_shards(suite):
    """The run in one shard comes first, and so gives the other its durations and its memory."""
    text, seconds = suite.matrix.read_text(), []
    for shards in ("1", "auto"):
        suite.matrix.write_text(text.replace("shards: auto", f"shards: {shards}"))
        started = time.monotonic()
        cell, results = suite.run()
        seconds.append(time.monotonic() - started)
        require(
            cell["status"] == "passed",
            f"with shards: {shards}, the cell is {cell['status']}. {cell['reason']}",
        )
    count = len(list(max(suite.matrix.parent.glob("results/*/")).glob("cells/*/shard-*"))) or 1
    peak = max(result.get("gpu_peak") or 0 for result in results.values())
    seen = (
        f"{seconds[0]:.0f} s whole, {seconds[1]:.0f} s in {count} shards: {seconds[0] / seconds[1]:.1f} times as fast. "
        f"A shard took {cell['observed'].get('gpu_memory', 0) >> 20} MiB, and a test up to {peak >> 20} MiB"
    )
    require(seconds[0] >= LEAST_SPEED_UP * seconds[1], seen)
    return seen


def counts_its_tests(suite):
    _, results = suite.run()
    used = [result for result in results.values() if result.get("used_gpu")]
    peak = max((result["gpu_peak"] or 0 for result in used), default=0)
    seen = f"{len(used)} of {len(results)} tests used it, with up to {peak >> 20} MiB"
    require(len(used) >= len(results) - 1 and peak, seen)
    return seen


CHECKS = [
    ("sticky-assert", "torch", "A fault that is noticed stays with its test", only_the_first_crashes),
    ("late-error", "torch", "So does one that is not", only_the_first_crashes),
    ("never-on-gpu", "torch", "A suite that leaves the card idle is an error", is_an_error),
    ("compiling", "jax", f"`shards: auto` is {LEAST_SPEED_UP} times as fast", is_faster_in_shards),
    ("memory-leak", "torch", "Each test's use of the card is recorded", counts_its_tests),
    (
        "conv-tf32",
        "torch",
        "TF32 is named, and its convolution",
        partial(is_explained, words="TF32", operation="conv"),
    ),
    (
        "device-in-id",
        "torch",
        "So it is with a device in the id",
        partial(is_explained, words="TF32", operation="conv"),
    ),
    (
        "atomics",
        "torch",
        "A nondeterministic kernel is named",
        partial(is_explained, words="nondeterministic", operation="index_add"),
    ),
    (
        "device-generator",
        "torch",
        "The device's generator is traced",
        partial(is_explained, operation="rand"),
    ),
    ("missing-wait", "torch", "A missing wait is named", partial(is_explained, words="launches block")),
    (
        "memory-leak",
        "torch",
        "GPU memory that builds up is named",
        partial(is_explained, words="GPU memory from"),
    ),
    ("two-frameworks", "jax", "Preallocation is named", partial(is_explained, words="That is preallocation")),
]
"""Each has its suite, its framework, its claim and its function. The quickest come first."""
