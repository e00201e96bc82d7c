"""Finds the recognisable parts of secret values in text, and replaces them.

A value is rarely printed whole and as it is. pytest shortens it and puts `E` before its lines, JSON escapes
it, and a logger wraps it. So both the values and the text are first reduced to their letters and digits, and
the comparison looks for runs that the two have in common.
"""

from __future__ import annotations

import base64
import html
import json
import re
from collections import defaultdict
from typing import Iterator, Mapping, NamedTuple
from urllib.parse import quote, unquote

HIDDEN = "***"
SHORTEST_SECRET = 6
"""A value with fewer characters is hidden only where it stands as a word of its own."""

_ENOUGH = 16
"""The weight of a run that can be recognised. A character weighs 2, or 1 within a whole, ordinary word."""
_SHORTEST_END = 4
"""The fewest characters of a value's start or end that are hidden beside an ellipsis."""
_MOST_PLACES = 8
_ELLIPSIS = "\0"
_NOISE = re.compile(r"(?m)\\+[nrt]|^E(?=\s)|[^\w\\\0]+|[_\\]")
_ORDINARY_WORD = re.compile(r"[A-Z]?[a-z]{1,12}|[A-Z]{1,12}|\d{1,4}")
_FILE_OF_ID = re.compile(r"(?s).*?::|[^[]*(/|\.py).*|")
"""What comes before a test's name, in an id or in a pattern of `expect`."""
_PASSWORD = re.compile(
    r"""(?i)://[^/:@\s]*:([^/\s]+)@|(?:pass|pwd|secret|token)\w*["']?\s*[:=]\s*["']?([^"'\s,;&]+)"""
)
"""A password in an address, or in a field of JSON or of a connection string."""


class _Span(NamedTuple):
    start: int
    end: int
    name: str


class _Form:
    """One way in which a value is written, reduced to its letters and digits."""

    def __init__(self, name: str, text: str) -> None:
        self.name, self.letters = name, ""
        self._ordinary_words: list[tuple[int, int]] = []
        text = re.sub("%[0-9A-F]{2}", r"\g<0> ", _with_marked_ellipses(text))  # An escape ends a word.
        for word in _NOISE.sub(" ", text).split():
            if _ORDINARY_WORD.fullmatch(word):
                self._ordinary_words.append((len(self.letters), len(self.letters) + len(word)))
            self.letters += word

    def is_recognisable(self, start: int, end: int) -> bool:
        """Checks whether a run of the letters would give the value away, and is not just ordinary text."""
        ordinary = 0
        for first, last in self._ordinary_words:
            if start and first <= start and end <= last:
                return False
            if start <= first and last <= end:
                ordinary += last - first
        is_whole = end - start == len(self.letters) > ordinary
        return is_whole or 2 * (end - start) - ordinary >= _ENOUGH

    def shortened_ends(self) -> Iterator[str]:
        """Yields what is left of the value where all but its start or its end has become an ellipsis."""
        for size in range(_SHORTEST_END, min(_ENOUGH, len(self.letters))):
            yield self.letters[:size] + _ELLIPSIS
            yield _ELLIPSIS + self.letters[-size:]


class Redactor:
    """Hides the values of some variables."""

    def __init__(self, secrets: Mapping[str, str]) -> None:
        # The first three give the name of the variable for each text that is looked for.
        self._literals: dict[str, str] = {}
        self._words: dict[str, str] = {}
        """The values that are too short to be hidden within a word."""
        self._ends: dict[str, str] = {}
        self._places: dict[str, list[tuple[_Form, int]]] = defaultdict(list)
        """For each short run of characters, where the values have it."""

        for name, value in secrets.items():
            if len(value) < SHORTEST_SECRET:
                self._words[value] = name
            for part in _parts(value):
                for text in _spellings(part):
                    self._literals[text] = name

        forms: dict[str, _Form] = {}
        for text, name in self._literals.items():
            # The parts of a path, such as `site-packages`, are in every traceback.
            if not _is_path(secrets[name]):
                form = _Form(name, text)
                forms[form.letters] = form
                for end in form.shortened_ends():
                    self._ends[end] = name
        for form in forms.values():
            for start in range(len(form.letters) - SHORTEST_SECRET + 1):
                self._places[form.letters[start : start + SHORTEST_SECRET]].append((form, start))

        # A value in hexadecimal gets no form, so only the whole of it is looked for.
        for name, value in secrets.items():
            if _parts(value):
                self._literals[_bytes_of(value).hex()] = name

    @property
    def is_idle(self) -> bool:
        """Whether it has nothing to hide."""
        return not (self._literals or self._words)

    def text(self, text: str, before: str = "") -> str:
        """Replaces the secrets in a text. `before` is what led up to it, where a secret may have begun."""
        return self._replace(before + text, HIDDEN, len(before))

    def file_name(self, name: str) -> str:
        """Replaces each secret by the name of its variable, which any file system takes."""
        return self._replace(name, "{}", 0)

    def variable_in(self, text: str) -> str | None:
        """Returns the name of a variable whose value shows in a text."""
        spans = self._spans(text)
        return spans[0].name if spans else None

    def variable_in_bytes(self, data: bytes) -> str | None:
        """Returns the name of a variable whose whole value is among some bytes, also as NumPy and Windows store it."""
        for text, name in self._literals.items():
            if _bytes_of(text) in data:
                return name
            for encoding in ("utf-16-le", "utf-32-le"):
                if text.encode(encoding, "replace") in data:
                    return name
        return None

    def test_id(self, id: str) -> str:
        """Replaces each secret in a test's name by `<VARIABLE>`, since `expect` reads a star as any text."""
        start = len(_FILE_OF_ID.match(id)[0])  # type: ignore[index]
        return id[:start] + self._replace(id[start:], "<{}>", 0)

    def _replace(self, text: str, label: str, position: int) -> str:
        """Returns a text from some position on, with a label in place of each secret."""
        if self.is_idle:
            return text[position:]
        pieces: list[str] = []
        for span in self._spans(text):
            if span.end > position:
                if span.start >= position or not pieces:
                    pieces += [text[position : span.start], label.format(span.name)]
                position = span.end
        return "".join(pieces) + text[position:]

    def _spans(self, text: str) -> list[_Span]:
        """Returns where a text shows a secret, in order. The spans may overlap."""
        spans = list(_occurrences(text, self._literals))
        spans += self._fragments(text)
        for span in _occurrences(text, self._words):
            if not (text[span.start - 1 : span.start].isalnum() or text[span.end : span.end + 1].isalnum()):
                spans.append(span)
        return sorted(spans)

    def _fragments(self, text: str) -> list[_Span]:
        """Returns where a text shows a part of a secret, whatever lies between its letters."""
        text = _with_marked_ellipses(text)
        letters = _NOISE.sub("", text)
        found = list(self._common_runs(letters))
        if _ELLIPSIS in letters:
            for start, end, name in _occurrences(letters, self._ends):
                # The ellipsis itself stays.
                if letters[start] == _ELLIPSIS:
                    found.append(_Span(start + 1, end, name))
                else:
                    found.append(_Span(start, end - 1, name))
        if not found:
            return []
        # These spans count only letters, and must be turned into places in the text.
        blanked = _NOISE.sub(lambda noise: " " * len(noise[0]), text)
        places = [place for place, character in enumerate(blanked) if character != " "]
        return [_Span(places[start], places[end - 1] + 1, name) for start, end, name in found]

    def _common_runs(self, letters: str) -> Iterator[_Span]:
        """Yields the recognisable runs that some letters have in common with a value."""
        covered, places = 0, self._places
        starts = [at for at in range(len(letters)) if letters[at : at + SHORTEST_SECRET] in places]
        for start in starts:
            if start + SHORTEST_SECRET <= covered:
                continue
            for form, place in places[letters[start : start + SHORTEST_SECRET]][:_MOST_PLACES]:
                if start > covered and place and form.letters[place - 1] == letters[start - 1]:
                    continue  # The rest of a run that has been judged whole.
                size, most = SHORTEST_SECRET, min(len(form.letters) - place, len(letters) - start)
                while size < most and form.letters[place + size] == letters[start + size]:
                    size += 1
                if form.is_recognisable(place, place + size):
                    covered = max(covered, start + size)
                    yield _Span(start, start + size, form.name)


def without_passwords(value: str) -> str:
    """Returns an address or a connection string without the passwords that it holds."""
    return _PASSWORD.sub(HIDDEN, value)


def _parts(value: str) -> list[str]:
    """Returns a value, and those of its parts that are secrets by themselves: its lines, and a password."""
    parts = [value.strip()]
    for line in value.splitlines():
        if not _ORDINARY_WORD.fullmatch(line.strip()):
            parts.append(line.strip())
    for in_address, in_field in _PASSWORD.findall(value):
        password = in_address or in_field
        parts += [password, unquote(password)]
    return [part for part in dict.fromkeys(parts) if len(part) >= SHORTEST_SECRET]


def _spellings(value: str) -> list[str]:
    """Returns a value as Python, JSON, a shell, an address, XML, base64 and pytest write it, in either case."""
    data = _bytes_of(value)
    escaped = [
        repr(value)[1:-1],
        repr(data)[2:-1],
        json.dumps(value)[1:-1],
        value.encode("unicode_escape").decode(),
    ]
    spellings = [value, value.upper(), value.lower()]
    spellings += escaped
    for text in escaped:
        spellings += [repr(text)[1:-1], json.dumps(text)[1:-1]]  # It may be escaped a second time.
    spellings += [quote(data, safe=""), value.replace("'", "'\"'\"'"), html.escape(value)]
    spellings += _in_base64(data)
    return spellings


def _in_base64(data: bytes) -> Iterator[str]:
    """Yields the characters that stand for some bytes in base64. They depend on how many bytes come before."""
    for encode in (base64.b64encode, base64.urlsafe_b64encode):
        yield encode(data).decode()
        for before in range(3):
            # The characters at either end hold bits of the neighbouring bytes too.
            first, last = (8 * before + 5) // 6, 8 * (before + len(data)) // 6
            yield encode(bytes(before) + data).decode()[first:last]


def _bytes_of(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _is_path(value: str) -> bool:
    """Checks whether a value looks like a path, with no part that is long enough to be a token."""
    return bool(re.fullmatch(r"/[a-z\d/:._-]+", value)) and not re.search(r"[a-z\d]{20}", value)


def _with_marked_ellipses(text: str) -> str:
    """Makes each ellipsis count as one letter, and keeps the length of the text."""
    return text.replace("...", f"{_ELLIPSIS}  ").replace("\N{HORIZONTAL ELLIPSIS}", _ELLIPSIS)


def _occurrences(text: str, names: Mapping[str, str]) -> Iterator[_Span]:
    for needle, name in names.items():
        start = text.find(needle)
        while start >= 0:
            yield _Span(start, start + len(needle), name)
            start = text.find(needle, start + len(needle))
