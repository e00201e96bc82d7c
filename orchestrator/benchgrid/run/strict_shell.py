"""Rewrites a bash script so that `set -e` also stops it at `a && b` and at `! a`, which bash exempts.

    a && b    becomes    if a ; then b; else (exit $?); fi
    ! a       becomes    if ! a; then :; else (exit $?); fi

Both forms have the same status, and `(exit $?)` ends the script just where a failing simple command would. A
test before `&&`, as in `[ -f x ] && b`, is a guard and is left as it is. No line is added, so bash's messages
keep their line numbers.
"""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from benchgrid.errors import UsageError

_FAIL = "(exit $?)"
_JOINED = ("list", "pipeline", "redirected_statement")
_TEST = re.compile(
    rb"(builtin |command )?(_|test|which|type|command -p?[vV]"
    rb"|[ef]?grep( .*)? (-[a-zA-Z]*q[a-zA-Z]*|--quiet|--silent))( .*)?",
    re.DOTALL,
)
_KEYWORDS = (b"{", b"}", b"then", b"elif", b"else", b"fi", b"do", b"done", b"esac")
_HERE_DOCUMENT = re.compile(rb"""<<(-?)[ \t]*((?:'[^']*'|"[^"]*"|\\.|[^\s;&|<>()'"`\\])+)""")
_PREFIX = re.compile(rb"(!|time([ \t]+-p)?)([ \t]|\\\n)*")


def make_strict(script: str) -> str:
    """Returns the rewritten script. Raises UsageError if a part that may need rewriting cannot be parsed."""
    source = script.encode(errors="surrogatepass")
    outline = _Outline(source)
    for node in outline.root.children:
        lines = source[source.rfind(b"\n", 0, node.start_byte) + 1 : node.end_byte]
        if not re.search(rb"&&|!\s", lines):
            continue
        error = _first_error(node)
        if error:
            line = source.count(b"\n", 0, error.start_byte) + 1
            raise UsageError(
                f"line {line} of the suite's `command` cannot be parsed, so a failure there could go unseen. "
                "Correct it, or move it to a file and run that with `bash -e FILE`."
            )
    rewriter = _Rewriter(outline)
    rewriter.visit(outline.root)
    pieces, position = [], 0
    for start, end, text in sorted(rewriter.edits, key=lambda edit: edit[0]):
        pieces += [source[position:start], text.encode()]
        position = end
    return b"".join([*pieces, source[position:]]).decode(errors="surrogatepass")


class _Outline:
    """A script's syntax tree.

    The grammar misreads much that follows a here-document, a `[`, a `!` or a `time`, and at times it overlooks
    the end of a line. So those are written over, byte for byte, and the script is parsed again.
    """

    def __init__(self, source: bytes) -> None:
        # A `{` before some rare characters crashes the grammar.
        self.text = bytearray(re.sub(rb"[\x80-\xff]", b":", source).replace(b"\n\\\n", b"\n  "))
        self.prefixes: dict[int, tuple[int, bool]] = {}
        """For the start of a command: where a `!` or a `time` before it starts, and whether it is a `!`."""
        parser = Parser(Language(tree_sitter_bash.language()))
        self.root = parser.parse(bytes(self.text)).root_node
        # One change at a time, since each may alter how the rest is read.
        while any(self._simplify(node) for node in _walk(self.root)):
            self.root = parser.parse(bytes(self.text)).root_node

    def _simplify(self, node: Node) -> bool:
        """Writes over a node that the grammar may misread, and returns whether it did."""
        start, parent = node.start_byte, node.parent
        if node.type in ("<<", "<<-") and node.next_sibling and node.next_sibling.type == "heredoc_start":
            return self._hide_here_document(start)
        if node.type == "[" and self.text[start + 1 : start + 2].isspace():
            self.text[start] = ord("_")  # To bash it is a command like any other.
            return True
        is_negation = node.type == "!" and parent is not None and parent.type == "negated_command"
        is_timing = node.type == "command_name" and node.text == b"time" and not node.prev_sibling
        if is_negation or is_timing:
            prefix = _PREFIX.match(self.text, start)
            if prefix:
                self.prefixes[prefix.end()] = (start, is_negation)
                self._blank(*prefix.span())
                return True
        if parent and parent.type in ("command", "file_redirect") and node.prev_sibling:
            return self._end_command_between(node.prev_sibling, node)
        return False

    def _end_command_between(self, before: Node, after: Node) -> bool:
        """Puts a `;` for an end of a line that the grammar has overlooked, and returns whether there was one."""
        gap = self.text[before.end_byte : after.start_byte].replace(b"\\\n", b"  ")
        if b"\n" not in gap:
            return False
        if before.type == "comment":
            self._blank(before.start_byte, before.end_byte)
        self.text[before.end_byte + gap.index(b"\n")] = ord(";")
        return True

    def _hide_here_document(self, start: int) -> bool:
        """Turns a here-document into a plain redirection, followed by blank lines."""
        match = _HERE_DOCUMENT.match(bytes(self.text), start)
        if not match:
            return False
        delimiter = re.escape(re.sub(rb"""['"\\]""", b"", match[2]))
        last_line = re.compile(b"(?m)^" + (rb"\t*" if match[1] else b"") + delimiter + b"$")
        body = self._end_of_line(match.end())
        end = last_line.search(self.text, body)
        self._blank(body, end.end() if end else len(self.text))
        self.text[start : match.end()] = b"<".ljust(len(match[0]), b"x")
        return True

    def _end_of_line(self, start: int) -> int:
        """Returns the first end of a line that is neither escaped nor quoted."""
        for end in re.finditer(rb"(?<!\\)\n", self.text[start:]):
            try:
                shlex.split(self.text[start : start + end.start()].decode(errors="replace"), comments=True)
            except ValueError:
                continue
            return start + end.start()
        return len(self.text)

    def _blank(self, start: int, end: int) -> None:
        """Writes spaces over some bytes. An end of a line at their start stays."""
        kept = b"\n" if self.text[start : start + 1] == b"\n" else b""
        self.text[start:end] = kept.ljust(end - start)


@dataclass
class _Pipeline:
    """One of the parts of a statement that `&&` and `||` join."""

    start: int
    end: int
    is_negated: bool = False
    commands: list[Node] = field(default_factory=list)
    operator: Node | None = None
    """The `&&` or `||` that follows it."""


class _Rewriter:
    """Finds the edits that make a script strict."""

    def __init__(self, outline: _Outline) -> None:
        self._prefixes = dict(outline.prefixes)
        self.edits: list[tuple[int, int, str]] = []
        """The start and the end of some bytes, and what replaces them. Those at one place are in order."""

    def visit(self, node: Node) -> None:
        """Rewrites the statements beneath a node."""
        is_condition = False
        for child in node.children:
            if child.type in ("if", "elif", "while", "until", "then", "do_group"):
                is_condition = child.type not in ("then", "do_group")
            if is_condition or (child.next_sibling and child.next_sibling.type == "&"):
                continue
            if child.type in _JOINED or child.start_byte in self._prefixes:
                self._statement(child)
            else:
                self.visit(child)

    def _statement(self, node: Node) -> None:
        """Rewrites one statement, and those within its commands."""
        pipelines = self._after_last_or(self._pipelines_of(node))
        endings = []
        for pipeline in pipelines:
            start, operator = pipeline.start, pipeline.operator
            if operator:
                otherwise = _on_failure(pipeline)
                if otherwise:
                    self.edits.append((start, start, "if "))
                    self.edits.append((operator.start_byte, operator.end_byte, "; then "))
                    endings.append(f"; else {otherwise}; fi")
            elif pipeline.is_negated:
                self.edits.append((start, start, "if "))
                endings.append(f"; then :; else {_FAIL}; fi")
            self._visit_commands(pipeline)
        self.edits.append((pipelines[-1].end, pipelines[-1].end, "".join(reversed(endings))))

    def _after_last_or(self, pipelines: list[_Pipeline]) -> list[_Pipeline]:
        """Returns the pipelines after a statement's last `||`, which handles any failure before it."""
        for place in reversed(range(len(pipelines))):
            operator = pipelines[place].operator
            if operator and operator.type == "||":
                handled, rest = pipelines[: place + 1], pipelines[place + 1 :]
                for pipeline in handled:
                    self._visit_commands(pipeline)
                if rest[0].operator:  # All up to the next `&&` counts as one part.
                    rest[0].start = handled[0].start
                return rest
        return pipelines

    def _visit_commands(self, pipeline: _Pipeline) -> None:
        for command in pipeline.commands:
            self.visit(command)

    def _pipelines_of(self, statement: Node) -> list[_Pipeline]:
        """Splits a statement at its `&&` and `||`."""
        pipelines: list[_Pipeline] = []
        for node in _flattened(statement):
            if not pipelines or pipelines[-1].operator:
                pipeline = _Pipeline(node.start_byte, node.end_byte)
                while pipeline.start in self._prefixes:
                    pipeline.start, is_negation = self._prefixes.pop(pipeline.start)
                    pipeline.is_negated |= is_negation
                pipelines.append(pipeline)
            if node.type in ("&&", "||"):
                pipelines[-1].operator = node
            else:
                pipelines[-1].end = node.end_byte
                if node.is_named and not node.type.endswith("_redirect"):
                    pipelines[-1].commands.append(node)
        return pipelines


def _on_failure(pipeline: _Pipeline) -> str | None:
    """Returns what to run when a pipeline before `&&` fails, or None if it only tests something."""
    are_tests = [_is_test(command) for command in pipeline.commands]
    if not are_tests or not are_tests[-1]:
        return _FAIL
    if all(are_tests):
        return None
    # `a | grep -q b` is a guard as long as `a` succeeds. Before `&&`, a status does not end the script.
    statuses = "\\ ".join("*" if is_test else "0" for is_test in are_tests)
    return f'case "${{PIPESTATUS[*]}}" in ({statuses}) {_FAIL} && :;; (*) {_FAIL};; esac'


def _is_test(node: Node) -> bool:
    """Checks whether a command only asks a question, or is a group of such commands."""
    if node.type == "test_command" or (node.children and node.children[0].type == "(("):
        return True
    if node.type in (*_JOINED, "compound_statement", "subshell"):
        parts = [child for child in node.named_children if not child.type.endswith(("comment", "_redirect"))]
        return bool(parts) and all(_is_test(part) for part in parts)
    words = [*node.children_by_field_name("name"), *node.children_by_field_name("argument")]
    return node.type == "command" and bool(_TEST.fullmatch(b" ".join(word.text or b"" for word in words)))


def _flattened(statement: Node) -> Iterator[Node]:
    """Yields a statement's commands, redirections and operators. The grammar nests them in ways that bash does not."""
    pending = [statement]
    while pending:
        node = pending.pop()
        if node.type in _JOINED:
            pending += reversed(node.children)
        elif node.type != "comment":
            yield node


def _first_error(top: Node) -> Node | None:
    """Returns the first node that the grammar could not read, or that shows that it has lost its place."""
    for node in _walk(top):
        if node.is_error or node.is_missing or (node.type == "command_name" and node.text in _KEYWORDS):
            return node
    return None


def _walk(top: Node) -> Iterator[Node]:
    """Yields a node and all beneath it, in the order of the text."""
    pending = [top]
    while pending:
        node = pending.pop()
        yield node
        pending += reversed(node.children)
