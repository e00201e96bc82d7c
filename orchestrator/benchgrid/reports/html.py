"""The report as one page that works offline. Its script draws everything from the data that this embeds."""

import json
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from importlib.resources import files

from benchgrid.axes import claims
from benchgrid.findings import attribution, compare, margins, rates
from benchgrid.findings.analysis import Analysis
from benchgrid.findings.finding import Finding, rerun_command, rerun_start
from benchgrid.findings.messages import fold, for_display
from benchgrid.findings.signatures import Match
from benchgrid.findings.words import plural, tally
from benchgrid.probe.protocol.execution import FAILING, PASSING, Outcome
from benchgrid.probe.protocol.messages import Json
from benchgrid.reports import wording
from benchgrid.reports.layout import OutlineEntry, outline, pivot
from benchgrid.reports.safe_text import printable, without_colours
from benchgrid.results.model import LETTERS, CellResult, Result, Status, TestKey

TEXT_BUDGET = 24 * 2**20
"""The most characters of messages and output. Failures come first, and the JSON report has the rest."""
EXACT_RESULTS = 50_000
"""The most results that a page shows in full.

In a larger grid, a plain pass loses its output, and keeps its margin and duration only to about 10%.
"""
_MOST_FINDINGS = 200
_MOST_SITES = 50
_LEFT_OUT = "[Left out to keep this page small. The JSON report has it.]"
_SCRIPTS = ("view.js", "parts.js", "overview.js", "table.js", "panel.js", "start.js")


def render(analysis: Analysis) -> Iterator[str]:
    start, end = _read("index.html").split("/*DATA*/")
    yield start.replace("/*STYLE*/", _read("style.css"))
    # With no `<` in it, the data cannot close its element.
    yield json.dumps(PageData(analysis).build(), separators=(",", ":")).replace("<", "\\u003c")
    yield end.replace("/*SCRIPT*/", "\n".join(map(_read, _SCRIPTS)))


def _read(name: str) -> str:
    return (files(__package__) / "page" / name).read_text("utf-8")


class PageData:
    """Builds all that the page's script draws, as plain data. Cells, tests and texts are referred to by position."""

    def __init__(self, analysis: Analysis) -> None:
        self._analysis, self._grid = analysis, analysis.grid
        self._test_number = {test: number for number, test in enumerate(self._grid.tests)}
        self._cell_number = {cell.label: number for number, cell in enumerate(self._grid.cells)}
        self._is_exact = self._grid.counts.total() <= EXACT_RESULTS
        self._texts = {"": 0}
        self._text_budget_left = TEXT_BUDGET

    def build(self) -> Json:
        grid, findings = self._grid, self._analysis.findings
        # The failures of all the cells are taken first, so that they have the first claim on TEXT_BUDGET.
        failures = [self._failures(cell) for cell in grid.cells]
        cells = [self._cell(cell, details) for cell, details in zip(grid.cells, failures, strict=True)]
        return {
            "verdict": wording.overall_status(grid),
            "tested": printable(wording.tested(grid)),
            "fixed": list(map(printable, wording.fixed(grid))),
            "summary": f"{wording.summary(grid)} {wording.ages(self._analysis)}".rstrip(),
            "warnings": self._warnings(),
            "outcomes": {letter: outcome for outcome, letter in LETTERS.items()},
            "failing": "".join(LETTERS[outcome] for outcome in Outcome if outcome in FAILING),
            "findings": list(map(self._finding, findings[:_MOST_FINDINGS])),
            "findingCount": len(findings),
            "troubles": self._problems(),
            "sites": self._sites(),
            "pivot": self._pivot(),
            "tests": [[suite, printable(id)] for suite, id in grid.tests],
            "cells": cells,
            "texts": list(map(printable, self._texts)),
        }

    def _warnings(self) -> list[str]:
        warnings = list(self._grid.warnings)
        for name, labels in wording.by_stand_in(self._grid.cells).items():
            warnings.append(f"* Stand-in in {plural(len(labels), 'cell')}: {wording.stand_in(name)}.")
        return warnings + wording.untested(self._grid.cells)

    def _finding(self, finding: Finding) -> Json:
        entries, rest = outline(finding.tests, 5)
        differing = wording.differing_messages(finding)
        message = differing or for_display(finding.example.result.message).splitlines()
        lines = [line for line in message + finding.last_output if line.strip()]
        return {
            "title": finding.title,
            "allowed": not finding.is_red,
            "heading": _heading(finding),
            "conditions": list(map(attribution.describe, finding.explained_by)),
            "tests": [self._test_number[test] for test in finding.tests],
            "outline": self._outline(finding, entries),
            "rest": rest,
            "failing": self._first_failures(finding),
            "passing": len(finding.passing),
            "headline": printable(wording.gist(finding)),
            "differ": wording.MESSAGES_DIFFER if differing else "",
            "message": printable("\n".join(lines)[:4000]),
            "causes": list(map(printable, finding.causes)),
            "remarks": list(map(printable, finding.remarks)),
            "hints": _hints(finding.signatures),
            "command": printable(finding.command()),
        }

    def _outline(self, finding: Finding, entries: Sequence[OutlineEntry]) -> list[tuple[str, str, int, int]]:
        """Returns each entry of an outline, with the cell and the test that its link opens."""
        cell_of: dict[TestKey, int] = {}
        for failure in (finding.example, *finding.failures):
            cell_of.setdefault(failure.test, self._cell_number[failure.cell.label])
        links = []
        for name, extent, test in entries:
            links.append((printable(name), extent, cell_of[test], self._test_number[test]))
        return links

    def _first_failures(self, finding: Finding) -> list[tuple[int, int]]:
        """Returns each cell of a finding, with the first of its tests that fails there."""
        first: dict[int, int] = {}
        for failure in finding.failures:
            first.setdefault(self._cell_number[failure.cell.label], self._test_number[failure.test])
        return sorted(first.items())

    def _problems(self) -> list[Json]:
        problems = wording.problems(self._grid.cells)
        for reason, cells in wording.by_reason(self._grid.cells, Status.UNAVAILABLE).items():
            problems.append(wording.Problem(Status.UNAVAILABLE, reason, cells, is_allowed=False))
        return [self._problem(problem) for problem in problems]

    def _problem(self, problem: wording.Problem) -> Json:
        return {
            "status": problem.status,
            "allowed": problem.is_allowed,
            "reason": printable(problem.reason),
            "cells": [self._cell_number[label] for label in problem.labels],
            "hints": _hints(self._analysis.hints_for(problem.cells[0])),
        }

    def _sites(self) -> list[Json]:
        """Returns the call sites to list: a few that fail, those nearest to failing, then more that fail.

        In this order, those that fail do not crowd out those that are about to.
        """
        failing, passing = margins.split_at_failing(self._analysis.sites)
        tight = sum(site.worst.severity > margins.NEAR for site in passing[:_MOST_SITES])
        listed = failing[:3] + passing[: max(5, tight)] + failing[3:_MOST_SITES]
        return [self._site(site) for site in listed]

    def _site(self, site: margins.Site) -> Json:
        worst = site.worst
        return {
            "site": printable(site.site),
            "margin": worst.margin,
            "function": worst.function,
            "dtype": worst.dtype,
            "tolerance": f"rtol={worst.rtol or 0:.3g}, atol={worst.atol or 0:.3g}",
            "advice": site.advice,
            "cell": self._cell_number[site.cell],
            "test": self._test_number[worst.test],
        }

    def _pivot(self) -> Json:
        table = pivot(self._grid.cells, 6)
        rows = []
        for name, row in table.rows.items():
            numbers = {column: self._cell_number[cell.label] for column, cell in row.items()}
            rows.append([name, [numbers.get(column) for column in table.columns]])
        return {"columns": table.columns, "rows": rows}

    def _cell(self, cell: CellResult, failures: dict[int, Json]) -> Json:
        return {
            "name": cell.label,
            "status": wording.status(cell),
            "mayFail": cell.allow_failure,
            "mark": wording.mark(cell),
            "tally": tally(cell.counts),
            "reason": printable(cell.reason or ""),
            "standIns": [f"{name}: {wording.stand_in(name)}" for name in cell.stand_ins],
            "notes": wording.notes(cell),
            "footnotes": wording.footnote_marks(cell),
            "claims": claims.beside_observations(cell.values, cell.axes, cell.observed),
            "about": _about(cell),
            "packages": cell.observed.get("packages", {}),
            "preambles": self._texts_by_suite(cell.preambles, fold),
            "summaries": self._texts_by_suite(cell.summaries, without_colours),
            "command": rerun_command(cell),
            "commands": [[suite, rerun_start(cell, suite)] for suite in cell.results],
            **self._results(cell, failures),
        }

    def _texts_by_suite(self, texts: Mapping[str, str], tidy: Callable[[str], str]) -> list[tuple[str, int]]:
        return [(suite, self._text(tidy(text))) for suite, text in texts.items()]

    def _results(self, cell: CellResult, failures: dict[int, Json]) -> Json:
        """Encodes a cell's results as three characters each: the outcome, the margin and the duration.

        A space stands for none. Only some results also have details.
        """
        results = self._in_order_of_tests(cell)
        outcomes, used, durations = [" "] * len(results), [" "] * len(results), [" "] * len(results)
        details = {}
        for number, result in enumerate(results):
            if not result:
                continue
            outcomes[number] = LETTERS[result.outcome]
            if result.margin is not None:
                used[number] = _scaled(result.margin)
            if result.runs:
                durations[number] = _scaled(result.duration / result.runs)
            if (self._is_exact or _is_notable(result)) and number not in failures:
                details[number] = self._detail(result)
        return {
            "outcomes": "".join(outcomes),
            "margins": "".join(used),
            "durations": "".join(durations),
            "details": details | failures,
        }

    def _in_order_of_tests(self, cell: CellResult) -> list[Result | None]:
        """Returns a cell's result for each test of the grid. The list is empty if it has no result at all."""
        results: list[Result | None] = []
        if cell.counts:
            for suite, ids in self._grid.ids.items():
                results += map(cell.results.get(suite, {}).get, ids)
        return results

    def _failures(self, cell: CellResult) -> dict[int, Json]:
        """Returns the details of a cell's failures, by their tests' numbers."""
        if not cell.failing:
            return {}
        details = {}
        for test in cell.where(FAILING):
            detail = self._detail(cell.results[test.suite][test.id])
            detail["hints"] = _hints(self._analysis.signatures.get((cell.label, test), ()))
            details[self._test_number[test]] = detail
        return details

    def _detail(self, result: Result) -> Json:
        detail: Json = {}
        if result.benchmark:
            detail["duration"] = result.benchmark["median"]
        elif result.runs:
            detail["duration"] = result.duration / result.runs
        if result.margin is not None:
            detail["margin"] = result.margin
        texts = {
            "facts": "\n".join(_facts(result)),
            "message": result.message,
            "details": result.details,
            "output": result.output and fold(result.output),
            "notes": "\n\n".join(result.notes),
        }
        for name, text in texts.items():
            if text:
                detail[name] = self._text(text)
        return detail

    def _text(self, text: str) -> int:
        """Returns a text's position in the list of texts, which holds each text only once."""
        if text not in self._texts:
            if len(text) > self._text_budget_left:
                text = _LEFT_OUT
            else:
                self._text_budget_left -= len(text)
        return self._texts.setdefault(text, len(self._texts))


def _heading(finding: Finding) -> str | None:
    """Returns the heading under which a finding is listed. There are none without earlier runs."""
    if not finding.age:
        return None
    if finding.is_allowed:
        return wording.ALLOWED_HEADING
    return finding.age.heading


def _is_notable(result: Result) -> bool:
    return bool(result.message or result.notes or result.benchmark or (result.margin or 0) > margins.NEAR)


def _facts(result: Result) -> list[str]:
    facts = []
    if result.runs > 1 and (result.failures or result.outcome in PASSING):
        facts.append(f"{rates.describe(result.failures, result.runs)}.")
        for symptom in result.symptoms[:10]:
            facts.append(wording.symptom(symptom))
    benchmark = result.benchmark
    if benchmark:
        times = [f"{name} {compare.seconds(benchmark[name])}" for name in ("median", "min", "iqr")]
        facts.append(f"Benchmark: {', '.join(times)}, over {benchmark['rounds']:,} rounds.")
    if result.process > 1:
        facts.append(f"It ran in the cell's process {result.process}.")
    return facts


def _scaled(value: float) -> str:
    """Encodes a number as one of 92 characters from `#` on, in steps of 22%.

    A step ends at 1, so no pass reads as a failure. The script's `unscale` reverses this.
    """
    if value > 1e-5:
        return chr(min(126, 93 + math.ceil(5 * math.log(value))))
    return "#"


def _hints(matches: Sequence[Match]) -> list[list[str]]:
    return [[match.id, f"{match.cause} {match.remedy}", printable(match.line)] for match in matches]


def _about(cell: CellResult) -> list[list[str]]:
    commit = (cell.origin.get("commit") or "")[:12]
    if cell.origin.get("dirty"):
        commit += " with changes"
    about = {
        "Engine": cell.engine,
        "Image": cell.origin.get("image"),
        "Commit": commit,
        "Hash seed": cell.origin.get("hash_seed"),
        "Time": cell.seconds and compare.seconds(cell.seconds),
    }
    return [[name, str(value)] for name, value in about.items() if value]
