"""Sends a test's warnings to the supervisor at once, which keeps them with the result if the test fails.

pytest holds them until the session ends, so they would die with a process that crashes.
"""

from __future__ import annotations

import warnings
from typing import Any, Callable

from ..output import shorten
from ..protocol.events import WarningIssued
from .base import Instrument, UnavailableError

_ROUTINE = (DeprecationWarning, PendingDeprecationWarning, FutureWarning, ResourceWarning)
_MOST_WARNINGS = 5


class WarningRelay(Instrument):
    def install(self) -> None:
        relayed: list[str] = []
        with warnings.catch_warnings(record=True):
            warnings.simplefilter("always")
            _relay_warnings(relayed.append)
            warnings.warn("a proof", stacklevel=1)
        if not relayed:
            raise UnavailableError("this Python does not show the warnings that pytest catches")

    def before_setup(self, item: Any) -> None:
        _relay_warnings(lambda text: self.context.send(WarningIssued(text)))


def _relay_warnings(send: Callable[[str], None]) -> None:
    """Relays warnings for as long as they are being caught, which under pytest is until the test ends."""
    # A free-threaded Python catches them in a context of their own, and not by replacing the function.
    context = getattr(warnings, "_get_context", lambda: None)()
    in_context = getattr(context, "log", None) is not None
    owner, name = (context, "_record_warning") if in_context else (warnings, "_showwarnmsg_impl")
    record: Any = getattr(owner, name, None)
    sent: set[str] = set()

    def relay(warning: warnings.WarningMessage) -> None:
        if not issubclass(warning.category, _ROUTINE) and len(sent) < _MOST_WARNINGS:
            text = shorten(f"{warning.category.__name__}: {warning.message}", 1000)
            if text not in sent:
                sent.add(text)
                send(text)
        record(warning)

    # Unless it is a list's `append`, nothing is catching them, and they are printed.
    if in_context or getattr(record, "__name__", None) == "append":
        setattr(owner, name, relay)


INSTRUMENT = WarningRelay
