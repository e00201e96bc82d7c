"""The leads that go to other releases, and back to earlier days and commits."""

import contextlib
import itertools
from collections.abc import Collection, Sequence
from datetime import date, timedelta
from typing import NamedTuple

from packaging.version import Version

from benchgrid.causes.clues import TOOLS
from benchgrid.causes.conclusions import RuledOut, Untested
from benchgrid.causes.leads.base import Case, Likelihood, Proposal, Proposals
from benchgrid.causes.leads.chance import has_arrays
from benchgrid.causes.search.sampling import CannotRunError, SamplingPolicy
from benchgrid.errors import BenchgridError, LockError
from benchgrid.factors import kinds
from benchgrid.factors.kind import Values
from benchgrid.factors.kinds.as_of import AS_OF
from benchgrid.factors.kinds.commit import COMMIT
from benchgrid.factors.kinds.package import Release, releases_in, releases_of
from benchgrid.factors.releases import ListedRelease, usable_releases
from benchgrid.factors.setup import Factor, Setup, Value, difference
from benchgrid.images.names import is_for_gpus
from benchgrid.images.single_package import Wheels
from benchgrid.results.events import Verdict
from benchgrid.results.model import TestKey

_DAYS_BACK = (30, 180, 365, 730, 1095, 1460)
_SHARES_OF_A_RANGE = (0.5, 0.25, 0.75)
"""Where to part a range of days. Each serves until it meets a day that cannot be run."""
_FEW_PACKAGES, _MOST_DAYS_BETWEEN = 3, 3
_MOST_SUSPECTS, _MOST_STEPS_BACK = 2, 5
_OLDEST_PYTHON = 8
_COMMITS_BACK = (1, 2, 4, 8, 16, 32, 64, 128, 256, 512)


def likelihood_of_a_release(case: Case) -> Likelihood:
    """A missing name points to a release. One is worth a guess for code that uses libraries, and has never passed."""
    clues = case.failure.clues
    if clues.points_to_a_release and not clues.points_to_the_project:
        return Likelihood.LIKELY
    if clues.packages or (has_arrays(case.failure) and not case.failure.passes):
        return Likelihood.GUESS
    return Likelihood.REMOTE


def likelihood_of_a_commit(case: Case) -> Likelihood:
    return Likelihood.LIKELY if case.failure.clues.points_to_the_project else Likelihood.REMOTE


def base_of_change(case: Case) -> Proposals:
    """Proposes the packages and the commit of the base, if `--since` has found that the test passes there."""
    compared = case.failure.record.compared.get(TestKey(case.failure.suite.name, case.failure.test))
    if not compared or compared.verdict is not Verdict.BROKEN:
        return
    versions = {
        Factor("package", name): f"=={version}" for name, version in compared.packages.items() if version
    }
    if others := _other_versions(case, versions):
        title = "the packages of the base"
        case.oracle.names[title] = others
        yield Proposal(
            title, case.start | others, rules_out=f"the packages: it fails with {title} too", tries=2
        )
    yield from _at_commits(case, [compared.base])


def earlier_run(case: Case) -> Proposals:
    """Proposes the packages, and then the commit, of the latest run in which it passed in this cell."""
    for folder, record, *_ in case.failure.passes_in_other_runs[:1]:
        then = kinds.recorded(record)
        packages = then.of_kind("package")
        for name in record.observed.get("unpublished", []):
            packages.pop(Factor("package", name), None)
        if others := _other_versions(case, packages):
            title = f"the packages of the run {folder.name}"
            case.oracle.names[title] = others
            rules_out = f"the releases since {title}: it fails without them too"
            yield Proposal(title, case.start | others, rules_out=rules_out, tries=2)
        if then[COMMIT] and not case.oracle.runner.has_sources_of(record):
            yield from _at_commits(case, [str(then[COMMIT])])


def unexplained_pass(case: Case) -> Proposals:
    """Proposes nothing, but notes an earlier pass that all the other leads have left open."""
    for found in case.failure.passes_in_other_runs[:1]:
        text = f"why it passed in the run {found.folder.name}: no package, commit, order or setting explained that"
        yield Untested(text, has_passed_there=True)


def other_releases(case: Case) -> Proposals:
    """Proposes ever older releases of a package that lacks what the test needs, and then its newest."""
    clues, own = case.failure.clues, releases_of(case.resolved)
    for name in clues.packages[:_MOST_SUSPECTS] if clues.points_to_a_release else []:
        if name not in own or own[name].address:
            continue
        try:
            releases = usable_releases(name, case.resolved)
        except BenchgridError as error:
            yield Untested(f"the other releases of {name}: {error}")
            continue
        package, version = Factor("package", name), Version(own[name].version)
        older = [release for release in releases if Version(release.version) < version]
        yield from _ever_older(case, package, [ListedRelease(own[name].version), *older])
        if releases and Version(releases[0].version) > version:
            newest = Release.on(releases[0].index, releases[0].version)
            yield Proposal(f"{name} {newest.version}", case.start | {package: newest})


def _ever_older(case: Case, package: Factor, older: Sequence[ListedRelease]) -> Proposals:
    """Takes ever longer steps back through some releases, from the first, which is the newest and has failed."""
    failing, stride = case.start, 1
    for _ in range(_MOST_STEPS_BACK):
        if len(older) < 2:
            break
        position = _named_release(older, case.failure.clues.versions)
        if position is None:
            starts = _starts_of_series(older)
            position, stride = starts[min(stride, len(starts)) - 1], 3 * stride
        listed = older[position]
        setup = case.start | {package: Release.on(listed.index, listed.version)}
        yield Proposal(f"{package.name} {listed.version}", setup, start=failing)
        if _has_failed(case, setup):
            failing, older = setup, older[position:]
        else:
            # It is too old for the other packages, so the next step is a short one again.
            older, stride = older[:position], max(1, len(_starts_of_series(older[:position])) // 2)
    if failing != case.start:
        described = kinds.describe({package: failing[package]})
        yield RuledOut(f"{package.name}: it fails with {described} too", case.oracle.evidence(failing))


def _named_release(older: Sequence[ListedRelease], versions: Sequence[str]) -> int | None:
    """Returns the position of the last release before a version that the message names, if it is among them."""
    for named in sorted(map(Version, versions), reverse=True):
        for position, (newer, release) in enumerate(itertools.pairwise(older), 1):
            if Version(release.version) < named <= Version(newer.version):
                return position
    return None


def _starts_of_series(releases: Sequence[ListedRelease]) -> list[int]:
    """Returns the position of the newest release of each series, such as 2.1, after the first. Then the last's."""
    series = [Version(release.version).release[:2] for release in releases]
    starts = [position for position in range(1, len(series)) if series[position] != series[position - 1]]
    return [*starts, len(releases) - 1]


def earlier_dates(case: Case) -> Proposals:
    """Proposes the versions that the same requirements had on the last day on which the test passed.

    The packages of one day are known to fit together, so it narrows the days down before anything mixes them.
    """
    if not (case.resolved.image or case.resolved.wheels):
        return
    failing = _Day(case.resolved.draft.cell.changes.as_of or date.today(), {})
    dates = [failing.date - timedelta(days) for days in _DAYS_BACK]
    too_old: list[date] = []
    for day in dates:  # The list may grow as it is read.
        try:
            then = _day(case, day)
            # For the sake of the tools alone, only the last day gets an environment.
            is_worth_it = _news(failing, then) or (day == dates[-1] and then.versions != failing.versions)
            if is_worth_it and _fails_on(case, then):
                failing = then
            elif is_worth_it:
                passing, nearest = _nearest_days(case, then, failing)
                title = f"the packages of {passing.date}"
                yield Proposal(title, case.start | passing.versions, start=case.start | nearest.versions)
        except CannotRunError as error:
            too_old.append(day)
            yield Untested(f"the packages of {day}: {error}")
        # It may have passed between the last day on which it failed and the first that cannot be run.
        limit = max((each for each in too_old if each < failing.date), default=None)
        if limit and day == dates[-1] and len(dates) < len(_DAYS_BACK) + _MOST_DAYS_BETWEEN:
            dates.append(limit + (failing.date - limit) / 2)
    if failing.versions:
        text = f"the releases since {failing.date}: it fails without them too"
        yield RuledOut(text, case.oracle.evidence(case.start | failing.versions))


class _Day(NamedTuple):
    date: date
    versions: Values
    """Those that differ from the case's."""


def _day(case: Case, day: date) -> _Day:
    if case.resolved.wheels:
        then = _wheels_of(day, case.resolved.wheels, case.own_packages)
    else:
        then = releases_in(case.oracle.runner.resolve(case.start | {AS_OF: str(day)}).image)
    versions = {Factor("package", name): f"=={release.version}" for name, release in then.items()}
    return _Day(day, _other_versions(case, versions))


def _wheels_of(day: date, wheels: Wheels, names: Collection[str]) -> dict[str, Release]:
    """Returns the wheel that was the newest on a day, or else the oldest, for each package that is newer now.

    pytest and its plugins stay as they are, and so do the libraries for GPUs.
    """
    then = {}
    for name in sorted(wheels.from_index.keys() & names):
        if name in TOOLS or name.startswith("pytest-") or is_for_gpus(name):
            continue
        with contextlib.suppress(LockError):
            for listed in wheels.releases(name):
                version = Version(listed.version)
                if listed.is_yanked or version.is_prerelease or version > Version(wheels.from_index[name]):
                    continue
                then[name] = Release(listed.version)
                if not listed.published or listed.published <= day:
                    break
    return then


def _news(one: _Day, other: _Day) -> set[str]:
    return {factor.name for factor in difference(one.versions, other.versions)} - TOOLS


def _fails_on(case: Case, day: _Day) -> bool:
    case.oracle.names[f"the packages of {day.date}"] = day.versions
    policy = SamplingPolicy.for_count(case.oracle.count(case.start))
    with case.oracle.hastily():
        return policy.fails(case.oracle.sampler(case.start | day.versions))


def _nearest_days(case: Case, passing: _Day, failing: _Day) -> tuple[_Day, _Day]:
    """Halves the time between two days until few packages differ, or the days in between cannot be run."""
    shares = list(_SHARES_OF_A_RANGE)
    while shares and len(_news(passing, failing)) > _FEW_PACKAGES and (failing.date - passing.date).days > 3:
        try:
            middle = _day(case, passing.date + (failing.date - passing.date) * shares[0])
            if _fails_on(case, middle):
                failing = middle
            else:
                passing = middle
        except CannotRunError:
            del shares[0]
    return passing, failing


def earlier_pythons(case: Case) -> Proposals:
    """Proposes the two versions of Python before the cell's, where a release was worth a guess."""
    image = case.resolved.image
    if not image or likelihood_of_a_release(case) < Likelihood.GUESS:
        return
    failing, minor = case.start, Version(image.lock.python.removesuffix("t")).minor
    for earlier in range(minor - 1, max(minor - 3, _OLDEST_PYTHON - 1), -1):
        setup = case.start | {Factor("axis", "python"): f"3.{earlier}"}
        rules_out = f"python: it fails with 3.{earlier} too"
        yield Proposal(f"Python 3.{earlier}", setup, start=failing, rules_out=rules_out)
        if _has_failed(case, setup):
            failing = setup


def _has_failed(case: Case, setup: Setup) -> bool:
    try:
        return bool(case.oracle.count(setup).failures)
    except CannotRunError:
        return False


def earlier_commits(case: Case) -> Proposals:
    """Proposes the project's earlier commits, ever further back."""
    most = f"--max-count={_COMMITS_BACK[-1] + 1}"
    line = (case.oracle.runner.checkouts.ask("rev-list", "--first-parent", most, "HEAD", "--") or "").split()
    if line:
        yield from _at_commits(case, [line[min(steps, len(line) - 1)] for steps in _COMMITS_BACK])


def _other_versions(case: Case, versions: Values) -> dict[Factor, Value]:
    """Returns those of some versions that differ from the case's.

    pip is only conda's companion, and a package from an address has no other releases to try.
    """
    own = releases_of(case.resolved)
    others = {}
    for factor, version in versions.items():
        release = own.get(factor.name)
        if not release or release.address or factor.name == "pip" or factor in case.blamed:
            continue
        if version != f"=={release.version}" and factor.name in case.own_packages:
            others[factor] = version
    return others


def _at_commits(case: Case, commits: Sequence[str]) -> Proposals:
    """Proposes some commits, the newest first, each against the latest at which the test has failed."""
    oracle, snapshot = case.oracle, case.oracle.runner.executor.snapshot
    if not snapshot.commit or COMMIT in case.blamed:
        return
    failing = case.start
    for commit in dict.fromkeys([snapshot.commit, *commits]):
        if commit == snapshot.commit and not snapshot.is_dirty:
            continue
        setup = case.start | {COMMIT: commit}
        try:
            # What git calls a change, such as the locks, may not reach a cell.
            if oracle.trial(setup).sources == snapshot.digest:
                continue
        except CannotRunError as error:
            yield Untested(f"the commit {commit[:10]}: {error}")
            continue
        # If a flake hid a pass at the oldest too, the verdict would be `always`.
        tries = 6 if commit == commits[-1] else 2
        yield Proposal(f"the commit {commit[:10]}", setup, start=failing, tries=tries)
        if oracle.count(setup).failures:
            failing = setup
        elif oracle.count(setup).runs:
            return
    if failing != case.start:
        text = f"recent changes to the project: it fails at {str(failing[COMMIT])[:10]} too"
        yield RuledOut(text, oracle.evidence(failing))
