"""Solves PyPI packages with uv."""

import contextlib
import json
import re
import subprocess
import sys
import tempfile
import tomllib
import zipfile
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.version import InvalidVersion, Version
from uv import find_uv_bin

from benchgrid import settings
from benchgrid.errors import LockError, tail
from benchgrid.images.conflicts import SourceBuildError, UnsolvableError
from benchgrid.images.inputs import SolverInputs
from benchgrid.images.lock import Pins, PypiPackage
from benchgrid.images.recipe import MACHINES, Recipe
from benchgrid.matrix.requirements import pip_name

# The glibc of Debian 12. Wheels for older systems are locked too, where there are any.
NEWEST_GLIBC = 36
# uv reads a source release with our Python. Its setuptools would lack `pkg_resources`, which the cell's still has.
_BUILD_LIMITS = {"3.8": "setuptools<75.4"}


@dataclass(frozen=True)
class PypiSolved:
    """A package in a PyPI solution, with its download size and whether it has a wheel."""

    package: PypiPackage
    size: int
    has_wheel: bool


def is_version(text: str) -> bool:
    try:
        Version(text)
    except InvalidVersion:
        return False
    return True


def solve(
    inputs: SolverInputs, python: str, provided: Mapping[str, str], preferred: Pins, extra: Sequence[str] = ()
) -> list[PypiSolved]:
    """Returns the PyPI packages that an image needs beyond those `provided` by conda-forge.

    Raises UnsolvableError if there is no solution, and LockError for any other failure.
    """
    indirect = inputs.recipe.on_indexes - set(map(pip_name, [*inputs.requirements, *extra])) - set(provided)
    # uv would go back to a release that does without a package which it cannot find. A solution with all of the
    # indexes' packages has no such release, and held to its versions, uv tells which of them are needed.
    with contextlib.suppress(LockError):
        if indirect:
            whole = _solve(inputs, python, provided, preferred, [*extra, *sorted(indirect)])
            pins = [f"{each.package.name}=={each.package.version}" for each in whole if not each.package.url]
            held = _solve(replace(inputs, bounds=(*inputs.bounds, *pins)), python, provided, preferred, extra)
            extra = [*extra, *sorted(indirect.intersection(each.package.name for each in held))]
    return _solve(inputs, python, provided, preferred, extra)


def _solve(
    inputs: SolverInputs, python: str, provided: Mapping[str, str], preferred: Pins, extra: Sequence[str]
) -> list[PypiSolved]:
    versions = {name: pin.version for name, pin in preferred.items() if is_version(pin.version)}
    versions |= inputs.held.preferred
    listed = inputs.recipe.on_indexes
    requirements = [*inputs.requirements, *extra]
    while True:
        # uv takes a package from a given index only when it is asked for directly.
        indirect = listed - set(map(pip_name, requirements)) - set(provided)
        try:
            solution = _compile(inputs, python, requirements, provided, versions)
        except LockError as error:
            if not (needed := indirect & set(re.findall(r"[\w.-]*\w", str(error)))):
                raise
            requirements += sorted(needed)
            continue
        needed = indirect & {solved.package.name for solved in solution}
        # A version that suits another Python may exist for this one only as source.
        source_only = {
            solved.package.name
            for solved in solution
            if not solved.has_wheel and versions.get(solved.package.name) == solved.package.version
        }
        if not needed and not source_only:
            return solution
        requirements += sorted(needed)
        versions = {name: version for name, version in versions.items() if name not in source_only}


def _compile(
    inputs: SolverInputs,
    python: str,
    requirements: Sequence[str],
    provided: Mapping[str, str],
    versions: Mapping[str, str],
) -> list[PypiSolved]:
    recipe, limits = inputs.recipe, inputs.limits
    with tempfile.TemporaryDirectory(prefix="benchgrid-") as scratch:
        folder = Path(scratch)
        named = [requirement for requirement in requirements if pip_name(requirement)]
        stubs = [f"{name} @ {_stub_wheel(folder, name, v).as_uri()}" for name, v in provided.items()]
        (folder / "pyproject.toml").write_text(_pyproject(recipe, named, provided))
        (folder / "unnamed.in").write_text("\n".join(r for r in requirements if r not in named))
        (folder / "limits.txt").write_text("\n".join([*limits, *stubs]))
        (folder / "to-build.txt").write_text(_BUILD_LIMITS.get(python.rpartition(".")[0], ""))
        (folder / "excluded.txt").write_text("\n".join(inputs.excluded))
        # uv prefers the versions that it finds in its output file.
        output = folder / "pylock.toml"
        output.write_text(_preferences(recipe, versions))
        command = [
            *(find_uv_bin(), "pip", "compile", "pyproject.toml", "unnamed.in"),
            *("--constraints", "limits.txt", "--output-file", output.name, "--generate-hashes"),
            *("--python", sys.executable, "--python-version", python),
            *("--python-platform", f"{MACHINES[recipe.platform]}-manylinux_2_{NEWEST_GLIBC}"),
            *("--cache-dir", str(settings.cache("downloads", "uv")), "--color", "never", "--quiet"),
            *("--excludes", "excluded.txt", "--build-constraints", "to-build.txt"),
            *_cutoff_options(recipe, [*named, *inputs.held.requirements]),
            *_policy_options(inputs),
        ]
        env = settings.download_env()
        if mirror := env.get("PYPI_MIRROR"):
            env["UV_DEFAULT_INDEX"] = mirror
        done = subprocess.run(command, cwd=folder, env=env, capture_output=True, stdin=subprocess.DEVNULL)
        if done.returncode:
            raise _failure(done.stderr.decode(errors="replace"), provided)
        packages = tomllib.loads(output.read_text()).get("packages", [])
    return [_from_entry(entry) for entry in packages if entry["name"] not in provided]


def _stub_wheel(folder: Path, name: str, version: str) -> Path:
    """Writes an empty wheel that stands for a conda package, and returns its path.

    The solver then sees the package's version, and none of the dependencies that it has on PyPI.
    """
    stem = f"{name.replace('-', '_')}-{Version(version)}"
    path = folder / f"{stem}-py3-none-any.whl"
    metadata = {
        "METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
        "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "RECORD": "",
    }
    with zipfile.ZipFile(path, "w") as wheel:
        for file, text in metadata.items():
            wheel.writestr(f"{stem}.dist-info/{file}", text)
    return path


def _pyproject(recipe: Recipe, requirements: Sequence[str], provided: Collection[str]) -> str:
    lines = ["[project]", 'name = "the-image"', 'version = "0"', f"dependencies = {json.dumps(requirements)}"]
    direct = {pip_name(text) for text in requirements if not Requirement(text).url} - set(provided)
    for index in recipe.indexes:
        lines += ["[[tool.uv.index]]", f'name = "{index.name}"', f'url = "{index.url}"', "explicit = true"]
        for package in direct.intersection(index.packages):
            lines += [f'[tool.uv.sources."{package}"]', f'index = "{index.name}"']
    return "\n".join(lines)


def _preferences(recipe: Recipe, versions: Mapping[str, str]) -> str:
    """Returns a `pylock.toml` of the versions that uv should prefer.

    A preference counts only on the index that it names.
    """
    origins = {package: f', index = "{index.url}"' for index in recipe.indexes for package in index.packages}
    entries = [
        f'{{name = "{name}", version = "{version}"{origins.get(name, "")}}}'
        for name, version in versions.items()
        # Some conda names, such as `_openmp_mutex`, are not valid on PyPI.
        if re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)*", name)
    ]
    return f'lock-version = "1.0"\ncreated-by = "benchgrid"\npackages = [{", ".join(entries)}]'


def _policy_options(inputs: SolverInputs) -> list[str]:
    options = [f"--only-binary={name}" for name in sorted(inputs.wheels_only)]
    if inputs.recipe.prerelease:
        options.append("--prerelease=allow")
    if inputs.recipe.relock:
        # An index may let its pages be cached for longer than it takes to publish a new build.
        options += [f"--refresh-package={name}" for name in sorted(inputs.recipe.on_indexes)]
    return options


def _cutoff_options(recipe: Recipe, requirements: Sequence[str]) -> list[str]:
    if not recipe.cutoff:
        return []
    exact = {
        requirement.name
        for requirement in map(Requirement, requirements)
        if any(spec.operator in ("==", "===") and "*" not in spec.version for spec in requirement.specifier)
    }
    exemptions = [f"--exclude-newer-package={name}=false" for name in sorted(exact)]
    return [f"--exclude-newer={recipe.cutoff.isoformat()}", *exemptions]


def _from_entry(entry: dict[str, Any]) -> PypiSolved:
    name, version = entry["name"], entry.get("version", "0")
    if vcs := entry.get("vcs"):
        within = f"#subdirectory={vcs['subdirectory']}" if "subdirectory" in vcs else ""
        return PypiSolved(
            PypiPackage(name, version, (), f"git+{vcs['url']}@{vcs['commit-id']}{within}"), 0, True
        )
    archive = entry.get("archive")
    files = [archive] if archive else entry.get("wheels") or [entry.get("sdist", {})]
    hashes = sorted(filter(None, (file.get("hashes", {}).get("sha256") for file in files)))
    if not hashes:
        raise LockError(f"the index gives no SHA-256 for {name} {version}, so it cannot be locked.")
    package = PypiPackage(name, version, tuple(hashes), archive and archive["url"])
    return PypiSolved(
        package, max(file.get("size", 0) for file in files), bool(archive or entry.get("wheels"))
    )


def _failure(output: str, provided: Mapping[str, str]) -> LockError:
    output = settings.redact(output)
    if "No solution found" in output:
        return UnsolvableError("PyPI", output, provided)
    unbuilt = re.search(r"Failed to (?:download and )?build `([\w.-]+==[^`]+)`", output)
    if unbuilt and "build backend" in output:
        return SourceBuildError(unbuilt[1], tail(output, 12))
    return LockError(f"uv could not resolve the PyPI packages:\n{tail(output)}")
