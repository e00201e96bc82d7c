"""The contract of an instrument."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass
from types import ModuleType
from typing import Any, Callable, ClassVar, Iterator

from .. import import_hooks
from ..protocol.events import InstrumentUnavailable, PluginEvent
from ..protocol.execution import Execution
from ..protocol.facts import Facts
from ..protocol.messages import Json
from ..protocol.requests import SuiteRequest


class UnavailableError(Exception):
    """Says why an instrument does not work in this cell."""


def reason_for(error: Exception) -> str:
    return str(error) if isinstance(error, UnavailableError) else repr(error)


@dataclass
class InstrumentContext:
    """What an instrument is given of its process."""

    name: str
    request: SuiteRequest
    send: Callable[[PluginEvent], None]
    take_child_stack: Callable[[], str]

    @property
    def settings(self) -> Json:
        """What the trial says to this instrument."""
        return self.request.instrument_settings.get(self.name, {})

    def report(self, error: Exception) -> None:
        self.send(InstrumentUnavailable(self.name, reason_for(error)))

    @contextlib.contextmanager
    def reporting_errors(self) -> Iterator[None]:
        """Reports an error in one part of an instrument, and lets its other parts go on."""
        try:
            yield
        except Exception as error:
            self.report(error)

    def after_import(self, name: str, callback: Callable[[ModuleType], object]) -> None:
        """Calls back once the tests have imported a module. An error is reported, and spares the import."""
        import_hooks.after_import(name, self.reporting_errors()(callback))


class Instrument:
    """The base class of instruments. A subclass overrides the methods that it needs.

    Any exception from a method switches the instrument off, and becomes a note on the cell. The tests go on.
    An instrument that rests on private API must prove that it works, in `install` or in `prove`, and
    raise UnavailableError if it does not.

    The module is imported in every cell, and in processes without pytest. So it imports pytest and any
    other library only inside its methods, and `context.after_import` waits for the tests to import one.
    """

    is_optional: ClassVar[bool] = False
    """Whether it is used only by a trial that names it. Such a trial does not run without it."""
    needs_pytest: ClassVar[bool] = True
    """If not, it is installed in scripts and commands too, where no method but `install` is called."""

    def __init__(self, context: InstrumentContext) -> None:
        self.context = context

    @staticmethod
    def prove(framework: str) -> Facts:
        """Proves that it works, in the process that observes the cell, and returns any facts for the report.

        This is the place for a proof that would disturb the tests, such as one that starts a framework.
        """
        return {}

    def install(self) -> None:
        """Sets it up, once in each test process, before any conftest.py is imported."""

    def before_setup(self, item: Any) -> None:
        """Called before the fixtures of a test are set up, with pytest's item."""

    def before_call(self, item: Any) -> None:
        """Called once the fixtures of a test are set up."""

    def after_call(self, item: Any) -> None:
        """Called after the body of a test, while its fixtures are still there."""

    def on_error(self, error: BaseException) -> None:
        """Called when the set-up, the body or the tear-down of a test raises."""

    def after_test(self, execution: Execution) -> None:
        """Adds what was measured to the execution, before it is stored."""
