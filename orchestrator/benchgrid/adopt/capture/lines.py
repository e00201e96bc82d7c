"""Splits pasted text into lines without Markdown's marks, and tells code and tracebacks from the rest.

Reporters leave fences open, put output into `python` fences and paste without any. So this goes by what
each line looks like, where a Markdown parser would go by the fences alone.
"""

import html
import re
from collections.abc import Iterator
from dataclasses import dataclass

_MAX_LINE = 2000
_COLOUR = re.compile(r"\x1b\[[\d;]*[A-Za-z]")
_COMMENT = re.compile(r"<!--(?:(?!<!--).)*?-->", re.DOTALL)
_LOG_TIME = re.compile(r"^\d{4}-\d\d-\d\dT[\d:.]+Z ")
_QUOTE = re.compile(r"^(?: {0,3}>(?!>> ) ?)+")
_FENCE = re.compile(r"(?:`{3,}|~{3,}) *([\w+-]*)")
_BULLET = re.compile(r"^(?:(?:[-*+]|\d{1,2}[.)]) +)+(?:\[[ xX]\] +)?")
_LINE_TAG = re.compile(r"(?i)<br ?/?>|</(?:summary|li|p|tr)>")
_CELL_TAG = re.compile(r"(?i)</t[dh]>")
_TAG = re.compile(
    r"(?i)</?(?:details|summary|pre|code|b|i|em|strong|p|ul|ol|li|table|thead|tbody|t[rdh])\b[^<>]*>"
)
_LINK = re.compile(r"\[([^\[\]]*)\]\([^()\s]*\)")
_EMPHASIS = re.compile(r"\*\*|`|(?<!\S)[*_](?=[A-Za-z])|(?<=[A-Za-z\d:])(?<!\.)[*_](?![^\s:,])")

_TRACEBACK_START = re.compile(r"Traceback \(most recent call last\)|File \".*\", line \d+")
_ERROR = re.compile(
    r"E( |$)|[\w.]*(Error|Exception)(:|$)|(\S+:\d+: )?\w*Warning:|(ERROR|FAILED|WARNING)\b|-*> *\d+ "
)
_CODE = re.compile(
    r"(>>>|\.\.\.) |In \[\d+\]|(assert|raise|return|yield|def) |import [\w.]+($|[,;]| as )|from \S+ import "
    r"|(if|elif|while|for|with|class) .*:$|@[\w.]+\(|[\w.]+\(|[\w.\[\], ]{1,60} [-+*/]?= (?!v?\d+\.\d+\.\d)"
    r"|[\w.]+=[\"'\[{(]"
)


@dataclass(frozen=True)
class ReportLine:
    """A line of a report that is neither code nor part of a traceback. Those are left blank."""

    text: str
    is_fenced: bool = False
    is_near_code: bool = False
    """Whether it shares a fence or a paragraph with code, so that `x==0.5` is likely a comparison."""


def read_lines(text: str) -> list[ReportLine]:
    """Returns the lines of a report, with a blank one in place of each fence, and of code or an error."""
    lines = []
    for language, block in _blocks(text):
        are_code = list(_find_code(block))
        is_fenced = language is not None
        is_near_code = any(are_code) or language in ("py", "python", "python3", "pycon", "ipython")
        for line, is_code in zip(block, are_code, strict=True):
            lines.append(ReportLine("" if is_code else _without_marks(line), is_fenced, is_near_code))
        lines.append(ReportLine(""))
    return lines


def _blocks(text: str) -> Iterator[tuple[str | None, list[str]]]:
    """Yields each fenced block with its language, and each paragraph with None."""
    language: str | None = None
    block: list[str] = []
    for line in _raw_lines(text):
        is_fenced = language is not None
        fence = _FENCE.match(_BULLET.sub("", line.strip()))
        if fence and line.count("```") < 2:
            yield language, block
            language = None if is_fenced else fence[1].lower()
            block = []
            if fence.end() < len(fence.string):  # The output starts on the fence's own line.
                block.append(fence.string.lstrip("`~"))
        elif is_fenced and line.rstrip().endswith("```"):
            block.append(line.rstrip().rstrip("`"))
            yield language, block
            language, block = None, []
        elif not is_fenced and not line.strip():
            yield language, block
            block = []
        else:
            block.append(line)
    yield language, block


def _raw_lines(text: str) -> Iterator[str]:
    """Yields the lines in printable ASCII, without quotes' marks, HTML and the comments of issue templates."""
    for line in _COMMENT.sub("", _COLOUR.sub("", text)).splitlines():
        line = _QUOTE.sub("", _LOG_TIME.sub("", line[:_MAX_LINE]))
        for part in _LINE_TAG.split(line):
            part = html.unescape(_TAG.sub("", _CELL_TAG.sub(" | ", part))).expandtabs()
            yield re.sub(r"[^ -~]", "?", re.sub(r"\s", " ", part).replace("\N{BULLET}", "-"))


def _find_code(block: list[str]) -> Iterator[bool]:
    """Yields for each line whether it is code, an error or part of a traceback."""
    in_traceback = False
    for line in block:
        text = line.strip()
        in_traceback = bool(_TRACEBACK_START.match(text)) or (in_traceback and line.startswith(" "))
        is_error = bool(_ERROR.match(_BULLET.sub("", text).lstrip("`")))
        yield in_traceback or is_error or bool(_CODE.match(text))
        in_traceback = in_traceback and not is_error


def _without_marks(line: str) -> str:
    text = _EMPHASIS.sub("", _LINK.sub(r"\1", _BULLET.sub("", line.strip()))).replace("\\_", "_")
    cells = [cell.strip() for cell in text.strip("| ").split("|")]
    if len(cells) > 1 and (text.startswith("|") or re.fullmatch(r"[\w .-]+", cells[0])):
        # A table's row reads like any other `name: value`.
        return f"{cells[0]}: {' | '.join(cells[1:])}"
    return text.strip("| ")
