"""Guesses releases from a reporter's own words, such as "optax 0.1.7"."""

import re
from collections.abc import Iterator, Sequence

from benchgrid.export.capture import names
from benchgrid.export.capture.lines import Line
from benchgrid.export.capture.model import Captured, Guess, Reason

_VERSION = r"\d{1,8}(?:\.\d{1,8}){1,3}(?:\.?(?:a|b|rc|post|dev)\d{0,12}){0,2}(?:\+[a-z\d.]{0,40}[a-z\d])?"
_MENTION = re.compile(
    rf"(?<![\w./\\@:=-])(?P<name>[A-Za-z][\w.-]{{1,49}}?)(?<![._-])(?:\[[\w,-]+\])?"
    # A template may put a hint between the two, as in "PyTorch version (e.g. 1.0): 2.3.1".
    r"(?P<link>(?:\.__version__|[ _]versions?)?(?: ?\([^()]{0,60}\))?(?: *(?:===?|[:=]) *| +(?:is +|- +)?| ?\()"
    r"[\"']?v?)"
    rf"(?P<version>{_VERSION})(?![\w%/*+]|[.-]\w|\.\*| ?(?:[KMGT]i?B|GHz|ms|s|sec|seconds|times)\b)",
    re.IGNORECASE,
)
_HINT = re.compile(r"(?i)[(\[](?:e\.?g\b|for example)[^()\[\]]*[)\]]")
_CLAUSE_END = re.compile(r"(?i)[.;!?] |\b(?:but|while|whereas|however)\b")
_WORKS = re.compile(r"(?i)\b(work(s|ed|ing)?|pass(es|ed)|fine|fixe[sd]|downgrad\w+|goes away)\b")
_FAILS = re.compile(r"(?i)n't|\b(not|no longer|never|stop\w*|fail\w*|br[eo]a?k\w*|crash\w*|errors?)\b")
_INSTALL = re.compile(r"(?:[$!%] ?)?(?:python3? -m |uv )?pip3? install ")
_REQUIREMENT = re.compile(r"Requirement already|Collecting |Downloading |Using cached |\S+ \S+ requires ")


def guess_releases(lines: Sequence[Line], captured: Captured) -> list[Guess]:
    """Returns the releases that the lines seem to name. Those on a line of their own come first."""
    stated: list[Guess] = []
    mentioned: list[Guess] = []
    for line in lines:
        text = re.sub(" +", " ", _HINT.sub("", line.text))
        if text.startswith("Successfully installed "):
            stated += _guesses(re.sub(r"-(?=\d+\.\d)", "==", text), line)
        elif _is_statement(text):
            stated += _guesses(text, line, is_statement=not line.is_fenced)
        elif _INSTALL.match(text):
            mentioned += _guesses(text, line)
        elif not line.is_fenced and not line.is_near_code and not _REQUIREMENT.match(text):
            mentioned += _read_sentences(text, line, captured)
    return stated + mentioned


def _is_statement(text: str) -> bool:
    """Checks whether a line starts with a name and a version, and holds little but more of them."""
    if not _MENTION.match(text):
        return False
    rest = re.sub(r"\([^()]*\)|\|.*", "", _MENTION.sub("", text))
    return bool(re.fullmatch(r"(?:[ ,;.)\"'/]|and\b)*", rest))


def _read_sentences(text: str, line: Line, captured: Captured) -> Iterator[Guess]:
    """Yields the releases in running text, but for those under which the failure is said to be absent."""
    for clause in _CLAUSE_END.split(text):
        for guess in _guesses(clause, line):
            if _WORKS.search(clause) and not _FAILS.search(clause):
                captured.leave_out(f"{guess.names[0]} {guess.version.partition('+')[0]}", Reason.WORKS)
            else:
                yield guess


def _guesses(text: str, line: Line, *, is_statement: bool = False) -> Iterator[Guess]:
    for mention in _MENTION.finditer(text):
        name, version = names.package_name(mention["name"]), mention["version"].lower()
        if not names.may_be_package(name) or names.is_measurement(version):
            continue
        is_marked = bool(re.search(r"(?i)v|\S?==$", mention["link"])) and not line.is_near_code
        # A plain number is more often a result than a version, and four numbers are often a host's address.
        is_doubtful = names.is_plain_number(version) or bool(re.fullmatch(r"\d+(\.\d+){3}", version))
        is_alone = is_statement and not line.is_near_code and names.is_plain_number(version)
        if not is_doubtful or is_marked or is_alone or names.is_well_known(name):
            yield Guess((name,), version)
