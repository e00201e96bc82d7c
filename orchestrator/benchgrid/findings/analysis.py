"""Finds the groups of tests that fail alike, and all else that the reports say about a grid."""

import functools
from collections import Counter
from collections.abc import Hashable, Sequence

from benchgrid.findings import attribution, grouping, margins
from benchgrid.findings.attribution import CellResults, Condition
from benchgrid.findings.failures import Failure, read_text
from benchgrid.findings.finding import Age, Ages, Finding, is_import
from benchgrid.findings.signatures import Hints, Match
from benchgrid.probe.protocol.execution import FAILING, PASSING, Outcome
from benchgrid.probe.protocol.ids import file_of, is_test
from benchgrid.results.model import CellResult, Grid, Result, TestKey


class Analysis:
    """All that the reports say about a grid. Only failing tests cost any time."""

    def __init__(self, grid: Grid, ages: Ages | None = None) -> None:
        """With `ages`, new failures are told from known ones."""
        self.grid, self.ages = grid, ages
        self._hints = Hints(grid)
        self._read = functools.cache(read_text)
        self._collected: dict[tuple[str, str], Counter[str]] = {}
        self._passes: dict[TestKey, CellResults] = {}
        self._failing: dict[TestKey, list[str]] = {}
        self._explanations: dict[Hashable, list[Condition]] = {}
        self.explained_by: dict[TestKey, list[Condition]] = {}
        self.signatures: dict[tuple[str, TestKey], Sequence[Match]] = {}
        """The signatures that match each failure, by the cell's label and the test."""
        self.findings = self._group(
            sorted({test for cell in grid.cells if cell.failing for test in cell.where(FAILING)})
        )
        """New ones come first, and those that are allowed last. Within those, the widest and the worst do."""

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
        failures: list[Failure] = []
        for test in tests:
            results: CellResults = [(cell, result) for cell in self.grid.cells if (result := cell.get(test))]
            self.explained_by[test] = self._explain(attribution.evidence(results))
            for cell, matches in self._hints.for_test(test.suite, results):
                self.signatures[cell.label, test] = matches
            own = [
                Failure(test, cell, result, self._read(result.message, result.details))
                for cell, result in results
                if result.outcome in FAILING
            ]
            failures += own
            self._failing[test] = [failure.cell.label for failure in own]
            self._passes[test] = [(cell, result) for cell, result in results if result.outcome in PASSING]
            if all(map(is_import, own)):
                self._passes[test] = self._imports_of(test)
        passing = {test: frozenset(c.label for c, _ in passes) for test, passes in self._passes.items()}
        return sorted(map(self._finding, grouping.group(failures, passing)), key=_sort_key)

    def _imports_of(self, file: TestKey) -> CellResults:
        """Returns a pass for each cell that imported a file. Only an import that fails has a result."""
        cells = [cell for cell in self.grid.cells if not cell.get(file) and self._tests_in(file, cell)]
        return [(cell, Result(Outcome.PASSED)) for cell in cells]

    def _tests_in(self, file: TestKey, cell: CellResult) -> int:
        """Returns how many tests a cell collected from a file or a folder."""
        if (key := (cell.label, file.suite)) not in self._collected:
            counts = Counter[str](file_of(id) for id in cell.results.get(file.suite, {}) if is_test(id))
            for path, count in list(counts.items()):
                while path := path.rpartition("/")[0]:
                    counts[path] += count
            self._collected[key] = counts
        return self._collected[key][file.id]

    def _finding(self, group: grouping.FailureGroup) -> Finding:
        # A new failure that counts comes first, so that it is the one that is shown and run again.
        failures = sorted(
            group.failures, key=lambda each: (each.cell.allow_failure, _rank(self._age(each)), each.test)
        )
        shown: dict[str, Result] = {}
        matches: dict[str, Match] = {}
        for failure in failures:
            shown.setdefault(failure.cell.label, failure.result)
            if failure.test == failures[0].test:
                for match in self.signatures[failure.cell.label, failure.test]:
                    matches.setdefault(match.id, match)
        tests = dict.fromkeys(failure.test for failure in failures)
        for test in tests:
            for cell, result in self._passes[test]:
                shown.setdefault(cell.label, result)
        results = [(cell, shown[cell.label]) for cell in self.grid.cells if cell.label in shown]
        is_scattered = not group.failing.isdisjoint(group.passing)
        otherwise = {label for test in tests for label in self._failing[test]} - group.failing
        files = {failure.test for failure in failures if is_import(failure)}
        return Finding(
            failures,
            results,
            [] if is_scattered else self._explain(attribution.evidence(results)),
            list(matches.values()),
            is_scattered,
            group.is_loose,
            [cell.label for cell in self.grid.cells if cell.label in otherwise],
            sum(max((self._tests_in(file, c) for c, _ in self._passes[file]), default=0) for file in files),
            self._age(failures[0]),
            self.ages.remarks([(each.cell, each.test) for each in failures]) if self.ages else [],
        )

    def _age(self, failure: Failure) -> Age | None:
        return self.ages.of(failure.cell, failure.test) if self.ages else None

    def _explain(self, evidence: CellResults) -> list[Condition]:
        key = tuple((cell.label, r.outcome is Outcome.FLAKY, r.failures, r.runs) for cell, r in evidence)
        if key not in self._explanations:
            self._explanations[key] = attribution.explain(evidence)
        return self._explanations[key]


def _rank(age: Age | None) -> int:
    return age.rank if age else 0


def _sort_key(finding: Finding) -> tuple[object, ...]:
    outcomes = {failure.result.outcome for failure in finding.failures}
    extent = len(finding.failures) + finding.uncollected * len(finding.failing)
    worst = min(map(list(Outcome).index, outcomes))
    return finding.is_allowed, _rank(finding.age), Outcome.FLAKY in outcomes, -extent, worst, finding.tests[0]
