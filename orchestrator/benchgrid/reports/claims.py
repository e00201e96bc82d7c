"""Puts what a cell claimed beside what its test process observed."""

from benchgrid.hardware.claims import kernels_by_library, threads_by_library
from benchgrid.probe.protocol.facts import Facts
from benchgrid.results.model import CellResult


def side_by_side(cell: CellResult) -> list[tuple[str, str, str]]:
    """Returns the axis, claim and observation for the cell's own axes, and for any other that was observed."""
    observed = _by_axis(cell.observed, cell.values.get("framework", "none"))
    rows = [
        (axis, value, ", ".join(filter(None, observed.get(axis, [])))) for axis, value in cell.values.items()
    ]
    return [(axis, value, seen) for axis, value, seen in rows if seen or axis in cell.axes]


def _by_axis(facts: Facts, framework: str) -> dict[str, list[str | None]]:
    own = facts.get("framework", {})
    pools = facts.get("pools", [])
    packages = facts.get("packages", {})
    cuda = {name: facts.get(name) for name in ("cuda", "cublas", "cudnn", "driver")}
    return {
        "framework": [
            *(
                f"{name} {version}"
                for name, version in packages.items()
                if name.removesuffix("-cpu") == framework
            ),
            own.get("blas") and f"BLAS: {own['blas']}",
        ],
        "python": [facts.get("python")],
        "blas": [
            facts.get("blas"),
            *(f"{pool['library']} {pool['version']}" for pool in pools if pool["version"]),
        ],
        "cpu": [facts.get("cpu"), facts.get("cpu_model")],
        "cuda": [
            facts.get("device") and f"computed on the {facts['device'].upper()}",
            *(f"{name} {version}" for name, version in cuda.items() if version),
        ],
        "gpu": [facts.get("gpu")],
        "isa": [f"{name} {kernel}" for name, kernel in dict(kernels_by_library(facts, framework)).items()],
        "threads": [f"{name} {threads}" for name, threads in threads_by_library(facts, framework)],
        "precision": [
            f"{name} {'rounded to TF32' if rounded else 'in float32'}"
            for name, rounded in facts.get("tf32", {}).items()
        ],
    }
