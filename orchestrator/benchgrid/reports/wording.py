"""The sentences and the marks that the formats share."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC

from benchgrid.errors import Exit
from benchgrid.findings.analysis import Analysis
from benchgrid.findings.finding import Age, Finding
from benchgrid.findings.words import abridged, plural, tally
from benchgrid.probe.protocol.execution import FAILING, IDLE, Outcome
from benchgrid.results.model import CHOOSE_DEVICE, CellResult, Grid, Status, Symptom

STAND_INS = {
    "emulated": "the CPU was emulated by QEMU",
    "no-gpu": "NOT TESTED ON A GPU: the CUDA image ran on the CPU",
    "tf32-simulated": "TF32 was simulated on the CPU, as a check of sensitivity and not a prediction",
}
PASSED_AS_ALLOWED = "passed, with allowed failures"
PASSED_AS_BEFORE = "passed, with no regression"
ALLOWED_HEADING = "Allowed failures"
MESSAGES_DIFFER = "The messages differ:"
_MOST_MESSAGES = 4
_MOST_FIXED = 10
_MARKS = {Status.PASSED: "pass", Status.ERROR: "ERROR", Status.UNAVAILABLE: "-", Status.MISSING: "MISSING"}


def stand_in(name: str) -> str:
    """Describes a stand-in. An unknown one, which a later release may have stored, is given by its name."""
    return STAND_INS.get(name, name)


def symptom(found: Symptom) -> str:
    return f"{plural(found.count, 'time')}: {found.headline}"


def differing_messages(finding: Finding) -> list[str]:
    """Returns a line for each of a finding's first few messages, or none if it has only one."""
    lines = [symptom(found) for found in finding.symptoms]
    for variant in finding.variants:
        who = []
        if len(finding.tests) > 1:
            who.append(plural(variant.tests, "test"))
        if len(variant.cells) < len(finding.failing):
            who.append(f"in {abridged(variant.cells, 2)}")
        if who:
            lines.append(f"{' '.join(who)}: {variant.headline}")
        else:
            lines.append(variant.headline)
    if len(lines) > _MOST_MESSAGES + 1:
        lines[_MOST_MESSAGES:] = [f"and {plural(len(lines) - _MOST_MESSAGES, 'more message')}"]
    return lines


def gist(finding: Finding) -> str:
    """Returns one line for a finding's message, which says if there are others."""
    count = len(finding.symptoms or finding.variants)
    if count:
        return f"{count:,} messages, such as: {finding.example.text.headline}"
    return finding.example.text.headline


def margin(value: float | None) -> str:
    return "inf" if value is None else f"{value:.3g}"


def overall_status(grid: Grid) -> str:
    """Returns a run's result in words.

    It can say both failed and incomplete, whereas the exit code has room for only the worse of the two.
    """
    has_failed = any(cell.is_red for cell in grid.cells if not cell.allow_failure)
    if grid.exit_code is Exit.INCOMPLETE:
        return "failed, and incomplete" if has_failed else "incomplete"
    if has_failed:
        return "failed"
    if grid.counts.keys() <= IDLE:
        return "nothing tested"
    if any(cell.failing and not cell.allow_failure for cell in grid.cells):
        return PASSED_AS_BEFORE
    if any(cell.is_excused for cell in grid.cells):
        return PASSED_AS_ALLOWED
    return "passed"


def status(cell: CellResult) -> str:
    """Returns a cell's status for people, to whom a cell that tested nothing has not passed."""
    if cell.is_idle:
        return "skipped" if cell.counts else "empty"
    if cell.is_excused:
        return f"{cell.status} (allowed)"
    return cell.status


def summary(grid: Grid) -> str:
    """Returns two sentences that count the cells by status and the tests by outcome."""
    cells, tests = _count_cells(grid), _count_tests(grid)
    if not tests:
        return f"Cells: {cells}. No test ran."
    return f"Cells: {cells}. Tests: {tests}."


def _count_cells(grid: Grid) -> str:
    counts = Counter(status(cell) for cell in grid.cells)
    words = (*Status, "skipped", "empty", "failed (allowed)", "error (allowed)")
    return ", ".join(f"{counts[word]} {word}" for word in words if counts[word])


def _count_tests(grid: Grid) -> str:
    allowed = Counter[Outcome]()
    for cell in grid.cells:
        if cell.allow_failure:
            for outcome in FAILING:
                allowed[outcome] += cell.counts[outcome]
    counted = grid.counts - allowed
    parts = []
    if counted:
        parts.append(tally(counted))
    for outcome in Outcome:
        if allowed[outcome]:
            parts.append(f"{allowed[outcome]:,} {outcome} (allowed)")
    return ", ".join(parts)


def ages(analysis: Analysis) -> str:
    """Returns a sentence that counts the new and the known failures. It is empty if there is no earlier run."""
    if not analysis.ages:
        return ""
    counts = analysis.ages.counts([cell for cell in analysis.grid.cells if not cell.allow_failure])
    sentences = []
    if analysis.grid.base:
        return _against_base(analysis.grid, counts)
    if counts:
        parts = [f"{count:,} {age}" for age, count in counts.items()]
        sentences.append(f"Failures: {', '.join(parts)}.")
    if analysis.ages.unread:
        unread = plural(analysis.ages.unread, "earlier run")
        sentences.append(f"Not read yet: {unread}. `benchgrid history` reads them all.")
    return " ".join(sentences)


def _against_base(grid: Grid, counts: dict[Age, int]) -> str:
    regressions = counts.pop(Age.REGRESSION, 0)
    parts = []
    if regressions:
        parts.append(plural(regressions, "regression"))
    elif grid.exit_code is Exit.OK:
        parts.append("no regression")
    parts += [f"{plural(count, 'failure')} {age}" for age, count in counts.items()]
    if grid.fixed:
        parts.append(f"{sum(map(len, grid.fixed.values())):,} fixed")
    return f"Since {str(grid.base)[:10]}: {', '.join(parts)}." if parts else ""


def fixed(grid: Grid) -> list[str]:
    """Returns a line for each of the first few tests that the change has fixed."""
    lines = []
    for test, labels in list(grid.fixed.items())[:_MOST_FIXED]:
        lines.append(f"{test.id} in {abridged(labels)}" if len(grid.cells) > 1 else test.id)
    if len(grid.fixed) > _MOST_FIXED:
        lines.append(f"and {len(grid.fixed) - _MOST_FIXED:,} more")
    return lines


def tested(grid: Grid) -> str:
    """Says what was tested and when: the project, the commit and the date, as far as the run recorded them."""
    parts = [manifest.project for manifest in grid.manifests if manifest.project][:1]
    commits: dict[str, None] = {}
    for cell in grid.cells:
        if commit := cell.origin.get("commit"):
            commits[commit[:10] + (" with changes" if cell.origin.get("dirty") else "")] = None
    if commits:
        parts.append(f"commit {abridged(list(commits), 2)}")
    if grid.manifests:
        parts.append(f"{grid.manifests[-1].created.astimezone(UTC):%Y-%m-%d %H:%M} UTC")
    return ", ".join(parts)


def by_age(findings: Sequence[Finding]) -> dict[Age | None, list[Finding]]:
    groups = defaultdict(list)
    for finding in findings:
        groups[finding.age].append(finding)
    return groups


def mark(cell: CellResult) -> str:
    """Returns a cell's status in a word or two, with its footnote marks."""
    if cell.is_idle:
        word = status(cell)
    elif cell.status is Status.FAILED:
        word = f"FAIL {cell.failing}"
    else:
        word = _MARKS[cell.status]
    if cell.is_excused:
        word = f"{word.lower()} (allowed)"
    elif is_cleared(cell):
        word = word.lower()
    return word + footnote_marks(cell)


def is_cleared(cell: CellResult) -> bool:
    """Checks whether a cell has failures, of which none is held against the change."""
    return cell.status is Status.FAILED and not (cell.is_red or cell.lacks_verdicts)


def footnote_marks(cell: CellResult) -> str:
    """Returns a star for a stand-in, and `!` for an unused framework or GPU."""
    marks = ""
    if cell.stand_ins:
        marks += "*"
    if cell.unused_framework or _hides_idle_gpu(cell):
        marks += "!"
    return marks


def unused_framework(framework: str, where: str = "") -> str:
    """Says that tests never imported their framework, and how a library can be made to choose it."""
    return (
        f"The tests{where} never imported {framework}, so they say nothing about it. If the library picks its "
        f"back end from a variable, set that on the axis value, as in framework: {{{framework}: "
        f"{{env: {{MYLIB_BACKEND: {framework}}}}}}}"
    )


def _hides_idle_gpu(cell: CellResult) -> bool:
    """Checks whether a cell has left its GPU idle, and its status does not say so."""
    return cell.left_gpu_idle and cell.status in (Status.PASSED, Status.FAILED)


def _idle_gpu(where: str = "") -> str:
    return f"The tests that ran{where} never used the GPU, so they say nothing about it. {CHOOSE_DEVICE}"


def notes(cell: CellResult) -> list[str]:
    sentences = list(cell.notes)
    if cell.unused_framework:
        sentences.append(unused_framework(cell.unused_framework))
    if _hides_idle_gpu(cell):
        sentences.append(_idle_gpu())
    return sentences


def untested(cells: Sequence[CellResult]) -> list[str]:
    """Returns a sentence for each way in which some cells tested less than their names suggest."""
    idle, unused = defaultdict(list), defaultdict(list)
    for cell in cells:
        if cell.is_idle:
            idle[cell.reason].append(cell.label)
        elif cell.unused_framework:
            unused[cell.unused_framework].append(cell.label)
    sentences = []
    for reason, labels in idle.items():
        sentences.append(f"Nothing was tested in {abridged(labels)}: {reason}.")
    for framework, labels in unused.items():
        where = f" in {abridged(labels)}"
        sentences.append(f"! {unused_framework(framework, where)}.")
    if labels := [cell.label for cell in cells if _hides_idle_gpu(cell)]:
        where = f" in {abridged(labels)}"
        sentences.append(f"! {_idle_gpu(where)}.")
    return sentences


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

    @property
    def labels(self) -> list[str]:
        return [cell.label for cell in self.cells]


def problems(cells: Sequence[CellResult]) -> list[Problem]:
    """Returns the errors, then the missing cells, and then the errors that are allowed."""
    found = []
    for status, is_allowed in ((Status.ERROR, False), (Status.MISSING, False), (Status.ERROR, True)):
        candidates = [cell for cell in cells if cell.is_excused == is_allowed]
        for reason, alike in by_reason(candidates, status).items():
            found.append(Problem(status, reason, alike, is_allowed))
    return found


def by_stand_in(cells: Sequence[CellResult]) -> dict[str, list[str]]:
    """Returns the labels of the cells that used each stand-in."""
    labels = defaultdict(list)
    for cell in cells:
        for name in cell.stand_ins:
            labels[name].append(cell.label)
    return labels
