"""Reads `pip freeze`, `pip list` and `conda list`, whose packages are taken as they are."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby

from packaging.utils import canonicalize_name

from benchgrid.adopt.capture import names
from benchgrid.adopt.capture.lines import ReportLine
from benchgrid.adopt.capture.model import Captured, Reason
from benchgrid.adopt.capture.names import NAME
from benchgrid.images.names import name_on_pypi
from benchgrid.matrix.requirements import check_pip

_VERSION = r"\d[\w.+!]{0,63}"
_PIN = re.compile(rf"({NAME})(?:\[[\w,-]+\])?( *===? *)({_VERSION})(?: *[;#\\].*| +--hash.*)?")
_ROW = re.compile(rf"({NAME})( +)({_VERSION})( .*)?")
_DIRECT = re.compile(rf"-e +\S*#egg=({NAME})|({NAME}) @ (\w[\w+]*:\S+|[./]\S*)")
_PIP_HEADER = re.compile(r"Package +Version")
_CONDA_HEADER = re.compile(r".*packages in environment|#? *Name +Version +Build")
# A row of `conda list` without its header, or a line of `conda env export`.
_CONDA_ROW = re.compile(
    rf"({NAME})(?: +|=)({_VERSION})(?: +|=)((?:\w[\w.]*_\d+\w*|mkl|openblas|<pip>)(?: +[\w/:.<>-]+)?)"
)
_TOOLS_ON_PYPI = {"clang", "cmake", "docker", "mkl", "poetry", "py"}
_FOLDER = re.compile(r" +(?:[/~]|[A-Za-z]:\\)")


def read_listings(lines: Sequence[ReportLine], captured: Captured) -> list[ReportLine]:
    """Adds the packages of all listings, and returns the lines with those of the listings left blank."""
    taken = {*_read_tables(lines, captured), *_read_columns(lines, captured)}
    return [
        ReportLine("") if number in taken or _read_line(line, captured) else line
        for number, line in enumerate(lines)
    ]


def _read_tables(lines: Sequence[ReportLine], captured: Captured) -> Iterator[int]:
    """Reads the rows below a header of pip or conda, and yields their numbers."""
    table = None
    for number, line in enumerate(lines):
        if _CONDA_HEADER.match(line.text) or _PIP_HEADER.match(line.text):
            table = "pip" if _PIP_HEADER.match(line.text) else "conda"
        elif not line.text:
            table = None
        elif table and (row := _ROW.fullmatch(line.text)):
            if table == "conda":
                _add_conda(captured, row[1], row[3], row[4] or "")
            else:
                _add_row(captured, row)
            yield number


def _read_columns(lines: Sequence[ReportLine], captured: Captured) -> Iterator[int]:
    """Reads rows of `pip list` that came without the header, and yields their numbers.

    They are neighbours whose versions are padded to one column. One version must be more than a number,
    since results are printed in columns too.
    """
    matches = ((number, _headless_row(line.text)) for number, line in enumerate(lines))
    for _, group in groupby(matches, lambda pair: pair[1].start(3) if pair[1] else None):
        rows = {number: row for number, row in group if row}
        is_padded = any(len(row[2]) > 1 for row in rows.values())
        if len(rows) > 1 and is_padded and not all(names.is_plain_number(row[3]) for row in rows.values()):
            for number, row in rows.items():
                is_package = row[1] in _TOOLS_ON_PYPI or not names.is_part_of_system(row[1].lower())
                if is_package and not names.is_measurement(row[3]):
                    _add_row(captured, row)
                    yield number


def _headless_row(text: str) -> re.Match[str] | None:
    row = _ROW.fullmatch(text)
    return row if row and (not row[4] or _FOLDER.match(row[4])) else None


def _read_line(line: ReportLine, captured: Captured) -> bool:
    """Reads a line that shows by itself that it is from a listing. Returns whether it was one."""
    text = re.sub(r"^\[(pip3?|conda)\] +", "", line.text)
    is_from_torch = text != line.text
    if direct := _DIRECT.match(text):
        _add_direct(captured, direct[1] or direct[2], direct[3])
    elif text.startswith("-e "):
        captured.leave_out("an editable package", Reason.PRIVATE)  # Its path is not for sharing.
    elif (pin := _PIN.fullmatch(text)) and not _is_comparison(pin, line):
        if pin[1].lower() in ("python", "cuda", "cudatoolkit", "cudnn"):
            return False
        _add(captured, canonicalize_name(pin[1]), pin[3])
    elif row := _CONDA_ROW.fullmatch(text):
        _add_conda(captured, row[1], row[2], row[3])
    elif (row := _ROW.fullmatch(text)) and (is_from_torch or _FOLDER.match(row[4] or "")):
        if line.text.startswith("[conda]"):
            _add_conda(captured, row[1], row[3], row[4] or "")
        elif is_from_torch or names.may_be_package(row[1].lower()):
            _add_row(captured, row)
    else:
        return False
    return True


def _is_comparison(pin: re.Match[str], line: ReportLine) -> bool:
    """Checks whether `name==number` is code rather than a requirement."""
    name, operator, version = pin.groups()
    if not names.is_plain_number(version) or names.is_unmistakable(name.lower()):
        return False
    if len(name) == 1 or " " in operator or names.is_measurement(version):
        return True
    return line.is_near_code and not re.fullmatch(r"[1-9]\d+\.\d+", version)


def _add(captured: Captured, name: str, version: str) -> None:
    """Adds a package. Where two listings differ, the later one holds."""
    earlier = captured.packages.get(name, version)
    if earlier.partition("+")[0] != version.partition("+")[0]:
        captured.leave_out(f"{name} {earlier.partition('+')[0]}", Reason.OTHER_VERSION)
    elif "+" in earlier:
        version = earlier  # It names the build as well.
    captured.packages[name] = version


def _add_row(captured: Captured, row: re.Match[str]) -> None:
    name, rest = canonicalize_name(row[1]), row[4] or ""
    if "/" in rest.partition("#")[0] or "\\" in rest.strip(" \\"):
        captured.leave_out(name, Reason.PRIVATE)  # `pip list` gives the folder of an editable package.
    elif name == "python":
        captured.values["python"] = ".".join(row[3].split(".")[:2])
    else:
        _add(captured, name, row[3])


def _add_conda(captured: Captured, name: str, version: str, build: str) -> None:
    name = canonicalize_name(name)
    if name in ("libblas", "blas") and (blas := re.search(r"openblas|mkl|blis|netlib", build)):
        captured.values["blas"] = blas[0]
    elif name == "python":
        captured.values["python"] = ".".join(version.split(".")[:2])
    elif name in ("cuda-version", "pytorch-cuda", "cudatoolkit"):
        captured.values["cuda"] = version.partition(".")[0]
    elif "<develop>" in build:
        captured.leave_out(name, Reason.PRIVATE)
    # Of conda's packages, only those built for Python have a twin on PyPI.
    elif re.search(r"\b(cpu_\w*|cuda\w*)?py|<pip>", build) and not _is_conda_only(name):
        _add(captured, name if "pypi" in build else name_on_pypi(name), version)


def _is_conda_only(name: str) -> bool:
    return name in ("python-abi", "numpy-base", "pytorch-mutex", "torchtriton", "cpython")


def _add_direct(captured: Captured, name: str, url: str | None) -> None:
    try:
        # A query may hold a token.
        if not url or not url.startswith("git+https://") or "?" in url:
            raise ValueError(url)
        captured.addresses[canonicalize_name(name)] = check_pip(f"{name} @ {url}")
    except ValueError:
        captured.leave_out(name, Reason.PRIVATE)
