"""Turns the environment of other locks into that of these, by replacing only the packages that differ.

It runs in the last layer of a derived image, beside `install.py`.
"""

import contextlib
import csv
import json
import os
import sys
from pathlib import Path

import install  # type: ignore[import-not-found]


def update(layers: str, prefix: str, cache: str, *outgoing: str) -> None:
    """Takes the `outgoing` PyPI packages out, installs those that `layers` lists, and matches conda's to their list.

    It fails if a package that stays has a file in common with one that comes or goes.
    """
    from uv import find_uv_bin

    before = files_by_package(prefix)
    if outgoing:
        python = f"{prefix}/bin/python"
        install.run(find_uv_bin(), "pip", "uninstall", "--no-config", "--python", python, *outgoing)
    conda = json.loads(Path(layers, "conda.json").read_text())
    if installed_archives(prefix) != {package["sha256"] for package in conda["packages"]}:
        install.install_conda(conda, prefix, cache)
    install.install_pypi(json.loads(Path(layers, "pypi/pypi.json").read_text()), prefix, cache)
    after = files_by_package(prefix)

    changed: set[str] = set()
    for package in before.keys() ^ after.keys():
        changed |= before.get(package) or after.get(package, set())
    for package in before.keys() & after.keys():
        common = changed & after[package]
        if common:
            sys.exit(f"Two packages have the file {min(common)}, so one cannot be replaced alone.")
    renew_bytecode(prefix, cache, changed)
    # The environment of an older lock is root's, and to hand that over would copy all of it into this layer.
    if os.stat(prefix).st_uid == install.TESTER:
        install.hand_over(prefix)


def renew_bytecode(prefix: str, cache: str, changed: set[str]) -> None:
    library = install.standard_library(prefix)
    folders = set()
    for file in changed:
        if file.endswith(".py") and file.startswith(f"{library}/"):
            remove_bytecode(Path(install.bytecode_path(file, library)))
            folders.add(Path(file).parent)
    # uv takes the bytecode of a whole folder away with any module in it.
    modules: list[str] = []
    for folder in folders:
        modules += map(str, folder.glob("*.py"))
    install.compile_bytecode(prefix, cache, modules)


def installed_archives(prefix: str) -> set[str]:
    """Returns the hashes of the conda packages that are installed."""
    return {json.loads(meta.read_bytes())["sha256"] for meta in Path(prefix, "conda-meta").glob("*.json")}


def files_by_package(prefix: str) -> dict[tuple[Path, int], set[str]]:
    """Returns the files of each installed package, by the path and the time of the list that names them."""
    files = {}
    for meta in Path(prefix, "conda-meta").glob("*.json"):
        files[meta] = {f"{prefix}/{file}" for file in json.loads(meta.read_bytes())["files"]}
    from_conda = set().union(*files.values())
    site = install.standard_library(prefix) / "site-packages"
    for record in site.glob("*.dist-info/RECORD"):
        if str(record) not in from_conda:
            rows = csv.reader(record.read_text("utf-8").splitlines())
            files[record] = {os.path.normpath(f"{site}/{row[0]}") for row in rows if row}
    return {(path, path.stat().st_mtime_ns): listed for path, listed in files.items()}


def remove_bytecode(bytecode: Path) -> None:
    """Removes a file of bytecode, and the folders that this empties, which Python would import as packages."""
    bytecode.unlink(missing_ok=True)
    with contextlib.suppress(OSError):
        os.removedirs(bytecode.parent)


if __name__ == "__main__":
    update(*sys.argv[1:])
