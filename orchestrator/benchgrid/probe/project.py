"""Installs the library under test from the cell's copy of the working tree, as an editable wheel.

Run as a script in the project's folder, it writes a line of facts. The image holds only the dependencies,
so a change to the code rebuilds nothing. `repro` copies this file, so it needs only the standard library.
"""

from __future__ import annotations

import configparser
import glob
import importlib
import json
import os
import sys
import tempfile
import zipfile

_SCRIPT = "#!/usr/bin/env python\nimport sys\nimport {module}\nsys.exit({module}.{function}())\n"


def install(
    name: str, backend_name: str, backend_paths: list[str], site: str, is_compiled: bool
) -> dict[str, list[str]]:
    """Installs the project under `site`, and returns the `paths` and `modules` by which it is imported."""
    os.makedirs(os.path.join(site, "bin"), exist_ok=True)
    # The copy has no .git for a version to be read from.
    for variable in ("SETUPTOOLS_SCM_PRETEND_VERSION", "PDM_BUILD_SCM_VERSION"):
        os.environ.setdefault(variable, "9999")
    sys.path[:0] = map(os.path.abspath, backend_paths)
    module, _, attribute = backend_name.partition(":")
    try:
        backend = importlib.import_module(module)
    except ImportError:
        # An existing interpreter may lack the backend. Pure Python needs only to be on the path.
        if is_compiled:
            raise
        paths = [os.path.abspath("src" if os.path.isdir("src") else ".")]
        return {"paths": paths, "modules": _modules(name, site, paths)}
    backend = getattr(backend, attribute) if attribute else backend
    with tempfile.TemporaryDirectory() as folder:
        built = getattr(backend, "build_editable", backend.build_wheel)(folder)
        with zipfile.ZipFile(os.path.join(folder, built)) as wheel:
            wheel.extractall(site)
    # A folder on PYTHONPATH has its .pth files ignored, unless something asks for them.
    with open(os.path.join(site, "sitecustomize.py"), "w") as file:
        file.write(f"import site\nsite.addsitedir({site!r})\n")
    _write_scripts(site)
    paths = [line for line in _lines(site, "*.pth") if os.path.isdir(line)]
    return {"paths": [*paths, site], "modules": _modules(name, site, paths)}


def _modules(name: str, site: str, paths: list[str]) -> list[str]:
    """Returns the names by which the project is imported."""
    packages = [
        os.path.dirname(file) for path in paths for file in glob.glob(f"{glob.escape(path)}/*/__init__.py")
    ]
    found = _lines(site, "*.dist-info/top_level.txt") or sorted(map(os.path.basename, packages))
    own = name.replace("-", "_").lower()
    return (
        [own] if own in found or not found else [module for module in found if not module.startswith("test")]
    )


def _write_scripts(site: str) -> None:
    points = configparser.RawConfigParser(delimiters="=")
    points.optionxform = str  # type: ignore[assignment,method-assign]
    points.read(glob.glob(f"{glob.escape(site)}/*.dist-info/entry_points.txt"))
    for script, target in points.items("console_scripts") if points.has_section("console_scripts") else ():
        module, _, function = target.partition("[")[0].strip().partition(":")
        with open(os.path.join(site, "bin", script), "w") as file:
            file.write(_SCRIPT.format(module=module, function=function))
        os.chmod(file.name, 0o755)


def _lines(site: str, pattern: str) -> list[str]:
    lines: list[str] = []
    for path in glob.glob(f"{glob.escape(site)}/{pattern}"):
        with open(path) as file:
            lines += filter(None, map(str.strip, file))
    return lines


if __name__ == "__main__":
    path, arguments = sys.argv[1:]  # setuptools overwrites these.
    facts = install(**json.loads(arguments))
    with open(path, "w") as report:
        report.write(json.dumps(facts) + "\n")
