"""The report as JUnit XML, with a `testsuite` for each cell.

A cell that did not run is a test case too, so that CI cannot miss it.
"""

from collections import Counter
from collections.abc import Iterator
from xml.sax.saxutils import escape

from benchgrid.findings.analysis import Analysis
from benchgrid.probe.protocol.execution import FAILING, Outcome
from benchgrid.reports import wording
from benchgrid.reports.safe_text import printable
from benchgrid.results.model import CellResult, Result, Status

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
    names = {suite: {id: _names(suite, id) for id in ids} for suite, ids in analysis.grid.ids.items()}
    yield '<?xml version="1.0" encoding="utf-8"?>\n<testsuites name="benchgrid">\n'
    for cell in analysis.grid.cells:
        title = _escape(cell.label + "".join(f" ({name})" for name in cell.stand_ins))
        cell_case, allowed = _cell_case(cell), _allowed(cell)
        yield f'<testsuite name="{title}" {_totals(cell, cell_case)} time="{cell.seconds:.3f}">\n<properties>'
        properties = {**cell.axes, "stand_ins": ",".join(cell.stand_ins)}
        if cell.allow_failure:
            properties["allow_failure"] = "true"
        if cell.unused_framework:
            properties["framework_imported"] = "false"
        for name, value in properties.items():
            yield f'<property name="{_escape(name)}" value="{_escape(value)}"/>'
        yield "</properties>\n"
        if cell_case:
            yield _case(title, '" name="(cell)"', cell_case, allowed if cell.is_excused else frozenset())
        for suite, results in cell.results.items():
            yield "".join([_case(title, names[suite][id], result, allowed) for id, result in results.items()])
        if sentences := wording.untested([cell]):
            yield f"<system-out>{_text(' '.join(sentences))}</system-out>\n"
        yield "</testsuite>\n"
    yield "</testsuites>\n"


def _allowed(cell: CellResult) -> frozenset[Outcome]:
    """Returns the outcomes that the cell is allowed to have, and that are therefore given as skipped."""
    if cell.is_excused:
        return FAILING | {Outcome.NOT_RUN}
    return FAILING if cell.allow_failure else frozenset()


def _totals(cell: CellResult, cell_case: Result | None) -> str:
    allowed, elements = _allowed(cell), Counter[str | None]()
    for outcome, count in cell.counts.items():
        elements["skipped" if outcome in allowed else _ELEMENTS.get(outcome)] += count
    if cell_case:
        elements["skipped" if cell.is_excused else _ELEMENTS[cell_case.outcome]] += 1
    failures, errors, skipped = (elements[name] for name in ("failure", "error", "skipped"))
    return f'tests="{elements.total()}" failures="{failures}" errors="{errors}" skipped="{skipped}"'


def _cell_case(cell: CellResult) -> Result | None:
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


def _case(title: str, names: str, result: Result, allowed: frozenset[Outcome]) -> str:
    start = f'<testcase classname="{title}{names} time="{result.duration:.3f}"'
    element = _ELEMENTS.get(result.outcome)
    if not element:
        return f"{start}/>\n"
    body = _text("\n\n".join(filter(None, [result.details or result.message, *result.notes])))
    message = result.message[:_LONGEST_MESSAGE]
    if result.outcome in allowed:
        element, message = "skipped", f"Allowed failure: {message}"
    attributes = f'type="{result.outcome}" message="{_escape(message)}"'
    output = f"<system-out>{_text(result.output)}</system-out>" if result.output else ""
    return f"{start}><{element} {attributes}>{body}</{element}>{output}</testcase>\n"


def _text(text: str) -> str:
    return escape(printable(text))


def _escape(value: str) -> str:
    """Escapes text for an attribute, where a parser would turn a raw line break or tab into a space."""
    return _text(value).replace('"', "&quot;").replace("\n", "&#10;").replace("\t", "&#9;")
