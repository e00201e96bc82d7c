"""The `threads` axis: the size of every library's pool of threads."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from benchgrid.axes.base import Axis, Fit, UnfitError
from benchgrid.frameworks import FRAMEWORKS

if TYPE_CHECKING:
    from benchgrid.hardware.host import Host
    from benchgrid.matrix.cell import Cell
    from benchgrid.probe.protocol.facts import Facts

_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "BLIS_NUM_THREADS",
    "NUMEXPR_NUM_THREADS",
)


class ThreadsAxis(Axis):
    name = "threads"
    default = "1"
    pattern = r"[1-9]\d{0,3}"
    example = "a number, such as 2"
    prefix = "threads"

    def fit(self, cell: Cell, host: Host, allowed: frozenset[str], fit: Fit) -> Fit:
        # OpenBLAS and MKL would quietly use fewer.
        if cell.threads > host.cores:
            raise UnfitError(f"needs {cell.threads} cores; this machine has {host.cores}")
        return fit

    def variables(self, cell: Cell, fit: Fit) -> dict[str, str]:
        env = dict.fromkeys(_thread_variables(), str(cell.threads))
        # Otherwise MKL, and whatever is built on it, takes no more threads than there are physical cores.
        env["MKL_DYNAMIC"] = "FALSE"
        return env

    def contradictions(self, cell: Cell, fit: Fit, facts: Facts, env: Mapping[str, str]) -> Iterator[str]:
        framework = cell.values["framework"]
        for library, threads in _threads_by_library(facts, framework):
            expected = cell.threads
            if library == framework:
                # A framework that has split the CPU into devices needs a thread for each.
                expected = max(expected, facts["framework"].get("devices", 1))
            if threads != expected:
                yield f"{threads} in {library}"
        for name in _thread_variables():
            if env[name] != str(cell.threads):
                yield f"{name}={env[name]} from `env` (set `threads` instead)"

    def watched_variables(self, cell: Cell, fit: Fit, env: Mapping[str, str]) -> dict[str, str] | None:
        if "threads" not in cell.stated:
            return None
        return {name: env[name] for name in _thread_variables()}

    def observations(self, facts: Facts, framework: str) -> Iterator[str]:
        for library, threads in _threads_by_library(facts, framework):
            yield f"{library} {threads}"


def _thread_variables() -> Iterator[str]:
    yield from _VARIABLES
    for framework in FRAMEWORKS.values():
        yield from framework.thread_variables


def _threads_by_library(facts: Facts, framework: str) -> Iterator[tuple[str, int]]:
    """Yields each library that was seen to have a pool of threads, with the pool's size."""
    for pool in facts.get("pools", []):
        if "threads" in pool:
            yield pool["library"], pool["threads"]
    own = facts.get("framework", {}).get("threads")
    if own:
        yield framework, own
