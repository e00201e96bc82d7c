"""A finding: tests that fail alike, the sentences that describe them, and the command that runs one again."""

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
from benchgrid.findings.failures import Failure, files_not_collected, tests_of
from benchgrid.findings.signatures import Match
from benchgrid.findings.words import abridged, plural
from benchgrid.probe.protocol.execution import DEATHS, FAILING, PASSING, Outcome
from benchgrid.probe.protocol.ids import file_of, is_phase, twin_on_cpu
from benchgrid.results.answers import INCONCLUSIVE, StoredAnswer
from benchgrid.results.model import CellResult, Result, Symptom, TestKey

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
_MOST_ANSWERS = 5


class Age(StrEnum):
    """How a failure relates to the earlier runs, or to the base of a change. Reports list them in this order."""

    NEW = "new"
    FIRST = "with no earlier result"
    FLAKY = "flaky"
    KNOWN = "known"

    REGRESSION = "from the change"
    NOT_COMPARED = "not compared"
    TOO_RARE = "too rare to tell"
    FLAKY_ON_BOTH = "flaky on both sides"
    AT_BASE = "at the base too"

    @property
    def heading(self) -> str:
        if self is Age.REGRESSION:
            return "Regressions"
        if self is Age.FLAKY_ON_BOTH:
            return self.capitalize()
        if self in (Age.NEW, Age.FLAKY, Age.KNOWN):
            return f"{self.capitalize()} failures"
        return f"Failures {self}"

    @property
    def is_cleared(self) -> bool:
        """Whether such a failure was compared with a base, and is not held against the change."""
        return self in (Age.TOO_RARE, Age.FLAKY_ON_BOTH, Age.AT_BASE)

    @property
    def rank(self) -> int:
        return list(Age).index(self)


class Ages(Protocol):
    """What the past says of the failures in a grid: the earlier runs, or else the base of a change."""

    unread: int
    """How many earlier runs there was no time to read."""

    def of(self, cell: CellResult, test: TestKey) -> Age: ...

    def counts(self, cells: Sequence[CellResult]) -> dict[Age, int]: ...

    def remarks(self, failures: Sequence[tuple[CellResult, TestKey]]) -> list[str]: ...


class Variant(NamedTuple):
    """One of the messages in a finding, with those that differ from it only in their numbers."""

    headline: str
    tests: int
    cells: Sequence[str]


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
    answers: Sequence[tuple[StoredAnswer, int]] = ()
    """What `why` has found, with the number of these tests that each answer covers."""

    @property
    def causes(self) -> list[str]:
        """The text of each of those, which says so if it is not true of all the tests."""
        texts = []
        for answer, count in self.answers[:_MOST_ANSWERS]:
            extent = "" if count == len(self.tests) else f" That was shown for {count:,} of these tests."
            if answer.verdict in INCONCLUSIVE and extent:
                extent = f" It looked at {answer.test}."
            texts.append(answer.text + extent)
        return texts

    @functools.cached_property
    def tests(self) -> Sequence[TestKey]:
        return tests_of(self.failures)

    @functools.cached_property
    def failing(self) -> CellResults:
        return [(cell, result) for cell, result in self.results if result.outcome in FAILING]

    @functools.cached_property
    def passing(self) -> CellResults:
        return [(cell, result) for cell, result in self.results if result.outcome in PASSING]

    @property
    def failing_labels(self) -> list[str]:
        return [cell.label for cell, _ in self.failing]

    @property
    def is_allowed(self) -> bool:
        """Whether every cell in which it fails is allowed to."""
        return all(cell.allow_failure for cell, _ in self.failing)

    @property
    def is_red(self) -> bool:
        """Whether it keeps the run from passing."""
        return not (self.is_allowed or (self.age and self.age.is_cleared))

    @functools.cached_property
    def _of_first_test(self) -> Sequence[Failure]:
        return [failure for failure in self.failures if failure.test == self.tests[0]]

    @functools.cached_property
    def pooled(self) -> Result:
        """The first test's failing results, added up into one."""
        pooled = self._of_first_test[0].result
        for failure in self._of_first_test[1:]:
            pooled += failure.result
        return pooled

    @property
    def _is_flaky(self) -> bool:
        return self.pooled.outcome is Outcome.FLAKY

    @functools.cached_property
    def example(self) -> Failure:
        """The best failure to show and reproduce: one that counts, has few stand-ins, and fails most often."""

        def unsuitability(failure: Failure) -> tuple[bool, bool, int, float]:
            rate = failure.result.failures / failure.result.runs
            verdict = failure.cell.verdict_on(failure.test)
            is_regression = bool(verdict and verdict.is_regression)
            return failure.cell.allow_failure, not is_regression, len(failure.cell.stand_ins), -rate

        return min(self._of_first_test, key=unsuitability)

    @property
    def last_output(self) -> list[str]:
        """The last lines that the example printed, if its process died."""
        if self.pooled.outcome not in DEATHS:
            return []
        return self.example.result.output.strip().splitlines()[-4:]

    def command(self) -> str:
        """Returns the command that runs the first test again."""
        result, repeat = self.example.result, 1
        if result.outcome is Outcome.FLAKY:
            repeat = math.ceil(3 * result.runs / result.failures)  # It then fails 19 times in 20.
        return rerun_command(self.example.cell, self.tests[0], repeat)

    # Its title.

    @functools.cached_property
    def title(self) -> str:
        """What fails and where, such as `3 tests crash when blas=mkl`."""
        title = self._what() + self._where()
        if self.is_allowed:
            title += " (allowed)"
        return title

    def _what(self) -> str:
        files = files_not_collected(self.failures)
        of_tests = [failure for failure in self.failures if failure.test not in files]
        clauses = []
        if of_tests:
            clauses.append(self._what_the_tests_do(of_tests))
        if files:
            noun = "file" if any(_has_suffix(file.id) for file in files) else "folder"
            clauses.append(f"{plural(len(files), noun)} cannot be collected")
        return " and ".join(clauses)

    def _what_the_tests_do(self, failures: Sequence[Failure]) -> str:
        outcomes = {failure.result.outcome for failure in failures}
        if len(outcomes) == 1:
            outcome = outcomes.pop()
        elif len(self.tests) == 1:
            outcome = self.pooled.outcome
        else:
            outcome = Outcome.FAILED
        verb_for_one, verb_for_several = _VERBS[outcome]

        tests = tests_of(failures)
        if len(tests) == 1:
            return f"1 test {verb_for_one}"
        files = {file_of(test.id) for test in tests}
        if 1 < len(files) < len(tests):
            return f"{len(tests):,} tests in {len(files):,} files {verb_for_several}"
        return f"{len(tests):,} tests {verb_for_several}"

    def _where(self) -> str:
        failing = len(self.failing)
        others = len({cell.label for cell, _ in self.passing}.union(self.failing_otherwise))
        if self.is_scattered or (others and self._cells_may_be_chance):
            return f", seen in {failing} of {failing + others} cells"
        if self._names_one_cell:
            (label,) = self.failing_labels
            if label == "default" and not others:  # The only cell of a matrix without axes.
                return ""
            if self.passing and not self.failing_otherwise:
                return f" only in {label}"
            return f" in {label}"
        if self.explained_by:
            conditions = [attribution.describe(condition) for condition in self.explained_by[:_MOST_IN_TITLE]]
            return f" when {', or equally when '.join(conditions)}"
        if others:
            return f" in {failing} of {failing + others} cells"
        if any(failure.is_import for failure in self.failures):
            return f" in {failing} cells"
        cells = "both" if failing == 2 else f"all {failing}"
        tests = "it" if len(self.tests) == 1 else "them"
        return f" in {cells} cells that ran {tests}"

    @property
    def _cells_may_be_chance(self) -> bool:
        """Whether it may be chance in which cells it failed. With a flaky test it is, unless a condition fits."""
        return self.is_scattered or (self._is_flaky and not self.explained_by)

    @property
    def _names_one_cell(self) -> bool:
        """Whether the title names the only failing cell, which says more than three conditions would."""
        return len(self.failing) == 1 and (not self.explained_by or len(self.explained_by[0]) > 2)

    @property
    def needs_cell_list(self) -> bool:
        """Whether the title leaves it open which cells fail."""
        is_partial = bool(self.passing or self.failing_otherwise)
        return is_partial and not self.explained_by and (self._is_flaky or not self._names_one_cell)

    # Its messages.

    @property
    def symptoms(self) -> Sequence[Symptom]:
        """The ways in which the runs of a single repeated test failed, if there were several."""
        is_repeated = len(self.tests) == 1 and any(failure.result.runs > 1 for failure in self.failures)
        if is_repeated and len(self.pooled.symptoms) > 1:
            return self.pooled.symptoms
        return ()

    @functools.cached_property
    def variants(self) -> Sequence[Variant]:
        """Its messages, if they differ in more than their numbers. The example's is first, then the commonest."""
        alike: dict[str, list[Failure]] = defaultdict(list)
        for failure in (self.example, *self.failures):
            alike[failure.text.shape[0]].append(failure)
        if len(alike) == 1 or self.symptoms:
            return []
        variants = []
        for failures in alike.values():
            cells = list(dict.fromkeys(failure.cell.label for failure in failures))
            variants.append(Variant(failures[0].text.headline, len(tests_of(failures)), cells))
        return variants[:1] + sorted(variants[1:], key=lambda variant: -variant.tests)

    # Its remarks.

    @property
    def remarks(self) -> list[str]:
        """The sentences that follow the title."""
        evidence = attribution.evidence(self.results)
        return [
            *self.past,
            *self._remarks_on_cause(),
            *self._remarks_on_twin(),
            *self._remarks_on_cells(),
            *self._remarks_on_rate(evidence),
            *self._remarks_on_versions(evidence),
            *self._remarks_on_margin(),
            *self._caveats(evidence),
        ]

    def _remarks_on_cause(self) -> Iterator[str]:
        """Yields sentences on what the failures share, and on what they do not."""
        earlier = self.example.text.traceback.earlier
        if earlier:
            first_exception = earlier[-1].headline
            if first_exception.partition(": ")[2] not in self.example.result.message:
                yield f"Before that: {first_exception[:300].removesuffix('.')}."
        headlines = {failure.text.headline for failure in self.failures}
        if len(self.tests) > 1 and len(headlines) > 1 and not self.variants:
            yield "The numbers in the messages differ."
        if self.is_loose:
            yield "Only their message and their cells are alike, so they may have more than one cause."
        else:
            yield from self._remarks_on_lines()
        if self.uncollected:
            yield f"That leaves out {plural(self.uncollected, 'test')}, which other cells collected."

    def _remarks_on_lines(self) -> Iterator[str]:
        """Says where the failures are raised, and from which of the project's lines."""
        # A library's lines are numbered differently in other cells.
        texts = [failure.text for failure in self.failures if failure.cell is self.example.cell]
        callers = list(dict.fromkeys(str(text.caller) for text in texts if text.caller))
        if all(text.missing for text in texts):
            if callers and not any(text.traceback.earlier for text in texts):
                yield f"It is used at {abridged(callers, 2)}."
            return
        places = {text.place for text in texts}
        place = texts[0].place
        if not place or None in places:
            return
        verb = "Stopped" if self.pooled.outcome in DEATHS else "Raised"
        if len(places) > 1:
            yield f"{verb} at {len(places):,} different lines."
        elif place.is_installed and callers:
            yield f"{verb} at {place}, from {abridged(callers, 2)}."
        else:
            yield f"{verb} at {place}."

    def _remarks_on_twin(self) -> Iterator[str]:
        """Says where the twin on the CPU has passed, if the first test's id names a GPU."""
        suite, id = self.tests[0]
        twin, labels = TestKey(suite, twin_on_cpu(id)), []
        for cell, _ in self.results if twin.id != id else ():
            result = cell.get(twin)
            if result and result.outcome in PASSING and cell.pairs_with_twin(self.tests[0]):
                labels.append(cell.label)
        if labels:
            yield f"Its twin {twin.id.partition('::')[2]} passes in {abridged(labels)}."

    def _remarks_on_cells(self) -> Iterator[str]:
        if self.is_scattered:
            yield "Which of these tests fail differs from cell to cell."
        if self.failing_otherwise:
            who = "It fails" if len(self.tests) == 1 else "Some of them fail"
            yield f"{who} in another way in {abridged(self.failing_otherwise)}."
        allowed = [cell.label for cell, _ in self.failing if cell.allow_failure]
        if allowed and not self.is_allowed:
            yield f"This counts, although {abridged(allowed)} may fail."
        if len(self.explained_by) > 1 and not self._names_one_cell:
            for condition in self.explained_by[_MOST_IN_TITLE:]:
                yield f"Or equally when {attribution.describe(condition)}."
            yield "This matrix cannot tell those apart."

    def _remarks_on_rate(self, evidence: CellResults) -> Iterator[str]:
        """Yields sentences on how often a flaky test fails.

        It pools all the cells that the evidence cannot tell apart, since a rate over only those that happened
        to fail would be too high.
        """
        if not self._is_flaky:
            return
        if self.explained_by:
            clean_runs = sum(result.runs for _, result in evidence if result.outcome in PASSING)
            yield f"There, {rates.describe(self.pooled.failures, self.pooled.runs)}."
            yield f"Elsewhere, {rates.describe(0, clean_runs)}."
            return
        failures, runs = attribution.totals(evidence or self.failing)
        yield f"{rates.describe(failures, runs)}."
        excesses = attribution.excesses(evidence)
        for excess in excesses:
            yield excess.describe()
        if len(evidence) > 1 and not excesses:
            yield "No axis differs beyond chance."

    def _remarks_on_versions(self, evidence: CellResults) -> Iterator[str]:
        if self._cells_may_be_chance:
            return
        versions = []
        for name, failing, passing in attribution.separating_versions(evidence):
            versions.append(f"{name} {'|'.join(failing)} against {'|'.join(passing)}")
        if len(versions) > _MOST_VERSIONS:
            versions[_MOST_VERSIONS:] = [f"and {len(versions) - _MOST_VERSIONS} more"]
        if versions:
            yield f"{VERSIONS_DIFFER}: {', '.join(versions)}."

    def _remarks_on_margin(self) -> Iterator[str]:
        margin = self.pooled.margin
        if margin is not None and margin > 1:
            remark = f"The error is {margin:.3g} times the tolerance."
            passing_margin = max((result.margin or 0 for _, result in self.passing), default=0)
            if passing_margin:
                remark += f" Where it passes, it is up to {passing_margin:.3g}."
            yield remark

    def _caveats(self, evidence: CellResults) -> Iterator[str]:
        stand_ins: set[str] = set()
        for cell, _ in evidence or self.failing:
            stand_ins.update(cell.stand_ins)
        if stand_ins:
            yield f"Some of this evidence is from stand-ins: {', '.join(sorted(stand_ins))}."
        unconfirmed = [cell.label for cell, _ in self.failing if not cell.is_true]
        if unconfirmed:
            yield f"Not confirmed to be as claimed, and so no evidence: {', '.join(unconfirmed[:3])}."


def _has_suffix(path: str) -> bool:
    """Checks whether a path looks like a file's. The dot of a hidden folder does not count."""
    name = path.rpartition("/")[2]
    return "." in name.strip(".")


def rerun_command(cell: CellResult, test: TestKey | None = None, repeat: int = 1) -> str:
    """Returns the command that runs a cell again, or one test in it."""
    if not test:
        return rerun_start(cell, None, repeat).removesuffix(" --")
    start = rerun_start(cell, test.suite, repeat)
    if is_phase(test.id):  # A failure of start-up or shutdown belongs to no test.
        return start.removesuffix(" --")
    return f"{start} {shlex.quote(test.id)}"


def rerun_start(cell: CellResult, suite: str | None, repeat: int = 1) -> str:
    """Returns the command that runs a cell again, up to where a test's id would go.

    It ends with `--`, and any options that the run gave to pytest.
    """
    words = list(cell.rerun or ["benchgrid", "single", cell.name, "--"])
    end = len(words)
    for position, word in enumerate(words):
        if word == "--":  # The last one counts. Under nox there is an earlier one too.
            end = position
    benchgrid_words, pytest_options = words[:end], words[end + 1 :]
    if suite and len(cell.results) > 1 and "--suite" not in benchgrid_words:
        benchgrid_words += ["--suite", suite]
    if repeat > 1 and "--repeat" not in benchgrid_words:
        benchgrid_words += ["--repeat", str(repeat)]
    return shlex.join([*benchgrid_words, "--", *pytest_options])
