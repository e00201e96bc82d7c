"""Says how a package from the sources is installed in a sandbox, and keeps its wheel so that it is built once."""

import contextlib
import posixpath
import re
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from pathlib import Path

from packaging.utils import canonicalize_name

from benchgrid import settings
from benchgrid.cancel import Cancel
from benchgrid.engines.building import lease_file
from benchgrid.engines.protocol import Sandbox
from benchgrid.execution.folders import put_folder
from benchgrid.execution.sources.snapshot import FOLDER, Snapshot
from benchgrid.execution.trial import Placement
from benchgrid.files import digest, locked
from benchgrid.matrix.cell import Project
from benchgrid.matrix.requirements import pip_name
from benchgrid.probe.protocol.requests import ProjectArguments

_COMPILING_TOOLS = {
    "cython",
    "hatch-cython",
    "hatch-mypyc",
    "nanobind",
    "pybind11",
    "scikit-build",
    "setuptools-rust",
}
_OF_TOOLCHAINS = re.compile(
    r"^(AR|AS|CC|CXX|FC|F77|F90|LD|NM)$|^(LD|NPY|PIP|PYO3|CARGO|RUST|HATCH|PDM|POETRY|SETUPTOOLS|DISTUTILS|SOURCE)"
    r"|(?<!XLA_)FLAGS|MAKE|MESON|MATURIN|CYTHON|NINJA|BUILD|COMPIL|LINK|SHARED|DEBUG|ARCH|CUDA|NVCC|GCC|CLANG|OPENMP"
    r"|BLAS|LAPACK|VERSION|(PATH|DIR|ROOT|HOME|PREFIX)S?$|(^|_)(USE|WITH|WITHOUT|ENABLE|DISABLE|FORCE|NO)_"
)
"""The variables that a compiler or a build backend may read, though the project's own files never name them."""


def folder_of(project: Project) -> str:
    """Returns where a package is installed, from the root of a sandbox."""
    return f"packages/{re.sub(r'[^a-z0-9]+', '-', canonicalize_name(project.name))}"


def arguments_for(project: Project, root: str, snapshot: Snapshot) -> ProjectArguments:
    """Returns the arguments of the script that installs a package in a sandbox at some root."""
    return ProjectArguments(
        name=project.name,
        source=posixpath.normpath(f"{root}/{FOLDER}/{snapshot.cwd}/{project.path}"),
        folder=f"{root}/{folder_of(project)}",
        backend_name=project.backend,
        backend_paths=list(project.backend_paths),
        is_compiled=_is_compiled(project),
        is_editable=project.is_editable,
    )


def key_of(
    project: Project, placement: Placement, snapshot: Snapshot, private: Mapping[str, str]
) -> str | None:
    """Returns the name under which a package's wheel is kept, or None if it has none that could be.

    `private` has the variables that come from this machine.
    """
    if project.path.endswith(".whl") or (project.is_editable and not _is_compiled(project)):
        return None
    variables = {**placement.cell.changes.env, **private}
    own_prefix = re.sub(r"\W", "_", project.name).upper()
    read = {name for name in variables if _OF_TOOLCHAINS.search(name) or name.startswith(own_prefix)}
    read |= snapshot.names_in_code(frozenset(variables.keys() - read), project.path)
    # A build may tune itself to the processor and the card that it finds.
    hardware = [placement.cpu_model, sorted({gpu.model for gpu in placement.fit.gpus})]
    inputs = [snapshot.digest_without_tests(project.path), {name: variables[name] for name in read}]
    return digest([placement.environment.id, hardware, asdict(project) | {"is_editable": None}, inputs])[:20]


@contextlib.contextmanager
def built_once(key: str, project: Project, sandbox: Sandbox, cancel: Cancel) -> Iterator[None]:
    """Hands a sandbox the wheel that is kept under a name, or else keeps the one that the block builds.

    Other sandboxes that want it wait meanwhile. No test has run yet, so none can have changed it.
    """
    lease, in_sandbox = lease_file(f"projects-{key}"), f"{folder_of(project)}/wheel"
    kept = settings.cache("projects") / key
    with locked(lease, shared=True, wait=cancel.sleep):
        lease.touch()
        with locked(lease.with_suffix(".build"), wait=cancel.sleep):
            if not kept.exists():
                yield
                with tempfile.TemporaryDirectory(dir=kept.parent) as arrivals:
                    if sandbox.get(in_sandbox, Path(arrivals)):
                        Path(arrivals, "wheel").rename(kept)
                return
        put_folder(kept, in_sandbox, sandbox)
    yield


def _is_compiled(project: Project) -> bool:
    return project.is_compiled or not _COMPILING_TOOLS.isdisjoint(map(pip_name, project.build_requirements))
