"""The words that the terminal and the page of `history` share."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import NamedTuple

from benchgrid.findings.words import abridged, plural
from benchgrid.history.index import PastRun
from benchgrid.history.review import PastRatio, Review
from benchgrid.history.states import State
from benchgrid.history.timelines import TestHistory
from benchgrid.probe.protocol.execution import Outcome
from benchgrid.results.model import TestKey

CREEP_TITLE = "Margins that creep towards 1"


class OutcomeRow(NamedTuple):
    """A test, with the cells in which it has the same outcomes."""

    first: TestHistory
    cells: Sequence[str]
    outcomes: Sequence[Outcome | None]


def rows(histories: Iterable[TestHistory], runs: Sequence[PastRun]) -> list[OutcomeRow]:
    alike: dict[tuple[TestKey, str, tuple[Outcome | None, ...]], list[TestHistory]] = defaultdict(list)
    for history in histories:
        outcomes = tuple(map(history.outcomes().get, runs))
        alike[history.test, state(history), outcomes].append(history)
    return [
        OutcomeRow(histories[0], [each.timeline.label for each in histories], outcomes)
        for (_, _, outcomes), histories in alike.items()
    ]


def state(history: TestHistory) -> str:
    if not history.judgement:
        return "never ran"
    return history.judgement.state if history.is_current else "no longer run"


def test_name(review: Review, test: TestKey) -> str:
    """Returns a test's id, with its suite if another suite has that id too."""
    return f"{test.id} (suite {test.suite})" if test.id in review.shared_ids else test.id


def cells(review: Review, labels: Sequence[str]) -> str:
    """Returns the words that say in which cells something is so. A matrix without axes needs none."""
    if review.labels == {"default"}:
        return ""
    return (
        f"in all {len(labels)} cells" if len(labels) == len(review.labels) > 2 else f"in {abridged(labels)}"
    )


def moment(time: datetime) -> str:
    return time.astimezone().strftime("%Y-%m-%d %H:%M %Z")


def extent(review: Review) -> str:
    if not review.runs:
        return "There is no stored run."
    first, last = review.runs[0], review.runs[-1]
    if first is last:
        return f"1 run, {last.name}. A failure can be called new only after a second."
    return f"{plural(len(review.runs), 'run')}, from {moment(first.created)} to {moment(last.created)}."


def summary(review: Review) -> str:
    """Returns a sentence that counts the tests by state. A test counts once for each of its cells."""
    parts = [
        f"{review.counts[each]:,} {each or 'no longer run'}" for each in (*State, None) if review.counts[each]
    ]
    creeping = f" Margins that creep: {len(review.creeping):,}." if review.creeping else ""
    return f"Tests in cells: {', '.join(parts)}.{creeping}" if parts else "No test passed or failed."


def caveats(review: Review) -> list[str]:
    if review.runs and (unfinished := review.runs[-1].record.unfinished):
        return [
            f"The latest run has no complete result of {abridged(unfinished)}, so states there may be older."
        ]
    return []


def creeping_tests(review: Review) -> dict[TestHistory, str]:
    """Returns the worst cell of each test whose margin creeps, with sentences on that."""
    by_test: dict[TestKey, list[TestHistory]] = defaultdict(list)
    for history in review.creeping:
        by_test[history.test].append(history)
    found = {}
    for worst, *others in by_test.values():
        first, last, values = review.creeping[worst]
        also = f" It also creeps in {abridged([each.timeline.label for each in others])}." if others else ""
        found[worst] = (
            f"In {worst.timeline.label} it rose from {first.margin:.2g} in {first.run.name} to "
            f"{last.margin:.3g} in {last.run.name}, over {values} different values.{also}"
        )
    return found


def ratio(found: PastRatio) -> str:
    interval = f" ({found.interval[0]:.2f} to {found.interval[1]:.2f})" if found.interval else ""
    return f"{found.value:.2f}{interval}, {found.verdict}"
