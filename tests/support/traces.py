"""Projects with planted faults, and the answers that the comments in their tests call for."""

import ast
import json
import re
import shutil

from support.project import NUMPY_FOR_TENSORFLOW, SUITES

AXES = "axes: {kernels: {exact: {env: {FAULTY: 'no'}}, faulty: {env: {FAULTY: 'yes'}}}}"
PACKAGES = {
    "arrays": "pip: numpy",
    "loops": "pip: numpy",
    "numpy": "pip: numpy",
    "torch": "framework: torch",
    "jax": "framework: jax\npip: dm-haiku",
    "jax_loops": "framework: jax\npip: dm-haiku",
    "tensorflow": f"framework: tensorflow\npip: {NUMPY_FOR_TENSORFLOW}",
}


def with_faults(project, library):
    """Gives a project two cells, in one of which the functions that its tests list in FAULTS are inexact."""
    shutil.rmtree(project.folder / "images", ignore_errors=True)
    project.env["BENCHGRID_ENGINE"] = "local"
    project.copy_suite("traces/planted")
    project.matrix(f"{PACKAGES[library]}\n{AXES}")
    return project


def with_kinds(project, library):
    with_faults(project, library).write(f"tests/test_{library}.py", kinds_of(library))
    project.run(exit=1)
    return project


def kinds_of(library):
    return (SUITES / f"traces/kinds/test_{library}.py").read_text()


def trace(project, *words, exit=0):
    return json.loads(project.benchgrid("trace", *words, "--json", exit=exit, timeout=3000).stdout)


def marked(library, test):
    """Returns the sites that are marked in a test and in the definitions just above it, by their marks."""
    text, start = kinds_of(library), 0
    for node in ast.parse(text).body:
        if getattr(node, "name", "") == test:
            break
        start = node.end_lineno if getattr(node, "name", "").startswith("test_") else start
    sites = {"cause": [], "harmless": [], "amplifier": [], "paths part": []}
    for number, line in enumerate(text.splitlines()[start : node.end_lineno], start + 1):
        for mark in "".join(re.findall(r"  # (.*)", line)).split(", "):
            sites.get(mark, []).append(f"tests/test_{library}.py:{number}")
    return sites


def named(answer):
    """Returns the sites of an answer, as `marked` does."""
    return {
        "cause": [each["site"] for each in answer["causes"]],
        "harmless": [each["site"] for each in answer["harmless"]],
        "amplifier": [each["site"] for each in [answer["amplifier"]] if each],
        "paths part": [each for each in [answer["paths_part"]] if each],
    }


def with_causes(library):
    tests = re.findall(r"(?m)^def (test_\w+)", kinds_of(library))
    return [test for test in tests if marked(library, test)["cause"]]
