"""The report for programs. `docs/report.schema.json` describes it."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from benchgrid.findings import rates
from benchgrid.findings.analysis import Analysis
from benchgrid.findings.finding import Finding
from benchgrid.findings.margins import Site
from benchgrid.findings.signatures import Match
from benchgrid.probe.protocol.execution import FAILING, PASSING, Outcome
from benchgrid.reports import wording
from benchgrid.results.model import CellResult, Result, TestKey

FORMAT = 1
_PASSED = Outcome.PASSED  # Looking a member up on its class is slow.


def render(analysis: Analysis, *, has_passes: bool = True) -> Iterator[str]:
    """Yields the report with a line for each cell and each test, so that a large grid is never held twice.

    Without `has_passes`, it has only the tests that fail somewhere, and the comparisons that come near to failing.
    """
    grid = analysis.grid
    yield f'{{"format": {FORMAT},\n"warnings": {json.dumps(list(grid.warnings))},\n"cells": [\n'
    yield ",\n".join(json.dumps(_cell(cell)) for cell in grid.cells)
    yield '\n],\n"findings": [\n'
    yield ",\n".join(json.dumps(_finding(finding)) for finding in analysis.findings)
    if grid.base:
        yield f'\n],\n"since": {json.dumps(grid.base)},\n"fixed": [\n'
        yield ",\n".join(json.dumps({**test._asdict(), "cells": cells}) for test, cells in grid.fixed.items())
    yield '\n],\n"sites": [\n'
    yield ",\n".join(
        json.dumps(_site(site)) for site in (analysis.sites if has_passes else analysis.tight_sites)
    )
    if grid.answers:
        yield '\n],\n"answers": [\n'
        yield ",\n".join(json.dumps(answer.model_dump() | {"tests": answer.ids}) for answer in grid.answers)
    yield '\n],\n"tests": ['
    separator = "\n"
    for suite, ids in grid.ids.items():
        columns = []
        for cell in grid.cells:
            if suite in cell.results:
                columns.append((cell, json.dumps(cell.label), cell.results[suite]))
        for id in ids:
            test = TestKey(suite, id)
            if has_passes or test in analysis.explained_by:
                yield separator + _test(analysis, test, columns)
                separator = ",\n"
    yield "\n]}\n"


def _test(
    analysis: Analysis, test: TestKey, columns: Sequence[tuple[CellResult, str, Mapping[str, Result]]]
) -> str:
    """Returns a test's line. Each column is a cell, its label as JSON, and its results in the suite."""
    entries = []
    for cell, key, results in columns:
        result = results.get(test.id)
        if not result:
            continue
        has_more = result.message or result.notes or result.benchmarks or result.used_gpu
        if result.outcome is _PASSED and result.runs == 1 and not has_more:
            # Nearly all results are like this one, and this is five times as fast as `dumps`.
            margin = "null" if result.margin is None else result.margin
            output = json.dumps(result.output) if result.output else '""'
            entries.append(
                f'{key}: {{"outcome": "passed", "runs": 1, "failures": 0, "margin": {margin}, "message": "", '
                f'"output": {output}, "signatures": [], "duration": {result.duration}, "process": {result.process}}}'
            )
        else:
            fields = _result(result, analysis.signatures.get((cell.label, test), ()))
            if cell.request.since and result.outcome in FAILING:
                fields |= _against_base(cell, test)
            entries.append(f"{key}: {json.dumps(fields)}")
    head = json.dumps({**test._asdict(), "explained_by": analysis.explained_by.get(test, [])})
    return f'{head.removesuffix("}")}, "results": {{{", ".join(entries)}}}}}'


def _against_base(cell: CellResult, test: TestKey) -> dict[str, Any]:
    compared = cell.compared.get(test)
    return {"before": compared.before if compared else Outcome.NOT_RUN, "verdict": cell.verdict_on(test)}


def _finding(finding: Finding) -> dict[str, Any]:
    file, line = finding.example.place
    return {
        "title": finding.title,
        "counts": finding.is_red,
        "age": finding.age and finding.age.name.lower(),
        "tests": [test._asdict() for test in finding.tests],
        "cells": finding.failing_labels,
        "explained_by": finding.explained_by,
        "message": finding.example.result.message,
        "file": file,
        "line": line,
        "causes": finding.causes,
        "remarks": finding.remarks,
        "signatures": [match.id for match in finding.signatures],
        "command": finding.command(),
    }


def _site(site: Site) -> dict[str, Any]:
    return {
        "site": site.site,
        "cell": site.cell,
        **site.worst._asdict(),
        "test": site.worst.test._asdict(),
        "suggestion": None,  # The format has this key. Only `fix` can tell whether a wider tolerance is safe.
    }


def _cell(cell: CellResult) -> dict[str, Any]:
    return {
        "name": cell.label,
        "axes": cell.axes,
        "status": cell.status,
        "reason": cell.reason,
        "engine": cell.engine,
        "stand_ins": cell.stand_ins,
        "observed": cell.observed,
        "notes": wording.notes(cell),
        "origin": cell.origin,
        "duration": cell.seconds,
        "allow_failure": cell.allow_failure,
        "excused": cell.is_excused,
        "summaries": cell.summaries,
    }


def _result(result: Result, matches: Sequence[Match]) -> dict[str, Any]:
    fields: dict[str, Any] = {
        "outcome": result.outcome,
        "runs": result.runs,
        "failures": result.failures,
        "margin": result.margin,
        "message": result.message,
        "output": result.output,
        "signatures": [match.id for match in matches],
        "duration": round(result.duration / (result.runs or 1), 6),
        "process": result.process,
    }
    if result.details:
        fields["details"] = result.details
    if result.notes:
        fields["notes"] = result.notes
    if result.used_gpu:
        fields |= {"used_gpu": True, "gpu_peak": result.gpu_peak}
    if result.runs > 1:
        if result.symptoms:
            fields["symptoms"] = [symptom._asdict() for symptom in result.symptoms]
        if result.failures:
            fields["interval"] = rates.interval(result.failures, result.runs)
        if result.outcome in PASSING:
            fields["ruled_out"] = rates.ruled_out(result.runs)
    if result.benchmarks:
        fields["benchmark"] = result.benchmark
    if len(result.benchmarks) > 1:
        fields["benchmark_repeats"] = result.benchmarks
    return fields
