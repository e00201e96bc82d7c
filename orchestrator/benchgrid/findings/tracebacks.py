"""Reads the stored text of a traceback, in any of pytest's styles, Python's own, or that of a crash."""

import re
from collections.abc import Sequence
from typing import NamedTuple

_FRAME = re.compile(
    r"^(?:(?!E )([^\s>:][^:\n]*\.pyx?):(\d+):(?: in \S+| [\w.]*)?$"
    r'|(?:E(?= +File "[^"\n]+", line \d+$))?[ |]+File "([^"\n]+)", line (\d+)(?:,? in .*)?$)',
    re.MULTILINE,
)
_SOURCE = re.compile(r"\n>(.*)| in (?<=\d[:,] in )\S+\n(    .*)")
_CHAIN = re.compile(
    r"\n(?:The above exception was the (direct) cause of the following exception"
    r"|During handling of the above exception, another exception occurred):\n"
)
_LATER_REPORT = re.compile(r"\n\nIn (?:the subtest .*|tear-down):\n")
_PYTESTS_EXCEPTION = re.compile(r"^E +(\S.*)", re.MULTILINE)
_PYTHONS_EXCEPTION = re.compile(r"^(?!Traceback )([A-Za-z_][\w.]*(?:: .*)?)$", re.MULTILINE)
# JAX chains these to an exception only to show other frames.
_ONLY_FRAMES = re.compile(r"[\w.]*(?:StackTrace|SimplifiedTraceback)")
_INSTALLED = re.compile(r"^.*/(?:site|dist)-packages/")
_MACHINERY = re.compile(r"<|_pytest/|pluggy/|.*/lib(?:64)?/python\d")


class TracebackLine(NamedTuple):
    """The line at which a frame of a traceback stands."""

    file: str
    """From the root of the sources or of the installed packages, so that it is the same in every cell."""
    line: int
    is_installed: bool

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


class EarlierException(NamedTuple):
    """An exception that came before the one that failed the test."""

    headline: str
    is_direct_cause: bool
    """Whether the next was raised `from` it. Otherwise it was only being handled at the time."""


class Traceback(NamedTuple):
    frames: tuple[TracebackLine, ...]
    """The last exception's frames, the innermost last, without those of Python itself and of pytest."""
    earlier: tuple[EarlierException, ...]
    """The exceptions that are chained to it, the latest first."""
    ends_in_raise: bool = False
    """Whether the innermost frame is at a `raise`, and not at a call into code whose frames are not shown."""


def parse(details: str) -> Traceback:
    """Reads the first failure in a result's details. Text that it does not know gives no frames."""
    *chain, last = _CHAIN.split(_LATER_REPORT.split(details, 1)[0])
    if "(most recent call first)" in last:
        # A crash's dump has a block for each thread, and marks the one that was running.
        thread = (last.partition("Current thread ")[2] or last.partition(" first)")[2]).partition("\n\n")[0]
        return Traceback(_frames(thread)[::-1], ())
    return Traceback(_frames(last), _earlier_exceptions(chain), _ends_in_raise(last))


def _earlier_exceptions(chain: Sequence[str]) -> tuple[EarlierException, ...]:
    """Reads the parts that `_CHAIN` splits off: each exception's text, and then whether it is a direct cause."""
    earlier = []
    for text, direct in zip(chain[::2], chain[1::2], strict=True):
        found = _PYTESTS_EXCEPTION.search(text) or _PYTHONS_EXCEPTION.search(text)
        if found and not _ONLY_FRAMES.match(found[1]):
            earlier.append(EarlierException(found[1].strip(), bool(direct)))
    return tuple(reversed(earlier))


def _ends_in_raise(text: str) -> bool:
    # pytest's long style marks the line with `>`. The other styles put it under the frame.
    lines = _SOURCE.findall(text)
    return bool(lines and re.search(r"\braise\b", "".join(lines[-1])))


def _frames(text: str) -> tuple[TracebackLine, ...]:
    frames = []
    for pytests_path, pytests_line, path, line in _FRAME.findall(text):
        file, is_installed = _INSTALLED.subn("", pytests_path or path, 1)
        if not _MACHINERY.match(file):
            frames.append(TracebackLine(file, int(pytests_line or line), bool(is_installed)))
    return tuple(frames)
