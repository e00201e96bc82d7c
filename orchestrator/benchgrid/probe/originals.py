"""The standard library as it was when the probe started, for the code that runs among the tests.

Tests patch `os`, `json` and `open`. pyfakefs and freezegun also search every module's globals for what they
replace, so `from os import write` is not safe either. They do not look inside a class.
"""

from __future__ import annotations

import importlib.util
import io
import os
import threading
import time
from typing import Any, Callable


def _private_json_encoder() -> Callable[[object], str]:
    """Returns an encoder from a copy of `json.encoder` that is not in `sys.modules`, where tests find it."""
    spec: Any = importlib.util.find_spec("json.encoder")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.JSONEncoder().encode  # type: ignore[no-any-return]


class Original:
    to_json = _private_json_encoder()
    open = io.open
    open_descriptor = os.open
    exit = os._exit
    fstat = os.fstat
    ftruncate = os.ftruncate
    getpid = os.getpid
    monotonic = time.monotonic
    pread = os.pread
    replace = os.replace
    stat = os.stat
    terminating_signal = os.WTERMSIG
    write = os.write
    thread_id = threading.get_ident
