"""The words and the layout that the formats share."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from benchgrid.axes import value_label
from benchgrid.errors import Exit
from benchgrid.findings.analysis import Analysis
from benchgrid.findings.finding import Age, Finding
from benchgrid.findings.words import abridged, plural, tally
from benchgrid.probe.protocol.execution import FAILING, IDLE, Outcome
from benchgrid.results.model import CellResult, Grid, Status, Symptom

STAND_INS = {
    "emulated": "the CPU was emulated by QEMU",
    "no-gpu": "NOT TESTED ON A GPU: the CUDA image ran on the CPU",
    "tf32-simulated": "TF32 was simulated on the CPU, as a check of sensitivity and not a prediction",
}
PASSED_AS_ALLOWED = "passed, with allowed failures"
ALLOWED_HEADING = "Allowed failures"
MESSAGES_DIFFER = "The messages differ:"
_MOST_MESSAGES = 4


def stand_in(name: str) -> str:
    """Describes a stand-in. An unknown one, which a later release may have stored, is given by its name."""
    return STAND_INS.get(name, name)


def symptom(found: Symptom) -> str:
    return f"{plural(found.count, 'time')}: {found.headline}"


def differing_messages(finding: Finding) -> list[str]:
    """Returns a line for each of a finding's first few messages, or none if it has only one."""
    lines = list(map(symptom, finding.symptoms))
    for variant in finding.variants:
        who = [plural(variant.tests, "test")] if len(finding.tests) > 1 else []
        if len(variant.cells) < len(finding.failing):
            who.append(f"in {abridged(variant.cells, 2)}")
        lines.append(f"{' '.join(who)}: {variant.headline}" if who else variant.headline)
    if len(lines) > _MOST_MESSAGES + 1:
        return [*lines[:_MOST_MESSAGES], f"and {plural(len(lines) - _MOST_MESSAGES, 'more message')}"]
    return lines


def gist(finding: Finding) -> str:
    """Returns one line for a finding's message, which says if there are others."""
    count = len(finding.symptoms or finding.variants)
    return (f"{count:,} messages, such as: " if count else "") + finding.example.reading.headline


def margin(value: float | None) -> str:
    return "inf" if value is None else f"{value:.3g}"


def overall_status(grid: Grid) -> str:
    """Returns a run's result in words.

    It can say both failed and incomplete, whereas the exit code has room for only the worse of the two.
    """
    has_failed = any(cell.failing for cell in grid.cells if not cell.allow_failure)
    if grid.exit_code is Exit.INCOMPLETE:
        return "failed, and incomplete" if has_failed else "incomplete"
    if has_failed:
        return "failed"
    if grid.counts.keys() <= IDLE:
        return "nothing tested"
    return PASSED_AS_ALLOWED if any(cell.is_excused for cell in grid.cells) else "passed"


def status(cell: CellResult) -> str:
    """Returns a cell's status for people, to whom a cell that tested nothing has not passed."""
    if cell.is_idle:
        return "skipped" if cell.counts else "empty"
    return f"{cell.status} (allowed)" if cell.is_excused else cell.status


def summary(grid: Grid) -> str:
    """Returns two sentences that count the cells by status and the tests by outcome."""
    statuses = Counter(map(status, grid.cells))
    words = (*Status, "skipped", "empty", *(f"{status} (allowed)" for status in Status))
    cells = ", ".join(f"{statuses[word]} {word}" for word in words if statuses[word])
    allowed = Counter[Outcome]()
    for cell in grid.cells:
        if cell.allow_failure:
            allowed.update({outcome: cell.counts[outcome] for outcome in FAILING})
    excused = [f"{allowed[outcome]:,} {outcome} (allowed)" for outcome in Outcome if allowed[outcome]]
    tests = ", ".join(filter(None, [tally(grid.counts - allowed), *excused]))
    return f"Cells: {cells}. " + (f"Tests: {tests}." if tests else "No test ran.")


def ages(analysis: Analysis) -> str:
    """Returns a sentence that counts the new and the known failures. It is empty if there is no earlier run."""
    if not analysis.ages:
        return ""
    counts = analysis.ages.counts([cell for cell in analysis.grid.cells if not cell.allow_failure])
    parts = [f"{count:,} {age}" for age, count in counts.items()]
    sentences = [f"Failures: {', '.join(parts)}."] if parts else []
    if unread := analysis.ages.unread:
        sentences.append(
            f"Not read yet: {plural(unread, 'earlier run')}. `benchgrid history` reads them all."
        )
    return " ".join(sentences)


def by_age(findings: Sequence[Finding]) -> dict[Age | None, list[Finding]]:
    groups = defaultdict(list)
    for finding in findings:
        groups[finding.age].append(finding)
    return groups


def mark(cell: CellResult) -> str:
    """Returns a cell's status in a word or two. A star marks a stand-in, and `!` an unused framework."""
    words = {
        Status.PASSED: status(cell) if cell.is_idle else "pass",
        Status.FAILED: f"FAIL {cell.failing}",
        Status.ERROR: "ERROR",
        Status.UNAVAILABLE: "-",
        Status.MISSING: "MISSING",
    }
    word = f"{words[cell.status].lower()} (allowed)" if cell.is_excused else words[cell.status]
    return word + footnote_marks(cell)


def footnote_marks(cell: CellResult) -> str:
    return ("*" if cell.stand_ins else "") + ("!" if cell.unused_framework else "")


def unused_framework(framework: str, where: str = "") -> str:
    """Says that tests never imported their framework, and how a library can be made to choose it."""
    return (
        f"The tests{where} never imported {framework}, so they say nothing about it. If the library picks its "
        f"back end from a variable, set that on the axis value, as in framework: {{{framework}: "
        f"{{env: {{MYLIB_BACKEND: {framework}}}}}}}"
    )


def notes(cell: CellResult) -> list[str]:
    return [*cell.notes, *([unused_framework(cell.unused_framework)] if cell.unused_framework else [])]


def untested(cells: Sequence[CellResult]) -> list[str]:
    """Returns a sentence for each way in which some cells tested less than their names suggest."""
    idle, unused = defaultdict(list), defaultdict(list)
    for cell in cells:
        if cell.is_idle:
            idle[cell.reason].append(cell.label)
        elif cell.unused_framework:
            unused[cell.unused_framework].append(cell.label)
    return [
        *(f"Nothing was tested in {abridged(labels)}: {reason}." for reason, labels in idle.items()),
        *(f"! {unused_framework(name, f' in {abridged(labels)}')}." for name, labels in unused.items()),
    ]


def by_reason(cells: Sequence[CellResult], status: Status) -> dict[str, list[CellResult]]:
    """Groups the cells that have a status by their reason for it."""
    groups = defaultdict(list)
    for cell in cells:
        if cell.status is status:
            groups[cell.reason or ""].append(cell)
    return groups


@dataclass(frozen=True)
class Problem:
    """Cells that are in error or missing for one reason."""

    status: Status
    reason: str
    cells: Sequence[CellResult]
    is_allowed: bool

    @property
    def kind(self) -> str:
        return status(self.cells[0])


def problems(cells: Sequence[CellResult]) -> list[Problem]:
    """Returns the errors, then the missing cells, and then the errors that are allowed."""
    return [
        Problem(status, reason, found, is_allowed)
        for status, is_allowed in ((Status.ERROR, False), (Status.MISSING, False), (Status.ERROR, True))
        for reason, found in by_reason([c for c in cells if c.is_excused == is_allowed], status).items()
    ]


def by_stand_in(cells: Sequence[CellResult]) -> dict[str, list[str]]:
    """Returns the labels of the cells that used each stand-in."""
    names = dict.fromkeys(name for cell in cells for name in cell.stand_ins)
    return {name: [cell.label for cell in cells if name in cell.stand_ins] for name in names}


@dataclass(frozen=True)
class Pivot:
    """Cells laid out with the first axes down the side, and the last across the top."""

    columns: Sequence[tuple[str, ...]]
    rows: dict[str, dict[tuple[str, ...], CellResult]]


def pivot(cells: Sequence[CellResult], most_columns: int) -> Pivot:
    """Lays cells out as a table, with up to half the axes across the top, as `most_columns` allows."""
    shared = [axis for axis in cells[0].axes if all(axis in cell.axes for cell in cells)]

    def column(cell: CellResult, axes: Sequence[str]) -> tuple[str, ...]:
        return tuple(value_label(axis, cell.axes[axis]) for axis in axes)

    across: list[str] = []
    for count in range(1, (len(shared) + 1) // 2 + 1):
        if len({column(cell, shared[-count:]) for cell in cells}) <= most_columns:
            across = shared[-count:]
    rows: dict[str, dict[tuple[str, ...], CellResult]] = defaultdict(dict)
    for cell in cells:
        side = "-".join(column(cell, [axis for axis in cell.axes if axis not in across]))
        rows[side + cell.label.removeprefix(cell.name)][column(cell, across)] = cell
    columns = list(dict.fromkeys(column(cell, across) for cell in cells))
    firsts = [key[:1] for key in columns]
    return Pivot(sorted(columns, key=lambda key: firsts.index(key[:1])), rows)
