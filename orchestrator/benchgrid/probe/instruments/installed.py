"""Holds the instruments of one test process, and keeps their errors from the tests."""

from __future__ import annotations

from typing import Callable, TypeVar

from ..protocol.events import PluginEvent
from ..protocol.requests import PytestRequest, SuiteRequest
from . import load
from .base import Instrument, InstrumentContext, UnavailableError

T = TypeVar("T")


class InstalledInstruments:
    def __init__(
        self, request: SuiteRequest, send: Callable[[PluginEvent], None], take_child_stack: Callable[[], str]
    ) -> None:
        self._working: list[Instrument] = []

        def context_of(name: str) -> InstrumentContext:
            return InstrumentContext(name, request, send, take_child_stack)

        loaded = load(request.instruments, on_error=lambda name, error: context_of(name).report(error))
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
        self._hooks = _own_hooks(self._working)

    def call(self, hook: Callable[[Instrument, T], None], argument: T) -> None:
        """Calls a hook of each instrument. One that raises is reported, and is not called again."""
        for instrument, method in self._hooks[hook]:
            try:
                method(argument)
            except Exception as error:
                instrument.context.report(error)
                self._working.remove(instrument)
                self._hooks = _own_hooks(self._working)


def _own_hooks(instruments: list[Instrument]) -> dict[object, list[tuple[Instrument, Callable[..., None]]]]:
    """Returns, for each hook, the instruments that override it and their methods."""
    return {
        hook: [
            (each, getattr(each, hook.__name__))
            for each in instruments
            if getattr(type(each), hook.__name__) is not hook
        ]
        for hook in (
            Instrument.before_setup,
            Instrument.after_call,
            Instrument.on_error,
            Instrument.after_test,
        )
    }
