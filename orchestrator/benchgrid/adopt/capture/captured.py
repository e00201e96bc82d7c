"""What is known of an environment, and the matrix that says it."""

import json
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from enum import Enum

from packaging.version import InvalidVersion, Version

from benchgrid.adopt.capture.names import INSTALLERS, is_well_known
from benchgrid.axes import AXES, DEFAULTS
from benchgrid.frameworks import FRAMEWORK_PACKAGES, RUNTIMES
from benchgrid.images.lock import cuda_majors

_FRAMEWORKS = FRAMEWORK_PACKAGES | RUNTIMES

_FOLLOWERS = {
    "jax": r"jaxlib|jax-cuda.*",
    "jaxlib": r"jax|jax-cuda.*",
    "torch": r"torch(vision|audio|text)|triton|nvidia-.*",
    "tensorflow": r"tensorflow-(cpu|text|estimator)|tensorboard|(tf-)?keras|ml-dtypes|protobuf|nvidia-.*",
}
"""The packages of which each release of a framework takes particular ones."""

_NUMERIC = re.compile(
    r"(XLA|JAX|MKL|OPENBLAS|ONEDNN|NPY|CUBLAS|CUDNN|KERAS)_[A-Z0-9_]+|NVIDIA_TF32_OVERRIDE|PYTHONHASHSEED"
    # Terraform's variables start with TF_ too.
    r"|TF_(CUDNN|DETERMINISTIC|DISABLE|ENABLE|FORCE|GPU|USE|XLA)_[A-Z0-9_]+"
)
_NOT_SETTINGS = re.compile(r"THREADS|TOKEN|KEY|SECRET|PASS|AUTH|CRED|HOST|ADDR|USER|CONFIG|CORETYPE|PLATFORM")
_PLAIN_VALUE = re.compile(r"[\w =:,.+-]{0,200}", re.ASCII)


class Reason(Enum):
    """Why something is left out of the matrix. Each value completes "Left out, as ..."."""

    PRIVATE = "they came from a folder or a private address"
    BAD_VERSION = "their versions are not valid"
    NO_RELEASE = "the index has no such release"
    OTHER_VERSION = "the report also names another version, which was taken"
    WORKS = "the report says that they work"
    TOO_MANY = "the text names too many packages to check"
    UNSUPPORTED = "no cell can have them"
    UNUSED_GPU = "the framework ran on the CPU"
    CUT_OFF = "nvidia-smi cut it short"
    VARIABLE = "they are not numeric settings, or may be personal"


@dataclass(frozen=True)
class Guess:
    """A release that is kept only if the index has it."""

    names: tuple[str, ...]
    """The names that its package may have, the likeliest first."""
    version: str
    is_name_printed: bool = False
    """Whether a tool printed the package's name, so that only the release is in doubt."""
    works: bool = False
    """Whether the report says that the failure is absent with it."""


@dataclass
class Captured:
    """What is known of an environment."""

    values: dict[str, str] = field(default_factory=dict)
    """The value of each axis."""
    packages: dict[str, str] = field(default_factory=dict)
    unchecked: set[str] = field(default_factory=set)
    """The packages that were guessed while no index answered."""
    doubtful: dict[str, str] = field(default_factory=dict)
    """The version of each guessed package that is not well known. It is neither looked up nor installed."""
    addresses: dict[str, str] = field(default_factory=dict)
    """The requirement of each package that comes from a public repository."""
    env: dict[str, str] = field(default_factory=dict)
    working: dict[str, str] = field(default_factory=dict)
    """The specifier of each package with which the report says that the test passes."""
    working_python: str | None = None
    left_out: dict[Reason, set[str]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def leave_out(self, what: str, reason: Reason) -> None:
        self.left_out.setdefault(reason, set()).add(what)

    def describe_left_out(self) -> list[str]:
        """Returns a sentence, without its full stop, for each reason for which something was left out."""
        sentences = []
        for reason in Reason:
            if reason in self.left_out:
                sentences.append(f"Left out, as {reason.value}: {', '.join(sorted(self.left_out[reason]))}")
        return sentences

    def cuda_of_packages(self) -> str | None:
        """Returns the major version of CUDA that the packages were built for."""
        majors = list(cuda_majors(self.packages))
        for name in _FRAMEWORKS:
            majors += re.findall(r"\+cu(?:da)?(1\d)", self.packages.get(name, ""))
        for major in majors:
            if re.fullmatch(r"\d{1,2}", major):
                return major
        return None


def framework_among(packages: Collection[str]) -> str | None:
    """Returns the first framework that some packages belong to."""
    for package, framework in _FRAMEWORKS.items():
        if package in packages:
            return framework
    return None


def minor_version(version: str) -> str:
    """Returns `3.11` for `3.11.9`."""
    return ".".join(version.split(".")[:2])


def numeric_settings(variables: Mapping[str, str]) -> dict[str, str]:
    """Returns the variables that sway numerics and hold no path. Any other may be a secret."""
    settings = {}
    for name, value in variables.items():
        if _NUMERIC.fullmatch(name) and not _NOT_SETTINGS.search(name) and _PLAIN_VALUE.fullmatch(value):
            settings[name] = value
    return settings


def as_matrix(captured: Captured, as_of: date | None = None) -> str:
    """Returns the text of a matrix. Every value is quoted, and every comment is one line."""
    return "\n".join(_lines(captured, as_of)) + "\n"


def _lines(captured: Captured, as_of: date | None) -> Iterator[str]:
    moving = _moving(captured)
    items = _requirements(captured)  # This comes first, since it adds to what is left out.
    yield "# An environment, written by `benchgrid capture`. Point `suites` at the tests to run in it."
    yield "version: 1"
    if "python" not in captured.values:
        yield f"# The report names no Python that a cell can have. Set `python` if it is not {DEFAULTS['python']}."
    for axis in AXES:
        if axis in captured.values:
            yield f"{axis}: {json.dumps(captured.values[axis])}"
    if as_of:
        yield f"as_of: {as_of.isoformat()}"
    for note in (*captured.notes, *captured.describe_left_out()):
        yield f"# {re.sub(r'[^ -~]', '?', note)}"
    requirements = [item for name, item in items.items() if name not in moving]
    if requirements:
        yield "pip:"
    for requirement in requirements:
        yield f"  - {requirement}"
    if captured.doubtful:
        yield from _doubtful(captured, has_key=bool(requirements))
    if captured.working or captured.working_python:
        yield from _two_sides(captured, [item for name, item in items.items() if name in moving])
    if captured.env:
        yield "env:"
    for name, value in sorted(captured.env.items()):
        yield f"  {name}: {json.dumps(value)}"
    yield "suites:"
    yield "  tests: ."


def _moving(captured: Captured) -> set[str]:
    """Returns the packages of which the report has a release that works, and those that must move with them."""
    moving = set(captured.working)
    for leader, followers in _FOLLOWERS.items():
        if leader in captured.working:
            moving.update(name for name in captured.packages if re.fullmatch(followers, name))
    return moving


def _two_sides(captured: Captured, failing: Sequence[str]) -> Iterator[str]:
    """Yields an axis with the releases that fail and those that work, between which `why` then searches."""
    working = [json.dumps(name + specifier) for name, specifier in sorted(captured.working.items())]
    unknown = [json.dumps(name) for name in sorted(captured.working.keys() - captured.packages.keys())]
    # The packages that follow are left to the solver. Those for CUDA come with the framework.
    for name in sorted(_moving(captured) - captured.working.keys()):
        if is_well_known(name) and not re.search("cuda|nvidia|triton", name):
            working.append(json.dumps(name))
    yield "axes:"
    yield "  report:"
    for side, items in (("fails", [*failing, *unknown]), ("works", working)):
        yield f"    {side}:"
        if items:
            yield "      pip:"
        for item in items:
            yield f"        - {item}"
    if captured.working_python:
        yield f"include: {{report: works, python: {json.dumps(captured.working_python)}}}"


def _requirements(captured: Captured) -> dict[str, str]:
    """Returns each package's item of `pip`, and notes each package with an invalid version as left out."""
    items = {}
    for name, version in sorted(captured.packages.items()):
        if name in INSTALLERS or name in captured.addresses:
            continue
        try:
            item = json.dumps(f"{name}=={Version(version).public}")
        except InvalidVersion:
            captured.leave_out(name, Reason.BAD_VERSION)
            continue
        if name in captured.unchecked:
            item += "  # unchecked: no index answered"
        items[name] = item
    for name, requirement in captured.addresses.items():
        items[name] = json.dumps(requirement)
    return items


def _doubtful(captured: Captured, *, has_key: bool) -> Iterator[str]:
    """Yields the comments that become items of `pip` once their marks are removed."""
    yield "# These names are guesses. Before you take one in, check that it is the package that the report means."
    if not has_key:
        yield "# pip:"
    for name, version in sorted(captured.doubtful.items()):
        pin = json.dumps(f"{name}=={version}")
        yield f"  # - {pin}" if has_key else f"#   - {pin}"
