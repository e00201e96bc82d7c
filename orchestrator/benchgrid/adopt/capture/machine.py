"""Reads the Python, the BLAS and the CPU's vendor from a report."""

import re
from collections.abc import Iterable

from benchgrid.adopt.capture.model import Captured, Reason
from benchgrid.axes import AXES

# In each list, what a tool printed comes before what a person wrote. The first pattern that matches decides.
_MINOR = r"([23]\.\d{1,2})(?!\d)"
_PYTHON = (
    rf"^platform \w+ -- Python {_MINOR}",
    rf"^'python': '{_MINOR}",
    rf"(?i)^c?python(?: version)?(?: ?\([^()\n]*\))? *: *(?:python ?)?v?{_MINOR}",
    rf"^{_MINOR}\.\d+ (?:\((?:main|default|tags)|\| packaged by)",
    rf"(?i)^c?python[ =]+(?:version[ :]+)?v?{_MINOR}",
    rf"(?i)(?<![\w/\\.-])c?python(?:[ _]version)?(?: is)?[ :=]*v?{_MINOR}",
)
_PYTHON_IN_PATH = rf"/python{_MINOR}/(?:site|dist)-packages/"
_CPU = (
    (r"\bAuthenticAMD\b", "amd"),
    (r"\bGenuineIntel\b", "intel"),
    (r"(?i)^'?(machine|architecture|(python )?platform|uname|os)\b.*(aarch64|arm64)", "arm64"),
    (r"\bmachine='(aarch64|arm64)'", "arm64"),
    # OpenBLAS takes its kernels for Haswell and SkylakeX on AMD too, so only this name proves a vendor.
    (r"architecture'?: '?Zen\b", "amd"),
    (r"(?i)^(cpu|processor|model name)\b[^:\n]{0,20}:.*\bAMD\b", "amd"),
    (r"(?i)^(cpu|processor|model name)\b[^:\n]{0,20}:.*\bIntel\b", "intel"),
    (r"(?i)(?<![\w/'-])(Ryzen|EPYC|Threadripper|AMD (CPU|processor))\b", "amd"),
    (r"(?i)(?<![\w/'-])(Xeon|i[3579]-\d{4,5}[A-Z]*|Intel (Core|CPU|processor))\b", "intel"),
    (r"(?i)(?<![\w/'-])(Apple (M\d|Silicon)|M\d (Mac\w*|Pro|Max)|Graviton\d?|aarch64|arm64)\b", "arm64"),
)
_LIBRARY = r"(openblas|mkl|blis|netlib|accelerate|flexiblas)"
_BLAS = (
    r"internal_api'?: '?(mkl|blis|flexiblas)",
    r"internal_api'?: '?(openblas)",
    rf"(?i)^(?:lib)?blas(?:/lapack| library)? *[:=] *(?:intel )?{_LIBRARY}\b",
    r"(?i)\b(?:with|against|using|uses) (?:intel )?(openblas|mkl|blis)\b(?![-_])",
    r"(?i)^(openblas|mkl|blis):? v?\d",
)
_IN_WHEEL = r"(?:numpy|scipy)(?:\.libs|[/\\]+\.(?:dy)?libs)[/\\]|libscipy_openblas"
_OTHER_SYSTEM = (
    r"(?i)(?:^(?:os|machine|platform|operating system)\b.*?|system=')\b(macos|darwin|windows|win32)"
)


def read_machine(text: str, whole_report: str, captured: Captured) -> None:
    """Sets `python`, `blas` and `cpu`, from the text of a report without its code and tracebacks.

    Where nothing else names the Python, the folders in the whole report's tracebacks do.
    """
    values = captured.values
    python = values.pop("python", None) or first_match(_PYTHON, text)
    _set(captured, "python", python or first_match([_PYTHON_IN_PATH], whole_report), "Python")
    _set(captured, "blas", values.pop("blas", None) or _blas(text), "the BLAS")
    if cpu := next((vendor for pattern, vendor in _CPU if re.search(pattern, text, re.MULTILINE)), None):
        values["cpu"] = cpu
    if (values.get("cpu"), values.get("blas")) == ("arm64", "mkl"):
        captured.leave_out(f"{values.pop('blas')} on arm64", Reason.UNSUPPORTED)
    if system := first_match([_OTHER_SYSTEM], text):
        captured.leave_out("Windows" if system.lower().startswith("win") else "macOS", Reason.UNSUPPORTED)


def first_match(patterns: Iterable[str], text: str) -> str | None:
    """Returns the group of the first pattern that matches anywhere in a text."""
    matches = (re.search(pattern, text, re.MULTILINE) for pattern in patterns)
    return next((match[1] for match in matches if match), None)


def _blas(text: str) -> str | None:
    blas = (first_match(_BLAS, text) or "").lower()
    # `blas: openblas` would replace the wheels, and the OpenBLAS in them, with conda-forge's builds.
    return "bundled" if blas == "openblas" and re.search(_IN_WHEEL, text) else blas


def _set(captured: Captured, axis: str, value: str | None, label: str) -> None:
    if value and AXES[axis].allows(value):
        captured.values[axis] = value
    elif value:
        captured.leave_out(f"{label} {value}", Reason.UNSUPPORTED)
