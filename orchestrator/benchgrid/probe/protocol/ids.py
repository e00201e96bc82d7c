"""Test ids, which name a test in the same way in every cell, and the patterns that people type for them.

An id names one of four things:

- a test, as pytest's node id from the root of the sources: `tests/test_a.py::test_b[1]`, and
  where several tests have one id, the later ones end in `[#2]`, `[#3]` and so on;
- a file or a folder, which stands for its import: `tests/test_a.py`;
- a script, by its path, or a command, by its suite's name;
- a phase of the process that belongs to no test: `(start-up)`, `(session)` or `(shutdown)`.
"""

from __future__ import annotations

import functools
import re
from typing import Container, Iterable, NewType

TestId = NewType("TestId", str)

START_UP = TestId("(start-up)")
SESSION = TestId("(session)")
SHUTDOWN = TestId("(shutdown)")
_DEVICE = re.compile(r"(?<![A-Za-z0-9])(cuda|gpu|CUDA|GPU)(:\d+)?(?![A-Za-z0-9])")


def is_test(id: str) -> bool:
    """Checks whether an id in one of pytest's suites is a test's."""
    return "::" in id


def is_phase(id: str) -> bool:
    return id in (START_UP, SESSION, SHUTDOWN)


def file_of(id: str) -> TestId:
    return TestId(id.partition("::")[0])


def twin_on_cpu(id: str) -> TestId:
    """Returns the id that a test has on a CPU, if its own names a GPU as `test_x[cuda]` does, and else its own."""
    name, bracket, parameters = id.partition("[")
    # PyTorch's own suites put the device into the names of the class and of the test.
    name = re.sub(r"CUDA(::\w+?_)cuda(?=_|$)", r"CPU\1cpu", name)
    parameters = _DEVICE.sub(lambda device: "CPU" if device[0].isupper() else "cpu", parameters)
    return TestId(name + bracket + parameters)


def is_beneath(id: str, ancestor: str) -> bool:
    """Checks whether an id is the other one, or lies in its folder, file, class or parameters."""
    return ancestor in (".", id) or id.startswith((f"{ancestor}/", f"{ancestor}::", f"{ancestor}["))


def overlaps(one: str, other: str) -> bool:
    """Checks whether either id lies beneath the other."""
    return is_beneath(one, other) or is_beneath(other, one)


def is_among(id: str, ids: Container[str]) -> bool:
    """Checks whether a set holds an id, its file, or a folder above that."""
    if id in ids or "." in ids:
        return True
    path: str = file_of(id)
    while path:
        if path in ids:
            return True
        path = path.rpartition("/")[0]
    return False


def names_test(pattern: str, id: str) -> bool:
    """Checks whether a pattern names a test: as its id, or as whole parts of it such as a file or a name."""
    return bool(_compile(pattern).search(id))


def is_expected(patterns: Iterable[str], id: str) -> bool:
    """Checks whether any of the patterns of `expect` covers an id.

    None covers the session, its start-up or the root folder. A crash at shutdown has to be named exactly.
    """
    if id in (SESSION, START_UP, "."):
        return False
    if id == SHUTDOWN:
        return id in patterns
    return any(names_test(pattern, id) for pattern in patterns)


@functools.lru_cache(maxsize=None)
def _compile(pattern: str) -> re.Pattern[str]:
    """Returns the regular expression for a pattern, in which only a star is special."""
    pattern = re.sub(r"^\./", "", pattern).rstrip("/")
    body = ".*".join(re.escape(part) for part in pattern.split("*"))
    return re.compile(rf"(?:^|/|::){body}(?:$|/|::|\[)", re.DOTALL)
