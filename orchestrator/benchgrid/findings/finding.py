"""One finding: tests that fail alike, and the sentences that describe them."""

import functools
import math
import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple, Protocol

from benchgrid.findings import attribution, rates
from benchgrid.findings.attribution import CellResults, Condition
from benchgrid.findings.failures import Failure
from benchgrid.findings.signatures import Match
from benchgrid.findings.words import abridged, plural
from benchgrid.probe.protocol.execution import DEATHS, FAILING, PASSING, Outcome
from benchgrid.probe.protocol.ids import file_of, is_phase, is_test
from benchgrid.results.model import CellResult, Result, Symptom, TestKey


class Age(StrEnum):
    """How a failure relates to the earlier runs. Reports list them in this order."""

    NEW = "new"
    FIRST = "with no earlier result"
    FLAKY = "flaky"
    KNOWN = "known"

    @property
    def heading(self) -> str:
        return f"Failures {self}" if self is Age.FIRST else f"{self.capitalize()} failures"

    @property
    def rank(self) -> int:
        return list(Age).index(self)


class Ages(Protocol):
    """What the earlier runs say of the failures in a grid."""

    unread: int
    """How many earlier runs there was no time to read."""

    def of(self, cell: CellResult, test: TestKey) -> Age: ...

    def counts(self, cells: Sequence[CellResult]) -> dict[Age, int]: ...

    def remarks(self, failures: Sequence[tuple[CellResult, TestKey]]) -> list[str]: ...


_VERBS = {
    Outcome.CRASHED: ("crashes", "crash"),
    Outcome.OOM: ("runs out of memory", "run out of memory"),
    Outcome.TIMEOUT: ("times out", "time out"),
    Outcome.FAILED: ("fails", "fail"),
    Outcome.ERROR: ("has an error", "have errors"),
    Outcome.FLAKY: ("is flaky", "are flaky"),
}
VERSIONS_DIFFER = "Versions differ there too"
_MOST_IN_TITLE = 2
_MOST_VERSIONS = 6


class Variant(NamedTuple):
    """One of the messages in a finding, with those that differ from it only in their numbers."""

    headline: str
    tests: int
    cells: Sequence[str]


def is_import(failure: Failure) -> bool:
    """Checks whether a failure is that of collecting a file or a folder. A script never has an `error`."""
    id = failure.test.id
    return failure.result.outcome is Outcome.ERROR and not is_test(id) and not is_phase(id)


@dataclass(frozen=True)
class Finding:
    """A group of tests that fail alike, with the conditions and the signatures that fit the failure."""

    failures: Sequence[Failure]
    results: CellResults
    """One result for each cell that has any of these failures, or else a pass of any of these tests."""
    explained_by: Sequence[Condition]
    signatures: Sequence[Match]
    is_scattered: bool
    """Whether some of its tests pass in a cell where others fail."""
    is_loose: bool
    """Whether only their message and their cells tie its tests together."""
    failing_otherwise: Sequence[str]
    """The other cells in which its tests fail, for another cause."""
    uncollected: int
    """How many tests other cells collected from the files that could not be collected here."""
    age: Age | None
    """That of its newest failure that counts, or None if there is no earlier run."""
    past: Sequence[str]
    """Sentences on when its failures began, and on what changed then."""

    @functools.cached_property
    def tests(self) -> Sequence[TestKey]:
        return list(dict.fromkeys(failure.test for failure in self.failures))

    @functools.cached_property
    def failing(self) -> CellResults:
        return [(cell, result) for cell, result in self.results if result.outcome in FAILING]

    @functools.cached_property
    def passing(self) -> CellResults:
        return [(cell, result) for cell, result in self.results if result.outcome in PASSING]

    @property
    def is_allowed(self) -> bool:
        """Whether every cell in which it fails is allowed to."""
        return all(cell.allow_failure for cell, _ in self.failing)

    @functools.cached_property
    def _first(self) -> Sequence[Failure]:
        return [failure for failure in self.failures if failure.test == self.tests[0]]

    @functools.cached_property
    def pooled(self) -> Result:
        """The first test's failing results, added up into one."""
        return functools.reduce(Result.__add__, (failure.result for failure in self._first))

    @functools.cached_property
    def example(self) -> Failure:
        """The best failure to show and reproduce: one that counts, has few stand-ins, and fails most often."""
        return min(
            self._first,
            key=lambda f: (f.cell.allow_failure, len(f.cell.stand_ins), -f.result.failures / f.result.runs),
        )

    @functools.cached_property
    def title(self) -> str:
        return f"{self._what()}{self._where()}{' (allowed)' if self.is_allowed else ''}"

    def _what(self) -> str:
        files = {failure.test for failure in self.failures if is_import(failure)}
        others = [failure for failure in self.failures if failure.test not in files]
        clauses = []
        if tests := {failure.test for failure in others}:
            outcomes = {failure.result.outcome for failure in others}
            mixed = self.pooled.outcome if len(self.tests) == 1 else Outcome.FAILED
            outcome = outcomes.pop() if len(outcomes) == 1 else mixed
            spread = len({file_of(test.id) for test in tests})
            where = f" in {spread:,} files" if 1 < spread < len(tests) else ""
            clauses.append(f"{plural(len(tests), 'test')}{where} {_VERBS[outcome][len(tests) > 1]}")
        if files:
            noun = "file" if any("." in file.id.rpartition("/")[2].strip(".") for file in files) else "folder"
            clauses.append(f"{plural(len(files), noun)} cannot be collected")
        return " and ".join(clauses)

    def _where(self) -> str:
        failing = len(self.failing)
        others = len({*(cell.label for cell, _ in self.passing), *self.failing_otherwise})
        if self.is_scattered or (self.pooled.outcome is Outcome.FLAKY and others and not self.explained_by):
            return f", seen in {failing} of {failing + others} cells"  # It may be chance which ones.
        if self._names_one_cell:
            label = self.failing[0][0].label
            if label == "default" and not others:  # The only cell of a matrix without axes.
                return ""
            return f" only in {label}" if self.passing and not self.failing_otherwise else f" in {label}"
        if self.explained_by:
            conditions = map(attribution.describe, self.explained_by[:_MOST_IN_TITLE])
            return f" when {', or equally when '.join(conditions)}"
        if others:
            return f" in {failing} of {failing + others} cells"
        if any(map(is_import, self.failures)):
            return f" in {failing} cells"
        cells = "both" if failing == 2 else f"all {failing}"
        return f" in {cells} cells that ran {'it' if len(self.tests) == 1 else 'them'}"

    @property
    def _names_one_cell(self) -> bool:
        """Whether the title names the only failing cell, which says more than three conditions would."""
        return len(self.failing) == 1 and (not self.explained_by or len(self.explained_by[0]) > 2)

    @property
    def needs_cell_list(self) -> bool:
        """Whether the title leaves it open which cells fail."""
        is_partial = bool(self.passing or self.failing_otherwise)
        is_flaky = self.pooled.outcome is Outcome.FLAKY
        return is_partial and not self.explained_by and (is_flaky or not self._names_one_cell)

    @property
    def symptoms(self) -> Sequence[Symptom]:
        """The ways in which the runs of a single repeated test failed, if there were several."""
        is_repeated = len(self.tests) == 1 and any(failure.result.runs > 1 for failure in self.failures)
        return self.pooled.symptoms if is_repeated and len(self.pooled.symptoms) > 1 else ()

    @functools.cached_property
    def variants(self) -> Sequence[Variant]:
        """Its messages, if they differ in more than their numbers. The example's is first, then the commonest."""
        alike: dict[str, list[Failure]] = defaultdict(list)
        alike[self.example.reading.shape[0]].append(self.example)
        for failure in self.failures:
            alike[failure.reading.shape[0]].append(failure)
        first, *others = (
            Variant(
                found[0].reading.headline,
                len({failure.test for failure in found}),
                list(dict.fromkeys(failure.cell.label for failure in found)),
            )
            for found in alike.values()
        )
        return [first, *sorted(others, key=lambda each: -each.tests)] if others and not self.symptoms else []

    @property
    def remarks(self) -> list[str]:
        """The sentences that follow the title: its past, other conditions, rates, versions, margins and caveats."""
        evidence = attribution.evidence(self.results)
        remarks = [*self.past, *self._cause_remarks(), *self._cell_remarks()]
        if len(self.explained_by) > 1 and not self._names_one_cell:
            others = self.explained_by[_MOST_IN_TITLE:]
            remarks += [f"Or equally when {attribution.describe(condition)}." for condition in others]
            remarks.append("This matrix cannot tell those apart.")
        if self.pooled.outcome is Outcome.FLAKY:
            remarks += self._rate_remarks(evidence)
        versions = [
            f"{name} {'|'.join(failing)} against {'|'.join(passing)}"
            for name, failing, passing in attribution.versions_alongside(evidence)
        ]
        # Where a flaky test happened to fail is chance, unless a condition says otherwise.
        is_by_chance = self.is_scattered or (self.pooled.outcome is Outcome.FLAKY and not self.explained_by)
        if versions and not is_by_chance:
            more = f", and {len(versions) - _MOST_VERSIONS} more" if len(versions) > _MOST_VERSIONS else ""
            remarks.append(f"{VERSIONS_DIFFER}: {', '.join(versions[:_MOST_VERSIONS])}{more}.")
        if self.pooled.margin is not None and self.pooled.margin > 1:
            remarks.append(f"The error is {self.pooled.margin:.3g} times the tolerance.")
            if used := max((result.margin or 0 for _, result in self.passing), default=0):
                remarks[-1] += f" Where it passes, it is up to {used:.3g}."
        if stand_ins := sorted({name for cell, _ in evidence or self.failing for name in cell.stand_ins}):
            remarks.append(f"Some of this evidence is from stand-ins: {', '.join(stand_ins)}.")
        if unconfirmed := [cell.label for cell, _ in self.failing if not cell.is_true]:
            remarks.append(
                f"Not confirmed to be as claimed, and so no evidence: {', '.join(unconfirmed[:3])}."
            )
        return remarks

    def _cause_remarks(self) -> Iterator[str]:
        """Yields sentences on what the failures share, and on what they do not."""
        readings = [failure.reading for failure in self.failures]
        earlier = self.example.reading.traceback.earlier
        if earlier and earlier[-1].headline.partition(": ")[2] not in self.example.result.message:
            yield f"Before that: {earlier[-1].headline[:300].removesuffix('.')}."
        if len(self.tests) > 1 and not self.variants and len({each.headline for each in readings}) > 1:
            yield "The numbers in the messages differ."
        if self.is_loose:
            yield "Only their message and their cells are alike, so they may have more than one cause."
        elif sentence := self._lines():
            yield sentence
        if self.uncollected:
            yield f"That leaves out {plural(self.uncollected, 'test')}, which other cells collected."

    def _lines(self) -> str | None:
        """Says where the failures are raised, and from which of the project's lines."""
        # A library's lines are numbered differently in other cells.
        here = [failure.reading for failure in self.failures if failure.cell is self.example.cell]
        places = {reading.place for reading in here}
        callers = [str(line) for line in dict.fromkeys(reading.caller for reading in here) if line]
        if all(reading.missing for reading in here):
            is_direct = callers and not any(reading.traceback.earlier for reading in here)
            return f"It is used at {abridged(callers, 2)}." if is_direct else None
        verb = "Stopped" if self.pooled.outcome in DEATHS else "Raised"
        if len(places) > 1:
            return None if None in places else f"{verb} at {len(places):,} different lines."
        if not (place := places.pop()):
            return None
        return (
            f"{verb} at {place}{f', from {abridged(callers, 2)}' if place.is_installed and callers else ''}."
        )

    def _cell_remarks(self) -> Iterator[str]:
        if self.is_scattered:
            yield "Which of these tests fail differs from cell to cell."
        if self.failing_otherwise:
            who = "It fails" if len(self.tests) == 1 else "Some of them fail"
            yield f"{who} in another way in {abridged(self.failing_otherwise)}."
        if not self.is_allowed and (allowed := [c.label for c, _ in self.failing if c.allow_failure]):
            yield f"This counts, although {abridged(allowed)} may fail."

    def _rate_remarks(self, evidence: CellResults) -> list[str]:
        """Returns sentences on how often a flaky test fails.

        It pools all the cells that the evidence cannot tell apart, since a rate over only those that happened
        to fail would be too high.
        """
        if self.explained_by:
            clean = sum(result.runs for _, result in evidence if result.outcome in PASSING)
            there = rates.describe(self.pooled.failures, self.pooled.runs)
            return [f"There, {there}.", f"Elsewhere, {rates.describe(0, clean)}."]
        results = [result for _, result in evidence or self.failing]
        overall = rates.describe(sum(r.failures for r in results), sum(r.runs for r in results))
        excesses = [excess.describe() for excess in attribution.excesses(evidence)]
        if len(evidence) > 1 and not excesses:
            excesses = ["No axis differs beyond chance."]
        return [f"{overall}.", *excesses]

    def command(self) -> str:
        """Returns the command that runs the first test again.

        It repeats a flaky test often enough to see it fail 19 times in 20.
        """
        result = self.example.result
        repeat = math.ceil(3 * result.runs / result.failures) if result.outcome is Outcome.FLAKY else 1
        return rerun_command(self.example.cell, self.tests[0], repeat)


def rerun_command(cell: CellResult, test: TestKey | None = None, repeat: int = 1) -> str:
    """Returns the command that runs a cell again, or one test in it."""
    start = rerun_start(cell, test.suite if test else None, repeat)
    # A failure of start-up or shutdown belongs to no test.
    if test and not is_phase(test.id):
        return f"{start} {shlex.quote(test.id)}"
    return start.removesuffix(" --")


def rerun_start(cell: CellResult, suite: str | None, repeat: int = 1) -> str:
    """Returns the command that runs a cell again, up to where a test's id would go.

    It ends with `--`, and any options that the run gave to pytest.
    """
    words = list(cell.rerun or ["benchgrid", "single", cell.name, "--"])
    # Under nox there is an earlier `--` too.
    end = max((place for place, word in enumerate(words) if word == "--"), default=len(words))
    benchgrid_words, pytest_options = words[:end], words[end + 1 :]
    if suite and len(cell.results) > 1 and "--suite" not in benchgrid_words:
        benchgrid_words += ["--suite", suite]
    if repeat > 1 and "--repeat" not in benchgrid_words:
        benchgrid_words += ["--repeat", str(repeat)]
    return shlex.join([*benchgrid_words, "--", *pytest_options])
