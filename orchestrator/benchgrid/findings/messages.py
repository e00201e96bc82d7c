"""Reads failures' messages: what one says of its cause, whether two are alike, and how to show them briefly."""

import functools
import re
from collections.abc import Sequence

from benchgrid.results.model import headline, shape_of

_MISSING = [
    re.compile(r"No module named '(?P<name>[\w.]+)'"),
    re.compile(r"cannot import name '(?P<name>\w+)' from '(?P<owner>[\w.]+)'"),
    re.compile(r"(?:module|type object) '(?P<owner>[\w.]+)' has no attribute '(?P<name>\w+)'"),
    # A built-in type in its place, such as None, is a symptom of almost anything.
    re.compile(r"'(?!NoneType')(?P<owner>(?:\w+\.)*_?[A-Z]\w*)' object has no attribute '(?P<name>\w+)'"),
    re.compile(r"(?P<name>\b\w+(?:\.\w+)+)`? (?:was|is|has been) (?:removed|deprecated)"),
    re.compile(r"(?P<owner>\b(?!__init__)[\w.]+\(\)) got an unexpected keyword argument '(?P<name>\w+)'"),
    re.compile(r"(?P<name>fixture '\w+') not found"),
    re.compile(r"(?P<name>\blib[\w.+-]+): cannot open shared object file"),
]
_ASSERTION = re.compile(r"assert |(?:AssertionError|Failed)\b")
_COMPARISON = re.compile(r"\b[Nn]ot (?:almost )?(?:equal|close)\b| != .* within ")
_COMMONPLACE = re.compile(
    r"^[\w.]*:?$|^(?:AssertionError: )?assert |DID NOT (?:RAISE|WARN)|not (?:raised|triggered)$|Regex pattern"
    r"|is not (?:true|false|None)$|unexpectedly None|^AssertionError: \S+ != \S+$"
    r"|^(?:ZeroDivision|Index|Syntax|Indentation|Recursion|UnboundLocal)Error|^KeyError: \d|sub-exception"
    r"|NoneType|'[a-z_]+' object (?:has no|is not)|unsupported operand|unhashable|values to unpack|math domain"
    r"|\b(?:[Ss]hapes?|sizes?|dimensions?)\b|SIGSEGV|SIGABRT|exited with status"
)
_VALUE = re.compile(
    r"""(?<!\w)'[^']*'|"[^"]*"|`[^`]*`|<[^<>]*>|[\w.~-]*/[^\s:,]+|\b(?:b?float|u?int|complex|[fiusc])\d+\b"""
)
_BRACKETS = re.compile(r"\([^()]*\)|\[[^\[\]]*\]|\{[^{}]*\}")
_ENVIRONMENT = re.compile(r"(?<![\w./-])/[^\s'\"()]*/(?=(?:site|dist)-packages/)")
_JAX_NOTE = re.compile(r"\n-+\nFor simplicity, JAX has removed its internal frames.*")
_OUTPUT_FOLLOWS = ". Its output ends:"
_LONGEST_PERIOD = 12
"""The most lines in a group that `fold` sees repeated."""
_cached = functools.lru_cache(maxsize=4096)  # Thousands of failures share a few messages.


def gist(message: str) -> str:
    """Returns the line of a message that says most. Where it quotes a program's output, that is the last."""
    lines = message.strip().splitlines()
    if lines and (lines[0].endswith(_OUTPUT_FOLLOWS) or lines[0].startswith('File "')):
        message = lines[-1]
    return headline(with_short_paths(message))


def for_display(message: str) -> str:
    """Returns a message with short paths, and without the note that JAX adds to every exception."""
    return with_short_paths(_JAX_NOTE.sub("", message))


def with_short_paths(text: str) -> str:
    """Cuts the environment's folder, which differs between cells, from the paths of installed files."""
    if "-packages/" not in text:
        return text
    return _ENVIRONMENT.sub(".../", text)


@_cached
def shape(line: str) -> str:
    """Returns a line without its numbers, and without the guess that some releases of Python add."""
    return shape_of(line.partition(". Did you mean")[0])


def quotes_output(message: str) -> bool:
    """Checks whether a message is a program's exit status with the end of its output."""
    return message.partition("\n")[0].endswith(_OUTPUT_FOLLOWS)


@_cached
def missing_name(line: str) -> str | None:
    """Returns the module, attribute, argument, fixture or shared library that a message says is not there.

    The several wordings for one name give the same text, such as `numpy.float_`.
    """
    if is_assertion(line) and is_commonplace(line):
        return None  # It may only quote a message that the test expected.
    for pattern in _MISSING:
        found = pattern.search(line)
        if found:
            name = found["name"]
            if "owner" in pattern.groupindex:
                name = f"{found['owner']}.{name}"
            return re.sub(r"^np\.", "numpy.", name)
    return None


def is_assertion(line: str) -> bool:
    return bool(_ASSERTION.match(line))


def is_comparison(line: str) -> bool:
    """Checks whether a message is that of a helper such as `assert_allclose`."""
    return is_assertion(line) and bool(_COMPARISON.search(line))


@_cached
def is_commonplace(line: str) -> bool:
    """Checks whether unrelated faults often give this message, as they do `assert False`."""
    return bool(_COMMONPLACE.search(line))


@_cached
def template(line: str) -> tuple[str, ...]:
    """Returns a message's words, with a mark in place of each quoted name, path, shape, dtype and number."""
    text, replaced = _VALUE.sub("#", line), 1
    while replaced:  # Each pass takes the innermost brackets.
        text, replaced = _BRACKETS.subn("#", text)
    return tuple(shape_of(word) for word in text.split())


def are_alike(one: tuple[str, ...], other: tuple[str, ...]) -> bool:
    """Checks whether two templates of one exception differ only as a name without quotes would make them."""
    if len(one) != len(other) or one[:1] != other[:1]:
        return False
    differing = sum(word != counterpart for word, counterpart in zip(one, other, strict=True))
    return differing <= len(one) // 4


def fold(log: str) -> str:
    """Shortens each run of similar lines in a log to its start and a count of the rest.

    A run is made of lines, or short groups of lines, that differ only in their numbers.
    """
    lines = log.split("\n")
    shapes = [shape_of(line) for line in lines]
    if len(shapes) - len(set(shapes)) < 4:  # The shortest run that is folded has four repeats.
        return log
    kept, start = [], 0
    while start < len(lines):
        period, end = _longest_run(shapes, start)
        sample = lines[start : start + max(2, period)]
        is_long = end - start >= max(5, 3 * period)
        if is_long and "".join(sample).strip():
            kept += sample
            kept.append(f"[... {end - start - len(sample):,} more lines like these ...]")
            start = end
        else:
            kept.append(lines[start])
            start += 1
    return "\n".join(kept)


def _longest_run(shapes: Sequence[str], start: int) -> tuple[int, int]:
    """Returns the period and the end of the run that goes on longest after its first two periods."""
    ends = {}
    for period in range(1, _LONGEST_PERIOD + 1):
        end = start + period
        while end < len(shapes) and shapes[end] == shapes[end - period]:
            end += 1
        ends[period] = min(end, len(shapes))
    best = max(ends, key=lambda period: ends[period] - 2 * period)
    return best, ends[best]
