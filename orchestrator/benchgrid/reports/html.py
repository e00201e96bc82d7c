"""The report as one page that works offline. Its script draws everything from the data that this embeds."""

import json
import math
from collections.abc import Iterator, Sequence
from importlib.resources import files
from typing import Any

from benchgrid.axes import claims
from benchgrid.findings import attribution, compare, margins, rates
from benchgrid.findings.analysis import Analysis
from benchgrid.findings.finding import Finding, rerun_command, rerun_start
from benchgrid.findings.messages import for_display
from benchgrid.findings.signatures import Match, fold
from benchgrid.findings.words import plural, tally
from benchgrid.probe.protocol.execution import DEATHS, FAILING, PASSING, Outcome
from benchgrid.reports import wording
from benchgrid.reports.layout import outline
from benchgrid.reports.safe_text import printable, without_colours
from benchgrid.results.model import LETTERS, CellResult, Result, Status, TestKey

_SCRIPTS = ("view.js", "parts.js", "overview.js", "table.js", "panel.js", "start.js")


def render(analysis: Analysis) -> Iterator[str]:
    start, end = _read("index.html").split("/*DATA*/")
    yield start.replace("/*STYLE*/", _read("style.css"))
    # With no `<` in it, the data cannot close its element.
    yield json.dumps(PageData(analysis).build(), separators=(",", ":")).replace("<", "\\u003c")
    yield end.replace("/*SCRIPT*/", "\n".join(map(_read, _SCRIPTS)))


def _read(name: str) -> str:
    return (files(__package__) / "page" / name).read_text("utf-8")


Entry = dict[str, Any]

TEXT_BUDGET = 24 * 2**20
"""The most characters of messages and output. Failures come first, and the JSON report has the rest."""
EXACT_RESULTS = 50_000
"""The most results that a page shows in full.

In a larger grid, a plain pass loses its output, and keeps its margin and duration only to about 10%.
"""
_MOST_FINDINGS = 200
_MOST_SITES = 50
_LEFT_OUT = "[Left out to keep this page small. The JSON report has it.]"


class PageData:
    """The builder of the data that the HTML report embeds."""

    def __init__(self, analysis: Analysis) -> None:
        self._analysis, self._grid = analysis, analysis.grid
        self._test_number = {test: number for number, test in enumerate(self._grid.tests)}
        self._cell_number = {cell.label: number for number, cell in enumerate(self._grid.cells)}
        self._is_exact = self._grid.counts.total() <= EXACT_RESULTS
        self._texts = {"": 0}
        self._text_budget_left = TEXT_BUDGET

    def build(self) -> Entry:
        grid, findings = self._grid, self._analysis.findings
        failures = [self._failures(cell) for cell in grid.cells]
        cells = list(map(self._cell, grid.cells, failures))
        stand_ins = [
            f"* Stand-in in {plural(len(labels), 'cell')}: {wording.stand_in(name)}."
            for name, labels in wording.by_stand_in(grid.cells).items()
        ]
        return {
            "verdict": wording.overall_status(grid),
            "summary": f"{wording.summary(grid)} {wording.ages(self._analysis)}".rstrip(),
            "warnings": [*grid.warnings, *stand_ins, *wording.untested(grid.cells)],
            "outcomes": {letter: outcome for outcome, letter in LETTERS.items()},
            "failing": "".join(LETTERS[outcome] for outcome in Outcome if outcome in FAILING),
            "findings": list(map(self._finding, findings[:_MOST_FINDINGS])),
            "findingCount": len(findings),
            "troubles": self._cell_problems(),
            "sites": self._sites(),
            "pivot": self._pivot(),
            "tests": [[suite, printable(id)] for suite, id in grid.tests],
            "cells": cells,
            "texts": list(map(printable, self._texts)),
        }

    def _finding(self, finding: Finding) -> Entry:
        example, tests = finding.example, outline(finding.tests, 5)
        has_died = finding.pooled.outcome in DEATHS
        output_tail = example.result.output.strip().splitlines()[-4:] if has_died else []
        differing = wording.differing_messages(finding)
        said = differing or for_display(example.result.message).splitlines()
        lines = [line for line in [*said, *output_tail] if line.strip()]
        cell_of = {failure.test: failure.cell for failure in (*reversed(finding.failures), example)}
        return {
            "title": finding.title,
            "allowed": finding.is_allowed,
            "heading": finding.age
            and (wording.ALLOWED_HEADING if finding.is_allowed else finding.age.heading),
            "conditions": list(map(attribution.describe, finding.explained_by)),
            "tests": [self._test_number[test] for test in finding.tests],
            "outline": [
                [printable(name), extent, self._cell_number[cell_of[test].label], self._test_number[test]]
                for name, extent, test in tests.entries
            ],
            "rest": tests.rest,
            "failing": self._first_failures(finding),
            "passing": len(finding.passing),
            "headline": printable(wording.gist(finding)),
            "differ": wording.MESSAGES_DIFFER if differing else "",
            "message": printable("\n".join(lines)[:4000]),
            "remarks": list(map(printable, finding.remarks)),
            "hints": _hints(finding.signatures),
            "command": printable(finding.command()),
        }

    def _first_failures(self, finding: Finding) -> list[tuple[int, int]]:
        """Returns each cell of a finding, with the first of its tests that fails there."""
        first = {failure.cell.label: failure.test for failure in reversed(finding.failures)}
        return sorted((self._cell_number[label], self._test_number[test]) for label, test in first.items())

    def _cell_problems(self) -> list[Entry]:
        unavailable = [
            wording.Problem(Status.UNAVAILABLE, reason, cells, is_allowed=False)
            for reason, cells in wording.by_reason(self._grid.cells, Status.UNAVAILABLE).items()
        ]
        return [
            {
                "status": problem.status,
                "allowed": problem.is_allowed,
                "reason": printable(problem.reason),
                "cells": [self._cell_number[cell.label] for cell in problem.cells],
                "hints": _hints(self._analysis.hints_for(problem.cells[0])),
            }
            for problem in [*wording.problems(self._grid.cells), *unavailable]
        ]

    def _sites(self) -> list[Entry]:
        """Returns the call sites to list: a few that fail, those nearest to failing, then more that fail.

        In this order, those that fail do not crowd out those that are about to.
        """
        failing = [site for site in self._analysis.sites if site.worst.severity > 1]
        passing = self._analysis.sites[len(failing) :]
        tight = sum(site.worst.severity > margins.NEAR for site in passing[:_MOST_SITES])
        return [
            {
                "site": printable(site.site),
                "margin": site.worst.margin,
                "function": site.worst.function,
                "dtype": site.worst.dtype,
                "tolerance": f"rtol={site.worst.rtol or 0:.3g}, atol={site.worst.atol or 0:.3g}",
                "advice": site.advice,
                "cell": self._cell_number[site.cell],
                "test": self._test_number[site.worst.test],
            }
            for site in [*failing[:3], *passing[: max(5, tight)], *failing[3:_MOST_SITES]]
        ]

    def _pivot(self) -> Entry:
        pivot = wording.pivot(self._grid.cells, 6)
        rows = [
            [name, [self._cell_number[row[key].label] if key in row else None for key in pivot.columns]]
            for name, row in pivot.rows.items()
        ]
        return {"columns": pivot.columns, "rows": rows}

    def _cell(self, cell: CellResult, failures: dict[int, Entry]) -> Entry:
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
            "preambles": [[suite, self._text(fold(text))] for suite, text in cell.preambles.items()],
            "summaries": [
                [suite, self._text(without_colours(text))] for suite, text in cell.summaries.items()
            ],
            "command": rerun_command(cell),
            "commands": [[suite, rerun_start(cell, suite)] for suite in cell.results],
            **self._results(cell, failures),
        }

    def _results(self, cell: CellResult, failures: dict[int, Entry]) -> Entry:
        """Encodes a cell's results as three characters each: the outcome, the margin and the duration.

        Only some results also have details.
        """
        results: list[Result | None] = []
        for suite, ids in self._grid.ids.items() if cell.counts else ():
            results += map(cell.results.get(suite, {}).get, ids)
        details = {
            number: self._detail(result)
            for number, result in enumerate(results)
            if result and (self._is_exact or _is_notable(result)) and number not in failures
        }
        letters = LETTERS
        return {
            "outcomes": "".join([letters[r.outcome] if r else " " for r in results]),
            "margins": "".join([_scaled(r.margin) if r and r.margin is not None else " " for r in results]),
            "durations": "".join([_scaled(r.duration / r.runs) if r and r.runs else " " for r in results]),
            "details": details | failures,
        }

    def _failures(self, cell: CellResult) -> dict[int, Entry]:
        tests = cell.where(FAILING) if cell.failing else []
        return {self._test_number[test]: self._failure(cell, test) for test in tests}

    def _failure(self, cell: CellResult, test: TestKey) -> Entry:
        hints = _hints(self._analysis.signatures.get((cell.label, test), ()))
        return self._detail(cell.results[test.suite][test.id]) | {"hints": hints}

    def _detail(self, result: Result) -> Entry:
        detail: Entry = {"duration": result.duration / result.runs} if result.runs else {}
        if result.benchmark:
            detail["duration"] = result.benchmark["median"]
        if result.margin is not None:
            detail["margin"] = result.margin
        texts = {
            "facts": "\n".join(_facts(result)),
            "message": result.message,
            "details": result.details,
            "output": result.output and fold(result.output),
            "notes": "\n\n".join(result.notes),
        }
        return detail | {name: self._text(text) for name, text in texts.items() if text}

    def _text(self, text: str) -> int:
        """Returns a text's position in the list of texts, which holds each text only once."""
        if text not in self._texts:
            if len(text) > self._text_budget_left:
                text = _LEFT_OUT
            else:
                self._text_budget_left -= len(text)
        return self._texts.setdefault(text, len(self._texts))


def _is_notable(result: Result) -> bool:
    return bool(result.message or result.notes or result.benchmark or (result.margin or 0) > margins.NEAR)


def _facts(result: Result) -> list[str]:
    facts = []
    if result.runs > 1 and (result.failures or result.outcome in PASSING):
        facts += [
            f"{rates.describe(result.failures, result.runs)}.",
            *map(wording.symptom, result.symptoms[:10]),
        ]
    if result.benchmark:
        times = ", ".join(
            f"{name} {compare.seconds(result.benchmark[name])}" for name in ("median", "min", "iqr")
        )
        facts.append(f"Benchmark: {times}, over {result.benchmark['rounds']:,} rounds.")
    if result.process > 1:
        facts.append(f"It ran in the cell's process {result.process}.")
    return facts


def _scaled(value: float) -> str:
    """Encodes a number as one of 92 characters from `#` on, in steps of 22%.

    A step ends at 1, so no pass reads as a failure. The script's `unscale` reverses this.
    """
    return chr(min(126, 93 + math.ceil(5 * math.log(value)))) if value > 1e-5 else "#"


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
