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
