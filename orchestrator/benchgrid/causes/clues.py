"""What a failure's exception, message, traceback and signatures say about where to look for its cause."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Self

from packaging.utils import canonicalize_name

from benchgrid.causes.evidence import is_numeric
from benchgrid.factors.kind import Values
from benchgrid.factors.kinds import kind_of
from benchgrid.findings import messages, signatures
from benchgrid.findings.failures import FailureText
from benchgrid.probe.protocol.execution import Execution
from benchgrid.probe.protocol.facts import Facts

TOOLS = {
    *(
        "pytest",
        "pluggy",
        "iniconfig",
        "packaging",
        "pygments",
        "typing-extensions",
        "exceptiongroup",
        "tomli",
    ),
    *("setuptools", "setuptools-scm", "wheel", "hatchling", "editables", "pathspec", "trove-classifiers"),
}
"""pytest, the usual build backends and what those bring. They are seldom the cause, unless a failure names one."""
_SIGNATURES_OF_VERSIONS = {
    *("changed-api", "numpy-abi", "jaxlib-mismatch", "torch-extension-mismatch"),
    *("protobuf-mismatch", "keras-version", "unsupported-version", "unknown-xla-flag"),
}
_OF_A_RELEASE = re.compile(
    r"^[\w.]*(Deprecation|Future|Removal)Warning|^ImportError|^TypeError: .*\bargument"
    r"|^AttributeError: '(?!NoneType')\w+' object|\b(removed|deprecated|no longer|expired)\b"
)
_PACKAGE_OF = {
    "np": "numpy",
    "jnp": "jax",
    "pd": "pandas",
    "tf": "tensorflow",
    "haiku": "dm-haiku",
    "sklearn": "scikit-learn",
    "skimage": "scikit-image",
    "pil": "pillow",
    "yaml": "pyyaml",
    "cv2": "opencv-python",
    "pkg-resources": "setuptools",
    "dateutil": "python-dateutil",
}
"""The well-known modules and their usual aliases that are not named as their packages are."""
_PATH = re.compile(r"(?<!\S)[^\s~]*/\S*")
_VERSION = re.compile(r"(?<![\w.])v?(\d+\.\d+(?:\.\d+)?)(?!\w|\.\d)")


@dataclass(frozen=True)
class Clues:
    """Clues only order the experiments. No answer rests on one."""

    text: str = ""
    """The message, the lines of source around it, and the ids of the signatures that match."""
    is_assertion: bool = False
    is_numeric: bool = False
    points_to_a_release: bool = False
    """Whether a name or a behaviour is missing or deprecated. Chance and settings seldom have a part in that."""
    points_to_the_project: bool = False
    """Whether what is missing is the project's own."""
    packages: Sequence[str] = ()
    """The installed packages that the failure mentions, the likeliest first."""
    versions: Sequence[str] = ()
    """The versions that the message mentions."""

    @classmethod
    def of(cls, failure: Execution, facts: Facts) -> Self:
        read = FailureText.of(failure.message, failure.details)
        found = signatures.find(f"{failure.message}\n{failure.output}", signatures.built_in())
        ids = {match.id for match in found}
        numeric = is_numeric(failure) or messages.is_comparison(read.headline)
        if numeric:
            ids.add("tolerance")
        text = _PATH.sub("", f"{failure.message}\n{failure.details}\n{failure.outcome} {' '.join(ids)}")

        is_worded_so = _OF_A_RELEASE.search(read.headline) and not messages.is_assertion(read.headline)
        owner = (read.missing or "").partition(".")[0]
        packages = dict.fromkeys(_packages(read, failure.message, facts.get("packages", {})))
        return cls(
            text,
            is_assertion=messages.is_assertion(read.headline),
            is_numeric=numeric,
            points_to_a_release=bool(read.missing or ids & _SIGNATURES_OF_VERSIONS or is_worded_so),
            points_to_the_project=owner in facts.get("imported_from", {}),
            packages=[name for name in packages if name not in facts.get("unpublished", [])],
            versions=_VERSION.findall(_PATH.sub("", failure.message)),
        )

    def point_to(self, values: Values) -> bool:
        """Checks whether the failure looks like one that some of these factors are known to cause."""
        for factor in values:
            symptoms = kind_of(factor).symptoms.get(factor.name)
            if symptoms and re.search(symptoms, self.text, re.IGNORECASE):
                return True
        return False


def _packages(read: FailureText, message: str, installed: Collection[str]) -> Iterator[str]:
    """Yields the package that lacks a name, those that the message names, and those of the traceback from inside."""
    modules = [(read.missing or "").partition(".")[0]]
    if not messages.is_assertion(read.headline):
        modules += re.findall(r"(?<![\w.])[A-Za-z]\w+", _PATH.sub("", message))
    for frame in reversed(read.traceback.frames):
        # A helper such as `assert_allclose` only reports a failure.
        if frame.is_installed and "/testing/" not in frame.file:
            modules.append(frame.file.partition("/")[0].removesuffix(".py"))
    for module in modules:
        name: str = canonicalize_name(module)
        name = _PACKAGE_OF.get(name, name)
        if name in installed and (name not in TOOLS or module == modules[0]):
            yield name
