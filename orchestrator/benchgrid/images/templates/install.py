"""Installs an image's locks, and checks every hash. Written by `benchgrid lock`; the Dockerfiles call it.

python3 install.py STEP ARGUMENT...
"""

import contextlib
import hashlib
import json
import os
import platform
import re
import shlex
import shutil
import struct
import subprocess
import sys
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

Json = dict[str, Any]

HERE = Path(__file__).parent
SECRETS = Path("/run/secrets")
TESTER = 10001
"""The user and the group that run the tests in an image."""
MIRRORS = ("PYPI_MIRROR", "CONDA_MIRROR")


# The steps.


def bootstrap(*tools: str) -> None:
    """Installs uv and rattler, and keeps any mirrors given as build arguments for the later steps."""
    with open(HERE / "mirrors", "w") as file:
        for name in MIRRORS:
            print(f"{name}={os.environ.get(name, '')}", file=file)
    configure()
    run(sys.executable, "-m", "pip", "install", "--quiet", "--no-cache-dir", "--target", str(HERE), *tools)


def split(locks: str, layers: str) -> None:
    """Cuts the locks into a list for each layer. A conda layer's list has the packages beneath it too."""
    lock = json.loads(Path(locks, "lock.json").read_text())
    conda_list = {"platform": lock["platform"], "packages": []}
    for name, packages in lock["conda"].items():
        conda_list["packages"] += packages
        write(Path(layers, name, "conda.json"), json.dumps(conda_list))
    write(Path(layers, "conda.json"), json.dumps(conda_list))

    sources = requirements_by_source(Path(locks, "requirements.txt").read_text(), lock)
    configs = {source: uv_config(source, lock) for source in sources}
    pypi_list = {"platform": lock["platform"], "sources": sources, "configs": configs}
    if "default" in lock:
        pypi_list["default"] = address_of(lock["default"])
    write(Path(layers, "pypi", "pypi.json"), json.dumps(pypi_list))


def conda(layer: str, prefix: str, cache: str) -> None:
    """Installs a layer of conda packages."""
    wanted = json.loads(Path(layer, "conda.json").read_text())
    install_conda(wanted, prefix, cache)
    if is_native(wanted["platform"]) and Path(prefix, "bin/python").exists():
        compile_bytecode(prefix, cache, files_under(standard_library(prefix)))
    hand_over(prefix)


def pypi(layer: str, prefix: str, cache: str) -> None:
    """Installs the layer of PyPI packages."""
    wanted = json.loads(Path(layer, "pypi.json").read_text())
    install_pypi(wanted, prefix, cache)
    if is_native(wanted["platform"]):
        compile_bytecode(prefix, cache, files_under(standard_library(prefix)))
    hand_over(prefix)


def everything(layers: str, prefix: str, cache: str) -> None:
    """Installs all the layers in one step, where nothing is gained by keeping them apart."""
    install_conda(json.loads(Path(layers, "conda.json").read_text()), prefix, cache)
    pypi(f"{layers}/pypi", prefix, cache)


# conda packages.


def install_conda(wanted: Json, prefix: str, cache: str) -> None:
    configure()
    import asyncio

    import rattler

    channel = rattler.Channel(os.environ.get("CONDA_MIRROR", "conda-forge")).base_url.rstrip("/")
    records = []
    for package in wanted["packages"]:
        subdir, file = package["file"].split("/")
        build, sha256 = rattler.BuildString.new_unchecked(package["build"]), bytes.fromhex(package["sha256"])
        record = rattler.PackageRecord(package["name"], package["version"], build, 0, subdir, sha256=sha256)
        free_threaded = re.search(r"cp3(\d+t)$", package["build"])
        if package["name"] == "python" and free_threaded:
            # This is where the packages in pure Python go.
            record.python_site_packages_path = f"lib/python3.{free_threaded[1]}/site-packages"
        records.append(rattler.RepoDataRecord(record, file, f"{channel}/{subdir}/{file}", channel))
    asyncio.run(
        rattler.install(
            records,
            prefix,
            cache_dir=Path(cache, "conda"),
            platform=rattler.Subdir(wanted["platform"]),
            client=rattler.Client.default_client(),
            show_progress=False,
        )
    )
    # These records say where each file came from, and a mirror's address must not stay in an image.
    for meta in Path(prefix, "conda-meta").glob("*.json"):
        text = meta.read_text()
        if channel in text:
            meta.write_text(text.replace(channel, "file:///conda-forge"))
    if Path(prefix, "bin/python").exists():
        preload_libstdcxx(prefix)


def preload_libstdcxx(prefix: str) -> None:
    """Has Python load the environment's libstdc++ at its start.

    A wheel that is imported first would otherwise load the system's, which is too old for conda's packages.
    """
    preload = standard_library(prefix) / "site-packages/conda-libstdcxx.pth"
    preload.unlink(missing_ok=True)
    if Path(prefix, "lib/libstdc++.so.6").exists():
        write(preload, "import ctypes, sys; ctypes.CDLL(sys.base_prefix + '/lib/libstdc++.so.6')\n")


# PyPI packages.


def requirements_by_source(requirements: str, lock: Json) -> dict[str, list[str]]:
    """Groups the requirements by where they come from: `pypi`, `index NAME`, `url` or `git`."""
    index_of = {}
    for index, packages in lock["indexes"].items():
        index_of.update(dict.fromkeys(packages, index))
    sources: dict[str, list[str]] = {}
    for line in requirements.replace("\\\n", " ").splitlines():
        requirement = re.match(r"([\w.-]+)(==| @ git\+| @)", line)
        if not requirement:
            continue
        name, separator = requirement.groups()
        source = {"==": "pypi", " @": "url", " @ git+": "git"}[separator]
        if source == "pypi" and name in index_of:
            source = f"index {index_of[name]}"
        sources.setdefault(source, []).append(line)
    return sources


def uv_config(source: str, lock: Json) -> str:
    """Returns a uv.toml with the index of some packages, and those that have what they need to build."""
    if source == "pypi":
        return ""
    indexes = list(lock.get("searched", []))
    if source.startswith("index "):
        indexes.insert(0, source.removeprefix("index "))
    lines = []
    for name in dict.fromkeys(indexes):
        lines += ["[[index]]", f'name = "{name}"', f"url = {json.dumps(address_of(name))}"]
        if name in lock.get("flat", []):
            lines.append('format = "flat"')
    return "\n".join(lines)


def address_of(index: str) -> str:
    return os.environ["INDEX_" + index.upper().replace("-", "_")]


def install_pypi(wanted: Json, prefix: str, cache: str) -> None:
    configure()
    from uv import find_uv_bin

    with tempfile.TemporaryDirectory() as scratch:
        config = Path(scratch, "uv.toml")
        command = [find_uv_bin(), "pip", "install", "--config-file", str(config), "--no-deps"]
        command += ["--cache-dir", f"{cache}/uv"]
        command += target_options(wanted["platform"], prefix, Path(scratch))
        if os.stat(prefix).st_dev != os.stat(cache).st_dev:
            command += ["--link-mode", "copy"]
        for source, lines in wanted["sources"].items():
            config.write_text(wanted["configs"][source])
            options = []
            if source != "git":  # A commit is its own hash, and uv takes no other for it.
                options.append("--require-hashes")
            if source != "pypi" and "default" in wanted:
                options += ["--default-index", wanted["default"]]
            run(*command, *options, "--requirements", "-", stdin="\n".join(lines))


def target_options(subdir: str, prefix: str, scratch: Path) -> list[str]:
    """Returns the options that point uv at an environment, whose Python may be for another architecture."""
    if is_native(subdir):
        return ["--python", f"{prefix}/bin/python"]
    library = standard_library(prefix)
    version = library.name.removeprefix("python")
    python = free_threaded_stand_in(scratch) if version.endswith("t") else sys.executable
    options = ["--python", python, "--python-version", version.removesuffix("t")]
    options += ["--python-platform", f"{machine(subdir)}-manylinux_2_36"]
    options += ["--target", str(library / "site-packages"), "--only-binary", ":all:"]
    return options


def free_threaded_stand_in(folder: Path) -> str:
    """Writes a script that runs this Python and calls it free-threaded, and returns its path.

    uv has options for the version and the platform, but takes the ABI from the interpreter.
    """
    edit = """'s/"gil_disabled": false/"gil_disabled": true/'"""
    write(folder / "python", f'#!/bin/sh\n{shlex.quote(sys.executable)} "$@" | sed {edit}\n')
    (folder / "python").chmod(0o755)
    return str(folder / "python")


# Bytecode.


def compile_bytecode(prefix: str, cache: str, files: Iterable[str]) -> None:
    """Gives modules their bytecode, without which importing a framework takes three times as long.

    Each is compiled once. The cache keeps the result under the module's path and contents.
    """
    library = standard_library(prefix)
    python = next(Path(prefix, "conda-meta").glob("python-3.*.json")).stem
    os.makedirs(f"{cache}/bytecode/{python}", exist_ok=True)
    missing = {}
    for module in files:
        if not module.endswith(".py") or re.search("/tests/[^/]*$", module):
            continue
        with contextlib.suppress(OSError):  # A link may lead nowhere.
            stat, bytecode = os.stat(module), bytecode_path(module, library)
            stamp = struct.pack("<3I", 0, int(stat.st_mtime) % 2**32, stat.st_size % 2**32)
            if stamp_of(bytecode) == stamp:
                continue
            with open(module, "rb") as source:
                key = hashlib.sha256(os.fsencode(module[len(prefix) :]) + b"\0" + source.read())
            kept = f"{cache}/bytecode/{python}/{key.hexdigest()[:40]}"
            if not restore_bytecode(kept, bytecode, stamp):
                missing[module] = kept

    def compile_and_keep(modules: list[str]) -> None:
        for module in modules:
            Path(bytecode_path(module, library)).unlink(missing_ok=True)
        command = [f"{prefix}/bin/python", "-IS", "-Wignore", "-m", "compileall", "-fqq", "-i-"]
        command.append("--invalidation-mode=timestamp")
        # Some packages ship files that do not compile.
        subprocess.run(command, input=os.fsencode("\n".join(modules)), check=False)
        for module in modules:
            with contextlib.suppress(OSError):
                share(bytecode_path(module, library), missing[module])

    cores = len(os.sched_getaffinity(0))
    batches = [list(missing)[start::cores] for start in range(min(cores, len(missing)))]
    with ThreadPoolExecutor(cores) as pool:
        list(pool.map(compile_and_keep, batches))


def restore_bytecode(kept: str, bytecode: str, stamp: bytes) -> bool:
    """Puts bytecode from the cache in its place, and returns whether the cache had it."""
    found = stamp_of(kept)
    if len(found) < len(stamp):
        return False
    folder = os.path.dirname(bytecode)
    if not os.path.isdir(folder):
        os.mkdir(folder)
    if found == stamp:
        share(kept, bytecode)
    else:
        # The same module in another release has another time. Other environments may link to the old file.
        contents = Path(kept).read_bytes()
        Path(bytecode).unlink(missing_ok=True)
        Path(bytecode).write_bytes(contents[:4] + stamp + contents[16:])
        share(bytecode, kept)
    return True


def bytecode_path(module: str, library: Path) -> str:
    folder, _, name = module.rpartition("/")
    return f"{folder}/__pycache__/{name[:-3]}.cpython-3{library.name.partition('.')[2].rstrip('t')}.pyc"


def stamp_of(bytecode: str) -> bytes:
    """Returns the part of the header by which Python matches bytecode to its source: flags, time and size."""
    try:
        with open(bytecode, "rb", buffering=0) as file:
            return file.read(16)[4:]
    except FileNotFoundError:
        return b""


def share(source: str, target: str) -> None:
    """Makes a hard link, or else a copy. Another build never sees half of the target."""
    try:
        os.link(source, target)
    except OSError:
        draft = f"{target}.{uuid.uuid4().hex}"
        try:
            os.link(source, draft)
        except OSError:
            shutil.copyfile(source, draft)
        os.replace(draft, target)


# The machine and the environment.


def is_docker_build() -> bool:
    """Checks whether `bootstrap` has run, which benchgrid's local engine does without."""
    return (HERE / "mirrors").exists()


def configure() -> None:
    """Passes the mirrors and the CA bundle on to pip, uv, git and rattler."""
    if is_docker_build():
        load_variables(HERE / "mirrors")
        load_variables(SECRETS / "mirrors")
        if (SECRETS / "ca").exists():
            for name in ("SSL_CERT_FILE", "PIP_CERT", "GIT_SSL_CAINFO"):
                os.environ[name] = str(SECRETS / "ca")
    for name in MIRRORS:
        if not os.environ.get(name):
            os.environ.pop(name, None)
    if "PYPI_MIRROR" in os.environ:
        os.environ["PIP_INDEX_URL"] = os.environ["UV_DEFAULT_INDEX"] = os.environ["PYPI_MIRROR"]


def load_variables(file: Path) -> None:
    """Sets the variables that have a value in a file of NAME=value lines, if there is such a file."""
    if not file.exists():
        return
    for line in file.read_text().splitlines():
        name, _, value = line.partition("=")
        if value:
            os.environ[name] = value


def hand_over(prefix: str) -> None:
    """In a Docker build, gives what a step has installed to the user who runs the tests, who may write there.

    What is theirs already is left alone, since to touch a file of a lower layer is to copy it into this one.
    """
    if not is_docker_build():
        return
    paths = [prefix]
    for parent, folders, files in os.walk(prefix):
        paths += [f"{parent}/{name}" for name in folders + files]
    for path in paths:
        stat = os.lstat(path)
        if (stat.st_uid, stat.st_gid) != (TESTER, TESTER):
            os.lchown(path, TESTER, TESTER)


def files_under(folder: Path) -> Iterator[str]:
    for parent, _, names in os.walk(folder):
        for name in names:
            yield f"{parent}/{name}"


def standard_library(prefix: str) -> Path:
    modules = Path(prefix, "lib").glob("python3.*/os.py")
    return next(module.parent for module in modules if not module.parent.is_symlink())


def machine(subdir: str) -> str:
    return "x86_64" if subdir == "linux-64" else "aarch64"


def is_native(subdir: str) -> bool:
    return machine(subdir) == platform.machine()


def write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def run(*command: str, stdin: str = "") -> None:
    done = subprocess.run(command, input=stdin, text=True, check=False)
    if done.returncode:
        sys.exit(done.returncode)


if __name__ == "__main__":
    # A failed download is no bug in this script, so its reason stands alone.
    sys.tracebacklimit = 0
    globals()[sys.argv[1]](*sys.argv[2:])
    # rattler's threads may still be handing back an answer, which crashes an interpreter that is shutting down.
    os._exit(0)
