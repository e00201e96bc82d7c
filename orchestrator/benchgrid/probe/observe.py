"""Finds out what is really in a cell. Run as a script, it writes an observation after each step."""

from __future__ import annotations

import hashlib
import importlib.util
import json
import platform
import re
import sys
import sysconfig
from typing import Any, Iterator

from . import cpuid, libraries, machine
from .frameworks import FRAMEWORKS
from .gpu import driver, use
from .instruments import load
from .instruments.base import reason_for
from .protocol.events import Observation, ProcessFacts
from .protocol.facts import Facts
from .protocol.requests import GPU_USE

_NOT_FROM_AN_INDEX = ("", "conda", "debian", "dpkg", "rpm")
"""The installers of a system or of conda. A version with a label such as `+cpu` is not from PyPI either."""


def process_facts(framework_name: str, project_modules: list[str]) -> ProcessFacts:
    """Returns what the test process itself ended up with, which a conftest.py can change."""
    imported_from = {}
    for name in project_modules:
        file = getattr(sys.modules.get(name), "__file__", None)
        if file:
            imported_from[name] = file
    framework = FRAMEWORKS.get(framework_name)
    return ProcessFacts(
        blas=libraries.blas(libraries.loaded()),
        sees_gpu=framework.sees_gpu() if framework else None,
        imported_from=imported_from,
    )


def steps(framework_name: str, instruments: list[str] | None) -> Iterator[Observation]:
    """Observes the cell step by step, so that a crash loses only the later facts.

    `instruments` names the optional ones to prove beside the usual ones. With None, none is proved.
    """
    vendor, model = cpuid.identify()
    yield Observation({"python": platform.python_version(), "cpu": vendor, "cpu_model": model})
    if sysconfig.get_config_var("Py_GIL_DISABLED"):
        yield Observation({"free_threaded": True})
    yield Observation({"machine": machine.observe()})
    yield _packages()
    if importlib.util.find_spec("numpy"):
        yield Observation(_numpy())
    if framework_name in FRAMEWORKS:
        importlib.import_module(framework_name)
    # The proofs come first, as a framework would reuse code that it compiled without an instrument.
    if instruments is not None:
        yield from _proofs(framework_name, instruments)
    is_on_gpu = False
    for facts in _device(framework_name):
        is_on_gpu = is_on_gpu or facts.get("device") == "gpu"
        yield Observation(facts)
    if is_on_gpu and (reason := _why_use_is_not_seen(framework_name)):
        yield Observation({}, {GPU_USE: reason})
    if framework_name in FRAMEWORKS and "full_precision" in (instruments or ()):
        yield _compiled_product(framework_name)


def _proofs(framework_name: str, requested: list[str]) -> Iterator[Observation]:
    """Has each instrument prove that it works. The last observation names those that do not."""
    unavailable: dict[str, str] = {}

    def on_error(name: str, error: Exception) -> None:
        unavailable[name] = reason_for(error)

    for name, instrument in load(requested, on_error).items():
        try:
            yield Observation(instrument.prove(framework_name) or {})
        except Exception as error:
            on_error(name, error)
    yield Observation({}, unavailable)


def _device(framework_name: str) -> Iterator[Facts]:
    """Yields the device on which the cell computes, and the libraries that it then has loaded."""
    framework = FRAMEWORKS.get(framework_name)
    if not framework:
        if libraries.has_cuda_device():
            yield {"device": "gpu", **libraries.cuda(), **libraries.gpu_uuids()}
        else:
            yield {"device": "cpu"}
        return
    facts = framework.observe()
    yield {**facts, "pools": libraries.pools(), **libraries.cuda()}
    if facts["device"] == "gpu":
        yield libraries.gpu_uuids()
        yield {"tf32": framework.observe_tf32()}


def _why_use_is_not_seen(framework_name: str) -> str | None:
    """Checks that the probe has seen this process compute on the GPU. If not, it must not judge the tests."""
    if missing := driver.missing_calls():
        return f"the driver has no {missing[0]}"
    if framework_name in FRAMEWORKS and not use.has_used_gpu():
        return f"a computation of {framework_name} on the GPU was not seen"
    return None


def _compiled_product(framework_name: str) -> Observation:
    """Checks whether a compiled product rounds to TF32. A cell that cannot compile can still run other tests."""
    try:
        is_rounded = FRAMEWORKS[framework_name].observe_compiled_tf32()
    except Exception as error:
        return Observation({}, {"compiled_product": reason_for(error)[:300]})
    if is_rounded is None:
        return Observation({})
    return Observation({"tf32_compiled": is_rounded})


def _packages() -> Observation:
    """Finds the installed packages, and where they came from."""
    from importlib.metadata import distributions

    versions: dict[str, str] = {}
    unpublished, editable = [], []
    fingerprints = {}
    not_from_conda = {}
    for distribution in distributions():
        name = re.sub(r"[-_.]+", "-", distribution.metadata["Name"] or "").lower()
        if not name or name in versions:
            continue  # The first on the path is the one that is imported.
        versions[name] = distribution.version
        installer = (distribution.read_text("INSTALLER") or "").strip()
        address = distribution.read_text("direct_url.json")
        if address and installer != "conda":
            unpublished.append(name)
        elif installer.lower() not in _NOT_FROM_AN_INDEX and "+" not in distribution.version:
            fingerprints[name] = fingerprint_of(distribution)
        if re.search(r'"editable":\s*true', address or ""):
            editable.append(name)
        is_inside = str(distribution.locate_file("")).startswith(f"{sys.prefix}/")
        if installer in ("pip", "uv") or not is_inside:
            not_from_conda[name] = is_inside
    facts: Facts = {"packages": dict(sorted(versions.items())), "unpublished": sorted(unpublished)}
    facts.update({"editable": sorted(editable), "fingerprints": fingerprints})
    return Observation(facts, not_from_conda=not_from_conda)


def fingerprint_of(distribution: Any) -> str:
    """Returns a hash by which to tell a package from another of the same name and version."""
    return hashlib.sha256((distribution.read_text("METADATA") or "").encode()).hexdigest()[:16]


def _numpy() -> Facts:
    """Finds the BLAS that NumPy and SciPy load, and the instruction sets that NumPy uses."""
    import numpy as np

    # MKL loads its kernels on first use.
    square = np.ones((64, 64)) @ np.ones((64, 64))
    if importlib.util.find_spec("scipy"):
        from scipy.linalg import blas

        blas.dgemm(1, square, square)
    core = sys.modules.get("numpy._core._multiarray_umath") or sys.modules.get("numpy.core._multiarray_umath")
    features = getattr(core, "__cpu_features__", {})
    return {
        "blas": libraries.blas(libraries.loaded()),
        "numpy_isa": [name for name in getattr(core, "__cpu_dispatch__", []) if features.get(name)],
        "pools": libraries.pools(),
    }


if __name__ == "__main__":
    with open(sys.argv[1], "w", buffering=1, encoding="utf-8") as report:
        for observation in steps(**json.loads(sys.argv[2])):
            report.write(json.dumps(observation.to_json()) + "\n")
