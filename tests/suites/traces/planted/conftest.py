"""Gives the functions that a test file lists in FAULTS a relative error, in the cell where FAULTY is set."""

import os
from pathlib import Path

import pytest

# Compiled under another name, so that it counts as part of the array libraries and not of the project.
kernels = {}
exec(compile(Path(__file__).with_name("kernels.py").read_text(), "<kernels>", "exec"), kernels)


@pytest.fixture(autouse=True)
def faults(request):
    is_faulty = os.environ["FAULTY"] == "yes"
    kernels["plant"](request.module.LIBRARY, request.module.FAULTS if is_faulty else {})
