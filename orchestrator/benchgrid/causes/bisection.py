"""Finds the release, the day or the commit at which a test broke or was fixed."""

import abc
import functools
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from benchgrid.causes.evidence import Evidence
from benchgrid.causes.oracle import Oracle
from benchgrid.causes.search.boundary import Boundary, NoBoundaryError, find_boundary, halve
from benchgrid.causes.search.sampling import STEP_ERROR, CannotRunError, Count, SamplingPolicy
from benchgrid.causes.trials import TrialRunner
from benchgrid.factors.kind import BranchesPartError, ValueRange
from benchgrid.factors.setup import Factor, Setup, difference
from benchgrid.findings.ratios import Ratio
from benchgrid.notices import show_progress
from benchgrid.probe.protocol.messages import Json
from benchgrid.results.model import headline

_MOST_IN_OWN_PROCESSES = 4
"""A few runs get a process each, since a failure at import or compile time shows only once in each."""


@dataclass
class Bisection:
    """The answer of a bisection, with the steps that it tried."""

    package: str | None
    change: str
    """`broke` or `fixed`."""
    subjects: Mapping[str, str]
    """In a bisection of commits, the subject of each."""
    before: str | None = None
    after: str | None = None
    exact: bool = False
    moved: dict[str, tuple[str | None, str | None]] = field(default_factory=dict)
    """The other packages that differ between `before` and `after`."""
    skipped: dict[str, str] = field(default_factory=dict)
    yanked: list[str] = field(default_factory=list)
    probes: dict[str, Count] = field(default_factory=dict)
    remarks: list[str] = field(default_factory=list)
    """Why there is no answer, or what to know about the one there is."""
    slower: float | None = None
    """The ratio that was asked for, if the search is for a slowdown."""
    ratios: dict[str, Ratio] = field(default_factory=dict)
    """In such a search, the time of each step that was tried, over the good end's."""

    def name_of(self, label: str) -> str:
        if label in self.subjects:
            return f"{label[:10]} ({self.subjects[label]})"
        if self.package:
            return f"{self.package} {label}"
        return label

    def to_json(self) -> Json:
        """Returns the answer as `bisect --json` prints it.

        package: The package that was searched, or null.
        before, after: The releases, days or full hashes on either side of the change.
        change: `broke` or `fixed`.
        exact: False if skipped candidates leave a range.
        skipped, yanked: The candidates that could not be judged, and the yanked releases in the range.
        moved: Each other package that had to move, as `{before, after}`.
        probes: Each step, as `{version, outcome, runs, failures}`. One that is `skipped` has a `reason`. One
            that is `timed` has a `ratio` and an `interval`, and its rounds as `runs`.
        remarks: Why there is no answer, or what to know about it.
        """
        probes: list[Json] = []
        for label, count in self.probes.items():
            probes.append({"version": label, "outcome": _outcome(count), **count._asdict()})
        for label, ratio in self.ratios.items():
            if label not in self.skipped:
                timed = {"runs": ratio.rounds, "failures": 0, "ratio": ratio.value}
                probes.append(
                    {"version": label, "outcome": "timed", **timed, "interval": [ratio.low, ratio.high]}
                )
        for label, reason in self.skipped.items():
            probes.append({"version": label, "outcome": "skipped", "reason": reason})
        moved = {name: {"before": before, "after": after} for name, (before, after) in self.moved.items()}
        return {
            "package": self.package,
            "before": self.before,
            "after": self.after,
            "change": self.change,
            "exact": self.exact,
            "skipped": list(self.skipped),
            "moved": moved,
            "probes": probes,
            "yanked": self.yanked,
            "remarks": self.remarks,
        }


def _outcome(count: Count) -> str:
    if count.is_mixed:
        return "flaky"
    return "failed" if count.failures else "passed"


def moved_packages(
    runner: TrialRunner, before: Setup, after: Setup
) -> dict[str, tuple[str | None, str | None]]:
    """Returns both versions of each package that differs between the images of two set-ups."""

    def versions(setup: Setup) -> dict[str, str]:
        image = runner.resolve(setup).image
        if not image:
            return {}
        return {name: pin.version for name, pin in image.lock.pins.items()}

    return dict(sorted(difference(versions(before), versions(after)).items()))


class RangeSearch(abc.ABC):
    """Bisects the values of one factor in a set-up, from the good end to the bad."""

    def __init__(self, oracle: Oracle, start: Setup, values: ValueRange) -> None:
        self.ends: tuple[Setup, Setup] | None = None
        """The good and the bad set-up on either side of the boundary, once that is found."""
        self.followers: Collection[Factor] = ()
        """The factors that give way at a step where they cannot keep their values, as jaxlib must for jax."""
        self._oracle, self._start, self._range = oracle, start, values
        package = values.factor.name if values.factor.kind == "package" else None
        self._answer = Bisection(package, "fixed" if values.is_backwards else "broke", values.subjects)
        self._last = self._name(-1)
        """The name of the step that was tried last."""

    def run(self) -> Bisection:
        answer, steps = self._answer, self._range.steps
        try:
            if boundary := self._find():
                steps = steps[boundary.passing : boundary.failing + 1]
                self._conclude(boundary)
        except BranchesPartError:
            answer.remarks.append(
                f"It is bad at {self._last} too, where the two branches part. Bisect from there to --good."
            )
        except CannotRunError as error:
            answer.remarks.append(f"Both ends must be run first, but {self._last} cannot serve: {error}")

        answer.yanked = [step.label for step in steps if step.is_yanked]
        if answer.yanked:
            remark = f"Yanked within this range: {', '.join(answer.yanked)}."
            if answer.before is None and answer.yanked - answer.probes.keys() - answer.ratios.keys():
                remark += " To try one, name it as --bad."
            answer.remarks.append(remark)
        return answer

    @abc.abstractmethod
    def _find(self) -> Boundary | None:
        """Returns the boundary. If there is none, it adds a remark that says why."""

    def _setup_at(self, position: int) -> Setup:
        step = self._range.steps[position]
        self._last = self._name(position)
        if step.reason_to_skip:
            raise CannotRunError(step.reason_to_skip)
        setup = self._start | {self._range.factor: step.value}
        try:
            if self.followers:
                self._oracle.runner.resolve(setup)
        except CannotRunError:
            return Setup({factor: value for factor, value in setup.items() if factor not in self.followers})
        return setup

    def _skip(self, position: int, reason: str) -> None:
        show_progress(f"{self._name(position)}: skipped: {reason}")
        self._answer.skipped[self._range.steps[position].label] = reason

    def _conclude(self, boundary: Boundary) -> None:
        answer, steps = self._answer, self._range.steps
        self.ends = self._setup_at(boundary.passing), self._setup_at(boundary.failing)
        before, after = boundary.passing, boundary.failing
        if self._range.is_backwards:
            before, after = after, before
        answer.before, answer.after = steps[before].label, steps[after].label
        answer.exact = boundary.is_exact
        answer.moved = moved_packages(self._oracle.runner, self._setup_at(before), self._setup_at(after))
        answer.moved.pop(answer.package or "", None)

    def _name(self, position: int) -> str:
        return self._answer.name_of(self._range.steps[position].label)


class FailureSearch(RangeSearch):
    """Finds where a test turns from passing to failing."""

    def __init__(
        self,
        oracle: Oracle,
        start: Setup,
        values: ValueRange,
        policy: SamplingPolicy | None = None,
        fresh: bool = False,
    ) -> None:
        """Without a `policy`, the bad end shows how the test fails, and how often.

        `fresh` then says whether each repeat of a flaky test needs a process of its own.
        """
        super().__init__(oracle, start, values)
        self._policy, self._fresh = policy, fresh
        self._messages: dict[str, None] = {}
        """The first lines of the failures at the bad end."""

    def _find(self) -> Boundary | None:
        remarks, length = self._answer.remarks, len(self._range.steps)
        if not (self._range.narrow or self._policy):
            # Whatever the test does, the halving starts with these, and their environments take long to build.
            first = [position for position in (0, length - 1) if self._can_try(position)]
            self._oracle.look_ahead([self._setup_at(position) for position in first], in_answer=False)
        narrow = self._range.narrow or functools.partial(halve, [step.weight for step in self._range.steps])
        try:
            boundary = find_boundary(length, self._sample, 20 if self._fresh else 200, narrow, self._policy)
        except NoBoundaryError as error:
            remarks.append(self._explain(error.end))
            return None
        remarks += [f"The failure: {message}" for message in self._messages]
        if boundary.policy.runs > 1:
            confidence = f"{1 - STEP_ERROR:.1%} confidence"
            remarks.append(
                f"It is flaky, so a step passed only after {boundary.policy.runs} clean runs: {confidence}."
            )
        return boundary

    def _can_try(self, position: int) -> bool:
        return not self._range.steps[position].reason_to_skip

    def _sample(self, position: int, runs: int) -> Count:
        try:
            setup = self._setup_at(position)
            if self._policy:
                count = self._oracle.sampler(setup)(runs)
            else:
                count = self._run(setup, runs, is_bad_end=position == len(self._range.steps) - 1).count
                show_progress(f"{self._last}: {count}")
        except CannotRunError as error:
            self._skip(position, str(error))
            raise
        label = self._range.steps[position].label
        self._answer.probes[label] = self._answer.probes.get(label, Count()).plus(count)
        return count

    def _run(self, setup: Setup, runs: int, *, is_bad_end: bool) -> Evidence:
        known = self._oracle.modes
        if is_bad_end:
            self._oracle.modes = []
        try:
            if self._fresh or runs <= _MOST_IN_OWN_PROCESSES:
                evidence = self._oracle.run(setup, runs)
            else:
                evidence = self._oracle.repeat(setup, runs)
        finally:
            self._oracle.modes = known
        if is_bad_end:
            # Each way in which it fails there is the failure in question.
            for execution, mode in zip(evidence.failures, evidence.modes, strict=True):
                if mode not in known:
                    known.append(mode)
                    self._messages[headline(execution.message)] = None
        return evidence

    def _explain(self, end: str) -> str:
        if end == "failing":
            count = self._answer.probes[self._range.steps[-1].label]
            return f"The test does not fail at {self._name(-1)}, given as --bad: it {count}."
        if end == "passing":
            return f"The test fails at {self._name(0)} too, given as --good: {'; '.join(self._messages)}"
        return (
            "No boundary held up when it was checked again. The test may fail now and then on every release."
        )
