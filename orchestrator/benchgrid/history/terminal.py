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

_STYLES = dict(zip(State, ("bold red", "bold red", "bold yellow", "bold green", "green"), strict=True))
_MOST_EPISODES = 15
_MOST_TESTS = 8
_MOST_RATIOS = 5
_MOST_RUNS = 20
_NO_RESULT = "-"


def render(review: Review, width: int, bisect: Sequence[str]) -> list[Text]:
    """Returns the lines to print. `bisect` holds the words that start that command."""
    page = _HistoryPage(width, review)
    page.paragraph(wording.extent(review), indent=0)
    for episode in review.episodes[:_MOST_EPISODES]:
        page.episode(episode, bisect)
    if rest := review.episodes[_MOST_EPISODES:]:
        page.heading(f"There are {plural(len(rest), 'more group')} of tests. Name a test, or use --out.", "")
    if review.typed is not None:
        page.never_run()
        page.ratios()
    page.creep()
    page.summary()
    return page.lines


class _HistoryPage(Page):
    def __init__(self, width: int, review: Review) -> None:
        super().__init__(width)
        self._review, self._runs = review, review.runs[-min(_MOST_RUNS, self.width // 4) :]
        self._shown: set[Outcome | None] = set()

    def episode(self, episode: Episode, bisect: Sequence[str]) -> None:
        style = "bold yellow" if episode.is_allowed else _STYLES[episode.state]
        self.heading(episode.title, style if episode.is_current else "bold")
        self._tests(episode.members, quotes=episode.state not in (State.FIXED, State.PASSING))
        if episode.before or episode.state is not State.PASSING:
            self.paragraph(episode.evidence)
        for sentence in episode.changes(self._review.log):
            self.paragraph(sentence)
        if arguments := episode.bisect_arguments(self._review.log):
            self.command(shlex.join([*bisect, *arguments]))

    def never_run(self) -> None:
        if histories := [each for each in self._review.tests if not each.judgement]:
            self.heading("Only ever skipped or not run")
            self._tests(histories, quotes=False)

    def creep(self) -> None:
        creeping = list(wording.creeping_tests(self._review).items())
        if creeping:
            self.heading(wording.CREEP_TITLE, "bold yellow")
        for history, sentences in creeping[:_MOST_TESTS]:
            name = wording.test_name(self._review, history.test)
            self.row((f"  {history.latest_margin:5.3f}  ", "yellow"), clip(name, self.width - 9))
            self.paragraph(sentences, "dim", 9)
        self._more(len(creeping))

    def ratios(self) -> None:
        for series in self._review.ratios[:_MOST_TESTS]:
            self.heading(f"{series.test.id}: time divided by that of {series.baseline}")
            self.paragraph(f"On {series.machine}.", "dim")
            for cell, ratios in series.cells.items():
                for ratio in ratios[-_MOST_RATIOS:]:
                    self.paragraph(f"{wording.moment(ratio.bench.created)}  {cell}  {wording.ratio(ratio)}")
        self._more(len(self._review.ratios))

    def summary(self) -> None:
        review = self._review
        if self._shown:
            letters = [f"{LETTERS[outcome]} {outcome}" for outcome in Outcome if outcome in self._shown]
            letters += [f"{_NO_RESULT} no result"] if None in self._shown else []
            runs = "runs" if len(self._runs) == len(review.runs) else f"last {len(self._runs)} runs"
            self.heading(f"The letters are the {runs}, oldest first: {', '.join(letters)}.", "dim")
        if review.tests:
            self.heading(wording.summary(review))
        for sentence in wording.caveats(review):
            self.paragraph(sentence, "yellow", 0)
        if review.ratios and review.typed is None:
            self.paragraph(
                "For the ratios that `bench` has measured, name a benchmark or use --out.", "dim", 0
            )

    def _tests(self, histories: Sequence[TestHistory], *, quotes: bool) -> None:
        """Adds the first few tests, each with its outcomes, its cells and its latest failure."""
        tests = list(dict.fromkeys(each.test for each in histories))
        first_tests, indent = set(tests[:_MOST_TESTS]), len(self._runs) + 4
        quoted = set()
        for row in wording.rows((each for each in histories if each.test in first_tests), self._runs):
            self._shown.update(row.outcomes)
            name = wording.test_name(self._review, row.first.test)
            self.row("  ", *map(_letter, row.outcomes), "  ", clip(name, self.width - indent))
            remarks = [wording.cells(self._review, row.cells)]
            if self._review.typed is not None and len(row.cells) == 1 and (margins := row.first.margins()):
                remarks.append(f"latest margins: {', '.join(f'{value:.2g}' for _, value in margins[-5:])}")
            self.paragraph("; ".join(filter(None, remarks)), "dim", indent)
            if quotes and (headline := row.first.headline) and headline not in quoted:
                quoted.add(headline)
                self.row((" " * indent + "| ", "dim"), clip_end(headline, self.width - indent - 2))
        self._more(len(tests))

    def _more(self, count: int) -> None:
        if count > _MOST_TESTS:
            self.paragraph(f"and {count - _MOST_TESTS:,} more", "dim")


def _letter(outcome: Outcome | None) -> tuple[str, str]:
    style = "bold red" if outcome in FAILING else "green" if outcome in PASSING else "dim"
    return LETTERS[outcome] if outcome else _NO_RESULT, style
