"""What is known of an environment."""

import re
from dataclasses import dataclass, field
from enum import Enum

from benchgrid.frameworks import FRAMEWORK_PACKAGES, RUNTIMES
from benchgrid.images.lock import cuda_majors

_FRAMEWORKS = FRAMEWORK_PACKAGES | RUNTIMES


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


@dataclass
class Captured:
    """What is known of an environment."""

    values: dict[str, str] = field(default_factory=dict)
    packages: dict[str, str] = field(default_factory=dict)
    unchecked: set[str] = field(default_factory=set)
    """The packages that were guessed while no index answered."""
    doubtful: dict[str, str] = field(default_factory=dict)
    """The version of each guessed package that is not well known. It is neither looked up nor installed."""
    addresses: dict[str, str] = field(default_factory=dict)
    """The requirement of each package that comes from a public repository."""
    env: dict[str, str] = field(default_factory=dict)
    left_out: dict[Reason, set[str]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def leave_out(self, what: str, reason: Reason) -> None:
        self.left_out.setdefault(reason, set()).add(what)

    def describe_left_out(self) -> list[str]:
        """Returns a sentence, without its full stop, for each reason for which something was left out."""
        return [
            f"Left out, as {reason.value}: {', '.join(sorted(self.left_out[reason]))}"
            for reason in Reason
            if reason in self.left_out
        ]

    def framework_of_packages(self) -> str | None:
        return next((_FRAMEWORKS[name] for name in _FRAMEWORKS if name in self.packages), None)

    def cuda_of_packages(self) -> str | None:
        """Returns the major version of CUDA that the packages were built for."""
        builds = " ".join(self.packages.get(name, "") for name in _FRAMEWORKS)
        majors = [*cuda_majors(self.packages), *re.findall(r"\+cu(?:da)?(1\d)", builds)]
        return next((major for major in majors if re.fullmatch(r"\d{1,2}", major)), None)
