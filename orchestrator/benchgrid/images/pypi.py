"""Solves PyPI packages with uv."""

import json
import re
import subprocess
import sys
import tempfile
import tomllib
import zipfile
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from packaging.version import Version
from uv import find_uv_bin

from benchgrid import settings
from benchgrid.errors import LockError, tail
from benchgrid.images.conflicts import SourceBuildError, UnsolvableError
from benchgrid.images.inputs import SolverInputs, is_exact
from benchgrid.images.listing import NEWEST_GLIBC, Listings
from benchgrid.images.lock import Pins, PypiPackage
from benchgrid.images.names import is_pypi_name
from benchgrid.images.names import is_version as is_version
from benchgrid.images.recipe import MACHINES, Recipe
from benchgrid.images.router import Router
from benchgrid.images.templates.install import free_threaded_stand_in
from benchgrid.matrix.changes import Index, Scoped
from benchgrid.matrix.requirements import pip_name

# uv reads a source release with our Python. Its setuptools would lack `pkg_resources`, which the cell's still has.
_BUILD_LIMITS = {"3.8": "setuptools<75.4"}


@dataclass(frozen=True)
class PypiSolved:
    """A package in a PyPI solution, with its download size and whether it has a wheel."""

    package: PypiPackage
    size: int
    has_wheel: bool
    source_hash: str | None = None


def solve(
    inputs: SolverInputs, python: str, provided: Mapping[str, str], preferred: Pins, extra: Sequence[str] = ()
) -> list[PypiSolved]:
    """Returns the PyPI packages that an image needs beyond those `provided` by conda-forge.

    `python` is a whole version, with `t` after it for a free-threaded build.
    Raises UnsolvableError if there is no solution, and LockError for any other failure.
    """
    versions = {name: pin.version for name, pin in preferred.items() if is_version(pin.version)}
    versions |= inputs.held.preferred
    while True:
        solution = _compile(inputs, python, [*inputs.requirements, *extra], provided, versions)
        # A version that suits another Python may exist for this one only as source.
        source_only = {
            solved.package.name
            for solved in solution
            if not solved.has_wheel and versions.get(solved.package.name) == solved.package.version
        }
        if not source_only:
            return solution
        versions = {name: version for name, version in versions.items() if name not in source_only}


def _compile(
    inputs: SolverInputs,
    python: str,
    requirements: Sequence[str],
    provided: Mapping[str, str],
    versions: Mapping[str, str],
) -> list[PypiSolved]:
    recipe, router, version = inputs.recipe, inputs.router, python.removesuffix("t")
    exact = {pip_name(text) or "" for text in [*requirements, *inputs.held.requirements] if is_exact(text)}
    exact |= {pip_name(text) or "" for text in inputs.overrides if is_exact(text)}
    with tempfile.TemporaryDirectory(prefix="benchgrid-") as scratch:
        folder = Path(scratch)
        named = [requirement for requirement in requirements if pip_name(requirement)]
        stubs = [f"{name} @ {_stub_wheel(folder, name, v).as_uri()}" for name, v in provided.items()]
        (folder / "pyproject.toml").write_text(_pyproject(named))
        (folder / "unnamed.in").write_text("\n".join(r for r in requirements if r not in named))
        (folder / "limits.txt").write_text("\n".join([*inputs.limits, *stubs]))
        (folder / "overrides.txt").write_text("\n".join(inputs.overrides))
        (folder / "to-build.txt").write_text(_BUILD_LIMITS.get(version.rpartition(".")[0], ""))
        (folder / "excluded.txt").write_text("\n".join(inputs.excluded))
        (folder / "uv.toml").write_text(_scoped_rules(inputs.scoped) + _indexes(router))
        # uv prefers the versions that it finds in its output file.
        output = folder / "pylock.toml"
        output.write_text(_preferences(versions))
        interpreter = free_threaded_stand_in(folder) if python.endswith("t") else sys.executable
        command = [
            *(find_uv_bin(), "pip", "compile", "pyproject.toml", "unnamed.in", "--config-file", "uv.toml"),
            *("--constraints", "limits.txt", "--output-file", output.name, "--generate-hashes"),
            *("--python", interpreter, "--python-version", version),
            *("--python-platform", f"{MACHINES[recipe.platform]}-manylinux_2_{NEWEST_GLIBC}"),
            *("--cache-dir", str(settings.cache("downloads", "uv")), "--color", "never", "--quiet"),
            *("--excludes", "excluded.txt", "--build-constraints", "to-build.txt"),
            *("--overrides", "overrides.txt"),
            *_cutoff_options(recipe, exact),
            *_policy_options(inputs),
        ]
        if router:
            router.forget()
        done = subprocess.run(command, cwd=folder, env=_env(), capture_output=True, stdin=subprocess.DEVNULL)
        if recipe.cutoff:
            _check_upload_times(router, exact, has_failed=bool(done.returncode))
        if done.returncode:
            raise _failure(done.stderr.decode(errors="replace"), provided, router)
        packages = tomllib.loads(output.read_text()).get("packages", [])
    return [_from_entry(entry) for entry in packages if entry["name"] not in provided]


def _env() -> dict[str, str]:
    env = settings.download_env()
    if mirror := env.get("PYPI_MIRROR"):
        env["UV_DEFAULT_INDEX"] = mirror
    # No proxy can reach the router.
    direct = env.get("NO_PROXY") or env.get("no_proxy")
    env["NO_PROXY"] = env["no_proxy"] = f"{direct},127.0.0.1" if direct else "127.0.0.1"
    return env


def _check_upload_times(router: Router | None, exempt: Collection[str], *, has_failed: bool) -> None:
    """Raises LockError if `as_of` meets an index that has no dates, where uv finds no release at all."""
    listings = router.origins.listings if router else Listings()
    asked: dict[str, Index | None] = dict(router.served) if router else {}
    if has_failed and "PYPI_MIRROR" in settings.mirrors():
        asked.setdefault("pytest", None)
    for package, index in sorted(asked.items()):
        files = [] if package in exempt else listings.files(package, index)
        if files and not any(file.upload_time for file in files):
            where = f"the index {index.name!r}" if index else "this machine's mirror of PyPI"
            remedy = f"Pin {package} exactly under `pip`" if index else "Set PYPI_MIRROR to one that does"
            raise LockError(
                f"{where} does not say when its files were uploaded, so `as_of` cannot choose among them. "
                f"{remedy}, or remove `as_of`."
            )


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


def _pyproject(requirements: Sequence[str]) -> str:
    return f'[project]\nname = "the-image"\nversion = "0"\ndependencies = {json.dumps(requirements)}'


def _scoped_rules(rules: Sequence[Scoped]) -> str:
    """Returns the lines of a `uv.toml` with the overrides and the exclusions that no file of requirements can hold."""
    tables: dict[str, list[str]] = {}
    for rule in rules:
        version = f", version = {json.dumps(rule.version)}" if rule.version else ""
        package = f"{{name = {json.dumps(rule.package)}{version}}}"
        table = f"{{package = {package}, dependencies = {json.dumps(rule.requirements)}}}"
        tables.setdefault(rule.setting, []).append(table)
    return "".join(f"{setting} = [{', '.join(listed)}]\n" for setting, listed in tables.items())


def _indexes(router: Router | None) -> str:
    """Returns a `uv.toml` with the router. It names the real indexes so that uv sends them their credentials."""
    if not router:
        return ""
    lines = ["[[index]]", f'url = "{router.url}"']
    for name, index in router.origins.indexes.items():
        if index.url:
            lines += ["[[index]]", f'name = "{name}"', f'url = "{index.url}"', "explicit = true"]
    return "\n".join(lines)


def _preferences(versions: Mapping[str, str]) -> str:
    """Returns a `pylock.toml` of the versions that uv should prefer."""
    entries = [f'{{name = "{name}", version = "{v}"}}' for name, v in versions.items() if is_pypi_name(name)]
    return f'lock-version = "1.0"\ncreated-by = "benchgrid"\npackages = [{", ".join(entries)}]'


def _policy_options(inputs: SolverInputs) -> list[str]:
    options = [f"--only-binary={name}" for name in sorted(inputs.wheels_only)]
    if inputs.recipe.prerelease:
        options.append("--prerelease=allow")
    return options


def _cutoff_options(recipe: Recipe, exact: Collection[str]) -> list[str]:
    if not recipe.cutoff:
        return []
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
    size, has_wheel = max(file.get("size", 0) for file in files), bool(archive or entry.get("wheels"))
    return PypiSolved(package, size, has_wheel, entry.get("sdist", {}).get("hashes", {}).get("sha256"))


def _failure(output: str, provided: Mapping[str, str], router: Router | None) -> LockError:
    if router and router.errors:
        return min(router.errors, key=str)
    output = settings.redact(output.replace(router.url, "the index") if router else output)
    if "No solution found" in output:
        return UnsolvableError("PyPI", output, provided, router.served if router else {})
    unbuilt = re.search(r"Failed to (?:download and )?build `([\w.-]+==[^`]+)`", output)
    if unbuilt and "build backend" in output:
        return SourceBuildError(unbuilt[1], tail(output, 12))
    return LockError(f"uv could not resolve the PyPI packages:\n{tail(output)}")
