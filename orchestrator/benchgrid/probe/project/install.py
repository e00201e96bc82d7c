"""Installs a package from the cell's copy of the sources.

Run as a script in the package's folder, it writes a line of facts. The image holds only the dependencies, so a
change to the code rebuilds no image. There are three ways to install:

- A wheel is unpacked, and the checkout's own modules are hidden.
- An editable package in pure Python is installed as its backend sees fit.
- An editable package that is compiled is built as a plain wheel, whose extensions are then put into the checkout.
  Unlike a backend's editable build, a plain wheel holds no path, and so can serve the next sandbox too.
"""

from __future__ import annotations

import configparser
import contextlib
import filecmp
import glob
import importlib
import json
import os
import re
import shutil
import stat
import sys
import zipfile
from typing import Any, Iterator

_SCRIPT = "#!/usr/bin/env python\nimport sys\nimport {module}\nsys.exit({module}.{function}())\n"
_OF_TESTS = ("test", "tests", "conftest.py")
"""A wheel may ship these by mistake. They are always taken from the checkout."""
_THIS_FILE = os.path.abspath(__file__)
_HELPERS = re.compile(
    r"(?i)test|example|bench|doc|script|tool|util|helper|fixture|support|common|mock|demo|sample|tutorial|experiment"
)
"""Part of the name of a package that tests may import, and that no wheel is expected to have."""
_FILE_FINDER = "def find(folder=''):\n    return {files!r}\n"
_TEST_FILE = re.compile(r"(test_.*|.*_test|conftest)\.py")


def install(
    name: str,
    source: str,
    folder: str,
    backend_name: str,
    backend_paths: list[str],
    is_compiled: bool,
    is_editable: bool,
) -> dict[str, Any]:
    """Installs a package under `folder`, and returns the fields of an `Installation`.

    `source` is its folder or a wheel. Nothing is built if `folder` has a wheel already.
    """
    site, wheels = f"{folder}/site-packages", f"{folder}/wheel"
    for made in (site, f"{folder}/bin"):
        shutil.rmtree(made, ignore_errors=True)
        os.makedirs(made)
    is_linked = is_editable and not is_compiled
    if os.path.isdir(source) and not _glob(wheels, "*.whl"):
        try:
            backend = _load_backend(backend_name, backend_paths)
        except ImportError:
            # An existing interpreter may lack the backend. Pure Python needs only to be on the path.
            if not is_linked:
                raise
            paths = [os.path.abspath("src" if os.path.isdir("src") else ".")]
            return {"paths": paths, "modules": _modules(name, site, paths)}
        _build(backend, wheels, is_linked)

    wheel = _glob(wheels, "*.whl")[0] if os.path.isdir(source) else source
    _unpack(wheel, site, f"{folder}/bin")
    _write_scripts(site, f"{folder}/bin")
    _leave_tests_to_checkout(site, source)
    paths = [line for line in _lines(site, "*.pth") if os.path.isdir(line)]
    modules = _modules(name, site, paths if is_linked else [site])
    counterparts = {}
    if not is_editable:
        counterparts = _find_counterparts(site, source)
        if os.path.isdir(source):
            _hide_checkout(name, site, source, counterparts)
    elif is_compiled:
        paths += _move_into_checkout(site, _find_counterparts(site, source))
    shutil.copyfile(os.path.join(os.path.dirname(_THIS_FILE), "at_startup.py"), f"{site}/sitecustomize.py")
    return {"paths": [*paths, site], "modules": modules, "counterparts": counterparts}


def _load_backend(name: str, paths: list[str]) -> Any:
    # The copy has no .git for a version to be read from.
    for variable in ("SETUPTOOLS_SCM_PRETEND_VERSION", "PDM_BUILD_SCM_VERSION"):
        os.environ.setdefault(variable, "9999")
    sys.path[:0] = map(os.path.abspath, paths)
    module, _, attribute = name.partition(":")
    backend = importlib.import_module(module)
    return getattr(backend, attribute) if attribute else backend


def _build(backend: Any, wheels: str, is_linked: bool) -> None:
    """Builds a wheel of the working directory into a folder."""
    os.makedirs(wheels, exist_ok=True)
    if is_linked:
        getattr(backend, "build_editable", backend.build_wheel)(wheels)
        return
    checkout = os.getcwd()
    before = set(_walk(checkout))
    _stand_in_for_git(sorted(filter(os.path.isfile, before)), os.path.join(os.path.dirname(wheels), "finder"))
    backend.build_wheel(wheels)
    # A sandbox that is handed this wheel has nothing of what the build left, and its tests must fare the same.
    for path in sorted(set(_walk(checkout)) - before, reverse=True):
        with contextlib.suppress(OSError):
            if os.path.isdir(path) and not os.path.islink(path):
                os.rmdir(path)
            else:
                os.unlink(path)


def _stand_in_for_git(files: list[str], folder: str) -> None:
    """Lists the files to setuptools, as setuptools-scm would from git. Without that the wheel would lack its data."""
    settings = _lines(".", "pyproject.toml") + _lines(".", "setup.py") + _lines(".", "setup.cfg")
    if not any(re.search(r"setuptools[-_]scm", line.partition("#")[0]) for line in settings):
        return
    info = "benchgrid_files-0.dist-info"
    plugin = {
        "benchgrid_files.py": _FILE_FINDER.format(files=[os.path.relpath(file) for file in files]),
        f"{info}/METADATA": "Metadata-Version: 2.1\nName: benchgrid-files\nVersion: 0\n",
        f"{info}/entry_points.txt": "[setuptools.file_finders]\ncopy = benchgrid_files:find\n",
    }
    os.makedirs(f"{folder}/{info}", exist_ok=True)
    for name, text in plugin.items():
        with open(f"{folder}/{name}", "w", encoding="utf-8") as file:
            file.write(text)
    sys.path.append(folder)


def _leave_tests_to_checkout(site: str, checkout: str) -> None:
    """Takes out a folder of tests that a wheel ships, and that may be stale. What was built for it is kept."""
    for name in ("test", "tests"):
        if os.path.isdir(f"{site}/{name}") and os.path.isdir(f"{checkout}/{name}"):
            for path in _walk(f"{site}/{name}"):
                if path.endswith(".so"):
                    os.renames(path, checkout + path[len(site) :])
            shutil.rmtree(f"{site}/{name}", ignore_errors=True)


def _unpack(wheel: str, site: str, scripts: str) -> None:
    """Puts a wheel's modules into one folder, and the scripts that it ships into another."""
    with zipfile.ZipFile(wheel) as archive:
        for member in archive.infolist():
            path = archive.extract(member, site)
            if member.external_attr >> 16 & stat.S_IXUSR:  # The upper half holds the file's mode.
                os.chmod(path, 0o755)
    for library in _glob(site, "*.data/purelib") + _glob(site, "*.data/platlib"):
        shutil.copytree(library, site, dirs_exist_ok=True)
    for script in _glob(site, "*.data/scripts/*"):
        with open(script, "rb") as file:
            text = re.sub(rb"\A#!pythonw?\b", b"#!/usr/bin/env python", file.read())
        _write_program(os.path.join(scripts, os.path.basename(script)), text)


def _top_level(site: str) -> list[str]:
    """Returns the files and folders that a wheel has put at the top of site-packages, less its metadata."""
    metadata = (".dist-info", ".data", ".pth")
    return sorted(name for name in os.listdir(site) if not name.endswith(metadata) and name not in _OF_TESTS)


def _find_counterparts(site: str, checkout: str) -> dict[str, str]:
    """Returns, for each of a wheel's top-level packages and modules, the one in the checkout that it was made of."""
    by_name: dict[str, list[str]] = {}
    for path in sorted(_walk(checkout), key=lambda path: (path.count("/"), path)):
        by_name.setdefault(os.path.basename(path), []).append(path)
    counterparts = {}
    for name in _top_level(site):
        installed = f"{site}/{name}"
        own = _most_alike(installed, by_name.get(name, []))
        if own:
            counterparts[installed] = own
    return counterparts


def _most_alike(installed: str, candidates: list[str]) -> str | None:
    """Returns the first of the candidates that have the most files in common with a package or a module."""
    suffixes = []
    for path in [installed, *_walk(installed)]:
        if os.path.isfile(path):
            suffixes.append(path[len(installed) :])
    best, most = None, 0
    for candidate in candidates:
        in_common = sum(_is_same(installed + suffix, candidate + suffix) for suffix in suffixes)
        # A build may have rewritten the only file that there is, to put the version in.
        if os.path.isfile(f"{candidate}/__init__.py"):
            in_common += 1
        if in_common > most:
            best, most = candidate, in_common
    return best


def _move_into_checkout(site: str, counterparts: dict[str, str]) -> list[str]:
    """Puts what a build has made beside the checkout's modules, and returns the folders to import those from."""
    for installed, own in counterparts.items():
        for path in _walk(installed):
            target = own + path[len(installed) :]
            if os.path.isfile(path) and not _is_same(path, target):
                os.makedirs(os.path.dirname(target), exist_ok=True)
                os.replace(path, target)
        if os.path.isdir(installed):
            shutil.rmtree(installed)
        else:
            os.unlink(installed)
    folders = sorted(set(map(os.path.dirname, counterparts.values())))
    # An extension finds the libraries that it was shipped with by a path from its own folder.
    for name in _top_level(site):
        if not name.endswith("libs"):
            continue
        for folder in folders:
            with contextlib.suppress(FileExistsError):
                os.symlink(f"{site}/{name}", f"{folder}/{name}")
    return folders


def _hide_checkout(name: str, site: str, checkout: str, counterparts: dict[str, str]) -> None:
    """Writes down what `at_startup.py` is to hide. That includes packages which the wheel lacks altogether."""
    folders = {checkout, f"{checkout}/src", *map(os.path.dirname, counterparts.values())}
    names = {_module_name(name)}
    for entry in [*_top_level(site), *_meant_for_wheel(name, checkout)]:
        names.add(entry.partition(".")[0])
    with open(os.path.join(os.path.dirname(site), "hidden.json"), "w") as file:
        json.dump([sorted(map(os.path.realpath, folders)), sorted(names)], file)
    # pytest imports a package's own tests from the wheel, and refuses them unless they are the files that it found.
    for installed, sources in counterparts.items():
        for path in _walk(installed):
            original = sources + path[len(installed) :]
            if _is_test_file(path) and _is_same(path, original):
                os.unlink(path)
                os.link(original, path)


def _meant_for_wheel(name: str, checkout: str) -> Iterator[str]:
    """Yields what, at the top of a checkout or of its `src`, looks like the project's code and not the tests'."""
    words = [word for word in _module_name(name).split("_") if len(word) > 2]
    for path in _glob(checkout, "*") + _glob(checkout, "src/*"):
        entry = os.path.basename(path)
        if _HELPERS.search(entry) or entry == "src" or not (os.path.isdir(path) or entry.endswith(".py")):
            continue
        is_named_alike = any(word in entry.lower() for word in words) and not _glob(path, "test*.py")
        if is_named_alike or (_glob(path, "__init__.py") and not any(map(_is_test_file, _walk(path)))):
            yield entry


def _is_test_file(path: str) -> bool:
    return bool(_TEST_FILE.fullmatch(os.path.basename(path)))


def _module_name(name: str) -> str:
    return name.replace("-", "_").lower()


def _modules(name: str, site: str, paths: list[str]) -> list[str]:
    """Returns the names by which the project is imported."""
    packages = []
    for path in paths:
        for file in _glob(path, "*/__init__.py"):
            packages.append(os.path.basename(os.path.dirname(file)))
    found = _lines(site, "*.dist-info/top_level.txt") or sorted(packages)
    own = _module_name(name)
    if own in found or not found:
        return [own]
    return [module for module in found if not module.startswith("test")]


def _write_scripts(site: str, scripts: str) -> None:
    """Writes a program for each of a wheel's `console_scripts`."""
    points = configparser.RawConfigParser(delimiters="=")
    points.optionxform = str  # type: ignore[assignment,method-assign]
    points.read(_glob(site, "*.dist-info/entry_points.txt"))
    if not points.has_section("console_scripts"):
        return
    for script, target in points.items("console_scripts"):
        module, _, function = target.partition("[")[0].strip().partition(":")
        _write_program(
            os.path.join(scripts, script), _SCRIPT.format(module=module, function=function).encode()
        )


def _write_program(path: str, text: bytes) -> None:
    with open(path, "wb") as file:
        file.write(text)
    os.chmod(path, 0o755)


def _lines(folder: str, pattern: str) -> list[str]:
    """Returns the lines, less the blank ones, of the files that match a pattern."""
    lines: list[str] = []
    for path in _glob(folder, pattern):
        with open(path, errors="replace") as file:
            lines += [line.strip() for line in file if line.strip()]
    return lines


def _glob(folder: str, pattern: str) -> list[str]:
    return glob.glob(f"{glob.escape(folder)}/{pattern}")


def _walk(folder: str) -> Iterator[str]:
    for parent, folders, files in os.walk(folder):
        for name in folders + files:
            yield os.path.join(parent, name)


def _is_same(file: str, other: str) -> bool:
    return os.path.isfile(other) and filecmp.cmp(file, other, shallow=False)


if __name__ == "__main__":
    path, arguments = sys.argv[1:]  # setuptools overwrites these.
    facts = install(**json.loads(arguments))
    with open(path, "w") as report:
        report.write(json.dumps(facts) + "\n")
