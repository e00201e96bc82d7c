"""Installs the locks beside it, checking every hash. Written by `benchgrid lock`; the Dockerfile calls it."""

import asyncio
import json
import os
import platform
import re
import subprocess
import sys
from pathlib import Path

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
    configure()
    import rattler

    wanted = json.loads(Path(layer, "conda.json").read_text())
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
    if Path(prefix, "lib/libstdc++.so.6").exists():
        preload = "import ctypes, sys; ctypes.CDLL(sys.base_prefix + '/lib/libstdc++.so.6')\n"
        write(standard_library(prefix) / "site-packages/conda-libstdcxx.pth", preload)
    if is_native(wanted["platform"]) and Path(prefix, "bin/python").exists():
        compile_bytecode(prefix)


def pypi(layer: str, prefix: str, cache: str) -> None:
    configure()
    from uv import find_uv_bin

    wanted = json.loads(Path(layer, "pypi.json").read_text())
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
    if is_native(wanted["platform"]):
        compile_bytecode(prefix)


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


def compile_bytecode(prefix: str) -> None:
    """Without it, importing a framework takes three times as long. Some packages ship files that fail."""
    command = [f"{prefix}/bin/python", "-Wignore", "-m", "compileall", "-qq", "-j0", "-x", "/tests/[^/]*$"]
    subprocess.run([*command, str(standard_library(prefix))], check=False)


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
