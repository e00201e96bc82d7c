"""Folds a cell's events into its results and its status."""

import functools
import re
import sys
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchgrid.errors import UsageError
from benchgrid.results import store
from benchgrid.results.model import (
    FAILING,
    CellResult,
    Comparison,
    Outcome,
    Result,
    Status,
    Symptom,
    TestKey,
    headline,
)
from benchgrid.results.store import Event, Manifest, PlannedCell

UNFINISHED = "the run ended before this cell did"
_OUTCOMES = {outcome.value: outcome for outcome in Outcome}
_PASSED = Outcome.PASSED  # Looking a member up on its class is slow.


@dataclass(frozen=True)
class StoredRun:
    folder: Path
    manifest: Manifest
    cells: Sequence[CellResult]


def read_run(folder: Path, cells: Collection[str] | None = None) -> StoredRun:
    manifest = store.read_manifest(folder)
    wanted = [planned for planned in manifest.cells if cells is None or planned.name in cells]
    return StoredRun(folder, manifest, [read_cell(folder, planned) for planned in wanted])


def read_cell(run: Path, planned: PlannedCell) -> CellResult:
    folder = store.cell_folder(run, planned.name)
    try:
        return fold(planned, store.all_events(folder))
    except OSError as error:
        raise UsageError(f"cannot read {folder}/events.jsonl ({error.strerror}).") from error
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise UsageError(f"{folder}/events.jsonl is damaged. Copy it again, or remove it.") from error


def fold(planned: PlannedCell, events: Iterable[Event]) -> CellResult:
    folding, fingerprint = _Folding(planned), None
    for event in events:
        kind = event["event"]
        if kind == "result":
            folding.result(event)
            continue
        if kind == "begin" and event.get("fingerprint") != fingerprint:
            folding, fingerprint = _Folding(planned), event.get("fingerprint")
        # Events that a later release adds are passed over.
        if handle := getattr(folding, f"on_{kind.replace('-', '_')}", None):
            handle(event)
    return folding.finish()


def is_test(pattern: str, id: str) -> bool:
    """Whether a pattern names a test: as its id, or as whole parts of it such as a file or a name."""
    return bool(_compile(pattern).search(id))


@functools.cache
def _compile(pattern: str) -> re.Pattern[str]:
    body = ".*".join(map(re.escape, pattern.removeprefix("./").rstrip("/").split("*")))
    return re.compile(rf"(?:^|/|::){body}(?:$|/|::|\[)", re.DOTALL)


class _Folding:
    def __init__(self, planned: PlannedCell) -> None:
        self._cell = CellResult(planned.name, planned.axes, planned.values, label=planned.name)
        self._begun = self._ended = False
        self._suite = ""
        self._results: dict[str, Result] = {}
        self._collected: dict[str, list[str]] = {}
        self._stopped: dict[str, str] = {}
        self._errors: list[str] = []
        self._untruths: list[str] = []
        self._unavailable: str | None = None
        self._expected: Sequence[Mapping[str, str]] = ()

    def on_begin(self, event: Event) -> None:
        cell = self._cell
        self._begun, self._ended = True, False
        self._suite, self._errors, self._stopped, self._unavailable = "", [], {}, None
        self._expected = event.get("expect", ())
        cell.rerun, cell.notes = event.get("rerun", ()), tuple(event.get("notes", ()))
        # An attempt that cannot start must not relabel the results of an earlier one.
        if not any(cell.results.values()):
            cell.engine, cell.origin = event.get("engine"), event.get("origin", {})
            cell.stand_ins = tuple(event.get("stand_ins", ()))

    def on_observed(self, event: Event) -> None:
        self._cell.observed, self._cell.is_true = event["facts"], event["is_true"]

    def on_imported(self, event: Event) -> None:
        self._cell.observed = {**self._cell.observed, "imported_from": event["from"]}

    def on_untrue(self, event: Event) -> None:
        self._cell.is_true = False
        # What a suite's own process showed stays true of its results, which a resumed run keeps.
        (self._untruths if self._suite else self._errors).append(event["reason"])

    def on_error(self, event: Event) -> None:
        self._errors.append(event["reason"])

    def on_unavailable(self, event: Event) -> None:
        self._unavailable = event["reason"]

    def on_suite(self, event: Event) -> None:
        self._suite = event["name"]
        self._results = self._cell.results.setdefault(self._suite, {})

    def on_collected(self, event: Event) -> None:
        self._collected.setdefault(self._suite, []).extend(event["ids"])

    def on_preamble(self, event: Event) -> None:
        self._cell.preambles.setdefault(self._suite, event["output"])

    def on_suite_end(self, event: Event) -> None:
        if event.get("stopped"):
            self._stopped[self._suite] = event["stopped"]

    def on_end(self, event: Event) -> None:
        self._ended = True
        self._cell.seconds += event.get("seconds", 0)

    def result(self, event: Event) -> None:
        # There may be millions of these. Most are passes with only a process and a duration to add.
        id, outcome = sys.intern(event["id"]), _OUTCOMES[event["outcome"]]
        result = Result(outcome, 1, 0, float(event.get("duration", 0)), event.get("process", 0))
        size = len(event)
        if margins := event.get("margins"):
            result.margin = margins[0]["margin"]
            self._compare(id, margins)
            size -= 1
        if size > 5 or outcome is not _PASSED or not (result.duration and result.process):
            _fill(result, event)
        known = self._results.get(id)
        self._results[id] = known + result if known else result

    def _compare(self, id: str, margins: Sequence[Any]) -> None:
        for found in margins:
            known, margin = self._cell.comparisons.get(found["site"]), found["margin"]
            if known is None or margin is None or margin >= known.severity:
                fields = map(found.get, Comparison._fields[1:])
                self._cell.keep_worst(found["site"], Comparison(TestKey(self._suite, id), *fields))

    def finish(self) -> CellResult:
        cell = self._cell
        for suite, ids in self._collected.items():
            results = cell.results[suite]
            why = self._stopped.get(suite) or ("the suite ended early" if self._ended else UNFINISHED)
            for id in [id for id in ids if id not in results]:
                results[id] = Result(Outcome.NOT_RUN, runs=0, message=why)
        for expected in self._expected:
            for test, result in cell.items():
                if is_test(expected["test"], test.id):
                    _expect(result, expected["reason"])
        cell.is_true = cell.is_true and not self._untruths
        cell.status, cell.reason = self._status()
        return cell

    def _status(self) -> tuple[Status, str | None]:
        cell = self._cell
        errors = "\n".join(dict.fromkeys([*self._untruths, *self._errors]))
        if not self._begun:
            return Status.MISSING, errors or "planned, but never reported"
        if self._unavailable is not None and not cell.counts:
            return Status.UNAVAILABLE, self._unavailable
        if self._errors or self._untruths or not self._ended:
            return Status.ERROR, errors or UNFINISHED
        if cell.failing:
            return Status.FAILED, None
        if cell.counts[Outcome.NOT_RUN]:
            why = next(iter(self._stopped.values()), self._unavailable or "see pytest.log")
            return Status.ERROR, f"some tests were not run: {why}"
        return Status.PASSED, None if cell.counts else "no test was selected"


def _fill(result: Result, event: Event) -> None:
    is_failing = result.outcome in FAILING
    result.runs = int(event.get("runs", result.outcome is not Outcome.NOT_RUN))
    result.failures = int(event.get("failures", is_failing))
    result.message = sys.intern(event.get("message", ""))
    result.details = sys.intern(event.get("details", ""))
    result.output = sys.intern(event.get("output", ""))
    result.notes = tuple(event.get("notes", ()))
    result.benchmark = event.get("benchmark")
    if is_failing:
        kind = Outcome.FAILED if result.outcome is Outcome.FLAKY else result.outcome
        result.symptoms = (Symptom(kind, headline(result.message), result.failures),)


def _expect(result: Result, reason: str) -> None:
    if result.outcome in FAILING or result.outcome is Outcome.PASSED:
        note = f"Expected to fail{': ' * bool(reason)}{reason} (outcome: {result.outcome})."
        result.outcome = Outcome.XFAILED if result.outcome in FAILING else Outcome.XPASSED
        result.notes = (*result.notes, note)
        result.message = result.message or note
