"""Compares what a cell claims with what was observed inside it."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from packaging.utils import canonicalize_name, canonicalize_version

from benchgrid.hardware import gpus, switches
from benchgrid.hardware.fit import Fit
from benchgrid.matrix.cell import Cell
from benchgrid.probe.protocol.events import Observation, ProcessFacts
from benchgrid.probe.protocol.facts import Facts
from benchgrid.probe.protocol.requests import Claim


def broken(cell: Cell, fit: Fit, facts: Facts, env: Mapping[str, str]) -> list[str]:
    """Returns a sentence for each claim that is untrue, with both sides."""
    return [
        f"claimed {axis}={cell.values[axis]}, observed {seen}"
        for axis, seen in dict.fromkeys(
            [*_software(cell, facts), *_cpu(cell, facts, env), *_gpu(cell, fit, facts)]
        )
    ]


def unlike_lock(
    cell: Cell, wheels: Mapping[str, str | None], from_conda: Mapping[str, str], observation: Observation
) -> list[str]:
    """Returns a sentence for each package that is not as the lock has it. None stands for any version."""
    observed, found = observation.facts["packages"], []
    own = {canonicalize_name(project.name) for project in cell.from_sources}
    # What conda itself has installed often gives Python another version than the package's.
    for name in sorted({*wheels, *observation.not_from_conda} - own):
        locked = wheels.get(name) or from_conda.get(name)
        if name not in observed:
            found.append(f"the lock has {name}, which is not installed")
        elif locked and _release(locked) != _release(observed[name]):
            found.append(f"the lock has {name} {locked}, observed {observed[name]}")
        elif name not in wheels and not locked and observation.not_from_conda[name]:
            found.append(f"observed {name} {observed[name]}, which the lock does not have")
    return found


def to_watch(cell: Cell, fit: Fit, env: Mapping[str, str], isa_caps: Mapping[str, str]) -> dict[str, Claim]:
    """Returns the claims that a conftest.py could undo, by axis."""
    variables: dict[str, dict[str, str]] = {}
    if cell.values["precision"] == "tf32" or (cell.values["precision"] == "highest" and fit.gpus):
        override = "NVIDIA_TF32_OVERRIDE"
        variables["precision"] = {override: env.get(override, "")} if fit.gpus else {}
    if "threads" in cell.stated:
        variables["threads"] = {name: env[name] for name in switches.THREAD_VARIABLES}
    if isa_caps:
        # The matrix may have overruled a cap, and the observation has then judged the result.
        variables["isa"] = {name: cap for name, cap in isa_caps.items() if cap in env[name]}
    return {axis: Claim(value=cell.values[axis], variables=variables[axis]) for axis in variables}


def is_python(value: str, facts: Facts) -> bool:
    """Checks whether an interpreter is what a value of `python` names, such as `3.12` or `3.14t`."""
    has_version = f"{facts['python']}.".startswith(f"{value.removesuffix('t')}.")
    return has_version and value.endswith("t") == facts.get("free_threaded", False)


def other_gpus(lent: Sequence[gpus.Gpu], facts: Facts) -> list[str]:
    """Returns a sentence if a cell computed on a GPU, but sees others than those that it was lent."""
    seen = facts.get("gpu_uuids")
    if not lent or not seen or sorted(seen) == sorted(gpu.uuid.partition("-")[2] for gpu in lent):
        return []
    return [
        f"was lent {', '.join(gpu.uuid for gpu in lent)}, but sees {', '.join(seen)}. "
        "If Docker attaches GPUs through CDI, its list is out of date: run `nvidia-ctk cdi generate` again"
    ]


def chooses_own_gpus(cell: Cell, variables: Collection[str]) -> bool:
    """Checks whether the matrix overrules the choice of GPUs, in some variables or through `pass_env`."""
    return gpus.VISIBLE_DEVICES in (*variables, *cell.pass_env)


def broken_by_tests(cell: Cell, fit: Fit, facts: ProcessFacts) -> list[str]:
    """Returns a sentence for each claim that the test process broke, as a conftest.py can make it do."""
    found = []
    if fit.gpus and facts.sees_gpu is False:
        found.append(f"claimed cuda={cell.values['cuda']}, but the tests ran with no GPU in sight")
    # A test may load further packages with a BLAS of their own, so only a missing one counts.
    blas, loaded = cell.values["blas"], facts.blas
    if blas != "bundled" and loaded and blas not in loaded.split("+"):
        found.append(f"claimed blas={blas}, but the tests loaded {loaded}")
    return found


def idle_axes(cell: Cell, fit: Fit) -> Iterator[str]:
    """Yields a note for each axis that has less effect than its name suggests."""
    values = cell.values
    if values["blas"] != "bundled":
        if values["framework"] == "tensorflow":
            yield "blas reaches NumPy and SciPy, not TensorFlow's own kernels"
        elif values["framework"] == "jax":
            yield "blas reaches NumPy, SciPy and jnp.linalg on the CPU, not jnp.dot"
        elif values["framework"] == "torch" and cell.wants_gpu:
            yield "blas reaches NumPy and SciPy, not torch's CUDA build, which has its own"
    if values["isa"] != "native" and values["framework"] in ("jax", "tensorflow"):
        yield f"isa does not cap {values['framework']}'s precompiled matrix kernels"
    if values["gpu"] != "any" and not cell.wants_gpu:
        yield "gpu has no effect without cuda"
    variables = [*cell.changes.env, *(name for suite in cell.suites for name in suite.env)]
    if fit.gpus and chooses_own_gpus(cell, variables):
        yield f"the matrix sets {gpus.VISIBLE_DEVICES}, so its GPUs may be another cell's; use `gpu_count`"
    if values["precision"] == "highest" and not fit.gpus:
        yield "precision=highest is what a CPU does anyway"


def threads_by_library(facts: Facts, framework: str) -> Iterator[tuple[str, int]]:
    """Yields each library that was seen to have a pool of threads, with the pool's size."""
    yield from ((pool["library"], pool["threads"]) for pool in facts.get("pools", []) if "threads" in pool)
    if threads := facts.get("framework", {}).get("threads"):
        yield framework, threads


def kernels_by_library(facts: Facts, framework: str) -> Iterator[tuple[str, str]]:
    """Yields each library that was seen to choose kernels, with its name for their instruction set."""
    yield from (("numpy", feature) for feature in facts.get("numpy_isa", [])[-1:])
    yield from (
        (pool["library"], kernel) for pool in facts.get("pools", []) if (kernel := pool.get("kernel"))
    )
    if isa := facts.get("framework", {}).get("isa"):
        yield framework, isa


def _release(version: str) -> str:
    """Returns a version without a label such as `+cpu`, which a wheel's name may have and its metadata lack."""
    return canonicalize_version(version.partition("+")[0])


def _software(cell: Cell, facts: Facts) -> Iterator[tuple[str, str]]:
    python, blas = cell.values["python"], cell.values["blas"]
    if "python" in cell.stated and not is_python(python, facts):
        yield "python", facts["python"] + ("t" if facts.get("free_threaded") else "")
    # `bundled` promises nothing once the matrix takes packages from conda-forge, or has no NumPy.
    claimed = blas != "bundled" or ("blas" in cell.stated and not cell.changes.conda and facts.get("blas"))
    if claimed and facts.get("blas") != blas:
        yield "blas", facts.get("blas") or "no BLAS"


def _cpu(cell: Cell, facts: Facts, env: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    if cell.values["cpu"] not in ("any", facts["cpu"]):
        yield "cpu", f"{facts['cpu']} ({facts['cpu_model']})"
    framework, devices = cell.values["framework"], facts.get("framework", {}).get("devices", 1)
    for library, threads in threads_by_library(facts, framework):
        if threads != (max(cell.threads, devices) if library == framework else cell.threads):
            yield "threads", f"{threads} in {library}"
    for name in switches.THREAD_VARIABLES:
        if env[name] != str(cell.threads):
            yield "threads", f"{name}={env[name]} from `env` (set `threads` instead)"
    if (isa := cell.values["isa"]) != "native":
        for library, kernel in kernels_by_library(facts, framework):
            if switches.features_above([kernel], isa):
                yield "isa", f"{kernel} in {library}"


def _gpu(cell: Cell, fit: Fit, facts: Facts) -> Iterator[tuple[str, str]]:
    on_gpu = facts["device"] == "gpu"
    if on_gpu != bool(fit.gpus):
        yield "cuda", f"a computation on the {facts['device'].upper()}"
    if not (on_gpu and fit.gpus):
        return
    cuda, model, precision = (cell.values[axis] for axis in ("cuda", "gpu", "precision"))
    if "cuda" in facts and not f"{facts['cuda']}.".startswith(f"{cuda}."):
        yield "cuda", f"CUDA {facts['cuda']}"
    if "cublas" in facts and facts["cublas"].partition(".")[0] != cuda.partition(".")[0]:
        yield "cuda", f"cuBLAS {facts['cublas']}"
    if model != "any" and facts.get("gpu") and not gpus.is_model(facts["gpu"], model):
        yield "gpu", facts["gpu"]
    # cuDNN may pick a full-precision convolution although TF32 is allowed, so only the product must round.
    rounded = facts.get("tf32", {})
    if precision == "highest" and any(rounded.values()):
        yield "precision", "inputs rounded to TF32"
    if precision == "highest" and facts.get("tf32_compiled"):
        yield "precision", "inputs rounded to TF32 in a compiled product"
    if precision == "tf32" and rounded and not rounded["matmul"]:
        yield "precision", "a product in full precision"
