"""Says how a package from the sources is installed in a sandbox, and keeps its wheel so that it is built once."""

import contextlib
import posixpath
import re
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path

from packaging.utils import canonicalize_name

from benchgrid import settings
from benchgrid.cancel import Cancel
from benchgrid.engines.building import lease_file
from benchgrid.engines.protocol import Sandbox
from benchgrid.files import digest, locked
from benchgrid.matrix.cell import Project
from benchgrid.matrix.requirements import pip_name
from benchgrid.probe.protocol.events import Installation
from benchgrid.probe.protocol.requests import ProjectArguments
from benchgrid.run.folders import put_folder
from benchgrid.run.sources.snapshot import FOLDER, Snapshot
from benchgrid.run.trial import Placement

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


@dataclass
class InstalledPackages:
    """The packages that have been installed from the sources in one sandbox."""

    root: str
    installations: dict[Project, Installation] = field(default_factory=dict)

    @property
    def modules(self) -> list[str]:
        return [name for each in self.installations.values() for name in each.modules]

    @property
    def paths(self) -> list[str]:
        """The folders from which they are imported, with the project's own first."""
        return [path for each in reversed(self.installations.values()) for path in each.paths]

    @property
    def counterparts(self) -> dict[str, str]:
        return {path: own for each in self.installations.values() for path, own in each.counterparts.items()}

    def search_paths(self, root: str) -> dict[str, str]:
        """Returns what goes first on PYTHONPATH and on PATH, in a sandbox at some root."""
        paths = [path.replace(self.root, root, 1) for path in self.paths]
        programs = [f"{root}/{folder_of(project)}/bin" for project in reversed(self.installations)]
        return {"PYTHONPATH": ":".join(paths), "PATH": ":".join(programs)} if paths else {}

    def wanted_in_place_of(self, module: str, file: str) -> str | None:
        """Returns where the tests should have imported a module from, if a file is not there."""
        for project, installation in self.installations.items():
            folder = "" if project.is_editable else f"{folder_of(project)}/"
            if module in installation.modules and not file.startswith(f"{self.root}/{folder}"):
                return "the working tree" if project.is_editable else "its wheel"
        return None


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
def built_once(key: str | None, project: Project, sandbox: Sandbox, cancel: Cancel) -> Iterator[None]:
    """Hands a sandbox the wheel that is kept under a name, or else keeps the one that the block builds.

    Other sandboxes that want it wait meanwhile. No test has run yet, so none can have changed it.
    """
    if key is None:
        yield
        return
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
