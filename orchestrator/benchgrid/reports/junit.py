"""The report as JUnit XML, with a `testsuite` for each cell.

A cell that did not run is a test case too, so that CI cannot miss it.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from xml.sax.saxutils import escape

from benchgrid.findings.analysis import Analysis
from benchgrid.probe.protocol.execution import FAILING, Outcome
from benchgrid.reports import wording
from benchgrid.reports.safe_text import printable
from benchgrid.results.model import CellResult, Grid, Result, Status, TestKey

_ELEMENTS = {
    Outcome.FAILED: "failure",
    Outcome.FLAKY: "failure",
    Outcome.ERROR: "error",
    Outcome.CRASHED: "error",
    Outcome.TIMEOUT: "error",
    Outcome.OOM: "error",
    Outcome.NOT_RUN: "error",
    Outcome.SKIPPED: "skipped",
    Outcome.XFAILED: "skipped",
}
_LONGEST_MESSAGE = 2000


def render(analysis: Analysis) -> Iterator[str]:
    names = {}
    for suite, ids in analysis.grid.ids.items():
        names[suite] = {id: _names(suite, id) for id in ids}
    yield '<?xml version="1.0" encoding="utf-8"?>\n<testsuites name="benchgrid">\n'
    for cell in analysis.grid.cells:
        yield from _testsuite(analysis.grid, cell, names)
    yield "</testsuites>\n"


def _testsuite(grid: Grid, cell: CellResult, names: Mapping[str, Mapping[str, str]]) -> Iterator[str]:
    """Yields a cell's element. `names` has the XML of each test's names, which all the cells share."""
    title = cell.label
    for stand_in in cell.stand_ins:
        title += f" ({stand_in})"
    title = _escape(title)
    cell_case, allowed = _cell_case(cell), _allowed(cell)

    yield f'<testsuite name="{title}" {_totals(cell, cell_case)} time="{cell.seconds:.3f}">\n'
    yield from _properties(cell)
    if cell_case:
        yield _case(title, '" name="(cell)"', cell_case, is_allowed=cell.is_excused)
    for suite, results in cell.results.items():
        cases = []
        for id, result in results.items():
            if result.failures and (answer := grid.answer_about(cell, TestKey(suite, id))):
                result = replace(result, notes=(*result.notes, answer.text))
            cases.append(_case(title, names[suite][id], result, result.outcome in allowed))
        yield "".join(cases)
    untested = wording.untested([cell])
    if untested:
        yield f"<system-out>{_text(' '.join(untested))}</system-out>\n"
    yield "</testsuite>\n"


def _properties(cell: CellResult) -> Iterator[str]:
    properties = {**cell.axes, "stand_ins": ",".join(cell.stand_ins)}
    if cell.allow_failure:
        properties["allow_failure"] = "true"
    if cell.unused_framework:
        properties["framework_imported"] = "false"
    yield "<properties>"
    for name, value in properties.items():
        yield f'<property name="{_escape(name)}" value="{_escape(value)}"/>'
    yield "</properties>\n"


def _allowed(cell: CellResult) -> frozenset[Outcome]:
    """Returns the outcomes that the cell is allowed to have, and that are therefore given as skipped."""
    if cell.is_excused:
        return FAILING | {Outcome.NOT_RUN}
    if cell.allow_failure:
        return FAILING
    return frozenset()


def _totals(cell: CellResult, cell_case: Result | None) -> str:
    allowed = _allowed(cell)
    elements = Counter[str | None]()
    for outcome, count in cell.counts.items():
        elements[_element(outcome, outcome in allowed)] += count
    if cell_case:
        elements[_element(cell_case.outcome, cell.is_excused)] += 1
    return (
        f'tests="{elements.total()}" failures="{elements["failure"]}" errors="{elements["error"]}" '
        f'skipped="{elements["skipped"]}"'
    )


def _element(outcome: Outcome, is_allowed: bool) -> str | None:
    """Returns the element that a test case with this outcome holds. A pass holds none."""
    if is_allowed:
        return "skipped"
    return _ELEMENTS.get(outcome)


def _cell_case(cell: CellResult) -> Result | None:
    """Returns a result that stands for the cell itself, if it did not run to its end."""
    if cell.status in (Status.PASSED, Status.FAILED):
        return None
    outcome = Outcome.SKIPPED if cell.status is Status.UNAVAILABLE else Outcome.ERROR
    return Result(outcome, message=f"{cell.status}: {cell.reason}")


def _names(suite: str, id: str) -> str:
    """Returns the XML for the end of a test's `classname` attribute, and for its `name` attribute."""
    path, bracket, parameters = id.partition("[")
    *parents, name = path.replace(".py::", "::").split("::")
    place = ".".join([suite, *parents]).replace("/", ".")
    return f'.{_escape(place)}" name="{_escape(name + bracket + parameters)}"'


def _case(title: str, names: str, result: Result, is_allowed: bool) -> str:
    start = f'<testcase classname="{title}{names} time="{result.duration:.3f}"'
    if result.outcome not in _ELEMENTS:
        return f"{start}/>\n"
    element = _element(result.outcome, is_allowed)
    message = result.message[:_LONGEST_MESSAGE]
    if is_allowed:
        message = f"Allowed failure: {message}"
    body = _text("\n\n".join(filter(None, [result.details or result.message, *result.notes])))
    content = f'<{element} type="{result.outcome}" message="{_escape(message)}">{body}</{element}>'
    if result.output:
        content += f"<system-out>{_text(result.output)}</system-out>"
    return f"{start}>{content}</testcase>\n"


def _text(text: str) -> str:
    return escape(printable(text))


def _escape(value: str) -> str:
    """Escapes text for an attribute, where a parser would turn a raw line break or tab into a space."""
    return _text(value).replace('"', "&quot;").replace("\n", "&#10;").replace("\t", "&#9;")
