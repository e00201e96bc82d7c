"""Reads the environment in a pasted report, and checks its guesses against the index."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from packaging.version import Version

from benchgrid.adopt.capture.captured import Captured, Guess, Reason, framework_among
from benchgrid.adopt.capture.lines import read_lines
from benchgrid.adopt.capture.listings import read_listings
from benchgrid.adopt.capture.machine import read_gpu, read_machine, read_working_python
from benchgrid.adopt.capture.names import INSTALLERS, is_well_known, without_build
from benchgrid.adopt.capture.prose import guess_releases, split_off_working, upper_bounds
from benchgrid.adopt.capture.summaries import read_summaries
from benchgrid.axes import DEFAULTS
from benchgrid.errors import LockError, UsageError
from benchgrid.images import listing
from benchgrid.images.names import is_version
from benchgrid.matrix.reading import MAX_BYTES, MAX_REQUIREMENTS

# With more, the matrix could pass the limits on its size.
_MAX_ENTRIES = MAX_REQUIREMENTS // 4

MAX_GUESSES = 200

ListVersions = Callable[[str], Collection[str]]
"""Returns the versions of a package. Raises LockError if the index does not answer."""


def versions_on_index(package: str) -> list[str]:
    """Returns the versions of a package on PyPI, or on this machine's mirror of it."""
    return [each.version for each in listing.releases(package, None, "linux-64", DEFAULTS["python"])]


def from_report(report: str, list_versions: ListVersions = versions_on_index) -> Captured:
    """Returns the environment that a report describes. Listings count most, then summaries, then prose."""
    captured = Captured()
    guesses: list[Guess] = []
    lines = read_listings(read_lines(report), captured)
    text, working = split_off_working("\n".join(line.text for line in lines))
    lines = read_summaries(lines, captured, guesses)
    guesses += guess_releases(lines)
    _add_guesses([guess for guess in guesses if not guess.works], captured, list_versions)
    _add_working([guess for guess in guesses if guess.works], captured, list_versions)
    # A framework's nightly build is on no index, but the cell still needs the framework.
    framework = framework_among(captured.packages) or framework_among({guess.names[0] for guess in guesses})
    if framework:
        captured.values.setdefault("framework", framework)
    for name, specifier in upper_bounds(working).items():
        if name not in captured.addresses and name not in captured.left_out.get(Reason.PRIVATE, ()):
            captured.working.setdefault(name, specifier)
    read_machine(text, report, captured)
    read_working_python(working, captured)
    read_gpu(text, working, captured)
    _check_size(captured)
    return captured


def _check_size(captured: Captured) -> None:
    """Raises UsageError if the report gave nothing to build a matrix from, or more than one can hold."""
    entries = [*captured.packages, *captured.addresses.values(), *captured.env]
    for left_out in captured.left_out.values():
        entries += left_out
    if len(entries) > _MAX_ENTRIES or sum(map(len, entries)) > MAX_BYTES // 8:
        raise UsageError("this names more packages than a matrix can hold. Give one environment's report.")
    has_packages = captured.packages or captured.addresses or captured.doubtful or captured.working
    if not has_packages and captured.values.keys() <= {"python"}:
        notes = "".join(f" {sentence}." for sentence in captured.describe_left_out())
        raise UsageError(
            f"this holds no packages.{notes} Give the output of `pip freeze`, `pip list` or `conda list`, "
            'a library\'s summary of its environment, or lines such as "optax 0.1.7".'
        )


def _add_guesses(guesses: Sequence[Guess], captured: Captured, list_versions: ListVersions) -> None:
    """Adds the first guess for each package that the index confirms, and notes the others as left out."""
    guesses = _safe_guesses(_valid_guesses(guesses, captured), captured)
    to_look_up: set[str] = set()
    for guess in guesses:
        if captured.packages.keys().isdisjoint(guess.names):
            to_look_up.update(guess.names)
    listed = _ask(sorted(to_look_up), list_versions)
    for guess in guesses:
        _add_guess(guess, listed, captured)
    for name in captured.packages:
        captured.doubtful.pop(name, None)


def _add_working(guesses: Sequence[Guess], captured: Captured, list_versions: ListVersions) -> None:
    """Adds the releases that are said to work, with the same checks as for any other guess."""
    side = Captured(addresses=captured.addresses)
    side.left_out[Reason.PRIVATE] = captured.left_out.get(Reason.PRIVATE, set())
    _add_guesses(guesses, side, list_versions)
    for name, version in side.packages.items():
        failing = without_build(captured.packages.get(name, ""))
        if not f"{failing}.".startswith(f"{without_build(version)}."):
            is_a_series = bool(re.fullmatch(r"\d+\.\d+", version))
            captured.working[name] = f"=={Version(version).public}{'.*' if is_a_series else ''}"
    for guess in guesses:
        if guess.names[0] not in captured.working:
            captured.leave_out(f"{guess.names[0]} {without_build(guess.version)}", Reason.WORKS)


def _valid_guesses(guesses: Sequence[Guess], captured: Captured) -> list[Guess]:
    """Returns the first distinct guesses that could be items of `pip`."""
    valid = []
    for guess in dict.fromkeys(guesses):
        if is_version(guess.version) and guess.names[0] not in INSTALLERS:
            valid.append(guess)
    if len(valid) > MAX_GUESSES:
        captured.leave_out(f"{len(valid) - MAX_GUESSES} more names", Reason.TOO_MANY)
    return valid[:MAX_GUESSES]


def _safe_guesses(guesses: Sequence[Guess], captured: Captured) -> list[Guess]:
    """Returns the guesses that are safe to look up and to install, and notes the others as doubtful.

    Any other name may be an ordinary word, or that of a private package, under which a stranger has published.
    """
    not_from_index = captured.left_out.get(Reason.PRIVATE, set()) | captured.addresses.keys()
    safe = []
    for guess in guesses:
        if guess.names[0] in not_from_index:
            continue
        known = [name for name in guess.names if name in captured.packages or is_well_known(name)]
        if guess.is_name_printed:
            safe.append(guess)
        elif known:
            safe.append(replace(guess, names=tuple(known)))
        else:
            captured.doubtful.setdefault(guess.names[0], Version(guess.version).public)
    return safe


def _add_guess(guess: Guess, listed: Mapping[str, set[Version]], captured: Captured) -> None:
    """Adds a release, unless the report has given another or the index lacks it. `listed` is the index's answer."""
    version = Version(guess.version).public
    label = f"{guess.names[0]} {version}"
    for name in guess.names:
        if name in captured.packages:
            # "torch 2.1" does not contradict 2.1.2.
            if not f"{without_build(captured.packages[name])}.".startswith(f"{version}."):
                captured.leave_out(label, Reason.OTHER_VERSION)
            return
    confirmed = [name for name in guess.names if Version(version) in listed.get(name, ())]
    unanswered = [name for name in guess.names if name not in listed]
    if confirmed:
        captured.packages[confirmed[0]] = guess.version
    elif unanswered:
        captured.packages[unanswered[0]] = guess.version
        captured.unchecked.add(unanswered[0])
    else:
        captured.leave_out(label, Reason.NO_RELEASE)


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
