"""Keeps the guessed releases of well-known packages that the index has."""

from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from packaging.version import Version

from benchgrid.adopt.capture.model import Captured, Guess, Reason
from benchgrid.adopt.capture.names import INSTALLERS, is_well_known
from benchgrid.axes import DEFAULTS
from benchgrid.errors import LockError
from benchgrid.images import listing
from benchgrid.images.names import is_version

MAX_GUESSES = 200

ListVersions = Callable[[str], Collection[str]]
"""Returns the versions of a package. Raises LockError if the index does not answer."""


def versions_on_index(package: str) -> list[str]:
    """Returns the versions of a package on PyPI, or on this machine's mirror of it."""
    return [each.version for each in listing.releases(package, None, "linux-64", DEFAULTS["python"])]


def add_guesses(guesses: Sequence[Guess], captured: Captured, list_versions: ListVersions) -> None:
    """Adds the first guess for each package that the index confirms, and notes the others as left out."""
    guesses = [
        guess
        for guess in dict.fromkeys(guesses)
        if is_version(guess.version) and guess.names[0] not in INSTALLERS
    ]
    if len(guesses) > MAX_GUESSES:
        captured.leave_out(f"{len(guesses) - MAX_GUESSES} more names", Reason.TOO_MANY)
        guesses = guesses[:MAX_GUESSES]
    private = captured.left_out.get(Reason.PRIVATE, set())
    guesses = [guess for guess in guesses if guess.names[0] not in {*private, *captured.addresses}]
    guesses = _set_doubtful_aside(guesses, captured)
    unknown = [guess for guess in guesses if captured.packages.keys().isdisjoint(guess.names)]
    listed = _ask(sorted({name for guess in unknown for name in guess.names}), list_versions)
    for guess in guesses:
        version = Version(guess.version).public
        label = f"{guess.names[0]} {version}"
        if known := next(
            (captured.packages[name] for name in guess.names if name in captured.packages), None
        ):
            # "torch 2.1" does not contradict 2.1.2.
            if not f"{known.partition('+')[0]}.".startswith(f"{version}."):
                captured.leave_out(label, Reason.OTHER_VERSION)
        elif name := next((name for name in guess.names if Version(version) in listed.get(name, ())), None):
            captured.packages[name] = guess.version
        elif name := next((name for name in guess.names if name not in listed), None):
            captured.packages[name] = guess.version
            captured.unchecked.add(name)
        else:
            captured.leave_out(label, Reason.NO_RELEASE)
    for name in captured.packages:
        captured.doubtful.pop(name, None)


def _set_doubtful_aside(guesses: Sequence[Guess], captured: Captured) -> list[Guess]:
    """Returns the guesses that are safe to look up and to install, and notes the others as doubtful.

    Any other name may be an ordinary word, or that of a private package, under which a stranger has published.
    """
    safe = []
    for guess in guesses:
        known = [name for name in guess.names if name in captured.packages or is_well_known(name)]
        if guess.is_name_printed:
            safe.append(guess)
        elif known:
            safe.append(replace(guess, names=tuple(known)))
        else:
            captured.doubtful.setdefault(guess.names[0], Version(guess.version).public)
    return safe


def _ask(packages: Sequence[str], list_versions: ListVersions) -> dict[str, set[Version]]:
    """Returns the versions of each package for which the index answers.

    Once it has failed without ever answering, it is asked no more, since each try may last a minute.
    """
    listed: dict[str, set[Version]] = {}
    failed: list[str] = []

    def ask(package: str) -> None:
        if listed or not failed:
            try:
                listed[package] = set(map(Version, list_versions(package)))
            except LockError:
                failed.append(package)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(ask, packages))
    return listed
