"""Reads which modules a Python file imports, without running it.

It uses patterns, and no parser, since the file may be for a newer Python than this one.
"""

import re
from collections.abc import Iterator

# Each starts with a literal, for which Python searches many times faster than for the start of a line.
_FROM = re.compile(r"from[ \t]+([\w.]+)[ \t]+import\b[ \t]*(\([^)]*\)|[^;\n]*)")
_IMPORT = re.compile(r"import[ \t]+([\w., \t]+)")
_BY_NAME = [
    re.compile(rf"""{function}\(\s*["']([\w.]+)["']""")
    for function in ("import_module", "importorskip", "__import__", "patch", "setattr")
]
_ASSIGNED_LIST = r"\b.*?=\s*(\[[^\]]*\]|\([^)]*\)|.*)"
_PLUGINS = re.compile(f"pytest_plugins{_ASSIGNED_LIST}")
_EXPORTS = re.compile(f"__all__{_ASSIGNED_LIST}")
_STRING = re.compile(r"""["']([^"'\n]+)["']""")
_NAME = re.compile(r"(?:^|[,(])\s*([\w.]+)")


def imported_modules(source: str) -> Iterator[str]:
    """Yields the dotted name of all that may be a module that the source imports. A relative one starts with dots."""
    source = source.replace("\\\n", " ")
    for match in _statements(_FROM, source):
        module, names = match.groups()
        yield module
        dot = "" if module.endswith(".") else "."
        for name in _NAME.findall(re.sub("#.*", "", names)):
            yield module + dot + name
    for match in _statements(_IMPORT, source):
        yield from _NAME.findall(match[1])
    for pattern in _BY_NAME:
        yield from pattern.findall(source)
    for match in _statements(_PLUGINS, source):
        yield from strings(match[1])
    for match in _statements(_EXPORTS, source):
        for name in strings(match[1]):
            yield f".{name}"


def _statements(pattern: re.Pattern[str], source: str) -> Iterator[re.Match[str]]:
    """Yields the matches that begin a statement, in code or in a doctest."""
    for match in pattern.finditer(source):
        start_of_line = source.rfind("\n", 0, match.start()) + 1
        before = source[start_of_line : match.start()].strip()
        if not before or (before[-1] in ";:>" and "#" not in before):
            yield match


def strings(source: str) -> list[str]:
    """Returns the contents of the one-line strings in some code."""
    return _STRING.findall(source)
