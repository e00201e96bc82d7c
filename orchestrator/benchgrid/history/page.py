"""The history as one page that works offline: tests against runs, and margins and ratios over time."""

from collections import defaultdict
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
from benchgrid.results.model import LETTERS, TestKey

_MOST_RUNS = 60
_MOST_TESTS = 300
_MOST_ROWS = 500
_MOST_CARDS = 30
_MOST_ON_CARD = 6
_MOST_MARGINS = 24
_MOST_RATIOS = 60
_STATE_STYLES = {
    State.NEW: "bad",
    State.FAILING: "bad",
    State.FLAKY: "odd",
    State.FIXED: "good",
    State.PASSING: "idle",
}
_OUTCOME_STYLES = {**dict.fromkeys(FAILING, "bad"), **dict.fromkeys(PASSING, "good"), Outcome.FLAKY: "odd"}


class _Card(NamedTuple):
    """An episode, as the page shows it."""

    style: str
    title: str
    tests: Sequence[tuple[str, str]]
    """The first few tests, each with its cells."""
    more: int
    headlines: Sequence[str]
    """The different messages of those tests."""
    sentences: Sequence[str]


class _RunRow(NamedTuple):
    number: int
    run: PastRun
    commit: str
    machines: str
    results: int
    failures: int


def render(review: Review) -> str:
    columns = review.runs[-_MOST_RUNS:]
    tests = _tests_by_urgency(review)
    rows = _rows(tests, columns)
    listed_tests, outcomes = set(), set[Outcome | None]()
    for row in rows:
        listed_tests.add(row.first.test)
        outcomes.update(row.outcomes)

    margins = _margins_to_draw(review)
    margin_charts = []
    for history, creep in list(margins.items())[:_MOST_MARGINS]:
        title = wording.test_name(review, history.test)
        margin_charts.append(charts.margin_chart(history, review.runs, title, creep))

    return render_page(
        __package__,
        "page.html.j2",
        review=review,
        wording=wording,
        verdict=_verdict(review),
        cards=[_card(review, episode) for episode in review.episodes[:_MOST_CARDS]],
        runs=[_run_row(number, run) for number, run in enumerate(review.runs, 1)],
        columns=len(columns),
        rows=rows,
        unlisted=len(tests) - len(listed_tests),
        outcomes=[outcome for outcome in Outcome if outcome in outcomes],
        symbols=LETTERS | {Outcome.PASSED: "✓"},
        state_styles=_STATE_STYLES,
        outcome_styles=_OUTCOME_STYLES,
        margin_charts=margin_charts,
        all_margins=len(margins),
        ratio_charts=[charts.ratio_chart(series) for series in review.ratios[:_MOST_RATIOS]],
        frame=charts,
    )


def _verdict(review: Review) -> tuple[str, str] | None:
    """Returns the style and the words for the most urgent state that any test is in."""
    for state in State:
        if not review.counts[state]:
            continue
        if state.is_healthy:
            return "good", "no test is failing"
        return _STATE_STYLES[state], f"{review.counts[state]:,} {state}"
    return None


def _card(review: Review, episode: Episode) -> _Card:
    by_test = defaultdict(list)
    for member in episode.members:
        by_test[member.test].append(member)
    tests, headlines = [], []
    for test, histories in list(by_test.items())[:_MOST_ON_CARD]:
        labels = [history.timeline.label for history in histories]
        tests.append((wording.test_name(review, test), wording.cells(review, labels)))
        headline = histories[-1].headline
        if headline and headline not in headlines and not episode.state.is_healthy:
            headlines.append(headline)
    sentences = [episode.evidence, *episode.changes(review.log)]
    return _Card(_card_style(episode), episode.title, tests, len(by_test) - len(tests), headlines, sentences)


def _card_style(episode: Episode) -> str:
    if episode.is_allowed or not episode.is_current:
        return "allowed"
    if episode.state.is_healthy:
        return "well"
    if episode.state is State.FLAKY:
        return "trouble"
    return ""


def _tests_by_urgency(review: Review) -> dict[TestKey, list[TestHistory]]:
    """Returns the histories of each test. Those that need attention come first, then those that ever failed."""
    in_order: list[TestHistory] = []
    for episode in review.episodes:
        in_order += episode.members
    in_order += [history for history in review.tests if history.has_failed]
    in_order += review.creeping
    in_order += review.tests
    by_test = defaultdict(list)
    for history in dict.fromkeys(in_order):
        by_test[history.test].append(history)
    return by_test


def _rows(tests: dict[TestKey, list[TestHistory]], runs: Sequence[PastRun]) -> list[wording.OutcomeRow]:
    rows = []
    for histories in list(tests.values())[:_MOST_TESTS]:
        rows += wording.rows(histories, runs)
    return rows[:_MOST_ROWS]


def _margins_to_draw(review: Review) -> dict[TestHistory, str]:
    """Returns the histories to draw margins of, with any sentences on a creep. Those that creep come first.

    The others follow by how near they are to failing. Unless tests were named, each has only its worst cell.
    """
    to_draw = wording.creeping_tests(review)
    latest = {}
    for history in review.tests:
        margin = history.latest_margin
        if margin is not None:
            latest[history] = margin

    candidates = list(latest)
    if review.typed is None:
        worst = {}
        for history in sorted(latest, key=latest.__getitem__):
            if history.is_current:
                worst[history.test] = history
        for history in to_draw:
            worst[history.test] = history
        candidates = list(worst.values())

    # A margin above 1 has failed already, and comes last.
    for history in sorted(candidates, key=lambda history: (latest[history] > 1, -latest[history])):
        to_draw.setdefault(history, "")
    return to_draw


def _run_row(number: int, run: PastRun) -> _RunRow:
    machines = []
    results = failures = 0
    for record in run.record.suites:
        results += len(record.letters) - record.letters.count(ABSENT)
        failures += len(record.headlines)
        if record.conditions.machine not in machines:
            machines.append(record.conditions.machine)
    commit = short(run.record.commit or "")
    if run.record.is_dirty:
        commit += " with changes"
    return _RunRow(number, run, commit, abridged(machines), results, failures)
