"""The built-in axes: one module and one `base.Axis` for each. `fit` and `claims` apply them all to a cell."""

from collections.abc import Mapping

from benchgrid.axes.blas import BlasAxis
from benchgrid.axes.cpu import CpuAxis
from benchgrid.axes.cuda import CudaAxis, major_of
from benchgrid.axes.framework import FrameworkAxis
from benchgrid.axes.gpu import GpuAxis
from benchgrid.axes.isa import IsaAxis
from benchgrid.axes.precision import PrecisionAxis
from benchgrid.axes.python import PythonAxis
from benchgrid.axes.threads import ThreadsAxis
from benchgrid.frameworks.base import Rule

# An axis sees the stand-ins that those before it have chosen, so `isa` comes after `cpu`.
_IN_ORDER = (
    FrameworkAxis(),
    CudaAxis(),
    BlasAxis(),
    CpuAxis(),
    PythonAxis(),
    GpuAxis(),
    IsaAxis(),
    ThreadsAxis(),
    PrecisionAxis(),
)
AXES = {axis.name: axis for axis in _IN_ORDER}
DEFAULTS = {axis.name: axis.default for axis in _IN_ORDER}
RESERVED_AXES = ("rocm", "os", "base", "driver", "compiler")
"""The names that no matrix may give to an axis of its own."""


def spell_value(axis: str, typed: str) -> str:
    """Returns the normal spelling of a value. A value of a user's own axis stays as it was typed."""
    return AXES[axis].spell(typed) if axis in AXES else typed


def value_label(axis: str, value: str) -> str:
    """Returns a value as it appears in a cell's name, where dashes part the labels."""
    if axis in AXES:
        value = AXES[axis].label(value)
    return value.replace("-", "_")


def rules_for(values: Mapping[str, str], platform: str = "") -> list[Rule]:
    """Returns the rules that match these values and this platform."""
    to_match = {**values, "cuda": major_of(values["cuda"]), "platform": platform}
    rules = []
    for axis in AXES.values():
        rules += [rule for rule in axis.rules if rule.matches(to_match)]
    return rules
