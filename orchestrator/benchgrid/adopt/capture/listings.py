"""Reads `pip freeze`, `pip list` and `conda list`, whose packages are taken as they are."""

import contextlib
import re
from collections.abc import Iterator, Sequence

from packaging.utils import canonicalize_name

from benchgrid.adopt.capture import names
from benchgrid.adopt.capture.captured import Captured, Reason, minor_version
from benchgrid.adopt.capture.lines import ReportLine
from benchgrid.adopt.capture.names import NAME, without_build
from benchgrid.images.names import name_on_pypi
from benchgrid.matrix.requirements import check_pip

_VERSION = r"\d[\w.+!]{0,63}"
_PIN = re.compile(rf"({NAME})(?:\[[\w,-]+\])?( *===? *)({_VERSION})(?: *[;#\\].*| +--hash.*)?")
_ROW = re.compile(rf"(?P<name>{NAME})(?P<padding> +)(?P<version>{_VERSION})(?P<rest>(?: .*)?)")
_DIRECT = re.compile(rf"-e +\S*#egg=({NAME})|({NAME}) @ (\w[\w+]*:\S+|[./]\S*)")
_PIP_HEADER = re.compile(r"Package +Version")
_CONDA_HEADER = re.compile(r".*packages in environment|#? *Name +Version +Build")
# A row of `conda list` without its header, or a line of `conda env export`.
_CONDA_ROW = re.compile(
    rf"(?P<name>{NAME})(?: +|=)(?P<version>{_VERSION})(?: +|=)"
    r"(?P<rest>(?:\w[\w.]*_\d+\w*|mkl|openblas|<pip>)(?: +[\w/:.<>-]+)?)"
)
_TOOLS_ON_PYPI = {"clang", "cmake", "docker", "mkl", "poetry", "py"}
_ONLY_IN_CONDA = {"python-abi", "numpy-base", "pytorch-mutex", "torchtriton", "cpython"}
_FOLDER = re.compile(r" +(?:[/~]|[A-Za-z]:\\)")


def read_listings(lines: Sequence[ReportLine], captured: Captured) -> list[ReportLine]:
    """Adds the packages of all listings, and returns the lines with those of the listings left blank."""
    taken = set(_read_tables(lines, captured))
    taken.update(_read_columns(lines, captured))
    rest = []
    for number, line in enumerate(lines):
        if number in taken or _read_line(line, captured):
            rest.append(ReportLine(""))
        else:
            rest.append(line)
    return rest


def _read_tables(lines: Sequence[ReportLine], captured: Captured) -> Iterator[int]:
    """Reads the rows below a header of pip or conda, and yields their numbers."""
    add_row = None
    for number, line in enumerate(lines):
        row = _ROW.fullmatch(line.text)
        if _PIP_HEADER.match(line.text):
            add_row = _add_pip_row
        elif _CONDA_HEADER.match(line.text):
            add_row = _add_conda_row
        elif not line.text:
            add_row = None
        elif add_row and row:
            add_row(captured, row)
            yield number


def _read_columns(lines: Sequence[ReportLine], captured: Captured) -> Iterator[int]:
    """Reads rows of `pip list` that came without the header, and yields their numbers.

    They are neighbours whose versions are padded to one column. One version must be more than a number,
    since results are printed in columns too.
    """
    for rows in _aligned_rows(lines):
        is_padded = any(len(row["padding"]) > 1 for row in rows.values())
        are_numbers = all(names.is_plain_number(row["version"]) for row in rows.values())
        if len(rows) < 2 or not is_padded or are_numbers:
            continue
        for number, row in rows.items():
            is_package = row["name"] in _TOOLS_ON_PYPI or not names.is_part_of_system(row["name"].lower())
            if is_package and not names.is_measurement(row["version"]):
                _add_pip_row(captured, row)
                yield number


def _aligned_rows(lines: Sequence[ReportLine]) -> list[dict[int, re.Match[str]]]:
    """Returns each stretch of rows whose versions start in one column, by the numbers of their lines."""
    stretches: list[dict[int, re.Match[str]]] = []
    column = None
    for number, line in enumerate(lines):
        row = _ROW.fullmatch(line.text)
        if not row or (row["rest"] and not _FOLDER.match(row["rest"])):
            column = None
            continue
        if row.start("version") != column:
            column = row.start("version")
            stretches.append({})
        stretches[-1][number] = row
    return stretches


def _read_line(line: ReportLine, captured: Captured) -> bool:
    """Reads a line that shows by itself that it is from a listing. Returns whether it was one."""
    text = re.sub(r"^\[(pip3?|conda)\] +", "", line.text)
    is_from_torch = text != line.text
    direct = _DIRECT.match(text)
    pin = _PIN.fullmatch(text)
    conda_row = _CONDA_ROW.fullmatch(text)
    row = _ROW.fullmatch(text)
    if direct:
        _add_direct(captured, direct[1] or direct[2], direct[3] or "")
    elif text.startswith("-e "):
        captured.leave_out("an editable package", Reason.PRIVATE)  # Its path is not for sharing.
    elif pin and not _is_comparison(pin, line):
        name, _, version = pin.groups()
        if name.lower() in ("python", "cuda", "cudatoolkit", "cudnn"):
            return False
        _add(captured, canonicalize_name(name), version)
    elif conda_row:
        _add_conda_row(captured, conda_row)
    elif row and (is_from_torch or _FOLDER.match(row["rest"])):
        if line.text.startswith("[conda]"):
            _add_conda_row(captured, row)
        elif is_from_torch or names.may_be_package(row["name"].lower()):
            _add_pip_row(captured, row)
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
    if without_build(earlier) != without_build(version):
        captured.leave_out(f"{name} {without_build(earlier)}", Reason.OTHER_VERSION)
    elif "+" in earlier:
        version = earlier  # It names the build as well.
    captured.packages[name] = version


def _add_pip_row(captured: Captured, row: re.Match[str]) -> None:
    name = canonicalize_name(row["name"])
    if "/" in row["rest"].partition("#")[0] or "\\" in row["rest"].strip(" \\"):
        captured.leave_out(name, Reason.PRIVATE)  # `pip list` gives the folder of an editable package.
    elif name == "python":
        captured.values["python"] = minor_version(row["version"])
    else:
        _add(captured, name, row["version"])


def _add_conda_row(captured: Captured, row: re.Match[str]) -> None:
    name = canonicalize_name(row["name"])
    version, build = row["version"], row["rest"]
    blas = re.search(r"openblas|mkl|blis|netlib", build)
    if name in ("libblas", "blas") and blas:
        captured.values["blas"] = blas[0]
    elif name == "python":
        captured.values["python"] = minor_version(version)
    elif name in ("cuda-version", "pytorch-cuda", "cudatoolkit"):
        captured.values["cuda"] = version.partition(".")[0]
    elif "<develop>" in build:
        captured.leave_out(name, Reason.PRIVATE)
    # Of conda's packages, only those built for Python have a twin on PyPI.
    elif re.search(r"\b(cpu_\w*|cuda\w*)?py|<pip>", build) and name not in _ONLY_IN_CONDA:
        _add(captured, name if "pypi" in build else name_on_pypi(name), version)


def _add_direct(captured: Captured, name: str, url: str) -> None:
    """Adds a package from a public repository, and notes one from any other address as left out."""
    if url.startswith("git+https://") and "?" not in url:  # A query may hold a token.
        with contextlib.suppress(ValueError):
            captured.addresses[canonicalize_name(name)] = check_pip(f"{name} @ {url}")
            return
    captured.leave_out(name, Reason.PRIVATE)
