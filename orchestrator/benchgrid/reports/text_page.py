"""Lays out text for a terminal."""

import shlex
import textwrap
from collections.abc import Sequence

from rich.cells import cell_len, chop_cells, set_cell_size
from rich.text import Text

from benchgrid.findings.signatures import Match
from benchgrid.reports.safe_text import inert


class Page:
    """Lines of styled text that fit a width. Nothing in them is ever read as markup."""

    def __init__(self, width: int, *, cuts_words: bool = True) -> None:
        """Starts an empty page.

        Without `cuts_words`, a long test id overflows its line, and so can still be copied.
        """
        self._cuts_words = cuts_words
        self.width = max(40, min(width, 120))
        self.lines: list[Text] = []

    def gap(self) -> None:
        """Adds an empty line, except at the top."""
        if self.lines:
            self.lines.append(Text())

    def heading(self, text: str, style: str = "bold") -> None:
        self.gap()
        self.paragraph(text, style=style, indent=0)

    def paragraph(self, text: str, style: str = "", indent: int = 2) -> None:
        """Adds wrapped text, whose later lines are indented by two more columns."""
        # One column is spare, since `inert` adds a space to a wrapped line that starts like a GitHub Actions
        # command.
        margin = " " * indent
        for line in _wrap(inert(text), self.width - indent - 3, self._cuts_words):
            self.lines.append(Text(inert(margin + line), style))
            margin = " " * (indent + 2)

    def quote(self, text: str, most: int, indent: int = 2) -> None:
        """Adds up to `most` lines of text, such as a log, behind a bar."""
        lines = [line.rstrip() for line in inert(text).expandtabs(4).split("\n") if line.strip()]
        for line in _at_most(lines, most):
            parts = _wrap(line[: 5 * self.width], self.width - indent - 2)
            for part in _at_most(parts, 4):
                self.lines.append(Text.assemble((" " * indent + "| ", "dim"), part))

    def verbatim(self, lines: Sequence[str]) -> None:
        """Adds lines that another program laid out, such as a table. One that is too wide goes on below."""
        for line in lines:
            # One column is spare, as in `paragraph`.
            parts = chop_cells(inert(line[: 5 * self.width]).expandtabs(4).rstrip(), self.width - 1)
            for part in parts or [""]:
                self.lines.append(Text(inert(part)))

    def row(self, *parts: str | tuple[str, str]) -> None:
        """Adds one line as it is. The caller makes it fit, and passes users' text through `clip`."""
        text = Text.assemble(*parts)
        text.rstrip()
        self.lines.append(text)

    def command(self, command: str, indent: int = 2) -> None:
        """Adds a shell command, broken only between words so that it can be pasted."""
        line = " " * indent + "$"
        for word in map(shlex.quote, shlex.split(command)):
            if cell_len(line + word) + 3 > self.width and len(line) > indent + 4:
                self.lines.append(Text(f"{inert(line)} \\", "cyan"))
                line = " " * (indent + 1)
            line += f" {word}"
        self.lines.append(Text(inert(line), "cyan"))

    def hints(self, matches: Sequence[Match], quoted: str | None = None) -> None:
        """Adds the cause and the remedy of the first three matches.

        `quoted` is text that is on the page already. If it is given, each matching line that it lacks is
        shown too.
        """
        for match in matches[:3]:
            if quoted is not None and match.line not in quoted:
                self.quote(match.line, 1)
            self.paragraph(f"Hint ({match.id}): {match.cause} {match.remedy}", "yellow")


def clip(text: str, width: int) -> str:
    """Escapes text and cuts it to a width. It keeps the end, which tells tests apart."""
    text = _in_one_line(text)
    if cell_len(text) <= width:
        return text
    end = text[-width:]
    while end and cell_len(end) > width - 3:
        end = end[1:]
    return f"...{end}"


def clip_end(text: str, width: int) -> str:
    """Escapes one line of text and cuts it to a width, keeping its start."""
    text = _in_one_line(text)
    if cell_len(text) <= width:
        return text
    return f"{set_cell_size(text, width - 3)}..."


def _in_one_line(text: str) -> str:
    return inert(text).replace("\n", "\\n").replace("\t", "\\t")


def _at_most(lines: list[str], most: int) -> list[str]:
    if len(lines) <= most:
        return lines
    return [*lines[: most - 1], "..."]


def _wrap(text: str, width: int, cuts_words: bool = True) -> list[str]:
    lines = textwrap.wrap(text, width, break_on_hyphens=False, break_long_words=cuts_words)
    if not cuts_words:
        return lines
    parts = []
    for line in lines:
        parts += chop_cells(line, width)  # `textwrap` counts characters, and some take two columns.
    return parts
