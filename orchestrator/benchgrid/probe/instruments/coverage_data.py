"""Keeps what coverage.py measures: after each test, and also of a package that is tested as a wheel."""

from __future__ import annotations

import functools
import os
import sys
from types import ModuleType
from typing import Any

from ..protocol.execution import Execution
from .base import Instrument


class CoverageData(Instrument):
    needs_pytest = False

    def install(self) -> None:
        if self.context.request.counterparts:
            self.context.after_import("coverage", self._wrap_constructor)

    def after_test(self, execution: Execution) -> None:
        """Writes the data out, which coverage.py would do only at the end, so that a stop or a crash leaves it."""
        measurement = getattr(sys.modules.get("coverage.control"), "Coverage", None)
        if measurement and measurement.current():
            # The public `save` also searches all the sources each time, and warns of what has not run yet.
            measurement.current()._collector.flush_data()

    def _wrap_constructor(self, module: ModuleType) -> None:
        construct = module.Coverage.__init__

        @functools.wraps(construct)
        def construct_for_wheels(measurement: Any, *args: Any, **kwargs: Any) -> None:
            construct(measurement, *args, **kwargs)
            for installed, own in self.context.request.counterparts.items():
                _count_as_sources(measurement, installed, own)

        module.Coverage.__init__ = construct_for_wheels


def _count_as_sources(measurement: Any, installed: str, own: str) -> None:
    """Has coverage.py measure an installed package wherever it was asked for its sources, and report it as those."""
    is_package = os.path.isdir(installed)
    for option in ("run:source", "run:include", "run:omit"):
        named = list(measurement.get_option(option) or [])
        added = []
        for path in map(os.path.abspath, named):
            if f"{path}/".startswith(f"{own}/"):
                added.append(installed + path[len(own) :])
            elif own.startswith(f"{path}/") and option == "run:source":
                # A source is a folder or the name of a module, and never a file.
                added.append(installed if is_package else os.path.basename(own).partition(".")[0])
        if named:
            measurement.set_option(option, named + added)

    # A pattern such as `*/src/mylib/_version.py` matches only once the paths are the checkout's again.
    omitted = list(measurement.get_option("report:omit") or [])
    omitted += measurement.get_option("run:omit") or []
    if omitted:
        measurement.set_option("report:omit", list(dict.fromkeys(omitted)))

    folders = [own, installed]
    if not os.path.isdir(own):
        folders = [os.path.dirname(own), os.path.dirname(installed)]
    measurement.set_option("paths", {installed: folders, **measurement.get_option("paths")})


INSTRUMENT = CoverageData
