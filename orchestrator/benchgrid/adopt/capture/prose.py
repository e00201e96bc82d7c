"""Guesses releases from a reporter's own words, such as "optax 0.1.7"."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from benchgrid.adopt.capture import names
from benchgrid.adopt.capture.captured import Guess
from benchgrid.adopt.capture.lines import ReportLine

_VERSION = (
    r"\d{1,8}(?:\.\d{1,8}){1,3}(?:[.-]?(?:alpha|beta|a|b|rc|post|dev)\d{0,12}){0,2}"
    r"(?:\+[a-z\d.]{0,40}[a-z\d])?"
)
_MENTION = re.compile(
    rf"(?<![\w./\\@:=-])(?P<name>[A-Za-z][\w.-]{{1,49}}?)(?<![._-])(?:\[[\w,-]+\])?"
    # A template may put a hint between the two, as in "PyTorch version (e.g. 1.0): 2.3.1".
    r"(?P<link>(?:\.__version__|[ _]versions?)?(?: ?\([^()]{0,60}\))?(?: *(?:===?|[:=]) *| +(?:is +|- +)?| ?\()"
    r"[\"']?v?)"
    rf"(?P<version>{_VERSION})(?![\w%/*+]|[.-]\w|\.\*| ?(?:[KMGT]i?B|GHz|ms|s|sec|seconds|times)\b)",
    re.IGNORECASE,
)
_JOINED = re.compile(r"(?i)(?<![\w/.-])(tf|tensorflow|pytorch|torch|jax|numpy)-?(?=\d+\.\d)")
_HINT = re.compile(r"(?i)[(\[](?:e\.?g\b|for example)[^()\[\]]*[)\]]")
_CLAUSE_END = re.compile(
    r"(?i)[.;!?] |, (?:and )?(?=(?:it )?(?:fails|breaks|crashes|not)\b)|\b(?:but|while|whereas|however)\b"
)
_WORKS = re.compile(r"(?i)\b(work(s|ed|ing)?|pass(es|ed)|fine|fixe[sd]|downgrad\w+|goes away)\b")
_FAILS = re.compile(r"(?i)n't|\b(not|no longer|never|stop\w*|fail\w*|br[eo]a?k\w*|crash\w*|errors?)\b")
_MOVED_TO = re.compile(r" (?:from [\d.]{3,20} )?(?:back )?to (?=v?\d+\.\d)")
"""What stands between the name and the version in "downgrading numpy to 1.26.4 fixes it"."""
_UPPER_BOUND = re.compile(r"(?<![\w./-])([A-Za-z][\w-]{1,49}) ?(<=?) ?(\d{1,8}(?:\.\d{1,8}){0,2})(?!\w)")
_INSTALL = re.compile(r"(?:[$!%] ?)?(?:python3? -m |uv )?pip3? install ")
_NOT_PROSE = re.compile(
    r"Requirement already|Collecting |Downloading |Using cached |\S+ \S+ requires |\w+ used to build "
)


def guess_releases(lines: Sequence[ReportLine]) -> list[Guess]:
    """Returns the releases that the lines seem to name. Those on a line of their own come first."""
    stated: list[Guess] = []
    mentioned: list[Guess] = []
    for paragraph in _paragraphs(lines):
        # Beside "flax 0.8.0", "einops 0.7" is a release too. Beside "loss 0.2", "recall 0.7" is not.
        lists_releases = any(
            _is_statement(line.text) and any(_guesses(line.text, line)) for line in paragraph
        )
        for line in paragraph:
            text = line.text
            if text.startswith("Successfully installed "):
                for guess in _guesses(re.sub(r"-(?=\d+\.\d)", "==", text), line):
                    stated.append(replace(guess, is_name_printed=True))
            elif _is_statement(text):
                stated += _guesses(text, line, is_in_list=lists_releases)
            elif _INSTALL.match(text):
                mentioned += _guesses(text, line)
            elif not line.is_fenced and not line.is_near_code and not _NOT_PROSE.match(text):
                mentioned += _read_sentences(line)
    return stated + mentioned


def split_off_working(text: str) -> tuple[str, str]:
    """Returns a text without the clauses that say where the failure is absent, and then those clauses."""
    kept = []
    working = []
    for line in text.splitlines():
        clauses = _CLAUSE_END.split(line)
        others = []
        for clause in clauses:
            if _WORKS.search(clause) and not _FAILS.search(clause):
                working.append(clause)
            else:
                others.append(clause)
        kept.append(line if others == clauses else "; ".join(others))
    return "\n".join(kept), "\n".join(working)


def upper_bounds(text: str) -> dict[str, str]:
    """Returns the bound that a text gives to each well-known package, as in "numpy<2"."""
    bounds = {}
    for typed, sign, version in _UPPER_BOUND.findall(text):
        if names.is_well_known(names.package_name(typed)):
            bounds[names.package_name(typed)] = sign + version
    return bounds


def _paragraphs(lines: Sequence[ReportLine]) -> list[list[ReportLine]]:
    """Returns the lines between blank ones, tidied."""
    paragraphs: list[list[ReportLine]] = [[]]
    for line in lines:
        if line.text:
            paragraphs[-1].append(replace(line, text=_tidy(line.text)))
        else:
            paragraphs.append([])
    return paragraphs


def _tidy(text: str) -> str:
    """Drops a template's hints and the padding, and parts a name from a version, as in `TF2.17`."""
    return re.sub(" +", " ", _JOINED.sub(r"\1 ", _HINT.sub("", text)))


def _is_statement(text: str) -> bool:
    """Checks whether a line starts with a name and a version, and holds little but more of them."""
    if not _MENTION.match(text):
        return False
    rest = re.sub(r"\([^()]*\)|\|.*", "", _MENTION.sub("", text))
    return bool(re.fullmatch(r"(?:[ ,;.)\"'/]|and\b)*", rest))


def _read_sentences(line: ReportLine) -> Iterator[Guess]:
    """Yields the releases in running text, and marks those under which the failure is said to be absent."""
    failing, working = split_off_working(line.text)
    yield from _guesses(failing, line)
    for guess in _guesses(_MOVED_TO.sub(" ", working), line):
        yield replace(guess, works=True)


def _guesses(text: str, line: ReportLine, *, is_in_list: bool = False) -> Iterator[Guess]:
    for mention in _MENTION.finditer(text):
        name, version = names.package_name(mention["name"]), mention["version"].lower()
        if not names.may_be_package(name) or names.is_measurement(version):
            continue
        is_marked = is_in_list or bool(re.search(r"(?i)v|==$", mention["link"]))
        # A plain number is more often a result than a version, and four numbers are often a host's address.
        is_doubtful = names.is_plain_number(version) or bool(re.fullmatch(r"\d+(\.\d+){3}", version))
        if not is_doubtful or (is_marked and not line.is_near_code) or names.is_unmistakable(name):
            yield Guess((name,), version)
