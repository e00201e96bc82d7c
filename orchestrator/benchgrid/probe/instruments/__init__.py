"""Instruments: code that runs in the test process, to measure the tests or to change how they compute.

Each is a module here that sets `INSTRUMENT` to a subclass of `base.Instrument`, which has the contract.
"""

from __future__ import annotations

import importlib
from typing import Collection

from .base import Instrument

INSTRUMENTS = (
    "benchmarks",
    "bytecode_cache",
    "child_faults",
    "margins",
    "tf32",
    "warning_relay",
)


def load(requested: Collection[str]) -> dict[str, type[Instrument]]:
    """Returns the default instruments and the requested ones, by name."""
    known = {name: importlib.import_module(f".{name}", __name__).INSTRUMENT for name in INSTRUMENTS}
    return {name: each for name, each in known.items() if not each.is_optional or name in requested}
