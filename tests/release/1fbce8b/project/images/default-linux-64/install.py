"""Installs the locks beside it, checking every hash. Written by `benchgrid lock`; the Dockerfile calls it."""

import contextlib
import hashlib
import json
import os
import platform
import re
import shutil
import struct
import subprocess
import sys
import uuid
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

Json = dict[str, Any]

HERE = Path(__file__).parent
SECRETS = Path("/run/secrets")


def bootstrap(*tools: str) -> None:
    """Installs the installers, and keeps any mirrors given as build arguments for the later steps."""
    mirrors = [f"{name}={os.environ.get(name, '')}\n" for name in ("PYPI_MIRROR", "CONDA_MIRROR")]
    (HERE / "mirrors").write_text("".join(mirrors))
    configure()
    run(sys.executable, "-m", "pip", "install", "--quiet", "--no-cache-dir", "--target", str(HERE), *tools)


def split(locks: str, layers: str) -> None:
    lock = json.loads(Path(locks, "lock.json").read_text())
    packages = []
    for name, added in lock["conda"].items():
        packages += added
        write(
            Path(layers, name, "conda.json"), json.dumps({"platform": lock["platform"], "packages": packages})
        )
    write(Path(layers, "conda.json"), json.dumps({"platform": lock["platform"], "packages": packages}))

    index_of = {package: index for index, taken in lock["indexes"].items() for package in taken}
    wanted: dict[str, list[str]] = {}
    for line in Path(locks, "requirements.txt").read_text().replace("\\\n", " ").splitlines():
        if package := re.match(r"([\w.-]+)(==| @ git\+| @)", line):
            # A commit is its own hash, and uv takes no other for it.
            source = "git" if "git" in package[2] else "pypi"
            if package[1] in index_of and package[2] == "==":
                index = index_of[package[1]]
                source = f"{index}={os.environ['INDEX_' + index.upper().replace('-', '_')]}"
            wanted.setdefault(source, []).append(line)
    write(Path(layers, "pypi", "pypi.json"), json.dumps({"platform": lock["platform"], "sources": wanted}))


def conda(layer: str, prefix: str, cache: str) -> None:
    wanted = json.loads(Path(layer, "conda.json").read_text())
    install_conda(wanted, prefix, cache)
    if is_native(wanted["platform"]) and Path(prefix, "bin/python").exists():
        compile_bytecode(prefix, cache, files_under(standard_library(prefix)))


def pypi(layer: str, prefix: str, cache: str) -> None:
    wanted = json.loads(Path(layer, "pypi.json").read_text())
    install_pypi(wanted, prefix, cache)
    if is_native(wanted["platform"]):
        compile_bytecode(prefix, cache, files_under(standard_library(prefix)))


def everything(layers: str, prefix: str, cache: str) -> None:
    """Installs all the layers in one step, where nothing is gained by keeping them apart."""
    install_conda(json.loads(Path(layers, "conda.json").read_text()), prefix, cache)
    pypi(f"{layers}/pypi", prefix, cache)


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
        if channel in (text := meta.read_text()):
            meta.write_text(text.replace(channel, "file:///conda-forge"))
    # A wheel that is imported first would load the system's libstdc++, which is too old for conda's packages.
    if Path(prefix, "bin/python").exists():
        preload = standard_library(prefix) / "site-packages/conda-libstdcxx.pth"
        preload.unlink(missing_ok=True)
        if Path(prefix, "lib/libstdc++.so.6").exists():
            write(preload, "import ctypes, sys; ctypes.CDLL(sys.base_prefix + '/lib/libstdc++.so.6')\n")


def install_pypi(wanted: Json, prefix: str, cache: str) -> None:
    configure()
    from uv import find_uv_bin

    command = [find_uv_bin(), "pip", "install", "--no-config", "--no-deps", "--cache-dir", f"{cache}/uv"]
    if is_native(wanted["platform"]):
        command += ["--python", f"{prefix}/bin/python"]
    else:
        library = standard_library(prefix)
        command += ["--python", sys.executable, "--python-version", library.name.removeprefix("python")]
        command += ["--python-platform", f"{machine(wanted['platform'])}-manylinux_2_36"]
        command += ["--target", str(library / "site-packages"), "--only-binary", ":all:"]
    if os.stat(prefix).st_dev != os.stat(cache).st_dev:
        command += ["--link-mode", "copy"]
    for source, lines in wanted["sources"].items():
        options = ["--index", source] if "=" in source else []
        options += [] if source == "git" else ["--require-hashes"]
        run(*command, *options, "--requirements", "-", stdin="\n".join(lines))


def configure() -> None:
    """Passes the mirrors and the CA bundle on to pip, uv, git and rattler."""
    in_build = (HERE / "mirrors").exists()
    for file in (HERE / "mirrors", SECRETS / "mirrors") if in_build else ():
        for line in file.read_text().splitlines() if file.exists() else ():
            name, _, value = line.partition("=")
            if value:
                os.environ[name] = value
    if in_build and (SECRETS / "ca").exists():
        os.environ.update(dict.fromkeys(["SSL_CERT_FILE", "PIP_CERT", "GIT_SSL_CAINFO"], str(SECRETS / "ca")))
    if mirror := os.environ.get("PYPI_MIRROR"):
        os.environ.update(PIP_INDEX_URL=mirror, UV_DEFAULT_INDEX=mirror)
    for name in ("PYPI_MIRROR", "CONDA_MIRROR"):
        if not os.environ.get(name):
            os.environ.pop(name, None)


def compile_bytecode(prefix: str, cache: str, files: Iterable[str]) -> None:
    """Gives modules their bytecode, without which importing a framework takes three times as long.

    Each is compiled once. The cache keeps the result under the module's path and contents.
    """
    library = standard_library(prefix)
    python = next(Path(prefix, "conda-meta").glob("python-3.*.json")).stem
    os.makedirs(f"{cache}/bytecode/{python}", exist_ok=True)
    missing = {}
    for module in (file for file in files if file.endswith(".py") and not re.search("/tests/[^/]*$", file)):
        with contextlib.suppress(OSError):  # A link may lead nowhere.
            stat, bytecode = os.stat(module), bytecode_path(module, library)
            stamp = struct.pack("<3I", 0, int(stat.st_mtime) % 2**32, stat.st_size % 2**32)
            if stamp_of(bytecode) != stamp:
                with open(module, "rb") as source:
                    key = hashlib.sha256(os.fsencode(module[len(prefix) :]) + b"\0" + source.read())
                kept = f"{cache}/bytecode/{python}/{key.hexdigest()[:40]}"
                if not restore_bytecode(kept, bytecode, stamp):
                    missing[module] = kept

    def compile_and_keep(modules: list[str]) -> None:
        # Some packages ship files that do not compile.
        command = [f"{prefix}/bin/python", "-IS", "-Wignore", "-m", "compileall", "-fqq", "-i-"]
        for module in modules:
            Path(bytecode_path(module, library)).unlink(missing_ok=True)
        mode = "--invalidation-mode=timestamp"
        subprocess.run([*command, mode], input=os.fsencode("\n".join(modules)), check=False)
        for module in modules:
            with contextlib.suppress(OSError):
                share(bytecode_path(module, library), missing[module])

    cores = len(os.sched_getaffinity(0))
    with ThreadPoolExecutor(cores) as pool:
        list(pool.map(compile_and_keep, filter(None, (list(missing)[n::cores] for n in range(cores)))))


def restore_bytecode(kept: str, bytecode: str, stamp: bytes) -> bool:
    """Puts bytecode from the cache in its place, and returns whether the cache had it."""
    found = stamp_of(kept)
    if len(found) < len(stamp):
        return False
    if not os.path.isdir(folder := os.path.dirname(bytecode)):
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


def files_under(folder: Path) -> list[str]:
    return [f"{parent}/{name}" for parent, _, names in os.walk(folder) for name in names]


def standard_library(prefix: str) -> Path:
    return next(path for path in Path(prefix, "lib").glob("python3.*") if not path.is_symlink())


def machine(subdir: str) -> str:
    return "x86_64" if subdir == "linux-64" else "aarch64"


def is_native(subdir: str) -> bool:
    return machine(subdir) == platform.machine()


def write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def run(*command: str, stdin: str = "") -> None:
    if code := subprocess.run(command, input=stdin, text=True, check=False).returncode:
        sys.exit(code)


if __name__ == "__main__":
    # A failed download is no bug in this script, so its reason stands alone.
    sys.tracebacklimit = 0
    globals()[sys.argv[1]](*sys.argv[2:])
