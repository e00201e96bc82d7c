"""Analyses a grid for the reports: it turns the failures into findings, and lists the tightest comparisons."""

import functools
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence

from benchgrid.findings import attribution, grouping, margins
from benchgrid.findings.against_base import AgesAgainstBase
from benchgrid.findings.attribution import CellResults, Condition
from benchgrid.findings.failures import Failure, FailureText, files_not_collected, tests_of
from benchgrid.findings.finding import Age, Ages, Finding
from benchgrid.findings.signatures import Hints, Match
from benchgrid.probe.protocol.execution import FAILING, IDLE, PASSING, Outcome
from benchgrid.probe.protocol.ids import file_of, is_test, twin_on_cpu
from benchgrid.results.answers import StoredAnswer
from benchgrid.results.model import CellResult, Grid, Result, TestKey


class Analysis:
    """All that the reports say about a grid. Only failing tests cost any time."""

    def __init__(self, grid: Grid, ages: Ages | None = None) -> None:
        """With `ages`, new failures are told from known ones. A run with `--since` has told them itself."""
        self.grid, self.ages = grid, AgesAgainstBase() if grid.base else ages
        self.explained_by: dict[TestKey, list[Condition]] = {}
        """The conditions that fit each failing test."""
        self.signatures: dict[tuple[str, TestKey], Sequence[Match]] = {}
        """The signatures that match each failure, by the cell's label and the test."""
        self._hints = Hints(grid)
        self._passes: dict[TestKey, CellResults] = {}
        self._failing_cells: dict[TestKey, list[str]] = {}
        # Many failures share their text, their cells or their file, so these are each worked out once.
        self._read_text = functools.cache(FailureText.of)
        self._explanations: dict[Hashable, list[Condition]] = {}
        self._tests_by_path: dict[tuple[str, str], Counter[str]] = {}

        self.findings = self._find_all()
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

    def _find_all(self) -> list[Finding]:
        tests: set[TestKey] = set()
        for cell in self.grid.cells:
            if cell.failing:
                tests.update(cell.where(FAILING))
        by_age: dict[int, list[Failure]] = defaultdict(list)
        passing_cells = {}
        for test in sorted(tests):
            failures = self._study(test)
            # What a change has broken stands apart from what was broken before, however alike they look.
            rank = min(_rank(self._age(failure)) for failure in failures) if self.grid.base else 0
            by_age[rank] += failures
            passing_cells[test] = frozenset(cell.label for cell, _ in self._passes[test])
        findings: list[Finding] = []
        for failures in by_age.values():
            findings += map(self._finding, grouping.group_failures(failures, passing_cells))
        return sorted(findings, key=_finding_order)

    def _study(self, test: TestKey) -> list[Failure]:
        """Returns a test's failures, and notes its conditions, its signatures and the cells where it passes."""
        results, failures, passes = [], [], []
        twin = TestKey(test.suite, twin_on_cpu(test.id))
        for cell in self.grid.cells:
            own = cell.get(test)
            # Where a test that names a GPU has not run, its twin on the CPU speaks for it.
            result = own if own and own.outcome not in IDLE else cell.get(twin) or own
            if not result:
                continue
            results.append((cell, result))
            if result.outcome in FAILING and result is own:
                failures.append(Failure(test, cell, result, self._read_text(result.message, result.details)))
            elif result.outcome in PASSING:
                passes.append((cell, result))
        if all(failure.is_import for failure in failures):
            passes = self._imports_of(test)

        self._passes[test] = passes
        self._failing_cells[test] = [failure.cell.label for failure in failures]
        self.explained_by[test] = self._explain(results)
        for cell, matches in self._hints.for_test(test.suite, results):
            self.signatures[cell.label, test] = matches
        return failures

    def _imports_of(self, file: TestKey) -> list[tuple[CellResult, Result]]:
        """Returns a pass for each cell that imported a file. Only an import that fails has a result."""
        passes = []
        for cell in self.grid.cells:
            if not cell.get(file) and self._tests_in(file, cell):
                passes.append((cell, Result(Outcome.PASSED)))
        return passes

    def _tests_in(self, file: TestKey, cell: CellResult) -> int:
        """Returns how many tests a cell collected from a file or a folder."""
        key = cell.label, file.suite
        if key not in self._tests_by_path:
            self._tests_by_path[key] = _count_by_path(cell.results.get(file.suite, {}))
        return self._tests_by_path[key][file.id]

    def _finding(self, group: grouping.FailureGroup) -> Finding:
        failures = sorted(group.failures, key=self._failure_order)
        results = self._one_result_per_cell(failures)
        explained_by = [] if group.is_scattered else self._explain(results)
        past = []
        if self.ages:
            past = self.ages.remarks([(failure.cell, failure.test) for failure in failures])
        return Finding(
            failures=failures,
            results=results,
            explained_by=explained_by,
            signatures=self._signatures_of_first_test(failures),
            is_scattered=group.is_scattered,
            is_loose=group.is_loose,
            failing_otherwise=self._failing_otherwise(group),
            uncollected=self._count_uncollected(failures),
            age=self._age(failures[0]),
            past=past,
            answers=self._answers_about(failures),
        )

    def _answers_about(self, failures: Sequence[Failure]) -> list[tuple[StoredAnswer, int]]:
        covered: dict[int, tuple[StoredAnswer, set[TestKey]]] = {}
        for failure in failures if self.grid.answers else ():
            if answer := self.grid.answer_about(failure.cell, failure.test):
                covered.setdefault(id(answer), (answer, set()))[1].add(failure.test)
        return [(answer, len(tests)) for answer, tests in covered.values()]

    def _failure_order(self, failure: Failure) -> tuple[object, ...]:
        """Puts a new failure that counts first, so that it is the one that is shown and run again."""
        return failure.cell.allow_failure, _rank(self._age(failure)), failure.test

    def _one_result_per_cell(self, failures: Sequence[Failure]) -> CellResults:
        """Returns each cell's first of these failures, or else its first pass of one of their tests."""
        chosen: dict[str, Result] = {}
        for failure in failures:
            chosen.setdefault(failure.cell.label, failure.result)
        for test in tests_of(failures):
            for cell, result in self._passes[test]:
                chosen.setdefault(cell.label, result)
        return [(cell, chosen[cell.label]) for cell in self.grid.cells if cell.label in chosen]

    def _signatures_of_first_test(self, failures: Sequence[Failure]) -> list[Match]:
        matches: dict[str, Match] = {}
        for failure in failures:
            if failure.test == failures[0].test:
                for match in self.signatures[failure.cell.label, failure.test]:
                    matches.setdefault(match.id, match)
        return list(matches.values())

    def _failing_otherwise(self, group: grouping.FailureGroup) -> list[str]:
        """Returns the cells outside a group in which any of its tests fails."""
        labels: set[str] = set()
        for test in group.tests:
            labels.update(self._failing_cells[test])
        labels -= group.failing
        return [cell.label for cell in self.grid.cells if cell.label in labels]

    def _count_uncollected(self, failures: Sequence[Failure]) -> int:
        """Returns how many tests other cells collected from the files that these failures could not import."""
        count = 0
        for file in files_not_collected(failures):
            count += max((self._tests_in(file, cell) for cell, _ in self._passes[file]), default=0)
        return count

    def _age(self, failure: Failure) -> Age | None:
        if not self.ages:
            return None
        return self.ages.of(failure.cell, failure.test)

    def _explain(self, results: CellResults) -> list[Condition]:
        evidence = attribution.evidence(results)
        pattern = []
        for cell, result in evidence:
            pattern.append((cell.label, result.outcome is Outcome.FLAKY, result.failures, result.runs))
        key = tuple(pattern)
        if key not in self._explanations:
            self._explanations[key] = attribution.explain(evidence)
        return self._explanations[key]


def _count_by_path(ids: Iterable[str]) -> Counter[str]:
    """Counts the tests in each file, and beneath each folder."""
    in_files = Counter(file_of(id) for id in ids if is_test(id))
    counts = Counter[str]()
    for file, count in in_files.items():
        path: str = file
        while path:
            counts[path] += count
            path = path.rpartition("/")[0]
    return counts


def _rank(age: Age | None) -> int:
    return age.rank if age else 0


def _finding_order(finding: Finding) -> tuple[object, ...]:
    outcomes = {failure.result.outcome for failure in finding.failures}
    extent = len(finding.failures) + finding.uncollected * len(finding.failing)
    worst = min(list(Outcome).index(outcome) for outcome in outcomes)
    return finding.is_allowed, _rank(finding.age), Outcome.FLAKY in outcomes, -extent, worst, finding.tests[0]
