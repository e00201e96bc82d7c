"""Groups the tests that fail alike, with all that the grid can say about each group."""

import functools
import math
import shlex
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from benchgrid.analysis import attribution, margins, rates
from benchgrid.analysis.attribution import CellResults, Condition
from benchgrid.analysis.hints import Hints
from benchgrid.analysis.signatures import Match
from benchgrid.probe.protocol.execution import FAILING, PASSING, Outcome
from benchgrid.probe.protocol.ids import is_phase
from benchgrid.results.model import CellResult, Grid, Result, Symptom, TestKey, shape_of

_VERBS = {
    Outcome.CRASHED: ("crashes", "crash"),
    Outcome.OOM: ("runs out of memory", "run out of memory"),
    Outcome.TIMEOUT: ("times out", "time out"),
    Outcome.FAILED: ("fails", "fail"),
    Outcome.ERROR: ("has an error", "have errors"),
    Outcome.FLAKY: ("is flaky", "are flaky"),
}
_MOST_IN_TITLE = 2
_MOST_VERSIONS = 6


@dataclass(frozen=True)
class Finding:
    """A group of tests that fail alike, with the conditions and the signatures that fit the failure."""

    tests: Sequence[TestKey]
    results: CellResults
    """The first test's results, in every cell that has it."""
    explained_by: Sequence[Condition]
    signatures: Sequence[Match]

    @functools.cached_property
    def failing(self) -> CellResults:
        return [(cell, result) for cell, result in self.results if result.outcome in FAILING]

    @functools.cached_property
    def pooled(self) -> Result:
        """The first test's failing results, added up into one."""
        return functools.reduce(Result.__add__, (result for _, result in self.failing))

    @functools.cached_property
    def passing(self) -> CellResults:
        return [(cell, result) for cell, result in self.results if result.outcome in PASSING]

    @property
    def title(self) -> str:
        count = len(self.tests)
        singular, plural = _VERBS[self.pooled.outcome]
        statement = f"tests {plural}" if count > 1 else f"test {singular}"
        return f"{count:,} {statement}{self._where()}"

    def _where(self) -> str:
        failing, passing = len(self.failing), len(self.passing)
        if self.pooled.outcome is Outcome.FLAKY and passing and not self.explained_by:
            return f", seen in {failing} of {failing + passing} cells"  # It may be chance which ones.
        if self._names_one_cell:
            label = self.failing[0][0].label
            return f" only in {label}" if passing else f" in {label}"
        if self.explained_by:
            conditions = map(attribution.describe, self.explained_by[:_MOST_IN_TITLE])
            return f" when {', or equally when '.join(conditions)}"
        if passing:
            return f" in {failing} of {failing + passing} cells"
        return f" in {'both' if failing == 2 else f'all {failing}'} cells that ran it"

    @property
    def _names_one_cell(self) -> bool:
        """Whether the title names the only failing cell, which says more than three conditions would."""
        return len(self.failing) == 1 and (not self.explained_by or len(self.explained_by[0]) > 2)

    @property
    def symptoms(self) -> Sequence[Symptom]:
        return self.pooled.symptoms

    @property
    def remarks(self) -> list[str]:
        """The sentences that follow the title: other conditions, rates, versions, margins and caveats."""
        evidence = attribution.evidence(self.results)
        remarks = []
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
        if versions and (self.explained_by or self.pooled.outcome is not Outcome.FLAKY):
            more = f", and {len(versions) - _MOST_VERSIONS} more" if len(versions) > _MOST_VERSIONS else ""
            remarks.append(f"Versions differ there too: {', '.join(versions[:_MOST_VERSIONS])}{more}.")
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

    @property
    def example(self) -> tuple[CellResult, Result]:
        """The best cell to reproduce the failure in: the fewest stand-ins, then the highest failure rate."""
        return min(self.failing, key=lambda pair: (len(pair[0].stand_ins), -pair[1].failures / pair[1].runs))

    def command(self) -> str:
        """Returns the command that runs the first test again.

        It repeats a flaky test often enough to see it fail 19 times in 20.
        """
        cell, result = self.example
        repeat = math.ceil(3 * result.runs / result.failures) if result.outcome is Outcome.FLAKY else 1
        return rerun_command(cell, self.tests[0], repeat)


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


class Analysis:
    """All that the reports say about a grid. Only failing tests cost any time."""

    def __init__(self, grid: Grid) -> None:
        self.grid = grid
        self._hints = Hints(grid)
        self._explanations: dict[Hashable, list[Condition]] = {}
        self.explained_by: dict[TestKey, list[Condition]] = {}
        self.signatures: dict[tuple[str, TestKey], Sequence[Match]] = {}
        """The signatures that match each failure, by the cell's label and the test."""
        self.findings = self._group(
            sorted({test for cell in grid.cells if cell.failing for test in cell.where(FAILING)})
        )

    @functools.cached_property
    def sites(self) -> list[margins.Site]:
        return margins.sites(self.grid)

    @property
    def tight_sites(self) -> list[margins.Site]:
        """The call sites whose worst comparison fails or comes near to failing."""
        return [site for site in self.sites if site.worst.severity > margins.NEAR]

    def hints_for(self, cell: CellResult) -> Sequence[Match]:
        """Returns the signatures that match a cell's error, if its status is `error`."""
        return self._hints.for_cell(cell)

    def _group(self, tests: Sequence[TestKey]) -> list[Finding]:
        groups: dict[Hashable, list[tuple[TestKey, CellResults]]] = defaultdict(list)
        for test in tests:
            results: CellResults = [(cell, result) for cell in self.grid.cells if (result := cell.get(test))]
            self.explained_by[test] = self._explain(attribution.evidence(results))
            for cell, matches in self._hints.for_test(test.suite, results):
                self.signatures[cell.label, test] = matches
            groups[_grouping_key(test, results), repr(self.explained_by[test])].append((test, results))
        findings = [self._finding([test for test, _ in group], group[0][1]) for group in groups.values()]
        return sorted(findings, key=_sort_key)

    def _finding(self, tests: Sequence[TestKey], results: CellResults) -> Finding:
        matches: dict[str, Match] = {}
        for cell, _ in results:
            for match in self.signatures.get((cell.label, tests[0]), ()):
                matches.setdefault(match.id, match)
        return Finding(tests, results, self.explained_by[tests[0]], list(matches.values()))

    def _explain(self, evidence: CellResults) -> list[Condition]:
        key = tuple((cell.label, r.outcome is Outcome.FLAKY, r.failures, r.runs) for cell, r in evidence)
        if key not in self._explanations:
            self._explanations[key] = attribution.explain(evidence)
        return self._explanations[key]


def tally(counts: Counter[Outcome]) -> str:
    """Formats counts of outcomes, such as `2 failed, 10 passed`."""
    return ", ".join(f"{counts[outcome]:,} {outcome}" for outcome in Outcome if counts[outcome])


def _grouping_key(test: TestKey, results: CellResults) -> Hashable:
    """Returns a key that is equal for tests that fail in the same cells, with the same words."""
    failing = [(cell, result) for cell, result in results if result.outcome in FAILING]
    if any(result.outcome is Outcome.FLAKY for _, result in failing):
        return test  # Flaky tests are never grouped, since each has a rate of its own.
    shapes = frozenset(shape_of(symptom.headline) for _, result in failing for symptom in result.symptoms)
    return tuple((cell.label, result.outcome) for cell, result in failing), shapes


def _sort_key(finding: Finding) -> tuple[int, ...]:
    """Returns a sort key that puts flaky tests last, and otherwise the widest and then the worst first."""
    worst = min(list(Outcome).index(result.outcome) for _, result in finding.failing)
    is_flaky = any(result.outcome is Outcome.FLAKY for _, result in finding.failing)
    return is_flaky, -len(finding.tests) * len(finding.failing), worst
