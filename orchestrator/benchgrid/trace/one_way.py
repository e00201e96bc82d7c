"""The steps of `trace` that differ when the failing side is a recording, which cannot be given our results."""

from collections.abc import Callable

from benchgrid.probe.protocol.tracing import Instruction, Swap
from benchgrid.trace.answer import Findings, TraceAnswer
from benchgrid.trace.recording import Recording
from benchgrid.trace.records import operation_at_site
from benchgrid.trace.reply import command_for_them, make_reply
from benchgrid.trace.sources import Sources, follow_recording
from benchgrid.trace.swaps import MOST_CAUSES, Swaps, sort_sources
from benchgrid.trace.tracer import TracedRun


def search(answer: TraceAnswer, findings: Findings, publish: Callable[[Findings], None]) -> Swaps | None:
    """Looks for the fewest of a recording's results that make the test fail here."""
    recording = findings.recording
    sources = follow_recording(recording)
    findings.sources = sources.found
    answer.untested += [*recording.passing.end.notes, *sources.trace.end.notes]
    if not sources.is_complete:
        answer.untested.append(
            "some operations that differ too: the recording lacks their results, or those cannot be swapped in"
        )

    swaps = Swaps(recording, sources.found)
    if sources.found and (sources.is_flipped or swaps.harm(sources.found)):
        for findings.sorting in sort_sources(sources.found, swaps):
            publish(findings)
    if findings.causes:
        return swaps
    if sources.found and swaps.harm(sources.found):
        findings.reason = (
            f"With every source's result from the recording, it fails here too. But no {MOST_CAUSES} or fewer were "
            "found that are enough. The error may build up from many."
        )
    else:
        findings.reason = _why_following_fails(recording, sources)
    return None


def _why_following_fails(recording: Recording, sources: Sources) -> str:
    """Says why the sources in a recording do not make the test fail here."""
    theirs, ours = recording.failing, sources.trace
    start = "The results of the recording's sources do not make it fail here." if sources.found else ""
    if not sources.is_complete:
        lacking = (
            "Some results that differ could not be taken from the recording. Ask for one of this test alone."
        )
        return f"{start} {lacking}".strip()
    if theirs.steps.keys().isdisjoint(ours.steps):
        return "No operation of the recording was met here. Check out the sources that they had."
    start = start or "No operation is a source."
    for key, step in ours.steps.items():
        if ours.place_of(step).is_call and step.inputs != theirs.steps.get(key, step).inputs:
            place = operation_at_site(ours.place_of(step))
            return f"{start} The inputs of {place} differ already, and what made them so was not seen."
    if recording.paths_part:
        return f"{start} The two runs take different paths at {recording.paths_part}."
    return f"{start} What decides is no array operation that can be seen."


def write_back(answer: TraceAnswer, findings: Findings, swaps: Swaps) -> None:
    """Takes up what the owner of a recording has confirmed, or else makes the command with which they can."""
    assert answer.failure.recording
    tried = answer.failure.recording.stored.confirmation
    slots = {call.passing.key.partition(".")[0] for cause in findings.causes for call in cause.calls}
    if tried and tried.keys and slots.issuperset(key.partition(".")[0] for key in tried.keys):
        answer.passes_there = tried.has_passed
    else:
        reply = make_reply(answer.failure, findings.causes, findings.harmless, swaps)
        answer.command, answer.reply = command_for_them(answer.failure, reply)


def accounts_for(inner: Findings, swaps: Swaps, whole: Findings) -> bool:
    """Checks whether the causes inside a compiled function are those of the function as it really runs.

    Opening it changes its bits. So their error is carried to its result, and there given to the unopened test. That
    must fail, and must pass with all the rest of what differs in the recorded result.
    """
    calls = [call for cause in whole.causes for call in cause.calls]
    opened, closed = inner.recording, whole.recording
    if not inner.causes or len(calls) != 1 or calls[0].passing.key not in opened.passing.steps:
        return False
    theirs, tracer = calls[0].failing, opened.tracer
    clean = opened.passing.steps[theirs.key]
    plan = swaps.harming_plan(inner.causes) | {theirs.key: Instruction(saves_outputs=True)}
    run = tracer.run(
        opened.passing_side, opened.method, "to carry the error to the compiled code's result", plan
    )
    harmed = run.read().steps.get(theirs.key)
    if not harmed or harmed.outputs == clean.outputs:
        return False
    tracer.fetch(opened.passing_side, opened.method, [clean])

    def run_closed(purpose: str, swap: Swap) -> TracedRun:
        return tracer.run(
            closed.passing_side, closed.method, purpose, {theirs.key: Instruction(swaps=[swap])}
        )

    if not run_closed(
        "unopened, with that error", Swap(outputs=harmed.outputs, instead_of=clean.outputs)
    ).has_failed:
        return False
    rest = Swap(outputs=theirs.outputs, instead_of=harmed.outputs)
    return run_closed("unopened, with all but that error", rest).has_passed
