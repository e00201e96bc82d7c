"""Finds the release, or the day, on which a test broke or was fixed."""

import abc
import contextlib
import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, timedelta
from typing import Generic, TypeVar

from packaging.version import Version

from benchgrid.causes.evidence import Evidence
from benchgrid.causes.releases import Release, between
from benchgrid.causes.search.boundary import Boundary, Narrowing, NoBoundaryError, find_boundary
from benchgrid.causes.search.sampling import STEP_ERROR, CannotRunError, Count
from benchgrid.causes.setups import Setup
from benchgrid.causes.trial_runner import TrialRunner
from benchgrid.errors import UsageError
from benchgrid.findings.ratios import Ratio
from benchgrid.images.listing import index_of
from benchgrid.matrix.changes import Index
from benchgrid.matrix.constraints import contents
from benchgrid.matrix.requirements import pip_name
from benchgrid.probe.protocol.ids import TestId
from benchgrid.probe.protocol.messages import Json


@dataclass
class Bisection:
    """The answer of a bisection, with the releases that it tried."""

    package: str | None
    change: str
    """`broke` or `fixed`."""
    before: str | None = None
    after: str | None = None
    exact: bool = False
    moved: dict[str, tuple[str | None, str | None]] = field(default_factory=dict)
    """The other packages that differ between `before` and `after`."""
    skipped: dict[str, str] = field(default_factory=dict)
    yanked: list[str] = field(default_factory=list)
    probes: dict[str, Evidence] = field(default_factory=dict)
    remarks: list[str] = field(default_factory=list)
    """Why there is no answer, or what to know about the one there is."""

    subjects: Mapping[str, str] = field(default_factory=dict)
    """In a bisection of commits, the subject of each."""
    slower: float | None = None
    """The ratio that was asked for, if the search is for a slowdown."""
    ratios: dict[str, Ratio] = field(default_factory=dict)
    """In such a search, the time of each release that was tried, over the good end's."""

    def name_of(self, version: str) -> str:
        if version in self.subjects:
            return f"{version[:10]} ({self.subjects[version]})"
        return " ".join(filter(None, [self.package, version]))

    def to_json(self) -> Json:
        probes: list[Json] = [
            {"version": version, "outcome": _outcome(evidence.count), **evidence.count._asdict()}
            for version, evidence in self.probes.items()
        ]
        probes += [
            {
                "version": version,
                "outcome": "timed",
                "runs": ratio.rounds,
                "failures": 0,
                "ratio": ratio.value,
                "interval": [ratio.low, ratio.high],
            }
            for version, ratio in self.ratios.items()
            if version not in self.skipped
        ]
        probes += [
            {"version": name, "outcome": "skipped", "reason": why} for name, why in self.skipped.items()
        ]
        return {
            "package": self.package,
            "before": self.before,
            "after": self.after,
            "change": self.change,
            "exact": self.exact,
            "skipped": list(self.skipped),
            "moved": {
                name: {"before": before, "after": after} for name, (before, after) in self.moved.items()
            },
            "probes": probes,
            "yanked": self.yanked,
            "remarks": self.remarks,
        }


def _outcome(count: Count) -> str:
    if not count.failures:
        return "passed"
    return "failed" if count.failures == count.runs else "flaky"


@dataclass(frozen=True)
class Question:
    """A test to bisect, and the set-up whose versions are varied."""

    runner: TrialRunner
    start: Setup
    test: TestId
    fresh: bool = False
    """Whether each repeat of a flaky test needs a process of its own."""

    def search(
        self,
        releases: Sequence[Release],
        setup_for: Callable[[str], Setup],
        answer: Bisection,
        narrow: Narrowing | None = None,
    ) -> Bisection:
        """Fills in the answer, for a list of releases, days or commits from the good end to the bad."""
        return FailureSearch(self, releases, setup_for, answer, narrow).run()


def by_release(question: Question, package: str, good: str, bad: str) -> Bisection:
    runner, start = question.runner, question.start.with_address(package, None)
    image = runner.image(question.start)
    assert image
    releases = between(package, (good, bad), image, runner.matrix.cells)
    if Version(good) == Version(bad):
        raise UsageError("--good and --bad are the same release. Name two.")
    indexes = {release.version: release.index for release in releases}
    changes = start.cell.changes
    held = [text for file in changes.constraints for text in contents(file).requirements]
    free = frozenset(filter(None, map(pip_name, [*changes.pip, *held])))

    def setup_for(version: str) -> Setup:
        """Pins the package. The matrix's other pins hold, unless this release cannot be installed with them."""
        source, pin = {package: indexes[version]}, {package: version}
        return first_solvable(
            runner,
            start.with_sources(source).with_versions(pin),
            start.with_sources(source).with_versions(pin, free),
            start.with_sources(_companions(start, package, indexes[version]) | source).with_versions(
                pin, free
            ),
        )

    answer = Bisection(package, "fixed" if Version(good) > Version(bad) else "broke")
    return question.search(releases, setup_for, answer)


def first_solvable(runner: TrialRunner, *setups: Setup) -> Setup:
    """Returns the first of some set-ups whose image can be solved, or else the last."""
    for setup in setups[:-1]:
        with contextlib.suppress(CannotRunError):
            runner.image(setup)
            return setup
    return setups[-1]


def _companions(start: Setup, package: str, index: Index | None) -> dict[str, Index | None]:
    """Returns new sources for the packages that may have to follow one to or from an index of nightly builds."""
    own = index_of(package, start.cell.changes.indexes)
    if index == own:
        return {}
    nightlies = [
        name
        for name, pin in start.preferred.items()
        if own and name in own.packages and Version(pin.version).is_prerelease
    ]
    return dict.fromkeys(index.packages if index else nightlies, index)


def by_date(question: Question, first: date, last: date) -> Bisection:
    if first == last:
        raise UsageError("--good and --bad are the same day. Name two.")
    step = timedelta(days=1 if first < last else -1)
    days = [Release(str(first + n * step)) for n in range(abs((last - first).days) + 1)]
    answer = Bisection(None, "fixed" if first > last else "broke")
    return question.search(days, lambda day: question.start.as_of(date.fromisoformat(day)), answer)


Q = TypeVar("Q", bound=Question)


class ReleaseSearch(abc.ABC, Generic[Q]):
    """Bisects a list of releases, days or commits, from the good end to the bad."""

    def __init__(
        self,
        question: Q,
        releases: Sequence[Release],
        setup_for: Callable[[str], Setup],
        answer: Bisection,
        narrow: Narrowing | None = None,
    ) -> None:
        self._narrow = narrow
        self._question, self._releases, self._setup_for, self._answer = question, releases, setup_for, answer
        self._last = self._name(len(releases) - 1)
        """The name of the one that was tried last."""

    def run(self) -> Bisection:
        answer, releases = self._answer, self._releases
        low, high = 0, len(releases) - 1
        try:
            if boundary := self._find():
                low, high = boundary.passing, boundary.failing
                self._conclude(boundary)
        except NoBoundaryError as error:
            answer.remarks.append(self._explain(error.end))
        except CannotRunError as error:
            answer.remarks.append(f"Both ends must be run first, but {self._last} cannot serve: {error}")
        answer.yanked = [release.version for release in releases[low : high + 1] if release.is_yanked]
        if answer.yanked:
            is_untried = answer.before is None and bool(
                answer.yanked - answer.probes.keys() - answer.ratios.keys()
            )
            advice = " To try one, name it as --bad." if is_untried else ""
            answer.remarks.append(f"Yanked within this range: {', '.join(answer.yanked)}.{advice}")
        return answer

    @abc.abstractmethod
    def _find(self) -> Boundary | None:
        """Returns the boundary. If there is none, it adds a remark that says why, or raises NoBoundaryError."""

    def _setup_at(self, position: int) -> Setup:
        release, self._last = self._releases[position], self._name(position)
        if release.reason_to_skip:
            raise CannotRunError(release.reason_to_skip)
        return self._setup_for(release.version)

    def _skip(self, position: int, reason: str) -> None:
        self._question.runner.notify(f"{self._name(position)}: skipped: {reason}")
        self._answer.skipped[self._releases[position].version] = reason

    def _conclude(self, boundary: Boundary) -> None:
        answer = self._answer
        ends = [self._releases[position].version for position in (boundary.passing, boundary.failing)]
        answer.before, answer.after = ends if answer.change == "broke" else ends[::-1]
        answer.exact = boundary.is_exact
        before, after = (self._versions(end) for end in (answer.before, answer.after))
        answer.moved = {
            name: (before.get(name), after.get(name))
            for name in sorted({*before, *after} - {answer.package or ""})
            if before.get(name) != after.get(name)
        }

    def _versions(self, version: str) -> Mapping[str, str]:
        return {
            name: pin.version for name, pin in self._question.runner.pins(self._setup_for(version)).items()
        }

    def _explain(self, end: str) -> str:
        """Says why there is no boundary, for the ends that a narrowing can report."""
        return f"It is bad at {self._last} too, where the two branches part. Bisect from there to --good."

    def _name(self, position: int) -> str:
        return self._answer.name_of(self._releases[position].version)


class FailureSearch(ReleaseSearch[Question]):
    """Finds where a test turns from passing to failing."""

    def _find(self) -> Boundary:
        self._kinds: dict[str, str] = {}
        """The ways in which the test fails at the bad end, with their messages."""
        most_runs, remarks = 20 if self._question.fresh else 200, self._answer.remarks
        if not self._narrow:
            # Whatever the tests say, the halving starts with these.
            first = dict.fromkeys([len(self._releases) - 1, 0, len(self._releases) // 2])
            self._question.runner.build_ahead([functools.partial(self._setup_at, each) for each in first])
        boundary = find_boundary(len(self._releases), self._sample, most_runs, self._narrow)
        remarks += [f"The failure: {message}" for message in self._kinds.values()]
        if boundary.policy.runs > 1:
            confidence = f"{1 - STEP_ERROR:.1%} confidence"
            remarks.append(
                f"It is flaky, so a step passed only after {boundary.policy.runs} clean runs: {confidence}."
            )
        return boundary

    def _sample(self, position: int, runs: int) -> Count:
        question, version = self._question, self._releases[position].version
        try:
            setup = self._setup_at(position)
            # A few runs get a process each: a failure at import or compile time shows only once in each.
            evidence = question.runner.sample(setup, question.test, runs, fresh=question.fresh or runs <= 4)
            if position == len(self._releases) - 1:
                self._kinds |= evidence.symptoms
            elif evidence.failures and not evidence.symptoms.keys() & self._kinds.keys():
                raise CannotRunError(f"it fails in another way ({next(iter(evidence.symptoms.values()))})")
        except CannotRunError as error:
            self._skip(position, str(error))
            raise
        question.runner.notify(f"{self._last}: {evidence.count}")
        probes = self._answer.probes
        probes[version] = probes[version] + evidence if version in probes else evidence
        return evidence.count

    def _explain(self, end: str) -> str:
        if end == "failing":
            count = self._answer.probes[self._releases[-1].version].count
            return f"The test does not fail at {self._name(-1)}, given as --bad: it {count}."
        if end == "base":
            return f"It also fails at {self._last}, where the two branches part. Bisect from there to --good."
        if end == "passing":
            return (
                f"The test fails at {self._name(0)} too, given as --good: {'; '.join(self._kinds.values())}"
            )
        return (
            "No boundary held up when it was checked again. The test may fail now and then on every release."
        )
