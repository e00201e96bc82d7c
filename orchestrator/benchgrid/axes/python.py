"""The `python` axis: the version of the interpreter, with a `t` for a free-threaded build."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from benchgrid.axes.base import Axis, Fit

if TYPE_CHECKING:
    from benchgrid.matrix.cell import Cell
    from benchgrid.probe.protocol.facts import Facts


class PythonAxis(Axis):
    name = "python"
    default = "3.12"
    pattern = r"3\.([89]|[1-9]\d)(\.\d{1,2})?|3\.(1[3-9]|[2-9]\d)(\.\d{1,2})?t"
    example = "3.8 or later, such as 3.12, or 3.13t or later for a free-threaded build"
    prefix = "py"
    owns = ("python", "python_abi", "cpython", "libpython", "python-gil", "python-freethreading")

    def contradictions(self, cell: Cell, fit: Fit, facts: Facts, env: Mapping[str, str]) -> Iterator[str]:
        # The default is no claim, since the current engine takes whatever interpreter it is given.
        if "python" in cell.stated and not is_python(cell.values["python"], facts):
            suffix = "t" if facts.get("free_threaded") else ""
            yield facts["python"] + suffix

    def observations(self, facts: Facts, framework: str) -> Iterator[str | None]:
        yield facts.get("python")


def is_python(value: str, facts: Facts) -> bool:
    """Checks whether an interpreter is what a value of `python` names, such as `3.12` or `3.14t`."""
    has_version = f"{facts['python']}.".startswith(f"{value.removesuffix('t')}.")
    return has_version and value.endswith("t") == facts.get("free_threaded", False)
