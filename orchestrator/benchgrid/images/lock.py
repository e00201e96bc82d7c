"""A lock: every package of an image by version and hash, as stored in `lock.json` and `requirements.txt`."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import Literal, NamedTuple, Self

from pydantic import BaseModel, ConfigDict

from benchgrid.files import digest
from benchgrid.matrix.changes import Index

FORMAT = 1
INSTALLER = "install.py"
"""The name of the script that installs a lock."""
_REQUIREMENTS_HEADER = (
    "# Written by `benchgrid lock`. Install with --no-deps, over the conda packages in lock.json."
)


class Pin(NamedTuple):
    """A package's version, and for a conda package its build."""

    version: str
    build: str | None = None


Pins = Mapping[str, Pin]
"""Pins by package name. That is its name on PyPI if it has one, so a version carries over between sources."""


class CondaPackage(BaseModel):
    """A locked package from conda-forge."""

    model_config = ConfigDict(frozen=True)

    name: str
    version: str
    build: str
    file: str
    """Its path within the channel."""
    sha256: str
    size: int
    pypi: str | None = None
    """The Python distribution that it provides."""


@dataclass(frozen=True)
class PypiPackage:
    """A locked package from a Python index, or from an address."""

    name: str
    version: str
    hashes: tuple[str, ...] = ()
    url: str | None = None
    """Its address, which is set only for a requirement that the matrix gives by address."""


class LockFile(BaseModel):
    """The contents of `lock.json`."""

    model_config = ConfigDict(frozen=True)

    generator: Literal["benchgrid"] = "benchgrid"
    format: int = FORMAT
    matrix: str = ""
    """The matrix file that owns the folder, relative to it."""
    inputs: str
    """The digest of the recipe."""
    files: str = ""
    """The digest of the folder's other files."""
    installer: str | None = None
    """The digest of the installer beside the folder. Without it, the folder has an installer of its own."""
    platform: str
    base: str
    as_of: date | None = None
    resolution: str | None = None
    prerelease: bool | None = None
    no_cpu_build: str | None = None
    """Why an image without CUDA holds a framework's build for GPUs."""
    download_size: int
    apt: list[str] = []
    indexes: dict[str, list[str]] = {}
    """The packages that come from each index but PyPI."""
    flat: list[str] | None = None
    """The indexes that are one page of links."""
    searched: list[str] | None = None
    """The indexes that have the build requirements of packages without a wheel, in order."""
    default: str | None = None
    """The one of those that takes the place of PyPI."""
    conda: dict[str, list[CondaPackage]]
    """The conda packages by layer, in the order of installation."""

    def text(self) -> str:
        """Returns the file as JSON with a line for each package, so that a diff shows which ones changed."""
        fields = self.model_dump(mode="json", exclude_none=True)
        layers = []
        for layer, packages in fields.pop("conda").items():
            listed = ",\n".join(f"      {json.dumps(package)}" for package in packages)
            layers.append(f"    {json.dumps(layer)}: [\n{listed}\n    ]")
        head = "".join(f"  {json.dumps(name)}: {json.dumps(value)},\n" for name, value in fields.items())
        return "{\n" + head + '  "conda": {\n' + ",\n".join(layers) + "\n  }\n}\n"


@dataclass(frozen=True)
class Lock:
    """Every package of an image: the conda packages in `file`, and the PyPI packages."""

    file: LockFile
    pypi: tuple[PypiPackage, ...]
    source_only: frozenset[str] = field(default=frozenset(), compare=False)
    """The PyPI packages that have no wheel. It is known after a solve, and is not stored."""

    @classmethod
    def parse(cls, lock_json: str, requirements: str) -> Self:
        return cls(LockFile.model_validate_json(lock_json), tuple(_parse_requirements(requirements)))

    @property
    def conda(self) -> list[CondaPackage]:
        packages = []
        for layer in self.file.conda.values():
            packages += layer
        return packages

    @property
    def pins(self) -> Pins:
        pins = {}
        for package in self.conda:
            pins[package.pypi or package.name] = Pin(package.version, package.build)
        for wheel in self.pypi:
            pins[wheel.name] = Pin(wheel.version)
        return pins

    @property
    def versions(self) -> dict[str, str]:
        """The version of each package, by the name under which it was fetched."""
        packages: list[CondaPackage | PypiPackage] = [*self.conda, *self.pypi]
        return {package.name: package.version for package in packages}

    @property
    def python(self) -> str:
        """The major and minor version of Python, such as `3.12`, or `3.14t` for a free-threaded build."""
        version, build = self.pins["python"]
        minor = ".".join(version.split(".")[:2])
        return f"{minor}t" if is_free_threaded(build or "") else minor

    @property
    def digest(self) -> str:
        """A digest of the installed packages alone, however they came to be locked."""
        conda = sorted(package.sha256 for package in self.conda)
        pypi = [[package.name, package.version, package.hashes, package.url] for package in self.pypi]
        return digest([conda, pypi])

    def requirements(self) -> str:
        """Returns the text of `requirements.txt`."""
        lines = [_REQUIREMENTS_HEADER]
        for package in self.pypi:
            hashes = "".join(f" \\\n    --hash=sha256:{value}" for value in package.hashes)
            if package.url:
                lines.append(f"{package.name} @ {package.url}{hashes}  # {package.version}")
            else:
                lines.append(f"{package.name}=={package.version}{hashes}")
        return "\n".join(lines) + "\n"


@dataclass(frozen=True)
class Image:
    """All that an engine needs to build an environment."""

    name: str
    lock: Lock
    files: Mapping[str, str]
    """The build context: the text of the Dockerfile, the locks and the installer, by file name."""
    indexes: tuple[Index, ...] = ()

    @property
    def build_steps(self) -> str:
        """The Dockerfile without its comments."""
        return re.sub(r"(?m)^#.*\n", "", self.files["Dockerfile"])

    @property
    def digest(self) -> str:
        return digest([self.lock.digest, self.build_steps, self.files[INSTALLER]])

    def write_context(self, folder: Path) -> None:
        """Copies the build context into a folder, where `docker build .` then builds the image."""
        for name, text in self.files.items():
            (folder / name).write_text(text, "utf-8")


def is_free_threaded(build: str) -> bool:
    """Checks whether one of conda-forge's builds of Python has no global lock."""
    return bool(re.search(r"cp3\d+t$", build))


def index_variable(index: Index) -> str:
    """Returns the name of the build argument that gives an index's address, which no lock holds."""
    return f"INDEX_{index.name.upper().replace('-', '_')}"


def cuda_majors(versions: Mapping[str, str]) -> dict[str, list[str]]:
    """Returns the names of the packages that belong to each major version of CUDA."""
    by_major: dict[str, list[str]] = {}
    for name, version in versions.items():
        match = re.fullmatch(r"nvidia-.*-cu(\d\d)|jax-cuda(\d\d)-.*|cupy-cuda(\d\d)x", name)
        if match:
            by_major.setdefault(match[1] or match[2] or match[3], []).append(name)
        elif name in ("nvidia-cuda-runtime", "cuda-toolkit", "cuda-version"):
            by_major.setdefault(version.partition(".")[0], []).append(name)
    return by_major


def _parse_requirements(text: str) -> Iterator[PypiPackage]:
    for line in text.replace("\\\n", " ").splitlines():
        hashes = tuple(re.findall(r"--hash=sha256:(\w+)", line))
        pinned = re.match(r"([\w.-]+)==(\S+)", line)
        addressed = re.match(r"([\w.-]+) @ (\S+).* # (\S+)", line)
        if pinned:
            yield PypiPackage(pinned[1], pinned[2], hashes)
        elif addressed:
            yield PypiPackage(addressed[1], addressed[3], hashes, url=addressed[2])
