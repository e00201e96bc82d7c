"""The history as one page that works offline: tests against runs, and margins and ratios over time."""

from collections.abc import Sequence
from typing import NamedTuple

from benchgrid.findings.words import abridged
from benchgrid.history import charts, wording
from benchgrid.history.changes import short
from benchgrid.history.episodes import Episode
from benchgrid.history.index import PastRun
from benchgrid.history.records import ABSENT
from benchgrid.history.review import Review
from benchgrid.history.states import State
from benchgrid.history.timelines import TestHistory
from benchgrid.probe.protocol.execution import FAILING, PASSING, Outcome
from benchgrid.reports.static_page import render_page
from benchgrid.results.model import LETTERS

_MOST_RUNS = 60
_MOST_TESTS = 300
_MOST_ROWS = 500
_MOST_CARDS = 30
_MOST_ON_CARD = 6
_MOST_MARGINS = 24
_MOST_RATIOS = 60
_STATE_STYLES = dict(zip(State, ("bad", "bad", "odd", "good", "idle"), strict=True))
_OUTCOME_STYLES = {**dict.fromkeys(FAILING, "bad"), **dict.fromkeys(PASSING, "good"), Outcome.FLAKY: "odd"}


class EpisodeCard(NamedTuple):
    style: str
    title: str
    tests: Sequence[tuple[str, str]]
    """The first few, each with its cells."""
    more: int
    headlines: Sequence[str]
    """The different messages of those."""
    sentences: Sequence[str]


class RunRow(NamedTuple):
    number: int
    run: PastRun
    commit: str
    machines: str
    results: int
    failures: int


def render(review: Review) -> str:
    runs = review.runs[-_MOST_RUNS:]
    listed, all_tests = _listed(review)
    rows = wording.rows(listed, runs)[:_MOST_ROWS]
    margins = _with_margins(review)
    return render_page(
        __package__,
        "page.html.j2",
        review=review,
        wording=wording,
        verdict=_verdict(review),
        cards=[_card(review, episode) for episode in review.episodes[:_MOST_CARDS]],
        runs=[_run_row(number, run) for number, run in enumerate(review.runs, 1)],
        columns=len(runs),
        rows=rows,
        unlisted=all_tests - len({row.first.test for row in rows}),
        outcomes=[outcome for outcome in Outcome if any(outcome in row.outcomes for row in rows)],
        symbols={**LETTERS, Outcome.PASSED: "✓"},
        state_styles=_STATE_STYLES,
        outcome_styles=_OUTCOME_STYLES,
        margin_charts=[
            charts.margin_chart(history, review.runs, wording.test_name(review, history.test), creep)
            for history, creep in list(margins.items())[:_MOST_MARGINS]
        ],
        all_margins=len(margins),
        ratio_charts=list(map(charts.ratio_chart, review.ratios[:_MOST_RATIOS])),
        frame=charts,
    )


def _verdict(review: Review) -> tuple[str, str] | None:
    """Returns the style and the words for the most urgent state that any test is in."""
    state = next((state for state in State if review.counts[state]), None)
    if not state:
        return None
    is_well = state in (State.FIXED, State.PASSING)
    return (
        ("good", "no test is failing")
        if is_well
        else (_STATE_STYLES[state], f"{review.counts[state]:,} {state}")
    )


def _card(review: Review, episode: Episode) -> EpisodeCard:
    cells: dict[str, list[str]] = {}
    for member in episode.members:
        cells.setdefault(wording.test_name(review, member.test), []).append(member.timeline.label)
    examples = list({member.test: member for member in episode.members}.values())[:_MOST_ON_CARD]
    is_well = episode.state in (State.FIXED, State.PASSING)
    style = "well" if is_well else "trouble" if episode.state is State.FLAKY else ""
    return EpisodeCard(
        "allowed" if episode.is_allowed or not episode.is_current else style,
        episode.title,
        [(name, wording.cells(review, labels)) for name, labels in list(cells.items())[:_MOST_ON_CARD]],
        max(0, len(cells) - _MOST_ON_CARD),
        [] if is_well else list(dict.fromkeys(filter(None, (each.headline for each in examples)))),
        [episode.evidence, *episode.changes(review.log)],
    )


def _listed(review: Review) -> tuple[list[TestHistory], int]:
    """Returns the histories for the table, and the number of all tests.

    The tests that need attention come first, and then those that have failed at some time.
    """
    urgent = [member for episode in review.episodes for member in episode.members]
    in_order = [*urgent, *(each for each in review.tests if each.has_failed), *review.creeping, *review.tests]
    tests = list(dict.fromkeys(each.test for each in in_order))
    place = {test: number for number, test in enumerate(tests[:_MOST_TESTS])}
    chosen = dict.fromkeys(each for each in in_order if each.test in place)
    return sorted(chosen, key=lambda each: place[each.test]), len(tests)


def _with_margins(review: Review) -> dict[TestHistory, str]:
    """Returns the histories to draw margins of, with any sentences on a creep. Those that creep come first.

    The others follow by how near they are to failing. Unless tests were named, each has only its worst cell.
    """
    found = wording.creeping_tests(review)
    latest = {each: margin for each in review.tests if (margin := each.latest_margin) is not None}
    if review.typed is None:
        worst = {each.test: each for each in sorted(latest, key=latest.__getitem__) if each.is_current}
        worst |= {each.test: each for each in found}
        latest = {each: latest[each] for each in worst.values()}
    for each in sorted(latest, key=lambda each: (latest[each] > 1, -latest[each])):
        found.setdefault(each, "")
    return found


def _run_row(number: int, run: PastRun) -> RunRow:
    records = run.record.suites
    letters = "".join(record.letters for record in records)
    commit = short(run.record.commit or "") + (" with changes" if any(r.is_dirty for r in records) else "")
    machines = abridged(list(dict.fromkeys(record.conditions.machine for record in records)))
    failures = sum(len(record.headlines) for record in records)
    return RunRow(number, run, commit, machines, len(letters) - letters.count(ABSENT), failures)
