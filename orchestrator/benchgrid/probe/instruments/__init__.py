"""Instruments: code that runs in the test process, to measure the tests or to change how they compute.

Each is a module here that sets `INSTRUMENT` to a subclass of `base.Instrument`, which has the contract.
"""

from __future__ import annotations

import importlib
from typing import Callable, Collection, TypeVar

from ..protocol.events import PluginEvent
from ..protocol.requests import PytestRequest, SuiteRequest
from .base import Instrument, InstrumentContext, UnavailableError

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

T = TypeVar("T")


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


class InstalledInstruments:
    def __init__(
        self,
        request: SuiteRequest,
        send: Callable[[PluginEvent], None],
        take_child_stack: Callable[[], str],
        with_defaults: bool = True,
    ) -> None:
        self._working: list[Instrument] = []

        def context_of(name: str) -> InstrumentContext:
            return InstrumentContext(name, request, send, take_child_stack)

        loaded = load(request.instruments, lambda name, error: context_of(name).report(error), with_defaults)
        for name in (name for name in loaded if name not in request.unavailable_instruments):
            context, instrument_type = context_of(name), loaded[name]
            if instrument_type.needs_pytest and not isinstance(request, PytestRequest):
                if name in request.instruments:
                    context.report(UnavailableError("it works only under pytest"))
                continue
            with context.reporting_errors():
                instrument = instrument_type(context)
                instrument.install()
                self._working.append(instrument)

    def call(self, hook: Callable[[Instrument, T], None], argument: T) -> None:
        """Calls a hook of each instrument that overrides it. One that raises is reported, and not called again."""
        for instrument in self._working:
            method = getattr(type(instrument), hook.__name__)
            if method is hook:
                continue
            try:
                method(instrument, argument)
            except Exception as error:
                instrument.context.report(error)
                self._working = [other for other in self._working if other is not instrument]
