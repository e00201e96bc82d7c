"""Folders that outlive a cell: what its frameworks and the driver compiled, the rewritten tests, and the probe.

They can travel in and out as files do, so they work with a daemon on another machine.
"""

import contextlib
import functools
import posixpath
import tarfile
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchgrid import settings
from benchgrid.engines.building import lease_file
from benchgrid.engines.protocol import Sandbox, probe_files
from benchgrid.files import digest, locked, write_atomically
from benchgrid.frameworks import FRAMEWORKS
from benchgrid.probe import NAME_IN_CELL
from benchgrid.probe.protocol.facts import Facts
from benchgrid.run.archives import add_folder, add_programs, put_folder
from benchgrid.run.sources.snapshot import Snapshot
from benchgrid.run.trial import Cache, Placement


def key_of(cache: Cache, placement: Placement, snapshot: Snapshot, facts: Facts) -> str:
    """Returns the name under which a cache is kept. It changes with all that the contents depend on."""
    if cache is Cache.BYTECODE:
        return digest([_rewriter(placement), str(snapshot.root)])[:20]
    if cache is Cache.DRIVER:
        return digest([placement.environment.id, sorted({gpu.driver for gpu in placement.fit.gpus})])[:20]
    hardware = [facts.get(name) for name in ("cpu_model", "gpu", "driver")]
    cell_settings = [placement.cell.values, placement.cell.changes.env, placement.fit.stand_ins]
    return digest([placement.environment.id, hardware, cell_settings])[:20]


def _rewriter(placement: Placement) -> object:
    """Returns what rewrites a cell's assertions. It is the same in most environments that an experiment makes."""
    if not placement.image:
        return placement.environment.id
    pins = placement.image.lock.pins
    return [
        placement.engine,
        {name: pin for name, pin in pins.items() if name == "python" or "pytest" in name},
    ]


def compile_variables(folder: str) -> dict[str, str]:
    """Returns the variables that make the frameworks, CuPy and Triton keep what they compile in a folder."""
    env = {"CUPY_CACHE_DIR": f"{folder}/cupy", "TRITON_CACHE_DIR": f"{folder}/triton"}
    for framework in FRAMEWORKS.values():
        for name, value in framework.cache_variables.items():
            env[name] = value.format(folder=folder)
    return env


def driver_variables(folder: str) -> dict[str, str]:
    """Returns the variables that make NVIDIA's driver keep what it compiles in a folder, up to its limit of 4 GiB."""
    return {"CUDA_CACHE_PATH": folder, "CUDA_CACHE_MAXSIZE": str(2**32)}


@contextlib.contextmanager
def lent(
    kind: Cache, key: str, sandbox: Sandbox, cwd: str, upload: tarfile.TarFile | None = None
) -> Iterator[str]:
    """Copies a cache into a sandbox and gives its path there. Takes back what the tests add to it.

    If an `upload` is on its way to the sandbox, the cache goes with that. `cwd` is the tests' working directory.
    """
    with _leased(kind, key) as kept:
        # The probe writes each of its files whole. A framework may not, and another run could read a part.
        if kind is Cache.BYTECODE and sandbox.link(kept, kind):
            yield f"{sandbox.root}/{kind}"
            return
        if upload:
            add_folder(kept, kind, upload)
        else:
            put_folder(kept, kind, sandbox)
        yield f"{sandbox.root}/{kind}"
        _take_back(kind, sandbox, cwd, kept)


@contextlib.contextmanager
def lent_probe(sandbox: Sandbox, upload: tarfile.TarFile) -> Iterator[None]:
    """Gives a sandbox the probe. If it can use the cache's copy, each Python compiles that only once."""
    files, key = _probe()
    with _leased("probe", key) as kept:
        if sandbox.link(kept / NAME_IN_CELL, f"probe/{NAME_IN_CELL}"):
            for name, source in files.items():
                _keep_as(kept / name, source)
        else:
            add_programs({f"probe/{name}": source for name, source in files.items()}, upload)
        yield


@functools.cache
def _probe() -> tuple[dict[str, bytes], str]:
    """Returns the probe's files, and a key that changes with them."""
    files = {name: path.read_bytes() for name, path in probe_files()}
    return files, digest({name: source.decode() for name, source in files.items()})[:20]


def _keep_as(file: Path, contents: bytes) -> None:
    """Writes a file unless it has these contents, so that its bytecode stays valid."""
    if not (file.is_file() and file.read_bytes() == contents):
        file.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(file, contents)


@contextlib.contextmanager
def _leased(kind: str, key: str) -> Iterator[Path]:
    """Gives a cache's folder, and keeps `clean` from removing it during the block."""
    lease = lease_file(f"{kind}-{key}")
    with locked(lease, shared=True, wait=lambda: time.sleep(0.1)):
        lease.touch()
        yield settings.cache(kind, key)


def _take_back(kind: Cache, sandbox: Sandbox, cwd: str, kept: Path) -> None:
    """Copies a cache out of a sandbox. Each file arrives whole or not at all, as another run may be reading it."""
    with tempfile.TemporaryDirectory(dir=kept.parent) as staging:
        sandbox.get(kind, Path(staging))
        arrived = Path(staging, kind)
        for file in arrived.rglob("*"):
            if file.is_file():
                # Triton lists the files of a kernel by their whole paths, and the next sandbox may lie elsewhere.
                if file.name.startswith("__grp__") and not file.is_symlink():
                    root, way_up = sandbox.root, posixpath.relpath(sandbox.root, cwd)
                    file.write_bytes(file.read_bytes().replace(f'"{root}/'.encode(), f'"{way_up}/'.encode()))
                target = kept / file.relative_to(arrived)
                target.parent.mkdir(parents=True, exist_ok=True)
                file.replace(target)
