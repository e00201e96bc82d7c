"""Lists a failure under the matrix's `expect`, for exactly the cells that have it."""

import sys
from collections.abc import Sequence

import yaml

from benchgrid.causes.search.sampling import Count
from benchgrid.fix.case import Case
from benchgrid.fix.edits import Edit, Text
from benchgrid.fix.proof import Proof
from benchgrid.fix.proposal import NoFixError, Proposal
from benchgrid.matrix.cell import Cell
from benchgrid.probe.protocol.execution import FAILING, Outcome
from benchgrid.probe.protocol.ids import TestId, is_expected, is_phase
from benchgrid.results.merge import load
from benchgrid.results.store import RunRequest


def propose_and_prove(case: Case) -> tuple[Proposal, Proof]:
    copy, failure = case.copy, case.failure
    if not copy.matrix.has_file:
        raise NoFixError("Only a matrix can expect a failure. Write one with `benchgrid init`.")
    recorded = [record for record in load([failure.folder]).cells if record.is_true]
    failing: dict[tuple[str, ...], list[TestId]] = {}
    for test in case.tests:
        if not is_expected([test], test):
            raise NoFixError(f"`expect` cannot cover {test}.")
        cells = [each.name for each in recorded if any(key.id == test for key in each.where(FAILING))]
        failing.setdefault(tuple(cells), []).append(test)

    entries: list[dict[str, object]] = []
    for names, tests in failing.items():
        for when in _conditions(copy.matrix.cells, names):
            entries.append(
                {
                    "test": tests[0] if len(tests) == 1 else tests,
                    **({"when": when} if when else {}),
                    "reason": case.answer.summary,
                }
            )
    files = {copy.matrix_name: with_entries(Text(copy.matrix_name, copy.read(copy.matrix_name)), entries)}
    cells_named = ", ".join(dict.fromkeys(name for names in failing for name in names))
    summary = f"It is expected to fail in {cells_named}. That mends nothing, and may hide a bug."

    proof, named = Proof(not_run=dict(case.not_run)), [] if any(map(is_phase, case.tests)) else case.tests
    paths = [str(copy.root / test) for test in named]
    _, report = copy.run(files, RunRequest(suites=[failure.suite.name], pytest_args=paths))
    for cell in report.analysis.grid.cells:
        results = [result for test, result in cell.items() if test.id in case.tests]
        if any(result.outcome in FAILING for result in results):
            raise NoFixError(f"With the entry, it still fails in {cell.name}.")
        if results:
            excused = sum(result.outcome is Outcome.XFAILED for result in results)
            proof.without[cell.name], proof.with_it[cell.name] = (
                Count(excused, len(results)),
                Count(0, len(results)),
            )
    return Proposal("xfail", files, summary, case.tests), proof


def _conditions(cells: Sequence[Cell], failing: Sequence[str]) -> list[dict[str, object]]:
    """Returns conditions that together match some cells and no others: one on a single axis if there is such."""
    own = [cell for cell in cells if cell.name in failing]
    if len(own) == len(cells):
        return [{}]
    for axis in own[0].axes if own else ():
        values = list(dict.fromkeys(cell.values.get(axis) for cell in own))
        if None not in values and own == [cell for cell in cells if cell.values.get(axis) in values]:
            return [{axis: values[0] if len(values) == 1 else values}]
    varied = dict.fromkeys(axis for cell in cells for axis in cell.axes)
    return [{axis: cell.values[axis] for axis in varied if axis in cell.values} for cell in own]


def with_entries(file: Text, entries: Sequence[dict[str, object]]) -> bytes:
    """Returns a matrix with some more entries at the start of `expect`."""
    top = yaml.compose(file.text, yaml.BaseLoader)
    assert isinstance(top, yaml.MappingNode)  # It has been read as a matrix.
    lists = [value for key, value in top.value if key.value == "expect"]

    def in_block(indent: str) -> str:
        lines = []
        for entry in entries:
            for number, (key, value) in enumerate(entry.items()):
                lines.append(f"{indent}{'  ' if number else '- '}{key}: {_in_flow(value)}\n")
        return "".join(lines)

    in_flow = "".join(f"{_in_flow(entry)}, " for entry in entries)
    if not lists and top.flow_style:
        start = top.start_mark.index + 1
        return file.edited([Edit(start, start, f"expect: [{in_flow}], ")])
    if not lists:
        indent = " " * top.start_mark.column
        return file.edited(
            [
                file.before_line(
                    top.end_mark.line + 1 + bool(top.end_mark.column),
                    f"{indent}expect:\n{in_block(indent + '  ')}",
                )
            ]
        )
    (known,) = lists
    if isinstance(known, yaml.ScalarNode) and not known.value:
        return file.edited([file.before_line(known.start_mark.line + 2, in_block("  "))])
    if not isinstance(known, yaml.SequenceNode):
        raise NoFixError("The matrix's `expect` is not a list. Make it one.")
    if known.flow_style:
        start = known.start_mark.index + 1
        return file.edited([Edit(start, start, in_flow)])
    line = known.start_mark.line + 1
    return file.edited([file.before_line(line, in_block(file.indent_of(line)))])


def _in_flow(value: object) -> str:
    """Returns a value as YAML on one line, with all its text in quotes."""
    text = yaml.safe_dump(
        [value], default_style='"', default_flow_style=True, sort_keys=False, width=sys.maxsize
    )
    return text.strip()[1:-1]
