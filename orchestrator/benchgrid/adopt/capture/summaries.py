"""Reads the packages in what libraries print about their environment, and in pytest's header."""

import re
from collections.abc import Iterator, Sequence

from benchgrid.adopt.capture import names
from benchgrid.adopt.capture.captured import Captured, Guess, Reason, numeric_settings
from benchgrid.adopt.capture.lines import ReportLine
from benchgrid.adopt.capture.names import NAME, without_build

_VERSION = r"\d+\.\d[\w.+!]{0,60}"
_FIELD = re.compile(rf"({NAME}) *: +({_VERSION})(?: \(.*)?")
_SHOW_VERSIONS = re.compile(r"(?i)INSTALLED VERSIONS$|Python dep(endencie)?s:$|python-bits *:")
_ANY_FIELD = re.compile(r"[\w.-]+ *:( |$)|-+$|$")
_JAX = re.compile(r"process_count: \d|jax\.devices \(|device info: ")
_TORCH = re.compile(r"Is debug build *:|CUDA used to build PyTorch *:")
_PYTEST = re.compile(r"platform \w+ -- Python ")
# pytest drops `pytest-` from the names of plugins. These never had it.
_UNPREFIXED_PLUGINS = re.compile(
    r"anyio|dash|faker|flaky|hydra-core|hypothesis|jaxtyping|langsmith|nbmake|nbval|pyfakefs|requests-mock"
    r"|respx|syrupy|time-machine|torchtyping|typeguard|xdoctest|zarr"
)

_Found = Iterator[tuple[int, str, str]]
"""The number of a line, with the name and the version of a package on it."""


def read_summaries(lines: Sequence[ReportLine], captured: Captured, guesses: list[Guess]) -> list[ReportLine]:
    """Adds what the summaries say, and returns the lines with those that named a package left blank.

    A development build becomes a guess, since few are on an index. So does a plugin of pytest.
    """
    texts = [line.text for line in lines]
    rest = list(lines)
    for reader in (_jax, _torch, _show_versions, _numpy, _pytest, _pip_show):
        for number, word, version in reader(texts):
            rest[number] = ReportLine("")
            name = names.package_name(word)
            if re.search(r"dev|a0\+", version) and name not in captured.packages:
                guesses.append(Guess((name,), version, is_name_printed=True))
            else:
                _add(captured, name, version)
    for number, text in enumerate(texts):
        if text.startswith("plugins: "):
            rest[number] = ReportLine("")
            guesses += _plugins(text)
    if any(map(_JAX.match, texts)):
        captured.values["framework"] = "jax"
        _read_variables(texts, captured)
    elif any(map(_TORCH.match, texts)):
        captured.values["framework"] = "torch"
    return rest


def _add(captured: Captured, name: str, version: str) -> None:
    """Adds a package. Where it has another version already, that one holds."""
    earlier = captured.packages.setdefault(name, version)
    if not earlier.startswith(without_build(version)):
        captured.leave_out(f"{name} {without_build(version)}", Reason.OTHER_VERSION)
    elif "+" in version:
        captured.packages[name] = version  # It names the build as well.


def _jax(texts: Sequence[str]) -> _Found:
    """Reads `jax.print_environment_info`, which starts with three fields in a fixed order."""
    latest: list[tuple[int, str, str]] = []
    for number, text in enumerate(texts):
        if field := _FIELD.fullmatch(text):
            latest = [*latest[-2:], (number, field[1], field[2])]
            if [name for _, name, _ in latest] == ["jax", "jaxlib", "numpy"]:
                yield from latest
        elif text:
            latest = []


def _torch(texts: Sequence[str]) -> _Found:
    """Reads the first line of `collect_env`. Its other packages are listings."""
    for number, text in enumerate(texts[:-1]):
        field = re.match(rf"PyTorch version *: ({_VERSION})", text)
        if field and _TORCH.match(texts[number + 1]):
            yield number, "torch", field[1]


def _show_versions(texts: Sequence[str]) -> _Found:
    """Reads `show_versions` of pandas and scikit-learn: the fields from a heading to the end of their list."""
    is_inside = has_packages = False
    for number, text in enumerate(texts):
        field = _FIELD.fullmatch(text)
        if _SHOW_VERSIONS.match(text):
            is_inside, has_packages = True, False
        elif not _ANY_FIELD.match(text) or (has_packages and not text):
            is_inside = False
        elif is_inside and field and names.may_be_package(field[1].lower()):
            has_packages = True
            yield number, field[1], field[2]


def _numpy(texts: Sequence[str]) -> _Found:
    """Reads `numpy.show_runtime`."""
    for number, text in enumerate(texts):
        if field := re.match(rf"\[?\{{'numpy_version': '({_VERSION})'", text):
            yield number, "numpy", field[1]


def _pytest(texts: Sequence[str]) -> _Found:
    """Reads the first line of pytest's header."""
    for number, text in enumerate(texts):
        if _PYTEST.match(text):
            for name, version in re.findall(rf", (pytest|pluggy|py)-({_VERSION})", text):
                yield number, name, version


def _pip_show(texts: Sequence[str]) -> _Found:
    """Reads `pip show`."""
    for number in range(len(texts) - 2):
        head = "\n".join(texts[number : number + 3])
        if fields := re.match(rf"Name: ({NAME})\nVersion: ({_VERSION})\n(Summary|Location):", head):
            yield number + 1, fields[1], fields[2]


def _plugins(text: str) -> Iterator[Guess]:
    """Reads the line of pytest's header that lists its plugins."""
    for word, version in re.findall(rf" ({NAME})-({_VERSION})(?=,|$)", text):
        name = names.package_name(word)
        if _UNPREFIXED_PLUGINS.fullmatch(name) or "pytest" in name:
            yield Guess((name,), version)
        else:
            yield Guess((f"pytest-{name}", name), version)


def _read_variables(texts: Sequence[str], captured: Captured) -> None:
    """Reads the variables that `jax.print_environment_info` prints after the platform."""
    variables, is_inside = {}, False
    for text in texts:
        variable = re.fullmatch(r"((?:JAX|XLA)_[A-Z0-9_]{1,80})=(.*)", text)
        is_inside = text.startswith("platform: uname_result") or (is_inside and bool(variable))
        if is_inside and variable:
            variables[variable[1]] = variable[2]
    captured.env = numeric_settings(variables)
    for name in variables.keys() - captured.env.keys():
        captured.leave_out(name, Reason.VARIABLE)
