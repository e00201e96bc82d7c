"""Fills the arrays that NumPy and the frameworks hand out unfilled, and records the lines that ask for them.

Its settings are a `value` from `FILL_VALUES`, and under `others` any lines that get another.
"""

from __future__ import annotations

import contextlib
import functools
import math
import sys
from typing import Any, Callable

from ..frameworks import FRAMEWORKS
from ..frameworks.base import FrameworkAdapter
from ..protocol.execution import Execution
from ..protocol.requests import FILL_VALUES
from .base import Instrument

_MOST_ELEMENTS = 2**25
"""A larger array is left alone, since filling it would take memory that the test may never touch."""


class Fill(Instrument):
    is_optional = True
    needs_pytest = False

    def install(self) -> None:
        self._sites: dict[str, None] = {}
        """Each line that has asked for an unfilled array, in the order of their first calls."""
        self.context.after_import("numpy", self._wrap_numpy)
        for name, framework in FRAMEWORKS.items():
            self.context.after_import(name, functools.partial(self._wrap_framework, framework))

    def after_test(self, execution: Execution) -> None:
        execution.attach("fill", list(self._sites))

    def _wrap_numpy(self, numpy: Any) -> None:
        for name in ("empty", "empty_like"):
            self._wrap(numpy, name, _fill_numpy)

    def _wrap_framework(self, framework: FrameworkAdapter, module: Any) -> None:
        for owner, name in framework.unfilled_makers(module):
            self._wrap(owner, name, framework.fill)

    def _wrap(self, owner: Any, name: str, fill: Callable[[Any, float, int], None]) -> None:
        make = getattr(owner, name)

        @functools.wraps(make)
        def make_filled(*args: Any, **kwargs: Any) -> Any:
            array = make(*args, **kwargs)
            caller = sys._getframe(1)
            site = f"{self._short(caller.f_code.co_filename)}:{caller.f_lineno}"
            self._sites[site] = None
            value = self._value_for(site)
            # Some arrays, such as sparse and quantised ones, cannot be filled.
            with contextlib.suppress(RuntimeError, TypeError):
                if math.prod(getattr(array, "shape", ())) <= _MOST_ELEMENTS:
                    fill(array, value, _as_integer(value))
            return array

        setattr(owner, name, make_filled)

    def _value_for(self, site: str) -> float:
        settings = self.context.settings
        return FILL_VALUES[settings.get("others", {}).get(site, settings["value"])]

    def _short(self, path: str) -> str:
        """Returns a file's path within the sources, or within site-packages."""
        return path.rpartition(f"{self.context.request.root}/")[2].rpartition("-packages/")[2]


def _fill_numpy(array: Any, real: float, integer: int) -> None:
    numpy = sys.modules["numpy"]
    if isinstance(array, numpy.ndarray) and array.dtype.kind in "biufc":
        with numpy.errstate(all="ignore"):
            array[...] = real if array.dtype.kind in "fc" else integer


def _as_integer(value: float) -> int:
    """Returns a value that every integer type can hold."""
    return int(value) if abs(value) <= 1 else 127


INSTRUMENT = Fill
