"""The names and versions that one Python package has on PyPI and on conda-forge."""

import re

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from benchgrid.matrix.requirements import conda_name

NUMERICS = ("numpy", "scipy")
"""The packages through which `blas` takes effect."""

_PYPI_NAMES = {
    "brotli-python": "brotli",
    "matplotlib-base": "matplotlib",
    "msgpack-python": "msgpack",
    "py-opencv": "opencv-python",
    "py-xgboost": "xgboost",
    "pytables": "tables",
    "python-flatbuffers": "flatbuffers",
    "python-graphviz": "graphviz",
    "python-tzdata": "tzdata",
    "python-xxhash": "xxhash",
    "pytorch": "torch",
}
_CONDA_NAMES = {pypi: conda for conda, pypi in _PYPI_NAMES.items()}


def name_on_pypi(spec: str) -> str:
    """Returns the name that PyPI would have for the package of a conda spec."""
    name = conda_name(spec)
    return canonicalize_name(_PYPI_NAMES.get(name, name))


def is_pypi_name(name: str) -> bool:
    """Checks whether PyPI could have a normalised name. It could not have conda's `_openmp_mutex`."""
    return bool(re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)*", name))


def is_version(text: str) -> bool:
    """Checks whether PyPI could have a version. It could not have conda's `1.1.1w`."""
    try:
        Version(text)
    except InvalidVersion:
        return False
    return True


def names_on_conda(pypi_name: str) -> set[str]:
    """Returns the names that a Python distribution may have on conda-forge."""
    return {_CONDA_NAMES.get(pypi_name, pypi_name), pypi_name.replace("-", "_")}


def is_for_gpus(package: str) -> bool:
    """Checks whether a package is one of those for GPUs, each of which is too large to fetch on a guess."""
    return package.startswith(("torch", "triton", "tensorflow", "nvidia-", "cuda-", "cupy", "jax-cuda"))
