"""The steps of `trace`: record both sides, find the sources, swap them, and measure the causes."""

import contextlib
import itertools
import tempfile
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from benchgrid.causes.failure import RecordedFailure
from benchgrid.causes.search.sampling import CannotRunError, OutOfTimeError
from benchgrid.causes.why import FailureQuery, open_failure
from benchgrid.errors import UsageError
from benchgrid.files import write_atomically
from benchgrid.notices import notify
from benchgrid.probe.protocol.execution import DEATHS
from benchgrid.probe.protocol.tracing import CALLS, OPERATIONS, Place
from benchgrid.trace import one_way, page
from benchgrid.trace.answer import ChaoticLoop, Findings, TraceAnswer
from benchgrid.trace.array_store import ArrayStore
from benchgrid.trace.chaos import amplifying_regions, find_chaos
from benchgrid.trace.differences import changed_types
from benchgrid.trace.measures import find_amplifier, follow_error, measure_accuracy
from benchgrid.trace.recording import (
    DisagreementError,
    DoesNotPassError,
    NoAnswerError,
    Recording,
    find_varying,
    keeps_results,
    record,
    record_opened,
)
from benchgrid.trace.records import operation_at_site, place_at
from benchgrid.trace.sides import Sides
from benchgrid.trace.sources import Sources, find_sources
from benchgrid.trace.swaps import MOST_CAUSES, Swaps, sort_sources
from benchgrid.trace.tracer import Tracer

_MOST_SIDES = 3
_MOST_OPENINGS = 3
"""Enough for a library that calls a jitted function with a loop in it."""
_LEFT_OUT = {
    OPERATIONS: "the operations inside the frameworks: tracing them changes the outcome",
    CALLS: "the calls and operators in the project's code: tracing them changes the outcome",
}


def trace(query: FailureQuery, against: Sequence[str], seconds: float) -> TraceAnswer:
    """Traces a failure within a time budget, and writes the page."""
    with contextlib.ExitStack() as stack:
        failure, oracle = stack.enter_context(open_failure(query))
        _check_traceable(failure)
        notify(f"Which operation fails {failure.test} in {failure.cell.name}?")
        stack.enter_context(oracle.runner.within(seconds))
        # Not among the temporary files, which may be held in memory.
        folder = stack.enter_context(
            tempfile.TemporaryDirectory(prefix="arrays-", dir=failure.experiments_folder)
        )
        tracer = Tracer(oracle, Path(folder), ArrayStore())
        stack.callback(tracer.arrays.close)
        answer = TraceAnswer(failure, failure.cell.name, runs=tracer.log)
        try:
            sides = Sides(failure, oracle, against, keeps_engine=any(query.engine))
            answer.failing = sides.failing.name
            _trace_or_find_varying(answer, tracer, sides, against)
        except NoAnswerError as error:
            answer.reason = str(error)
        except CannotRunError as error:
            answer.reason = f"The experiments could not go on: {error}."
            answer.untested.append(f"the remaining experiments: {error}")
        except OutOfTimeError:
            answer.reason = "The time ran out before a cause was confirmed."
            answer.untested.append("the remaining experiments: the time ran out. Give it a larger --budget")
    if answer.findings:
        answer.page = failure.file_about("trace", ".html")
        write_atomically(answer.page, page.render(answer))
    return answer


def _check_traceable(failure: RecordedFailure) -> None:
    if not failure.is_pytest_test:
        raise UsageError(
            f"trace needs a test that pytest runs, which {failure.test} is not. Ask `benchgrid why`."
        )
    if failure.result.outcome in DEATHS:
        raise UsageError(
            f"trace needs a test that ends, and the outcome of {failure.test} is `{failure.result.outcome}`. "
            "Ask `benchgrid why`."
        )


def _trace_or_find_varying(answer: TraceAnswer, tracer: Tracer, sides: Sides, against: Sequence[str]) -> None:
    """Traces two sides. If that names no cause, and chance may be why, it looks for an operation that varies."""
    failure = answer.failure
    may_vary = failure.count.is_mixed or failure.record.observed.get("device") == "gpu"
    obstacle = None
    try:
        recording = _record_a_pair(answer, tracer, sides, against)
        answer.varying = recording.varying
        _investigate(answer, recording)
    except (NoAnswerError, UsageError) as error:
        obstacle, may_vary = error, may_vary or isinstance(error, DisagreementError)
    if may_vary and not (answer.causes or answer.varying or sides.failing.recorded):
        answer.varying = find_varying(tracer, sides.failing)
    if obstacle and not answer.varying:
        raise obstacle
    if obstacle:
        answer.untested.append("whether that is what fails the test: no side passes and repeats itself")


def _record_a_pair(answer: TraceAnswer, tracer: Tracer, sides: Sides, against: Sequence[str]) -> Recording:
    """Records the failing side with the first other one on which the test passes."""
    for side in itertools.islice(sides.passing(), _MOST_SIDES):
        try:
            answer.passing, answer.stand_ins = side.name, sorted({*sides.failing.stand_ins, *side.stand_ins})
            return record(tracer, sides.failing, side)
        except DoesNotPassError as error:
            sides.reasons.append(str(error))
    if sides.reasons:
        answer.passing = None
        reasons = [f"{reason.rstrip('.')}." for reason in sides.reasons]
        raise NoAnswerError(" ".join(["It passed nowhere here.", *reasons]))
    if answer.failure.is_from_elsewhere and not against:
        raise UsageError(
            f"that run has no recording of {answer.failure.test}. Ask for a file from `run --record`, or ask "
            "`benchgrid why` first: if that makes it fail here, trace uses the change that it finds."
        )
    if against:
        raise UsageError("--against selects only cells in which the test failed. Name one where it passes.")
    raise UsageError(
        f"{answer.failure.test} has passed in no other cell of the stored runs. Name one with --against, "
        "or ask `benchgrid why` first: trace then uses the change that it finds."
    )


def _investigate(answer: TraceAnswer, recording: Recording) -> None:
    """Searches the recording, and then inside any compiled function or library that it leads to."""
    answer.untested += [text for hook, text in _LEFT_OUT.items() if hook not in recording.method.hooks]

    def publish(findings: Findings) -> None:
        if findings.causes or not answer.causes:
            answer.findings = findings

    _note_chaos(answer, recording, is_exact=True)
    swaps = _search(answer, recording, publish)
    for _ in range(_MOST_OPENINGS):
        assert answer.findings
        best = answer.findings
        opened = _open(answer, best)
        if not opened:
            break
        inside = _inside(opened.method.opened - best.recording.method.opened)
        if not keeps_results(best.recording, opened):
            leads, lead_swaps = _search_for_leads(answer, opened)
            if leads and lead_swaps and opened.is_one_way and one_way.accounts_for(leads, lead_swaps, best):
                answer.findings, answer.leads, swaps = leads, (), lead_swaps
            else:
                answer.untested.append(f"{inside} as it really runs: opening it changes its result")
            break
        _note_chaos(answer, opened, is_exact=True)
        inner_swaps = _search(answer, opened, publish)
        if answer.findings is best:
            answer.untested.append(f"{inside}: no operation there was confirmed")
            break
        swaps = inner_swaps
    if answer.findings and swaps:
        if recording.is_one_way:
            one_way.write_back(answer, answer.findings, swaps)
        _measure(answer, answer.findings, swaps)
    if answer.findings:
        # A compiled loop need not be a source, and may only amplify an error that it is given.
        recording = answer.findings.recording
        _look_for_chaos_inside(answer, recording, amplifying_regions(recording), is_exact=True)


def _open(answer: TraceAnswer, findings: Findings) -> Recording | None:
    """Records the inside of the regions among the causes, or without a cause, among the sources."""
    closed = findings.recording
    regions = _regions([source.place for source in findings.causes or findings.sources], closed)
    if not regions:
        return None
    try:
        return record_opened(closed, regions)
    except NoAnswerError as error:
        answer.untested.append(f"{_inside(regions)}: {str(error)[0].lower()}{str(error)[1:-1]}")
    _look_for_chaos_inside(answer, closed, regions, is_exact=False)
    return None


def _regions(places: Iterable[Place], recording: Recording) -> frozenset[str]:
    """Returns the regions among some places that a recording has not opened."""
    return frozenset(place.region for place in places if place.region) - recording.method.opened


def _inside(regions: frozenset[str]) -> str:
    return f"the inside of {', '.join(sorted(regions))}"


def _search_for_leads(answer: TraceAnswer, recording: Recording) -> tuple[Findings | None, Swaps | None]:
    """Searches a recording whose bits are not the test's own, and then any loop that it leads to.

    Returns the innermost findings that have a cause, with their experiments.
    """
    found: list[Findings] = []
    innermost: tuple[Findings | None, Swaps | None] = None, None

    def publish(findings: Findings) -> None:
        found.append(findings)
        answer.leads = findings.causes or answer.leads

    for openings in range(1, _MOST_OPENINGS + 1):
        _note_chaos(answer, recording, is_exact=False)
        if swaps := _search(answer, recording, publish):
            innermost = found[-1], swaps
        opened = _open(answer, found[-1]) if openings < _MOST_OPENINGS else None
        if not opened:
            break
        recording = opened
    _look_for_chaos_inside(answer, recording, amplifying_regions(recording), is_exact=False)
    return innermost


def _look_for_chaos_inside(
    answer: TraceAnswer, closed: Recording, regions: frozenset[str], *, is_exact: bool
) -> None:
    """Opens regions only to follow the error in them. That may change an outcome, as any bit can in a chaotic loop."""
    for _ in range(_MOST_OPENINGS):
        if answer.loop or not regions:
            return
        try:
            opened = record_opened(closed, regions, keeps_outcomes=False)
        except NoAnswerError:
            return
        is_exact = is_exact and keeps_results(closed, opened)
        _note_chaos(answer, replace(opened, keeps_outcomes=is_exact), is_exact=is_exact)
        inner_places = []
        for step in opened.passing.steps_unlike(opened.failing):
            if step.key not in closed.passing.steps:
                inner_places.append(opened.passing.place_of(step))
        closed, regions = opened, _regions(inner_places, opened)


def _note_chaos(answer: TraceAnswer, recording: Recording, *, is_exact: bool) -> None:
    """Looks for a chaotic loop. One that is found further inside replaces an earlier one, if its bits are exact."""
    if answer.loop and not is_exact:
        return
    chaos = find_chaos(recording)
    if not chaos:
        return
    site = recording.paths_part
    branch = None
    if site:
        branch = place_at(site, recording.passing) or place_at(site, recording.failing)
    answer.loop = ChaoticLoop(chaos, branch, is_exact)


def _search(answer: TraceAnswer, recording: Recording, publish: Callable[[Findings], None]) -> Swaps | None:
    """Looks for the causes, and publishes what it has at each step. Returns its experiments if it found any."""
    findings = Findings(recording, recording.paths_part)
    publish(findings)
    if recording.is_one_way:
        return one_way.search(answer, findings, publish)
    sources = find_sources(recording)
    findings.sources = sources.found
    answer.untested += [*recording.passing.end.notes, *recording.failing.end.notes, *sources.trace.end.notes]
    if not sources.is_complete:
        answer.untested.append("the later part of the test: its sources have more arrays than can be swapped")
    if not sources.is_flipped:
        findings.reason = _why_swapping_fails(answer, recording, sources, findings.paths_part)
        return None
    swaps = Swaps(recording, sources.found)
    for findings.sorting in sort_sources(sources.found, swaps):
        findings.then_passes = swaps.mended_run(findings.sorting.causes).has_passed
        publish(findings)
    if findings.causes:
        return swaps
    if not swaps.harm(sources.found):
        but = f"swapped the other way they do not make it fail in {answer.passing}, so none is confirmed."
    else:
        but = f"no {MOST_CAUSES} or fewer were found that flip the outcome both ways."
        if answer.loop and answer.loop.chaos.fails_test:
            but += " In such a loop, any one of them may be enough."
        else:
            but += " The error may build up from many."
    findings.reason = f"With every source swapped, it passes in {answer.failing}. But {but}"
    return None


def _measure(answer: TraceAnswer, findings: Findings, swaps: Swaps) -> None:
    causes = findings.sorting.causes
    findings.accuracy = measure_accuracy(causes, findings.recording)
    findings.spread = follow_error(causes, swaps)
    if answer.loop and answer.loop.chaos.fails_test:
        return  # The whole loop amplifies. The highest gain in it is only that of the value that came closest to zero.
    if findings.spread.is_sampled:
        answer.untested.append(
            "some operations as amplifiers: the error reaches too many arrays to measure them all"
        )
    findings.amplifier = find_amplifier(causes, swaps, findings.spread.trace)


def _why_swapping_fails(
    answer: TraceAnswer, recording: Recording, sources: Sources, paths_part: str | None
) -> str:
    """Says why the test still fails when every source has the passing side's output."""
    passing, swapped = recording.passing, sources.trace
    if not (passing.steps or recording.failing.steps):
        return "No array operation was seen in the test."
    if not sources.is_complete:
        return "The test is too large to swap all its sources, and it still fails with those of its first part swapped."
    start = "It still fails with every source swapped." if sources.found else "No operation is a source."
    for key, step in swapped.steps.items():
        expected, place = passing.steps.get(key, step), swapped.place_of(step)
        if step.inputs != expected.inputs:
            return (
                f"{start} The inputs of {operation_at_site(place)} differ already, "
                "and what made them so was not seen."
            )
        types = changed_types(step, expected)
        if types and step.keeps_types:
            return (
                f"From equal input arrays, {operation_at_site(place)} returns {answer.in_cells(types)}. "
                "A swap cannot give it the other type, so it is not confirmed as the cause."
            )
    if paths_part:
        return f"{start} The two runs take different paths at {paths_part}."
    return f"{start} What decides is no array operation that can be seen."
