"""Gives each repeat of a test an empty database of Hypothesis.

Otherwise the first failing example would be tried again in every later repeat, and its rate would seem to be 100%.
"""

from __future__ import annotations

import sys
from typing import Any

from .base import Instrument


class Examples(Instrument):
    needs_pytest = False

    def install(self) -> None:
        request = self.context.request
        order = request.order or []
        if request.repeat > 1 or request.is_repeated or len(set(order)) < len(order):
            self.context.after_import("hypothesis.database", _fetch_nothing)

    def before_setup(self, item: Any) -> None:
        """Lets a method be repeated. Hypothesis would take the new instance of its class for a mistake."""
        function: Any = getattr(item, "function", None)
        if not (self.context.request.repeat > 1 and hasattr(function, "_hypothesis_internal_use_settings")):
            return
        hypothesis = sys.modules["hypothesis"]
        own = function._hypothesis_internal_use_settings
        check = getattr(hypothesis.HealthCheck, "differing_executors", None)
        if item.cls and check and check not in own.suppress_health_check:
            suppressed = [*own.suppress_health_check, check]
            function._hypothesis_internal_use_settings = hypothesis.settings(
                own, suppress_health_check=suppressed
            )


def _fetch_nothing(module: Any) -> None:
    # The files stay as they are, since a database may lie outside the sandbox.
    for database in (module.DirectoryBasedExampleDatabase, module.InMemoryExampleDatabase):
        database.fetch = lambda self, key: iter(())


INSTRUMENT = Examples
