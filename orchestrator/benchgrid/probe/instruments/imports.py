"""Lists the packages from which the tests' process has imported anything. Only those are worth an experiment."""

from __future__ import annotations

import atexit
import os
import re
import sys
from typing import Any

from ..protocol.requests import IMPORTED_FILE
from .base import Instrument


class Imports(Instrument):
    is_optional = True

    def install(self) -> None:
        atexit.register(self._write)  # No test runs if a file cannot be imported.

    def before_setup(self, item: Any) -> None:
        if not os.path.exists(self._file):
            self._write()  # The test may end the process.

    @property
    def _file(self) -> str:
        return f"{self.context.request.exchange_folder}/{IMPORTED_FILE}"

    def _write(self) -> None:
        from importlib.metadata import distributions

        loaded = {getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values())}
        names = []
        for distribution in distributions():
            folder, record = distribution.locate_file(""), distribution.read_text("RECORD") or ""
            if any(f"{folder}/{line.partition(',')[0]}" in loaded for line in record.splitlines()):
                names.append(re.sub(r"[-_.]+", "-", distribution.metadata["Name"] or "").lower())
        with open(self._file, "w", encoding="utf-8") as file:
            file.write("\n".join(names))


INSTRUMENT = Imports
