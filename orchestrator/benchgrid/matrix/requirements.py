"""Checks PyPI requirements and conda specs, and reads requirements files."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from packaging.markers import Marker, UndefinedComparison, UndefinedEnvironmentName
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from benchgrid.matrix.reading import MAX_DEPTH, MAX_REQUIREMENTS, UnreadableError, read_text
from benchgrid.settings import redact

_FILE = re.compile(r"(?:-r|--requirement[= ])\s*(.+)")
_NAME = r"[A-Za-z0-9_][A-Za-z0-9_.-]*"
_BOUND = r"(?:[<>=]=?|[!~]=)?v?[\d*][\w.*+!]*"

# A token can hide under any name, so only these, which choose a file or a revision, may be in a query.
_PLAIN_PARAMETERS = {
    "at",
    "dl",
    "download",
    "format",
    "inline",
    "job",
    "path",
    "raw",
    "ref",
    "ref_type",
    "sha",
}

# Markers that hold nowhere, and everywhere.
NEVER = 'python_version < "0"'
ALWAYS = 'python_version >= "0"'


class RequirementsFileError(ValueError):
    """The errors in a requirements file. Each argument is one message."""


def file_named_by(requirement: str) -> str | None:
    """Returns the file in `-r FILE`, or None for any other requirement."""
    match = _FILE.fullmatch(requirement)
    return match[1].strip("\"'").replace("\\", "/") if match else None


def check_pip(text: str) -> str:
    """Returns a PyPI requirement in its normal form. Raises ValueError with advice if it is not valid."""
    text = text.strip()
    if not text.isprintable():
        raise ValueError(f"{redact(text)!r} is not one line. Give each requirement its own list item.")
    if file_named_by(text):
        return text
    if text.startswith("-"):
        # The rest may be an index's address, with its password.
        option = re.split("[ =]", text)[0]
        raise ValueError(
            f"{option!r} is an option of pip. Only `-r FILE` works; name indexes under `indexes`."
        )
    if re.fullmatch(r"git\+\S+", text):
        return check_url(text)
    if re.fullmatch(r"[\w./-]+\.txt", text):
        raise ValueError(f"{text!r} is not a requirement. Did you mean '-r {text}'?")
    try:
        requirement = Requirement(text)
        if requirement.marker:
            requirement.marker.evaluate()
    except (UndefinedComparison, UndefinedEnvironmentName, KeyError) as error:
        raise ValueError(
            f"{redact(text)!r} has a marker that cannot be evaluated. Correct what follows `;`."
        ) from error
    except (InvalidRequirement, RecursionError) as error:
        raise ValueError(f"{redact(text)!r} is not a requirement. {_spelling_advice(text)}") from error
    if requirement.url:
        check_url(requirement.url)
    return str(requirement)


def _spelling_advice(text: str) -> str:
    """Returns advice on a requirement that cannot be parsed. Often it is conda's `numpy=2.1` or `numpy 2.1`."""
    pin = re.fullmatch(rf"({_NAME})(?:\s*=\s*|\s+)(\d[\w.*]*)", text)
    if pin:
        return f"Did you mean '{pin[1]}=={pin[2]}'?"
    return "Write it as in 'numpy>=2,<3'."


def check_url(url: str) -> str:
    """Returns an address unchanged. Raises ValueError if it holds credentials or cannot be locked."""
    parts = urlsplit(url)
    if parts.password or (parts.username and "http" in parts.scheme):
        raise ValueError("this address holds credentials, which would be committed. Remove them.")
    parameters = parse_qs(parts.query, keep_blank_values=True)
    if not _PLAIN_PARAMETERS.issuperset(parameters):
        raise ValueError(
            "this address has a query that may hold a token, which would be committed. "
            "Remove it, or take the package from an index, whose credentials can be variables."
        )
    has_host = re.match(r"\w", parts.hostname or "") or parts.scheme == "git+file"
    if not has_host or not re.fullmatch(r"https?|git\+(https?|ssh|file)", parts.scheme):
        raise ValueError(f"{url!r} cannot be locked. Use an https:// or git+https:// address.")
    if not re.fullmatch(r"[\w.~:/?#@!&+,=%\[\]-]+", url):
        raise ValueError(f"{url!r} holds a character that an address cannot. Write it as %XX.")
    return url


def check_index(url: str) -> str:
    """Returns an index's address unchanged. Raises ValueError unless it is HTTP(S), without credentials."""
    if "@" in urlsplit(url).netloc:
        raise ValueError(
            "this address holds credentials, which would be committed. "
            "Put them in UV_INDEX_<NAME>_USERNAME and UV_INDEX_<NAME>_PASSWORD."
        )
    if "?" in url:
        raise ValueError(
            "this address has a query that may hold a token, which would be committed. "
            "Remove it, and put any credentials in UV_INDEX_<NAME>_USERNAME and UV_INDEX_<NAME>_PASSWORD."
        )
    if not url.startswith(("https://", "http://")):
        raise ValueError(f"{url!r} is not an index. Use an https:// address.")
    return check_url(url)


def check_conda(text: str) -> str:
    """Returns a conda spec in the spelling that the solver accepts: `name version build`.

    Raises ValueError with advice if it is not valid.
    """
    text = re.sub(" +", " ", text.strip()).removeprefix("conda-forge::")
    invalid_spec = ValueError(
        f"{text!r} is not a conda-forge spec. Write it as in 'numpy>=2' or 'numpy 2.1.*'."
    )
    match = re.fullmatch(rf"({_NAME}) *((?:[ =<>!~][\w .*,|=<>!~+]*)?)", text, re.ASCII)
    if not match:
        raise invalid_spec
    name = match[1].lower()
    # A space parts the version from the build, so those around operators must go.
    rest = re.sub(r"(?<=[=<>,|]) +| +(?=[,|])", "", match[2].strip())
    with_build = re.fullmatch(r"==?([\w.*+]+)=([\w.*+]+)", rest)
    if with_build:
        rest = f"{with_build[1]} {with_build[2]}"
    version, _, build = rest.partition(" ")
    if rest and not re.fullmatch(rf"{_BOUND}([,|]{_BOUND})*( [\w.*+]+)?", rest):
        raise invalid_spec
    if re.fullmatch(r"\d[\w.+]*", version):
        version = f"=={version}"
    return " ".join(filter(None, [name, version, build]))


def pip_name(requirement: str) -> str | None:
    """Returns the normalised name of a requirement's package, or None for a bare git address."""
    if requirement.startswith("git+"):
        return None
    return canonicalize_name(Requirement(requirement).name)


def joined_markers(*markers: object) -> str:
    """Returns a marker that holds where all of these do. Those that are empty or None always hold."""
    given = list(dict.fromkeys(str(marker) for marker in markers if marker))
    if len(given) == 1:
        return given[0]
    return " and ".join(f"({marker})" for marker in given)


def with_marker(text: str, marker: object) -> str:
    """Returns a requirement that applies only where a further marker holds too."""
    if not marker or not pip_name(text):
        return text
    requirement = Requirement(text)
    requirement.marker = Marker(joined_markers(requirement.marker, marker))
    return str(requirement)


def marker_holds(marker: object, python: str, machine: str) -> bool:
    """Checks a marker for Linux, a value of the axis `python`, and a machine such as `x86_64`."""
    if not marker:
        return True
    version = python.removesuffix("t")
    # Without a patch number, a cell gets the latest release of its Python.
    full_version = version if version.count(".") > 1 else f"{version}.99"
    return Marker(str(marker)).evaluate(
        {
            "python_version": ".".join(version.split(".")[:2]),
            "python_full_version": full_version,
            "implementation_name": "cpython",
            "platform_python_implementation": "CPython",
            "os_name": "posix",
            "sys_platform": "linux",
            "platform_system": "Linux",
            "platform_machine": machine,
        }
    )


def conda_name(spec: str) -> str:
    return spec.partition(" ")[0]


def read_requirements(path: Path, seen: set[Path] | None = None) -> Iterator[str]:
    """Yields the requirements in a file and in the files that it includes.

    If any is bad, raises RequirementsFileError after yielding the others.
    """
    errors: list[str] = []
    if seen is None:
        seen = set()
    yield from _read(path, seen, errors, depth=0)
    if errors:
        raise RequirementsFileError(*errors)


def _read(path: Path, seen: set[Path], errors: list[str], depth: int) -> Iterator[str]:
    if depth > MAX_DEPTH:
        raise RequirementsFileError(f"{path} is included deeper than the limit of {MAX_DEPTH}.")
    # Unlike `Path.resolve`, `realpath` does not raise on a loop of symbolic links.
    real = Path(os.path.realpath(path))
    if real in seen:
        return
    seen.add(real)
    try:
        lines = list(logical_lines(read_text(path)))
    except UnreadableError as error:
        errors.append(f"{path} {error}")
        return
    if len(lines) > MAX_REQUIREMENTS:
        raise RequirementsFileError(f"{path} has more than the limit of {MAX_REQUIREMENTS:,} requirements.")
    for number, line in lines:
        try:
            text = check_pip(line)
        except ValueError as error:
            errors.append(f"{path}:{number}: {error}")
            continue
        included = file_named_by(text)
        if included:
            yield from _read(path.parent / included, seen, errors, depth + 1)
        else:
            yield text


def logical_lines(text: str, *, with_hashes: bool = False) -> Iterator[tuple[int, str]]:
    """Yields each logical line of a requirements file, with the number of its first physical line.

    Comments are dropped. By default so are hashes, since the lock gets its own.
    """
    parts: list[str] = []
    # The added line end closes a last line that ends in a backslash.
    for number, line in enumerate(f"{text}\n".split("\n"), 1):
        content = re.sub(r"(^|\s)#.*", "", line).rstrip().replace("\t", " ")
        parts.append(content.removesuffix("\\"))
        if content.endswith("\\"):
            continue
        whole = "".join(parts)
        if not with_hashes:
            whole = re.sub(r" --hash[= ]\S+", "", whole)
        if whole.strip():
            yield number - len(parts) + 1, whole.strip()
        parts = []
