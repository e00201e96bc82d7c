"""Reads the environment of an interpreter on this machine."""

from collections.abc import Mapping

from benchgrid.adopt.capture.model import Captured, Reason
from benchgrid.adopt.capture.variables import numeric_settings
from benchgrid.axes import AXES
from benchgrid.probe.protocol.facts import Facts


def from_interpreter(facts: Facts, variables: Mapping[str, str]) -> Captured:
    """Returns an interpreter's environment, given its facts and the variables that it would run with."""
    captured = Captured(env=numeric_settings(variables))
    captured.packages = {name: v for name, v in facts["packages"].items() if name not in facts["unpublished"]}
    for name in facts["unpublished"]:
        captured.leave_out(name, Reason.PRIVATE)
    framework = captured.framework_of_packages()
    values = {
        "python": ".".join(facts["python"].split(".")[:2]),
        "cpu": facts["cpu"],
        "blas": facts.get("blas"),
        "threads": variables.get("OMP_NUM_THREADS"),
        "framework": framework,
        "cuda": captured.cuda_of_packages() if framework else None,
    }
    captured.values = {axis: v for axis, v in values.items() if v and AXES[axis].allows(v)}
    return captured
