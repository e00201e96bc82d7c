"""Turns an environment, or a pasted report of one, into a matrix that holds nothing personal."""

import os
from collections.abc import Mapping
from datetime import date

from benchgrid.adopt.capture.captured import (
    Captured,
    Reason,
    as_matrix,
    framework_among,
    minor_version,
    numeric_settings,
)
from benchgrid.adopt.capture.report import from_report
from benchgrid.axes import AXES
from benchgrid.engines.choose import inspect_python
from benchgrid.probe.protocol.facts import Facts


def capture(report: str | None, python: str | None, as_of: date | None = None) -> str:
    """Returns the matrix for a pasted report, or without one, for an interpreter."""
    if report is not None:
        return as_matrix(from_report(report), as_of)
    return as_matrix(from_interpreter(inspect_python(python), os.environ), as_of)


def from_interpreter(facts: Facts, variables: Mapping[str, str]) -> Captured:
    """Returns an interpreter's environment, given its facts and the variables that it would run with."""
    captured = Captured(packages=dict(facts["packages"]), env=numeric_settings(variables))
    for name in facts["unpublished"]:
        captured.packages.pop(name, None)
        captured.leave_out(name, Reason.PRIVATE)
    framework = framework_among(captured.packages)
    values = {
        "python": minor_version(facts["python"]),
        "cpu": facts["cpu"],
        "blas": facts.get("blas"),
        "threads": variables.get("OMP_NUM_THREADS"),
        "framework": framework,
        "cuda": captured.cuda_of_packages() if framework else None,
    }
    for axis, value in values.items():
        if value and AXES[axis].allows(value):
            captured.values[axis] = value
    return captured
