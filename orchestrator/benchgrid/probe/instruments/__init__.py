"""Instruments: code that runs in the test process, to measure the tests or to change how they compute.

Each is a module here that sets `INSTRUMENT` to a subclass of `base.Instrument`, which has the contract.
"""

from __future__ import annotations

import importlib
from typing import Callable, Collection

from .base import Instrument

INSTRUMENTS = (
    "benchmarks",
    "beside",
    "bytecode_cache",
    "child_faults",
    "coverage_data",
    "fill",
    "full_precision",
    "margins",
    "seed",
    "state",
    "tf32",
    "timing",
    "trace",  # After `tf32`, so that its hooks see the operands before they are rounded.
    "warning_relay",
)


def load(
    requested: Collection[str], on_error: Callable[[str, Exception], None], with_defaults: bool = True
) -> dict[str, type[Instrument]]:
    """Returns the default instruments and the requested ones, by name, less any that cannot be imported."""
    loaded = {}
    for name in dict.fromkeys([*INSTRUMENTS, *requested]):
        if not with_defaults and name not in requested:
            continue
        try:
            instrument = importlib.import_module(f".{name}", __name__).INSTRUMENT
        except Exception as error:
            on_error(name, error)
        else:
            if not instrument.is_optional or name in requested:
                loaded[name] = instrument
    return loaded
