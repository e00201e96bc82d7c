"""The words and the rows that the terminal and the page of `history` share."""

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
    cells: list[str]
    outcomes: Sequence[Outcome | None]


def rows(histories: Iterable[TestHistory], runs: Sequence[PastRun]) -> list[OutcomeRow]:
    """Returns the rows of a table of tests against runs. Cells that agree in every run share a row."""
    by_content = {}
    for history in histories:
        outcomes = history.outcomes_in(runs)
        content = history.test, state(history), outcomes
        if content not in by_content:
            by_content[content] = OutcomeRow(history, [], outcomes)
        by_content[content].cells.append(history.timeline.label)
    return list(by_content.values())


def state(history: TestHistory) -> str:
    if not history.judgement:
        return "never ran"
    if not history.is_current:
        return "no longer run"
    return history.judgement.state


def test_name(review: Review, test: TestKey) -> str:
    """Returns a test's id, with its suite if another suite has that id too."""
    return f"{test.id} (suite {test.suite})" if test.id in review.shared_ids else test.id


def cells(review: Review, labels: Sequence[str]) -> str:
    """Returns the words that say in which cells something is so. A matrix without axes needs none."""
    if review.labels == {"default"}:
        return ""
    if len(labels) == len(review.labels) > 2:
        return f"in all {len(labels)} cells"
    return f"in {abridged(labels)}"


def moment(time: datetime) -> str:
    return time.astimezone().strftime("%Y-%m-%d %H:%M %Z")


def extent(review: Review) -> str:
    """Says how many runs there are, and what time they span."""
    if not review.runs:
        return "There is no stored run."
    first, last = review.runs[0], review.runs[-1]
    if first is last:
        return f"1 run, {last.name}. A failure can be called new only after a second."
    return f"{plural(len(review.runs), 'run')}, from {moment(first.created)} to {moment(last.created)}."


def summary(review: Review) -> str:
    """Returns a sentence that counts the tests by state. A test counts once for each of its cells."""
    counts = [f"{review.counts[each]:,} {each}" for each in State if review.counts[each]]
    if review.counts[None]:
        counts.append(f"{review.counts[None]:,} no longer run")
    if not counts:
        return "No test passed or failed."
    text = f"Tests in cells: {', '.join(counts)}."
    if review.creeping:
        text += f" Margins that creep: {len(review.creeping):,}."
    return text


def caveats(review: Review) -> list[str]:
    if not review.runs or not review.runs[-1].record.unfinished:
        return []
    unfinished = abridged(review.runs[-1].record.unfinished)
    return [f"The latest run has no complete result of {unfinished}, so states there may be older."]


def creeping_tests(review: Review) -> dict[TestHistory, str]:
    """Returns the worst cell of each test whose margin creeps, with sentences on that."""
    by_test = defaultdict(list)
    for history in review.creeping:
        by_test[history.test].append(history)
    sentences = {}
    for worst, *others in by_test.values():
        first, last, values = review.creeping[worst]
        sentences[worst] = (
            f"In {worst.timeline.label} it rose from {first.margin:.2g} in {first.run.name} to "
            f"{last.margin:.3g} in {last.run.name}, over {values} different values."
        )
        if others:
            other_cells = [history.timeline.label for history in others]
            sentences[worst] += f" It also creeps in {abridged(other_cells)}."
    return sentences


def ratio(measured: PastRatio) -> str:
    text = f"{measured.value:.2f}"
    if measured.interval:
        low, high = measured.interval
        text += f" ({low:.2f} to {high:.2f})"
    return f"{text}, {measured.verdict}"
