"""Narrows a difference between two cells down to a package, and to the release of it that matters."""

import contextlib
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence

from benchgrid.axes import AXES
from benchgrid.causes import bisection
from benchgrid.causes.conclusions import Conclusion, Factor, Untested, Verdict, differing_factors
from benchgrid.causes.investigation import Investigation
from benchgrid.causes.search.sampling import CannotRunError
from benchgrid.causes.setups import Setup
from benchgrid.errors import BenchgridError
from benchgrid.images.listing import index_of
from benchgrid.images.lock import Image
from benchgrid.matrix.changes import Index
from benchgrid.matrix.requirements import pip_name


def packages_apart(
    investigation: Investigation, passing: Setup, failing: Setup, axes: Sequence[str]
) -> list[Factor]:
    """Returns the Python packages that differ, less those that are what a built-in axis means.

    Those that the matrix asks for come first, so that of two which always move together, they are named.
    """
    before, after = (python_packages(investigation.runner.image(setup)) for setup in (passing, failing))
    asked = set(map(pip_name, set(passing.cell.changes.pip) ^ set(failing.cell.changes.pip)))
    direct = set(map(pip_name, failing.cell.changes.pip))
    built_in = [AXES[axis] for axis in axes if axis in AXES]
    return [
        package
        for package in sorted(
            differing_factors(before, after), key=lambda p: (p.name not in asked, p.name not in direct)
        )
        if not any(axis.is_owner_of(package.name) for axis in built_in)
        # A package that only one side has comes and goes with another, unless the matrix asks for it.
        and (package.name in asked or (package.passing and package.failing))
    ]


def narrow_to_package(
    investigation: Investigation, passing: Setup, failing: Setup, packages: Sequence[Factor]
) -> Iterator[Conclusion]:
    """Finds which of some packages make a passing set-up fail, if any do."""
    free = frozenset(package.name for package in packages)

    image = investigation.runner.image(failing)
    indexes = image.indexes if image else ()
    on_indexes = [name for index in indexes for name in index.packages]

    addresses = addresses_in(image)

    def sources(names: Iterable[str]) -> dict[str, Index | None]:
        return {name: index_of(name, indexes) for name in names}

    def setup_with(chosen: Sequence[Factor]) -> Setup:
        """Pins some packages. The others change their index only if those cannot be installed otherwise."""
        if not chosen:
            return passing
        pinned = passing.with_versions({each.name: each.failing for each in chosen}, free)
        for each in chosen:
            if each.failing:
                pinned = pinned.with_address(each.name, addresses.get(each.name))
        choices = sources(each.name for each in chosen), sources([*free, *on_indexes])
        return bisection.first_solvable(investigation.runner, *map(pinned.with_sources, choices))

    if not (found := (yield from investigation.reduce(packages, setup_with))):
        if packages:
            names = ", ".join(package.name for package in packages[:8])
            yield from investigation.rule_out_if_passing(
                f"the packages that differ too: {names}", setup_with(packages)
            )
        return
    found = yield from _among_those_that_moved(investigation, found, packages, setup_with)
    evidence = investigation.evidence(setup_with(found)), investigation.evidence(passing)
    yield investigation.blame(Verdict.PACKAGE, found, *evidence)
    # An index has no releases of a package that comes from an address, unless they are a stranger's.
    if len(found) == 1 and found[0].name not in addresses_in(investigation.runner.image(passing)):
        yield from _to_the_release(investigation, passing.with_versions({}, free), found[0])


def python_packages(image: Image | None) -> dict[str, str]:
    if not image:
        return {}
    from_conda = {package.pypi: package.version for package in image.lock.conda if package.pypi}
    return from_conda | {package.name: package.version for package in image.lock.pypi}


def addresses_in(image: Image | None) -> dict[str, str]:
    """Returns the address of each package that an image takes from a commit or an archive."""
    return {package.name: package.url for package in image.lock.pypi if package.url} if image else {}


def _among_those_that_moved(
    investigation: Investigation,
    found: list[Factor],
    packages: Sequence[Factor],
    setup_with: Callable[[Sequence[Factor]], Setup],
) -> Generator[Untested, None, list[Factor]]:
    """Returns a package that moved along with those found, if moving fewer with it makes the test fail."""

    def moved(chosen: Sequence[Factor]) -> set[Factor]:
        versions = {name: pin.version for name, pin in investigation.runner.pins(setup_with(chosen)).items()}
        return {package for package in packages if versions.get(package.name) != package.passing}

    for package in sorted(moved(found) - set(found), key=lambda package: package.name):
        with contextlib.suppress(CannotRunError):
            if moved([package]) < moved(found) and investigation.confirms(
                setup_with([package]), setup_with([])
            ):
                found = [package]
    if others := sorted(package.name for package in moved(found) - set(found)):
        yield Untested(f"{found[0].name} by itself: it cannot change without {', '.join(others)}")
    return found


def _to_the_release(investigation: Investigation, start: Setup, package: Factor) -> Iterator[Conclusion]:
    if not package.passing or not package.failing:
        return
    question = bisection.Question(
        investigation.runner, start, investigation.failure.test, investigation.fresh
    )
    try:
        answer = bisection.by_release(question, package.name, package.passing, package.failing)
    except (BenchgridError, CannotRunError) as error:
        yield Untested(f"the releases of {package.name} in between: {error}")
        return
    for version, evidence in answer.probes.items():
        investigation.counts[f"alone, with {package.name} {version}"] = evidence.count
    if answer.before and answer.after:
        good, bad = (
            (answer.before, answer.after) if answer.change == "broke" else (answer.after, answer.before)
        )
        release = Factor(package.name, good, bad)
        yield investigation.blame(Verdict.PACKAGE, [release], answer.probes[bad], answer.probes[good])
    if not answer.exact:
        yield from (
            Untested(f"{package.name} {version}: {reason}") for version, reason in answer.skipped.items()
        )
