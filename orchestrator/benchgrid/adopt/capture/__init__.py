"""Turns an environment, or a pasted report of one, into a matrix that holds nothing personal."""

import os
from datetime import date

from benchgrid.adopt.capture.interpreter import from_interpreter
from benchgrid.adopt.capture.render import as_matrix
from benchgrid.adopt.capture.report import from_report
from benchgrid.engines.choose import inspect_python


def capture(report: str | None, python: str | None, as_of: date | None = None) -> str:
    """Returns the matrix for a pasted report, or without one, for an interpreter."""
    if report is not None:
        return as_matrix(from_report(report), as_of)
    return as_matrix(from_interpreter(inspect_python(python), os.environ), as_of)
