"""Turns pytest's reports on one test into one execution."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Sequence

from ..output import shorten
from ..protocol.execution import FAILING, Execution, Outcome
from ..protocol.ids import TestId

_MESSAGE_BYTES = 2000
_DETAILS_BYTES = 32 * 1024


@dataclass
class Attempt:
    """One pass through a test's phases. A plugin that reruns tests makes several."""

    logged: list[Any] = field(default_factory=list)
    made: list[Any] = field(default_factory=list)
    """The reports as they were made. Some plugins log only those of the last attempt."""

    @property
    def failures(self) -> list[Any]:
        return [report for report in self.logged or self.made if _has_failed(report)]


def execution_of_test(id: TestId, attempts: Sequence[Attempt]) -> Execution:
    """Sums up the reports of each attempt at a test."""
    reports, last = [], attempts[-1]
    for attempt in attempts:
        if attempt.logged:
            reports += attempt.logged
            last = attempt
    execution = _execution_of_attempt(id, last.logged)

    failed_attempts, their_failures = 0, []
    for attempt in attempts:
        if attempt is not last and attempt.failures:
            failed_attempts += 1
            their_failures += attempt.failures
    if failed_attempts:
        if execution.outcome in FAILING:
            failed_attempts += 1
        elif execution.outcome is Outcome.PASSED:
            execution = _failure(id, Outcome.FLAKY, their_failures)
        execution.runs, execution.failures = len(attempts), failed_attempts

    execution.duration = round(sum(report.duration for report in reports if not _is_subtest(report)), 6)
    if execution.outcome in FAILING and reports:
        execution.output = shorten(reports[-1].caplog, _DETAILS_BYTES)
    return execution


def execution_of_collector(id: TestId, report: Any) -> Execution:
    """Describes a file or a folder whose import failed or was skipped."""
    if report.failed:
        return _failure(id, Outcome.ERROR, [report])
    return Execution(id, Outcome.SKIPPED, message=_skip_reason(report))


def mark_shared(report: Any, error: str) -> None:
    """Marks the report of a phase in which a shared fixture's tear-down raised. An xfail may yet excuse it."""
    report.benchgrid_shared_failure = shorten(
        f"In the tear-down of a shared fixture: {error}", _MESSAGE_BYTES
    )


def mark_expected(report: Any) -> None:
    """Marks a report whose failure, now or later, `expect` covers.

    xdist carries the mark from a worker to the main process.
    """
    report.benchgrid_is_expected = True


def is_left_out_of_status(report: Any) -> bool:
    """Checks whether a failure is expected, or is xdist's word of a crash, which the supervisor judges."""
    return (hasattr(report, "benchgrid_is_expected") and not _shared_failure(report)) or report.when == "???"


def _execution_of_attempt(id: TestId, reports: Sequence[Any]) -> Execution:
    failures = [report for report in reports if _has_failed(report)]
    if failures:
        is_outside_test = all(report.when in ("setup", "teardown") for report in failures)
        execution = _failure(id, Outcome.ERROR if is_outside_test else Outcome.FAILED, failures)
        execution.shared_failure = max(map(_shared_failure, failures))
        return execution
    outcome = Outcome.NOT_RUN  # There is no call under --setup-only, for instance.
    for report in reports:
        if _is_subtest(report):
            continue
        if hasattr(report, "wasxfail"):
            outcome = Outcome.XFAILED if report.skipped else Outcome.XPASSED
            return Execution(id, outcome, message=str(report.wasxfail))
        if report.skipped:
            return Execution(id, Outcome.SKIPPED, message=_skip_reason(report))
        if report.when == "call":
            outcome = Outcome.PASSED
    return Execution(id, outcome)


def _failure(id: TestId, outcome: Outcome, reports: Sequence[Any]) -> Execution:
    details = "\n\n".join(_heading(report) + report.longreprtext for report in reports[:20])
    return Execution(
        id,
        outcome,
        message=shorten(_message(reports[0]).strip(), _MESSAGE_BYTES),
        details=shorten(details, _DETAILS_BYTES),
    )


def _message(report: Any) -> str:
    """Returns a failure's exception, or else the last line that pytest marks with `E`, or else the last of all."""
    crash = getattr(report.longrepr, "reprcrash", None)
    if crash:
        return str(crash.message)
    lines: list[str] = report.longreprtext.strip().splitlines() or [""]
    for line in reversed(lines):
        if line.startswith("E "):
            return line[1:]
    return lines[-1]


def _shared_failure(report: Any) -> str:
    return getattr(report, "benchgrid_shared_failure", "")


def _skip_reason(report: Any) -> str:
    reason = report.longrepr[2] if isinstance(report.longrepr, tuple) else report.longreprtext
    return shorten(reason.replace("Skipped: ", "", 1), _MESSAGE_BYTES)


def _has_failed(report: Any) -> bool:
    """Checks whether a report is of a failure. Plugins add outcomes of their own, such as `rerun`."""
    return report.outcome not in ("passed", "skipped")


def _is_subtest(report: Any) -> bool:
    return type(report).__name__ in ("SubtestReport", "SubTestReport")


def _heading(report: Any) -> str:
    if _is_subtest(report):
        return f"In the subtest {report.head_line}:\n"
    return {"setup": "In set-up:\n", "teardown": "In tear-down:\n"}.get(report.when, "")
