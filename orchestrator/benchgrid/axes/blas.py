"""The `blas` axis: the library in which NumPy and SciPy multiply matrices."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from benchgrid.axes.base import Axis, Fit
from benchgrid.frameworks import FRAMEWORKS
from benchgrid.frameworks.base import Rule

if TYPE_CHECKING:
    from benchgrid.matrix.cell import Cell
    from benchgrid.probe.protocol.events import ProcessFacts
    from benchgrid.probe.protocol.facts import Facts


class BlasAxis(Axis):
    name = "blas"
    default = "bundled"
    values = ("openblas", "mkl", "blis", "netlib", "bundled")
    owns = ("libblas", "libcblas", "liblapack", "liblapacke", "_openmp_mutex")
    # PyPI's NumPy and SciPy carry their own OpenBLAS. Only conda-forge's can load another library.
    rules = (
        Rule({"blas": "openblas"}, conda=["numpy", "scipy", "libblas * *openblas"]),
        Rule({"blas": "mkl"}, conda=["numpy", "scipy", "libblas * *mkl"]),
        Rule({"blas": "blis"}, conda=["numpy", "scipy", "libblas * *blis"]),
        Rule({"blas": "netlib"}, conda=["numpy", "scipy", "libblas * *netlib"]),
        Rule({"blas": "mkl", "platform": "linux-aarch64"}, impossible="MKL exists for x86-64 only"),
    )

    def notes(self, cell: Cell, fit: Fit) -> Iterator[str]:
        framework = FRAMEWORKS.get(cell.values["framework"])
        if not framework or cell.values["blas"] == "bundled":
            return
        if cell.wants_gpu and framework.blas_note_with_cuda:
            yield framework.blas_note_with_cuda
        elif framework.blas_note:
            yield framework.blas_note

    def contradictions(self, cell: Cell, fit: Fit, facts: Facts, env: Mapping[str, str]) -> Iterator[str]:
        claimed, loaded = cell.values["blas"], facts.get("blas")
        # `bundled` promises nothing as a default, without NumPy, or once the matrix takes conda's packages.
        if claimed == "bundled" and ("blas" not in cell.stated or not loaded or cell.changes.conda):
            return
        if loaded != claimed:
            yield loaded or "no BLAS"

    def broken_by_tests(self, cell: Cell, fit: Fit, facts: ProcessFacts) -> str | None:
        claimed, loaded = cell.values["blas"], facts.blas
        # A test may load further packages with a BLAS of their own, so only a missing one counts.
        if claimed != "bundled" and loaded and claimed not in loaded.split("+"):
            return f"loaded {loaded}"
        return None

    def observations(self, facts: Facts, framework: str) -> Iterator[str | None]:
        yield facts.get("blas")
        for pool in facts.get("pools", []):
            if pool["version"]:
                yield f"{pool['library']} {pool['version']}"
