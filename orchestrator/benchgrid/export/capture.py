"""Turns an environment, or a list of its packages, into a matrix that holds nothing personal."""

import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from benchgrid.engines.choose import inspect_python
from benchgrid.errors import UsageError
from benchgrid.images.lock import cuda_majors
from benchgrid.matrix import builtin
from benchgrid.matrix.requirements import check_pip
from benchgrid.probe.protocol.facts import Facts

# Only variables that sway numerics are taken, since any other may be a secret.
_NUMERIC = re.compile(
    r"(XLA|JAX|MKL|OPENBLAS|ONEDNN|NPY|CUBLAS|CUDNN|KERAS)_[A-Z0-9_]+|NVIDIA_TF32_OVERRIDE|PYTHONHASHSEED"
    # Terraform's variables start with TF_ too.
    r"|TF_(CUDNN|DETERMINISTIC|DISABLE|ENABLE|FORCE|GPU|USE|XLA)_[A-Z0-9_]+"
)
_ROW = re.compile(r"([A-Za-z0-9][\w.-]*)( *===? *| +)(\d[\w.+!]*)(\s.*)?")
_NOT_SETTINGS = re.compile(r"THREADS|TOKEN|KEY|SECRET|PASS|AUTH|CRED|HOST|ADDR|USER|CONFIG|CORETYPE|PLATFORM")
_PLAIN_VALUE = re.compile(r"[\w =:,.+-]{0,200}")
_INSTALLERS = {"benchgrid", "conda", "mamba", "pip", "uv", "pkg-resources", "wheel"}
_FRAMEWORKS = {"jax": "jax", "torch": "torch", "tensorflow": "tensorflow", "tensorflow-cpu": "tensorflow"}


@dataclass
class Captured:
    """What is known of an environment."""

    values: dict[str, str] = field(default_factory=dict)
    packages: dict[str, str] = field(default_factory=dict)
    addresses: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    left_out: list[str] = field(default_factory=list)


def capture(listing: str | None, python: str | None) -> str:
    """Returns the matrix for a pasted list of packages, or without one, for an interpreter."""
    if listing is not None:
        return as_matrix(from_listing(listing))
    return as_matrix(from_interpreter(inspect_python(python), os.environ))


def from_interpreter(facts: Facts, variables: Mapping[str, str]) -> Captured:
    values = {
        "python": ".".join(facts["python"].split(".")[:2]),
        "cpu": facts["cpu"],
        "blas": facts.get("blas"),
    }
    captured = Captured({axis: v for axis, v in values.items() if v and builtin.AXES[axis].allows(v)})
    captured.packages = {name: v for name, v in facts["packages"].items() if name not in facts["unpublished"]}
    captured.left_out = list(facts["unpublished"])
    captured.env = {
        name: value
        for name, value in variables.items()
        if _NUMERIC.fullmatch(name) and not _NOT_SETTINGS.search(name) and _PLAIN_VALUE.fullmatch(value)
    }
    if builtin.AXES["threads"].allows(threads := variables.get("OMP_NUM_THREADS", "")):
        captured.values["threads"] = threads
    return captured


def from_listing(text: str) -> Captured:
    """Reads `pip freeze`, `pip list` or `conda list`, amid whatever else was pasted with it."""
    captured = Captured()
    is_conda = "packages in environment" in text
    lines = [line.strip(" >\t") for line in text.splitlines()]
    columns = {row.start(3) for row in map(_ROW.fullmatch, lines) if row and "  " in row[2]}
    in_table = False
    for line in lines:
        in_table = bool(re.match(r"Package +Version", line)) or (in_table and line not in ("", "```"))
        if python := re.match(r"(?i)python[ :=]+(?:version[ :]+)?(3\.\d+)", line):
            captured.values["python"] = python[1]
        elif direct := re.match(r"(?:-e +\S*#egg=([\w.-]+)|([\w.-]+) @ (\S+))", line):
            _add_direct(captured, direct[1] or direct[2], direct[3])
        elif line.startswith("-e "):
            captured.left_out.append("an editable package")  # Its path is not for sharing.
        # "Ubuntu 22.04" is no package, so a row with no `==` must be part of a table.
        elif (row := _ROW.fullmatch(line)) and (
            "=" in row[2] or is_conda or in_table or row.start(3) in columns
        ):
            _add_listed(captured, canonicalize_name(row[1]), row[3], row[4] or "", is_conda)
    if not captured.packages:
        raise UsageError(
            "this holds no packages. Give the output of `pip freeze`, `pip list` or `conda list`."
        )
    return captured


def _add_direct(captured: Captured, name: str, url: str | None) -> None:
    try:
        if not url or not url.startswith("git+https://"):
            raise ValueError(url)
        captured.addresses.append(check_pip(f"{name} @ {url}"))
    except ValueError:
        captured.left_out.append(name)


def _add_listed(captured: Captured, name: str, version: str, rest: str, is_conda: bool) -> None:
    if name == "libblas" and (blas := re.search(r"openblas|mkl|blis|netlib", rest)):
        captured.values["blas"] = blas[0]
    elif "/" in rest.partition("#")[0] or "\\" in rest.strip(" \\"):
        captured.left_out.append(name)  # `pip list` gives the folder of an editable package.
    # Of conda's packages, only those built for Python have a twin on PyPI.
    elif not is_conda or (re.search(r"\b(cpu_\w*|cuda\w*)?py", rest) and name != "python-abi"):
        captured.packages["torch" if name == "pytorch" else name] = version


def as_matrix(captured: Captured) -> str:
    packages, values = dict(captured.packages), dict(captured.values)
    framework = next((_FRAMEWORKS[name] for name in _FRAMEWORKS if name in packages), None)
    majors = [*cuda_majors(packages), *re.findall(r"\+cu(\d\d)", packages.get("torch", ""))]
    if framework:
        values["framework"] = framework
    if framework and majors and builtin.AXES["cuda"].allows(majors[0]):
        values["cuda"] = majors[0]
    pins, left_out = [], list(captured.left_out)
    for name, version in sorted(packages.items()):
        if name in _INSTALLERS:
            continue
        try:
            pins.append(f"{name}=={Version(version).public}")
        except InvalidVersion:
            left_out.append(name)

    lines = [
        "# An environment, written by `benchgrid capture`. Point `suites` at the tests to run in it.",
        "version: 1",
    ]
    if "python" not in values:
        lines.append("# The list did not say which Python it is from. Set `python` if it is not 3.12.")
    lines += [f"{axis}: {json.dumps(values[axis])}" for axis in builtin.AXES if axis in values]
    if left_out:
        lines.append(
            f"# Left out, as they came from a folder or a private address: {', '.join(sorted(set(left_out)))}"
        )
    lines += ["pip:", *(f"  - {json.dumps(pin)}" for pin in (*pins, *captured.addresses))]
    if captured.env:
        lines += ["env:", *(f"  {name}: {json.dumps(value)}" for name, value in sorted(captured.env.items()))]
    return "\n".join([*lines, "suites:", "  tests: .", ""])
