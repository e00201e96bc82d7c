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
from benchgrid.images.inputs import SolverInputs, exactly_pinned
from benchgrid.images.listing import NEWEST_GLIBC, Listings
from benchgrid.images.lock import Pins, PypiPackage
from benchgrid.images.names import is_pypi_name, is_version
from benchgrid.images.recipe import MACHINES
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
    source_hash: str = ""
    """The hash of its release as source, if it has one."""

    @property
    def needs_building(self) -> bool:
        """Whether the installer must build it, as it must a repository or an archive of sources."""
        if self.package.url and not self.package.url.endswith(".whl"):
            return True
        return not self.has_wheel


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
        source_only = []
        for solved in solution:
            if not solved.has_wheel and versions.get(solved.package.name) == solved.package.version:
                source_only.append(solved.package.name)
        if not source_only:
            return solution
        for name in source_only:
            del versions[name]


def _compile(
    inputs: SolverInputs,
    python: str,
    requirements: list[str],
    provided: Mapping[str, str],
    versions: Mapping[str, str],
) -> list[PypiSolved]:
    """Runs `uv pip compile` once, and has it prefer `versions`."""
    router = inputs.router
    exact = exactly_pinned(requirements + inputs.held.requirements + inputs.overrides)
    with tempfile.TemporaryDirectory(prefix="benchgrid-") as scratch:
        folder = Path(scratch)
        # uv prefers the versions that it finds in its output file.
        output = folder / "pylock.toml"
        output.write_text(_preferences(versions))
        command = [find_uv_bin(), "pip", "compile", "--output-file", output.name, "--generate-hashes"]
        command += ["--cache-dir", str(settings.cache("downloads", "uv")), "--color", "never", "--quiet"]
        command += _write_inputs(folder, inputs, python, requirements, provided)
        command += _target_options(folder, python, inputs.recipe.platform)
        command += _policy_options(inputs, exact)
        if router:
            router.forget()
        done = subprocess.run(
            command, cwd=folder, env=uv_environment(), capture_output=True, stdin=subprocess.DEVNULL
        )
        if inputs.recipe.cutoff:
            _check_upload_times(router, exact, has_failed=bool(done.returncode))
        if done.returncode:
            raise _failure(done.stderr.decode(errors="replace"), provided, router)
        packages = tomllib.loads(output.read_text()).get("packages", [])
    return [_from_entry(entry) for entry in packages if entry["name"] not in provided]


def _write_inputs(
    folder: Path, inputs: SolverInputs, python: str, requirements: Sequence[str], provided: Mapping[str, str]
) -> list[str]:
    """Writes the files that uv reads, and returns the arguments that name them."""
    named = [text for text in requirements if pip_name(text)]
    unnamed = [text for text in requirements if not pip_name(text)]
    limits = list(inputs.limits)
    for name, version in provided.items():
        limits.append(f"{name} @ {_stub_wheel(folder, name, version).as_uri()}")
    (folder / "pyproject.toml").write_text(_pyproject(named))
    (folder / "unnamed.in").write_text("\n".join(unnamed))

    arguments = ["pyproject.toml", "unnamed.in"]
    for option, file, text in [
        ("--config-file", "uv.toml", _scoped_rules(inputs.scoped) + _indexes(inputs.router)),
        ("--constraints", "limits.txt", "\n".join(limits)),
        ("--overrides", "overrides.txt", "\n".join(inputs.overrides)),
        ("--excludes", "excluded.txt", "\n".join(inputs.excluded)),
        ("--build-constraints", "to-build.txt", _BUILD_LIMITS.get(python.rpartition(".")[0], "")),
    ]:
        (folder / file).write_text(text)
        arguments += [option, file]
    return arguments


def _target_options(folder: Path, python: str, platform: str) -> list[str]:
    """Returns the options that make uv solve for the image's Python and machine."""
    interpreter = free_threaded_stand_in(folder) if python.endswith("t") else sys.executable
    options = ["--python", interpreter, "--python-version", python.removesuffix("t")]
    options += ["--python-platform", f"{MACHINES[platform]}-manylinux_2_{NEWEST_GLIBC}"]
    return options


def _policy_options(inputs: SolverInputs, exact: Collection[str]) -> list[str]:
    """Returns the options that say which releases uv may take. `as_of` does not bind the `exact` packages."""
    recipe, options = inputs.recipe, []
    if recipe.cutoff:
        options.append(f"--exclude-newer={recipe.cutoff.isoformat()}")
        for name in sorted(exact):
            options.append(f"--exclude-newer-package={name}=false")
    for name in sorted(inputs.wheels_only):
        options.append(f"--only-binary={name}")
    if recipe.prerelease:
        options.append("--prerelease=allow")
    return options


def uv_environment() -> dict[str, str]:
    env = settings.download_env()
    if env.get("PYPI_MIRROR"):
        env["UV_DEFAULT_INDEX"] = env["PYPI_MIRROR"]
    # No proxy can reach the router.
    direct = env.get("NO_PROXY") or env.get("no_proxy")
    env["NO_PROXY"] = env["no_proxy"] = f"{direct},127.0.0.1" if direct else "127.0.0.1"
    return env


def _check_upload_times(router: Router | None, exempt: Collection[str], *, has_failed: bool) -> None:
    """Raises LockError if `as_of` meets an index that has no dates, where uv finds no release at all."""
    asked: dict[str, Index | None] = {}
    if router:
        asked.update(router.served)
    if has_failed and "PYPI_MIRROR" in settings.mirrors():
        asked.setdefault("pytest", None)
    listings = router.origins.listings if router else Listings()
    for package, index in sorted(asked.items()):
        if package in exempt:
            continue
        files = listings.files(package, index)
        if not files or any(file.upload_time for file in files):
            continue
        if index:
            where, remedy = f"the index {index.name!r}", f"Pin {package} exactly under `pip`"
        else:
            where, remedy = "this machine's mirror of PyPI", "Set PYPI_MIRROR to one that does"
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
        package = f"name = {json.dumps(rule.package)}"
        if rule.version:
            package += f", version = {json.dumps(rule.version)}"
        table = f"{{package = {{{package}}}, dependencies = {json.dumps(rule.requirements)}}}"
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
    entries = []
    for name, version in versions.items():
        if is_pypi_name(name):
            entries.append(f'{{name = "{name}", version = "{version}"}}')
    return f'lock-version = "1.0"\ncreated-by = "benchgrid"\npackages = [{", ".join(entries)}]'


def _from_entry(entry: dict[str, Any]) -> PypiSolved:
    """Reads one package of uv's `pylock.toml`."""
    name, version = entry["name"], entry.get("version", "0")
    if "vcs" in entry:
        return PypiSolved(PypiPackage(name, version, url=_git_address(entry["vcs"])), size=0, has_wheel=True)
    source, url = entry.get("sdist", {}), None
    if "archive" in entry:
        built, url = [entry["archive"]], entry["archive"]["url"]
    else:
        built = entry.get("wheels", [])
    files = built or [source]
    hashes = sorted(_sha256(file) for file in files if _sha256(file))
    if not hashes:
        raise LockError(f"the index gives no SHA-256 for {name} {version}, so it cannot be locked.")
    size = max(file.get("size", 0) for file in files)
    return PypiSolved(PypiPackage(name, version, tuple(hashes), url), size, bool(built), _sha256(source))


def _git_address(vcs: dict[str, str]) -> str:
    address = f"git+{vcs['url']}@{vcs['commit-id']}"
    if "subdirectory" in vcs:
        address += f"#subdirectory={vcs['subdirectory']}"
    return address


def _sha256(file: dict[str, Any]) -> str:
    return str(file.get("hashes", {}).get("sha256", ""))


def _failure(output: str, provided: Mapping[str, str], router: Router | None) -> LockError:
    """Returns the error that fits what uv printed."""
    served: Mapping[str, Index] = {}
    if router:
        if router.errors:
            return min(router.errors, key=str)
        output, served = output.replace(router.url, "the index"), router.served
    output = settings.redact(output)
    if "No solution found" in output:
        return UnsolvableError("PyPI", output, provided, served)
    unbuilt = re.search(r"Failed to (?:download and )?build `([\w.-]+==[^`]+)`", output)
    if unbuilt and "build backend" in output:
        return SourceBuildError(unbuilt[1], tail(output, 12))
    return LockError(f"uv could not resolve the PyPI packages:\n{tail(output)}")
