"""Says how a package from the sources is installed in a sandbox, and keeps its wheel so that it is built once."""

import hashlib
import posixpath
import re
import shutil
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path

from packaging.utils import canonicalize_name

from benchgrid import settings
from benchgrid.cancel import Cancel
from benchgrid.engines.building import leased
from benchgrid.engines.protocol import SYSTEM_PATH, Sandbox
from benchgrid.files import digest
from benchgrid.matrix.cell import Project
from benchgrid.matrix.requirements import pip_name
from benchgrid.probe.protocol.events import Installation
from benchgrid.probe.protocol.requests import ProjectArguments
from benchgrid.run.archives import put_folder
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
_COMPILERS = ("cc", "c++", "gfortran", "nvcc", "rustc")
_TOOLCHAIN_VARIABLE = re.compile(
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
        """The names by which they are imported."""
        modules = []
        for installation in self.installations.values():
            modules += installation.modules
        return modules

    @property
    def paths(self) -> list[str]:
        """The folders from which they are imported, with the project's own first."""
        paths = []
        for installation in reversed(self.installations.values()):
            paths += installation.paths
        return paths

    @property
    def counterparts(self) -> dict[str, str]:
        """For each package that is tested as a wheel, where it is installed, and where its sources are."""
        counterparts = {}
        for installation in self.installations.values():
            counterparts.update(installation.counterparts)
        return counterparts

    def search_paths(self, root: str) -> dict[str, str]:
        """Returns what goes first on PYTHONPATH and on PATH, in a sandbox at some root."""
        if not self.paths:
            return {}
        paths = [path.replace(self.root, root, 1) for path in self.paths]
        programs = [f"{root}/{folder_of(project)}/bin" for project in reversed(self.installations)]
        return {"PYTHONPATH": ":".join(paths), "PATH": ":".join(programs)}

    def wanted_in_place_of(self, module: str, file: str) -> str | None:
        """Returns where the tests should have imported a module from, if a file is not there."""
        for project, installation in self.installations.items():
            if module not in installation.modules:
                continue
            if project.is_editable and not file.startswith(f"{self.root}/"):
                return "the working tree"
            if not project.is_editable and not file.startswith(f"{self.root}/{folder_of(project)}/"):
                return "its wheel"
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
    # Only the variables that the build may read count, so that cells which differ in others share a wheel.
    read = {name for name in variables if _TOOLCHAIN_VARIABLE.search(name) or name.startswith(own_prefix)}
    read |= snapshot.names_in_code(frozenset(variables.keys() - read), project.path)
    # A build may tune itself to the processor and the card that it finds.
    hardware = [placement.cpu_model, sorted({gpu.model for gpu in placement.fit.gpus})]
    inputs: list[object] = [
        snapshot.digest_without_tests(project.path),
        {name: variables[name] for name in read},
    ]
    if _is_compiled(project):
        inputs.append(_compilers(variables))
    return digest([placement.environment.id, hardware, asdict(project) | {"is_editable": None}, inputs])[:20]


def _compilers(variables: Mapping[str, str]) -> dict[str, str]:
    """Returns a hash of each compiler of this machine, which builds the project wherever there is no container."""
    folders = variables.get("PATH", SYSTEM_PATH)
    hashes = {}
    for name in [*_COMPILERS, *(variables[name] for name in ("CC", "CXX", "FC") if name in variables)]:
        if program := shutil.which(name, path=folders):
            hashes[name] = hashlib.sha256(Path(program).read_bytes()).hexdigest()
    return hashes


def install_built_once(
    key: str, project: Project, sandbox: Sandbox, install: Callable[[], None], cancel: Cancel
) -> None:
    """Installs a package from the wheel that is kept under a name. If there is none, it keeps what `install` builds.

    Other sandboxes that want it wait meanwhile. No test has run yet, so none can have changed it.
    """
    kept, in_sandbox = settings.cache("projects") / key, f"{folder_of(project)}/wheel"
    is_installed = False

    def install_and_keep() -> None:
        nonlocal is_installed
        install()
        is_installed = True
        with tempfile.TemporaryDirectory(dir=kept.parent) as arrivals:
            if sandbox.get(in_sandbox, Path(arrivals)):
                Path(arrivals, "wheel").rename(kept)

    with leased(f"projects-{key}", kept.exists, install_and_keep, cancel):
        if not is_installed:
            put_folder(kept, in_sandbox, sandbox)
            install()


def _is_compiled(project: Project) -> bool:
    tools = {pip_name(requirement) for requirement in project.build_requirements}
    return project.is_compiled or bool(tools & _COMPILING_TOOLS)
