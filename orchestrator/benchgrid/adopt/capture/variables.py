"""Picks the variables that sway numerics. No other is taken, since it may be a secret."""

import re
from collections.abc import Mapping

_NUMERIC = re.compile(
    r"(XLA|JAX|MKL|OPENBLAS|ONEDNN|NPY|CUBLAS|CUDNN|KERAS)_[A-Z0-9_]+|NVIDIA_TF32_OVERRIDE|PYTHONHASHSEED"
    # Terraform's variables start with TF_ too.
    r"|TF_(CUDNN|DETERMINISTIC|DISABLE|ENABLE|FORCE|GPU|USE|XLA)_[A-Z0-9_]+"
)
_NOT_SETTINGS = re.compile(r"THREADS|TOKEN|KEY|SECRET|PASS|AUTH|CRED|HOST|ADDR|USER|CONFIG|CORETYPE|PLATFORM")
_PLAIN_VALUE = re.compile(r"[\w =:,.+-]{0,200}", re.ASCII)


def numeric_settings(variables: Mapping[str, str]) -> dict[str, str]:
    """Returns the variables that sway numerics and hold no path."""
    return {
        name: value
        for name, value in variables.items()
        if _NUMERIC.fullmatch(name) and not _NOT_SETTINGS.search(name) and _PLAIN_VALUE.fullmatch(value)
    }
