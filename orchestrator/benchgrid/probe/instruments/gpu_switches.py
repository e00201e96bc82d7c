"""Has the frameworks use deterministic kernels, or choose their kernels without timing them.

Its settings name the switches: `determinism` and `autotuner`.
"""

from __future__ import annotations

import functools
import os
import re
import sys
from typing import Any

from .. import import_hooks
from ..frameworks import FRAMEWORKS
from .base import Instrument, UnavailableError

_FIRST_WITH_NEWER_FLAG = {"jaxlib": (0, 4, 31), "tensorflow": (2, 18), "tensorflow-cpu": (2, 18)}
"""XLA aborts on a flag that it does not know, and each of these packages has an XLA of its own."""


class GpuSwitches(Instrument):
    is_optional = True
    needs_pytest = False

    def install(self) -> None:
        self._variables, self._flags = {}, []
        if "determinism" in self.context.settings:
            self._variables["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
            self._flags.append(_flag_for_determinism())
        if "autotuner" in self.context.settings:
            self._variables["TF_CUDNN_USE_AUTOTUNE"] = "0"
            self._flags.append("--xla_gpu_autotune_level=0")
        self._set_variables()
        for name in FRAMEWORKS:
            # A conftest.py often sets XLA_FLAGS just before it imports a framework.
            import_hooks.before_import(name, lambda _: self._set_variables())
            self.context.after_import(name, functools.partial(self._set_switches, name))

    def before_setup(self, item: Any) -> None:
        if self._missing_flags() and {"jax", "tensorflow"} & sys.modules.keys():
            raise UnavailableError("the suite replaces XLA_FLAGS after it has imported its framework")
        for name in FRAMEWORKS.keys() & sys.modules.keys():
            self._set_switches(name, sys.modules[name])

    def after_call(self, item: Any) -> None:
        for name in FRAMEWORKS.keys() & sys.modules.keys():
            if "autotuner" in self.context.settings and FRAMEWORKS[name].disable_autotuner(sys.modules[name]):
                raise UnavailableError(f"the test itself turns on the autotuner of {name}")

    def _set_variables(self) -> None:
        os.environ.update(self._variables)
        os.environ["XLA_FLAGS"] = " ".join([os.environ.get("XLA_FLAGS", ""), *self._missing_flags()]).strip()

    def _missing_flags(self) -> list[str]:
        return [flag for flag in self._flags if flag not in os.environ.get("XLA_FLAGS", "")]

    def _set_switches(self, name: str, module: Any) -> None:
        if "determinism" in self.context.settings:
            FRAMEWORKS[name].make_deterministic(module)
        if "autotuner" in self.context.settings:
            FRAMEWORKS[name].disable_autotuner(module)


def _flag_for_determinism() -> str:
    """Returns the newer flag where it is known, since the older one turns off the autotuner too."""
    from importlib import metadata

    for package, first in _FIRST_WITH_NEWER_FLAG.items():
        try:
            version = metadata.version(package)
        except metadata.PackageNotFoundError:
            continue
        if tuple(map(int, re.findall(r"\d+", version))) < first:
            return "--xla_gpu_deterministic_ops=true"
    return "--xla_gpu_exclude_nondeterministic_ops=true"


INSTRUMENT = GpuSwitches
