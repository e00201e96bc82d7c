"""Escapes users' text, so that no terminal, XML parser or CI service acts on it."""

import re

_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    """Spells out control characters, which could otherwise drive a terminal or break an XML file."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def inert(text: str) -> str:
    """Returns printable text that holds nothing that GitHub Actions would take for a command."""
    return re.sub(r"(?m)^(\s*:):", r"\1 :", printable(text)).replace("##[", "## [")


def without_colours(text: str) -> str:
    """Drops the sequences that set a terminal's colours, which `printable` would spell out."""
    return re.sub(r"\x1b\[[0-9;]*m", "", text)
