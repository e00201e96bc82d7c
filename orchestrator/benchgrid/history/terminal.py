"""The history for a terminal."""

import shlex
from collections.abc import Sequence

from rich.text import Text

from benchgrid.findings.words import plural
from benchgrid.history import wording
from benchgrid.history.episodes import Episode
from benchgrid.history.review import Review
from benchgrid.history.states import State
from benchgrid.history.timelines import TestHistory
from benchgrid.probe.protocol.execution import FAILING, PASSING, Outcome
from benchgrid.reports.text_page import Page, clip, clip_end
from benchgrid.results.model import LETTERS

_STYLES = {
    State.NEW: "bold red",
    State.FAILING: "bold red",
    State.FLAKY: "bold yellow",
    State.FIXED: "bold green",
    State.PASSING: "green",
}
_MOST_EPISODES = 15
_MOST_TESTS = 8
_MOST_MARGINS = 5
_MOST_RATIOS = 5
_MOST_RUNS = 20
_NO_RESULT = "-"


def render(review: Review, width: int, bisect: Sequence[str]) -> list[Text]:
    """Returns the lines to print. `bisect` holds the words that start that command."""
    page = _HistoryPage(width, review)
    page.paragraph(wording.extent(review), indent=0)
    for episode in review.episodes[:_MOST_EPISODES]:
        page.episode(episode, bisect)
    unlisted = len(review.episodes) - _MOST_EPISODES
    if unlisted > 0:
        page.heading(f"There are {plural(unlisted, 'more group')} of tests. Name a test, or use --out.", "")
    if review.typed is not None:
        page.never_run()
        page.ratios()
    page.creep()
    page.legend()
    page.summary()
    return page.lines


class _HistoryPage(Page):
    """A page with a method that adds each section of the history."""

    def __init__(self, width: int, review: Review) -> None:
        super().__init__(width)
        self._review = review
        self._runs = review.runs[-min(_MOST_RUNS, self.width // 4) :]
        self._outcomes_shown: set[Outcome | None] = set()

    def episode(self, episode: Episode, bisect: Sequence[str]) -> None:
        self.heading(episode.title, _title_style(episode))
        self._tests(episode.members, quotes_failures=not episode.state.is_healthy)
        if episode.before or episode.state is not State.PASSING:
            self.paragraph(episode.evidence)
        for sentence in episode.changes(self._review.log):
            self.paragraph(sentence)
        arguments = episode.bisect_arguments(self._review.log)
        if arguments:
            self.command(shlex.join([*bisect, *arguments]))

    def never_run(self) -> None:
        histories = [history for history in self._review.tests if not history.judgement]
        if histories:
            self.heading("Only ever skipped or not run")
            self._tests(histories, quotes_failures=False)

    def ratios(self) -> None:
        for series in self._review.ratios[:_MOST_TESTS]:
            self.heading(f"{series.test.id}: time divided by that of {series.baseline}")
            self.paragraph(f"On {series.machine}.", "dim")
            for cell, ratios in series.cells.items():
                for ratio in ratios[-_MOST_RATIOS:]:
                    self.paragraph(f"{wording.moment(ratio.bench.created)}  {cell}  {wording.ratio(ratio)}")
        self._count_the_rest(len(self._review.ratios))

    def creep(self) -> None:
        creeping = list(wording.creeping_tests(self._review).items())
        if creeping:
            self.heading(wording.CREEP_TITLE, "bold yellow")
        for history, sentences in creeping[:_MOST_TESTS]:
            name = wording.test_name(self._review, history.test)
            self.row((f"  {history.latest_margin:5.3f}  ", "yellow"), clip(name, self.width - 9))
            self.paragraph(sentences, "dim", indent=9)
        self._count_the_rest(len(creeping))

    def legend(self) -> None:
        """Explains the letters that the page has used so far."""
        shown = self._outcomes_shown
        if not shown:
            return
        meanings = [f"{LETTERS[outcome]} {outcome}" for outcome in Outcome if outcome in shown]
        if None in shown:
            meanings.append(f"{_NO_RESULT} no result")
        runs = "runs" if len(self._runs) == len(self._review.runs) else f"last {len(self._runs)} runs"
        self.heading(f"The letters are the {runs}, oldest first: {', '.join(meanings)}.", "dim")

    def summary(self) -> None:
        review = self._review
        if review.tests:
            self.heading(wording.summary(review))
        for sentence in wording.caveats(review):
            self.paragraph(sentence, "yellow", indent=0)
        if review.ratios and review.typed is None:
            hint = "For the ratios that `bench` has measured, name a benchmark or use --out."
            self.paragraph(hint, "dim", indent=0)

    def _tests(self, histories: Sequence[TestHistory], *, quotes_failures: bool) -> None:
        """Adds the first few tests, each with its outcomes, its cells and its latest failure."""
        tests = list(dict.fromkeys(history.test for history in histories))
        first_tests = set(tests[:_MOST_TESTS])
        listed = [history for history in histories if history.test in first_tests]
        indent = len(self._runs) + 4
        quoted = set()
        for row in wording.rows(listed, self._runs):
            self._outcomes_shown.update(row.outcomes)
            letters = [_styled_letter(outcome) for outcome in row.outcomes]
            name = wording.test_name(self._review, row.first.test)
            self.row("  ", *letters, "  ", clip(name, self.width - indent))
            self.paragraph(self._cells_and_margins(row), "dim", indent)
            headline = row.first.headline
            if quotes_failures and headline and headline not in quoted:
                quoted.add(headline)
                self.row((" " * indent + "| ", "dim"), clip_end(headline, self.width - indent - 2))
        self._count_the_rest(len(tests))

    def _cells_and_margins(self, row: wording.OutcomeRow) -> str:
        """Names a row's cells. A named test in a single cell gets its latest margins too."""
        cells = wording.cells(self._review, row.cells)
        if self._review.typed is None or len(row.cells) > 1:
            return cells
        margins = ", ".join(f"{margin:.2g}" for _, margin in row.first.margins()[-_MOST_MARGINS:])
        if not margins:
            return cells
        if not cells:
            return f"latest margins: {margins}"
        return f"{cells}; latest margins: {margins}"

    def _count_the_rest(self, all_tests: int) -> None:
        if all_tests > _MOST_TESTS:
            self.paragraph(f"and {all_tests - _MOST_TESTS:,} more", "dim")


def _title_style(episode: Episode) -> str:
    if not episode.is_current:
        return "bold"
    if episode.is_allowed:
        return "bold yellow"
    return _STYLES[episode.state]


def _styled_letter(outcome: Outcome | None) -> tuple[str, str]:
    if outcome is None:
        return _NO_RESULT, "dim"
    if outcome in FAILING:
        return LETTERS[outcome], "bold red"
    if outcome in PASSING:
        return LETTERS[outcome], "green"
    return LETTERS[outcome], "dim"
