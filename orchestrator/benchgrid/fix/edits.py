"""Changes a few characters of a file and nothing else, and writes such changes as a diff."""

import ast
import difflib
import io
import json
import re
import tokenize
from collections.abc import Iterable
from typing import NamedTuple

from benchgrid.fix.proposal import NoFixError

_LINE_END = re.compile(r"\r\n|\r|\n")


class Edit(NamedTuple):
    """Text to put in place of the characters between two offsets. Its lines get the file's own ends."""

    start: int
    end: int
    text: str


class Text:
    """A file's text, which is written back with the encoding and the line ends that it had."""

    def __init__(self, name: str, data: bytes, encoding: str | None = None) -> None:
        self.name, self._encoding = name, encoding or json.detect_encoding(data)
        self.text = data.decode(self._encoding, errors="surrogateescape")
        self._starts = [0, *(match.end() for match in _LINE_END.finditer(self.text))]
        first = _LINE_END.search(self.text)
        self._line_end = first[0] if first else "\n"

    def start_of(self, line: int) -> int:
        """Returns the offset of a line, counted from 1, or of the file's end."""
        return self._starts[line - 1] if line <= len(self._starts) else len(self.text)

    def indent_of(self, line: int) -> str:
        text = self.text[self.start_of(line) : self.start_of(line + 1)]
        return text[: len(text) - len(text.lstrip(" \t"))]

    def before_line(self, line: int, text: str) -> Edit:
        """Returns the edit that inserts whole lines."""
        start = self.start_of(line)
        if start and self.text[start - 1] not in "\r\n":
            text = f"\n{text}"  # The file's last line has no end.
        return Edit(start, start, text)

    def edited(self, edits: Iterable[Edit]) -> bytes:
        pieces, position = [], 0
        for start, end, text in sorted(edits, key=lambda edit: edit[:2]):
            pieces += [self.text[position:start], _LINE_END.sub(self._line_end, text)]
            position = end
        return "".join([*pieces, self.text[position:]]).encode(self._encoding, errors="surrogateescape")


class Source(Text):
    """A file of Python, with its syntax tree."""

    def __init__(self, name: str, data: bytes) -> None:
        try:
            super().__init__(
                name, data, tokenize.detect_encoding(iter(data.splitlines(keepends=True)).__next__)[0]
            )
            self.tree = ast.parse(_LINE_END.sub("\n", self.text))
        except (SyntaxError, ValueError, RecursionError) as error:
            raise NoFixError(
                f"benchgrid's own Python cannot read {name} ({error}). Run it with a newer one."
            ) from error

    def span(self, node: ast.expr | ast.keyword | ast.arg) -> tuple[int, int]:
        assert node.end_lineno is not None
        assert node.end_col_offset is not None
        return self._offset(node.lineno, node.col_offset), self._offset(node.end_lineno, node.end_col_offset)

    def text_of(self, node: ast.expr) -> str:
        start, end = self.span(node)
        return self.text[start:end]

    def replacing(self, node: ast.expr | ast.keyword, text: str) -> Edit:
        return Edit(*self.span(node), text)

    def adding_argument(self, call: ast.Call, text: str) -> Edit:
        """Returns the edit that gives a call one more argument, on a line of its own if the others have theirs."""
        closing = self.span(call)[1] - 1
        arguments: list[ast.expr | ast.keyword] = [*call.args, *call.keywords]
        if not arguments:
            return Edit(closing, closing, text)
        last = max(arguments, key=self.span)
        end, has_comma = self.span(last)[1], False
        # Only comments, a comma and the brackets around the last argument can follow it.
        for match in re.compile(r"#[^\r\n]*|[),]").finditer(self.text, end, closing):
            if not match[0].startswith("#"):
                end, has_comma = match.end(), match[0] == ","
        if not has_comma:
            return Edit(end, end, f", {text}")
        assert call.end_lineno
        if end <= self.start_of(call.end_lineno) and "\\" not in self.text[end:closing]:
            return self.before_line(call.end_lineno, f"{self.indent_of(last.lineno)}{text},\n")
        return Edit(end, end, f" {text},")

    def adding_parameter(self, function: ast.FunctionDef, text: str) -> Edit | None:
        """Returns the edit that gives a function a last parameter, unless it has none yet or takes any keyword."""
        parameters = function.args
        nodes = [node for node in ast.iter_child_nodes(parameters) if isinstance(node, ast.arg | ast.expr)]
        if not nodes or parameters.kwarg or parameters.posonlyargs:
            return None
        last = max(nodes, key=self.span)
        start, end = self.span(last)
        if isinstance(last, ast.expr) and self.text[:start].rstrip().endswith("("):
            return None  # Its default is in brackets.
        return Edit(end, end, f", {text}")

    def _offset(self, line: int, column: int) -> int:
        """Returns the offset of a place that the parser gives in bytes of UTF-8."""
        start = self.start_of(line)
        return start + len(self.text[start : self.start_of(line + 1)].encode()[:column].decode())


def diff(name: str, before: bytes, after: bytes) -> bytes:
    """Returns a unified diff that `git apply` takes."""
    old, new = _quoted(f"a/{name}"), _quoted(f"b/{name}")
    # git ends a line only at a line feed.
    lines = [io.BytesIO(data).readlines() for data in (before, after)]
    hunks = list(difflib.diff_bytes(difflib.unified_diff, *lines))[2:]  # type: ignore[arg-type]
    if not hunks:
        return b""
    tab = b"\t" if " " in name else b""
    parts = [b"diff --git %s %s\n--- %s%s\n+++ %s%s\n" % (old, new, old, tab, new, tab)]
    for line in hunks:
        parts.append(line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n")
    return b"".join(parts)


def _quoted(path: str) -> bytes:
    raw = path.encode(errors="surrogateescape")
    escaped = re.sub(rb'[^ -~]|["\\]', lambda match: b"\\%03o" % ord(match[0]), raw)
    return raw if escaped == raw else b'"%s"' % escaped
