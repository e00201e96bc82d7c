"""Folders that outlive a cell: what its frameworks and the driver compiled, and the test files that pytest rewrote.

They travel in and out as files do, so they work with a daemon on another machine.
"""

import contextlib
import posixpath
import tarfile
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchgrid import settings
from benchgrid.engines.building import lease_file
from benchgrid.engines.protocol import Sandbox
from benchgrid.files import digest, locked
from benchgrid.frameworks import FRAMEWORKS
from benchgrid.probe.protocol.facts import Facts
from benchgrid.run.archives import add_folder, put_folder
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
    lease, kept = lease_file(f"{kind}-{key}"), settings.cache(kind, key)
    # The lease keeps `clean` from removing the cache while it is in use.
    with locked(lease, shared=True, wait=lambda: time.sleep(0.1)):
        lease.touch()
        if upload:
            add_folder(kept, kind, upload)
        else:
            put_folder(kept, kind, sandbox)
        yield f"{sandbox.root}/{kind}"
        _take_back(kind, sandbox, cwd, kept)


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
