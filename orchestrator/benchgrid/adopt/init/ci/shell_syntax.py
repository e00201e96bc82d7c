"""Parses a shell script into commands and the conditions and loops around them.

It accepts any text, and passes over what it does not understand. Words keep their quotes.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeAlias

_OPERATOR = re.compile(r"&&|\|\||;;&?|\|&?|[;&()\n]")
_REDIRECTION = re.compile(r"\d?(?:<<<|<<-?|&?>>?&?|<&?)[ \t]*")
_BLANK = re.compile(r"(?:[^\S\n]|\\\n)+|#[^\n]*")
_CLOSERS = {"'": "'", '"': '"', "`": "`", "$(": ")", "${": "}", "(": ")"}
_ENDS = ("then", "elif", "else", "fi", "do", "done", "esac", "}", ")", ";;")
_SEPARATORS = ("\n", ";", "&", "|", "|&")
_DEEPEST = 40


@dataclass
class Simple:
    words: list[str]


@dataclass
class Chain:
    """Commands that are joined by `&&` and `||`. The first operator is empty."""

    links: list[tuple[str, "Node"]]


@dataclass
class If:
    branches: list[tuple[list["Node"], list["Node"]]]
    """Each condition with its body. That of an `else` is empty."""


@dataclass
class For:
    name: str
    words: list[str]
    body: list["Node"]


@dataclass
class Case:
    word: str
    branches: list[tuple[list[str], list["Node"]]]


@dataclass
class Group:
    body: list["Node"]
    is_subshell: bool


@dataclass
class Function:
    name: str
    body: "Node"


Node: TypeAlias = Simple | Chain | If | For | Case | Group | Function


def parse(script: str) -> list[Node]:
    return _Parser(list(_tokens(script))).whole()


def end_of_quote(text: str, start: int) -> int:
    """Returns the position after the quotation, substitution or brackets that open at `start`."""
    closers: list[str] = []
    position = start
    while position < len(text):
        closer = closers[-1] if closers else ""
        opener = next((each for each in _CLOSERS if text.startswith(each, position)), "")
        if text[position] == closer:
            closers.pop()
        elif closer == "'":
            pass
        elif text[position] == "\\":
            position += 1
        elif opener and not (closer == '"' and opener in ("'", "(")):
            closers.append(_CLOSERS[opener])
            position += len(opener) - 1
        position += 1
        if not closers:
            break
    return min(position, len(text))


def _end_of_word(text: str, position: int) -> int:
    while position < len(text):
        character = text[position]
        if character in "'\"`\\" or text.startswith(("$(", "${"), position):
            position = end_of_quote(text, position)
        elif text.startswith("=(", position):
            position = end_of_quote(text, position + 1)
        elif character.isspace() or character in ";&|()<>":
            break
        else:
            position += 1
    return position


def _tokens(text: str) -> Iterator[str]:
    position, here_documents = 0, []
    while position < len(text):
        if match := _BLANK.match(text, position):
            position = match.end()
        elif match := _REDIRECTION.match(text, position):
            position = _end_of_word(text, match.end())
            target = text[match.end() : position].strip("\"'\\")
            if match[0].strip() in ("<<", "<<-"):
                here_documents.append(target)
            elif "GITHUB_ENV" in target:
                yield ">GITHUB_ENV"
        elif match := _OPERATOR.match(text, position):
            position = match.end()
            yield match[0][:2]
            while match[0] == "\n" and here_documents:
                end = re.compile(rf"(?m)^\s*{re.escape(here_documents.pop(0))}$").search(text, position)
                position = end.end() if end else len(text)
        else:
            start, position = position, max(_end_of_word(text, position), position + 1)
            yield text[start:position]


class _Parser:
    def __init__(self, tokens: list[str]) -> None:
        self._tokens = tokens[::-1]
        self._depth = 0

    def whole(self) -> list[Node]:
        nodes = self._block()
        while self._tokens:
            self._tokens.pop()
            nodes += self._block()
        return nodes

    @property
    def _next(self) -> str:
        return self._tokens[-1] if self._tokens else ""

    def _take(self, *wanted: str) -> str | None:
        return self._tokens.pop() if self._tokens and self._next in wanted else None

    def _skip(self, *tokens: str) -> None:
        while self._take(*tokens):
            pass

    def _block(self) -> list[Node]:
        """Parses commands up to a word that ends a block, and leaves that word."""
        nodes: list[Node] = []
        while True:
            self._skip(*_SEPARATORS, "(" if self._depth > _DEEPEST else "")
            if not self._tokens or self._next in _ENDS:
                return nodes
            links = [("", self._command())]
            while operator := self._take("&&", "||"):
                self._skip("\n")
                links.append((operator, self._command()))
            nodes.append(Chain(links) if len(links) > 1 else links[0][1])

    def _block_until(self, end: str) -> list[Node]:
        nodes = self._block()
        self._take(end)
        return nodes

    def _command(self) -> Node:
        if self._depth > _DEEPEST:
            return Simple(self._words())
        self._depth += 1
        node = self._compound() or self._simple()
        self._depth -= 1
        return node

    def _compound(self) -> Node | None:
        match self._take("if", "for", "while", "until", "case", "function", "{", "("):
            case None:
                return None
            case "if":
                return self._if()
            case "for":
                name, *words = self._words() or [""]
                self._block_until("do")
                return For(name, words[1:] if words else ['"$@"'], self._block_until("done"))
            case "while" | "until":
                self._block_until("do")
                return For("", ["$(unknown)"], self._block_until("done"))
            case "case":
                return self._case()
            case "function":
                return self._function(self._tokens.pop() if self._tokens else "")
            case opener:
                return Group(self._block_until(")" if opener == "(" else "}"), is_subshell=opener == "(")

    def _simple(self) -> Node:
        words = self._words()
        if len(words) == 1 and self._tokens[-2:] == [")", "("]:
            return self._function(words[0])
        return Simple(words)

    def _function(self, name: str) -> Function:
        self._skip("(", ")", "\n")
        return Function(name, self._command())

    def _words(self) -> list[str]:
        words, is_in_test = [], False
        while self._tokens and self._next != "\n" and (is_in_test or not _OPERATOR.fullmatch(self._next)):
            words.append(self._tokens.pop())
            is_in_test = words[-1] == "[[" or (is_in_test and words[-1] != "]]")
        return words

    def _if(self) -> If:
        branches = [(self._block_until("then"), self._block())]
        while self._take("elif"):
            branches.append((self._block_until("then"), self._block()))
        if self._take("else"):
            branches.append(([], self._block()))
        self._take("fi")
        return If(branches)

    def _case(self) -> Case:
        case = Case(self._tokens.pop() if self._tokens else "", [])
        self._skip("in", "\n")
        while self._tokens and not self._take("esac"):
            patterns = []
            while self._tokens and not self._take(")"):
                patterns.append(self._tokens.pop())
            case.branches.append((patterns, self._block()))
            self._skip(";;", "\n")
        return case
