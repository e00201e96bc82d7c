"""Fills the arrays that NumPy and torch hand out unfilled, and records the lines that ask for them.

Its settings are a `value` from `FILL_VALUES`, and under `others` any lines that get another.
"""

from __future__ import annotations

import contextlib
import functools
import sys
from typing import Any, Callable

from ..protocol.execution import Execution
from ..protocol.requests import FILL_VALUES
from .base import Instrument

_MOST_ELEMENTS = 2**25
"""A larger array is left alone, since filling it would take memory that the test may never touch."""


def _fill_array(array: Any, value: float) -> None:
    numpy = sys.modules["numpy"]
    if isinstance(array, numpy.ndarray) and array.dtype.kind in "biufc" and array.size <= _MOST_ELEMENTS:
        with numpy.errstate(all="ignore"):
            array[...] = value if array.dtype.kind in "fc" else _as_integer(value)


def _fill_tensor(tensor: Any, value: float) -> None:
    if tensor.numel() <= _MOST_ELEMENTS:
        is_float = tensor.is_floating_point() or tensor.is_complex()
        largest = sys.modules["torch"].finfo(tensor.dtype).max if is_float else 0
        tensor.detach().fill_(min(value, largest) if is_float else _as_integer(value))


def _as_integer(value: float) -> int:
    """Returns a value that every integer type can hold."""
    return int(value) if abs(value) <= 1 else 127


class Fill(Instrument):
    is_optional = True
    needs_pytest = False

    def install(self) -> None:
        self._sites: dict[str, None] = {}
        self.context.after_import("numpy", self._in_numpy)
        self.context.after_import("torch", self._in_torch)

    def after_test(self, execution: Execution) -> None:
        execution.attach("fill", list(self._sites))

    def _in_numpy(self, numpy: Any) -> None:
        for name in ("empty", "empty_like"):
            self._wrap(numpy, name, _fill_array)

    def _in_torch(self, torch: Any) -> None:
        for name in ("empty", "empty_like", "empty_strided"):
            self._wrap(torch, name, _fill_tensor)
        self._wrap(torch.Tensor, "new_empty", _fill_tensor)

    def _wrap(self, owner: Any, name: str, fill: Callable[[Any, float], None]) -> None:
        real, settings = getattr(owner, name), self.context.settings

        @functools.wraps(real)
        def filled(*args: Any, **kwargs: Any) -> Any:
            array, caller = real(*args, **kwargs), sys._getframe(1)
            site = f"{self._short(caller.f_code.co_filename)}:{caller.f_lineno}"
            self._sites[site] = None
            # Some tensors, such as sparse and quantised ones, cannot be filled.
            with contextlib.suppress(RuntimeError, TypeError):
                fill(array, FILL_VALUES[settings.get("others", {}).get(site, settings["value"])])
            return array

        setattr(owner, name, filled)

    def _short(self, path: str) -> str:
        return path.rpartition(f"{self.context.request.root}/")[2].rpartition("-packages/")[2]


INSTRUMENT = Fill
