"""Prints what `trace` found."""

from pathlib import Path

from benchgrid.cli import console
from benchgrid.findings.words import plural
from benchgrid.probe.protocol.messages import Json
from benchgrid.reports.text_page import Page, clip_end
from benchgrid.trace import wording
from benchgrid.trace.answer import TraceAnswer

_MOST_HARMLESS = 8


def show_trace(answer: TraceAnswer) -> None:
    page = Page(console.out.width, cuts_words=False)
    page.heading(
        f"Verdict: {answer.verdict}", "bold green" if answer.causes or answer.varying else "bold yellow"
    )
    page.paragraph(answer.summary, "bold")
    for remark in wording.remarks(answer):
        page.paragraph(remark)
    for card in wording.cards(answer):
        _add_card(page, card)
    harmless = answer.harmless
    if harmless:
        page.heading("Harmless, though they differ too")
    for source in harmless[:_MOST_HARMLESS]:
        page.paragraph(wording.one_line(answer, source))
    if len(harmless) > _MOST_HARMLESS:
        page.paragraph(f"The page lists {len(harmless) - _MOST_HARMLESS:,} more.")
    if answer.not_tested:
        page.heading("Not tested")
    for line in answer.not_tested:
        page.paragraph(line)
    console.notice("")
    console.show(page.lines)
    if answer.page:
        console.line(f"\nThe error along the operations, and all {plural(len(answer.runs), 'run')}:")
        console.line(f"  {console.short(answer.page)}")
    show_command_for_them(answer.to_json())


def show_command_for_them(trace: Json) -> None:
    """Prints the command that proves the other direction of a trace against a recording, if it has one."""
    if not trace.get("command"):
        return
    sent = f" Send {console.short(Path(trace['reply']))} with it." if trace["reply"] else ""
    console.line(
        f"\nTo prove the other direction, ask them to run this, and to send back confirmed.zip.{sent}"
    )
    console.line(f"  {trace['command']}")


def _add_card(page: Page, card: wording.Card) -> None:
    colour = "red" if card.role == "Cause" else "yellow"
    page.heading(f"{card.role}: {card.title}")
    for excerpt in card.excerpts:
        if excerpt.title:
            page.paragraph(excerpt.title, "dim")
        for number, text, is_marked in excerpt.lines:
            code = clip_end(text.expandtabs(4), page.width - 12)
            if is_marked and not excerpt.title:
                page.row((f"  > {number:>4} | ", colour), (code, f"bold {colour}"))
            else:
                page.row((f"    {number:>4} | ", "dim"), code)
    page.paragraph(" ".join(card.sentences))
