"""Gives the versions by which two runs of a cell are compared."""

from benchgrid.results.model import CellResult


def versions_of(cell: CellResult) -> dict[str, str]:
    """Returns the version of each package and native library that was observed in a cell.

    NumPy's and SciPy's wheels each bring an OpenBLAS, and stored results list those in no fixed order. So a
    library has all its versions, sorted.
    """
    facts = cell.observed
    loaded: dict[str, set[str]] = {}
    for pool in facts.get("pools", []):
        if pool["version"]:
            loaded.setdefault(pool["library"], set()).add(pool["version"])
    versions = {library: " and ".join(sorted(found)) for library, found in loaded.items()}
    for name, value in facts.items():
        if name in ("python", "driver", "cudnn"):
            versions[name] = str(value)
    return versions | facts.get("packages", {})
