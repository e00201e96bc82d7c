"""Instruments: code that runs in the test process, to measure the tests or to change how they compute.

Each is a module here that sets `INSTRUMENT` to a subclass of `base.Instrument`, which has the contract.
"""

from __future__ import annotations

import importlib
from typing import Callable, Collection, TypeVar

from ..protocol.events import InstrumentUnavailable, PluginEvent
from ..protocol.requests import PytestRequest, SuiteRequest
from .base import Instrument, InstrumentContext, UnavailableError, reason_for

INSTRUMENTS = (
    "benchmarks",
    "beside",
    "bytecode_cache",
    "child_faults",
    "coverage_data",
    "examples",
    "fill",
    "full_precision",
    "gpu_switches",
    "imports",
    "machine",
    "margins",
    "gauge",
    "seed",
    "state",
    "tf32",
    "timing",
    "trace",  # After `tf32`, so that its hooks see the operands before they are rounded.
    "warning_relay",
)

_HOOKS = (
    Instrument.before_setup,
    Instrument.before_call,
    Instrument.after_call,
    Instrument.on_error,
    Instrument.after_test,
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
    """Holds the instruments of one test process, and keeps their errors from the tests."""

    def __init__(
        self,
        request: SuiteRequest,
        send: Callable[[PluginEvent], None],
        take_child_stack: Callable[[], str],
        with_defaults: bool = True,
    ) -> None:
        self._overriding: dict[Callable[..., None], list[Instrument]] = {hook: [] for hook in _HOOKS}
        """For each hook, the working instruments that override it."""

        def report(name: str, error: Exception) -> None:
            send(InstrumentUnavailable(name, reason_for(error)))

        for name, instrument_type in load(request.instruments, report, with_defaults).items():
            if name in request.unavailable_instruments:
                continue
            if instrument_type.needs_pytest and not isinstance(request, PytestRequest):
                if name in request.instruments:
                    report(name, UnavailableError("it works only under pytest"))
                continue
            try:
                instrument = instrument_type(InstrumentContext(name, request, send, take_child_stack))
                instrument.install()
            except Exception as error:
                report(name, error)
            else:
                for hook in _HOOKS:
                    if getattr(instrument_type, hook.__name__) is not hook:
                        self._overriding[hook].append(instrument)

    def call(self, hook: Callable[[Instrument, T], None], argument: T) -> None:
        """Calls a hook of each instrument that overrides it. One that raises is reported, and not called again."""
        for instrument in self._overriding[hook]:
            try:
                getattr(instrument, hook.__name__)(argument)
            except Exception as error:
                instrument.context.report(error)
                for each, working in self._overriding.items():
                    self._overriding[each] = [other for other in working if other is not instrument]
