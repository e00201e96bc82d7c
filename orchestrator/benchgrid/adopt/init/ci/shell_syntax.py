"""Parses a shell script with tree-sitter-bash, into the few forms that `init` follows.

It accepts any text, and passes over what has no form here. The grammar misreads some ordinary lines, and each
step that makes up for that gives an example.
"""

import functools
import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import TypeAlias

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from benchgrid.adopt.init.ci.model import UNKNOWN

_BASH = Language(tree_sitter_bash.language())
_DEEPEST = 40
UNPARSED = "the syntax of a script"
"""The command that stands for the parts of a script which the grammar cannot read."""
_MOST_REPAIRS = 100
_COMMANDS_OF_WORDS = ("command", "declaration_command", "unset_command", "variable_assignments")
_SIMPLE_COMMANDS = (*_COMMANDS_OF_WORDS, "test_command", "variable_assignment")
_JOINED_COMMANDS = ("list", "pipeline", "redirected_statement", "negated_command", "heredoc_redirect")
_EXPANSIONS = ("simple_expansion", "expansion", "command_substitution", "arithmetic_expansion")
_HERE_DOCUMENT = r"""(?m)<<-? *['"\\]?(?P<end>\w+)['"]?(?P<rest>.*)\n(?:.*\n)*?\t*(?P=end)$"""
# For the first token of a part that the grammar could not read: the part's pattern, and what replaces it.
_REWRITES = {
    "$": (r"\$([A-Za-z_]\w*|\d)", r"${\1}"),  # The second `$` of `$A/$B/c` is taken for text.
    "${": (r"\$\{[^{}]*\}", UNKNOWN),
    "$(": (r"\$\([^()]*\)", UNKNOWN),
    "$((": (r"\$\(\(.*?\)\)", UNKNOWN),
    "[": (r"\[ .*? \]", UNKNOWN),
    "[[": (r"(?s)\[\[\s.*?\s\]\]", UNKNOWN),
    "<<": (_HERE_DOCUMENT, r"\g<rest>"),
    "<<-": (_HERE_DOCUMENT, r"\g<rest>"),
}


@dataclass
class Variable:
    """`$NAME`, `${NAME[@]}` or `${NAME:-default}`."""

    name: str
    is_split: bool
    """Whether its value is split into words at its spaces."""
    default: "Word" = field(default_factory=list)


@dataclass
class Substitution:
    """`$(command)`."""

    command: str
    is_split: bool


Word: TypeAlias = list[str | Variable | Substitution]
"""The parts of a word. Text has lost its quotes."""


@dataclass
class Assignment:
    name: str
    appends: bool
    words: list[Word]
    """The items of an array, or else one word."""
    is_array: bool


@dataclass
class Simple:
    """A program or a built-in command. The assignments stand before it, or after a word such as `export`."""

    assignments: list[Assignment] = field(default_factory=list)
    words: list[Word] = field(default_factory=list)
    writes_github_env: bool = False


@dataclass
class Pipeline:
    operator: str
    """The `&&` or `||` before it, if there is one."""
    commands: "Block" = field(default_factory=list)
    is_negated: bool = False


@dataclass
class Chain:
    pipelines: list[Pipeline]


@dataclass
class If:
    branches: list[tuple["Block", "Block"]]
    """Each condition with its body. That of an `else` is empty."""


@dataclass
class Loop:
    name: str
    words: list[Word]
    body: "Block"


@dataclass
class CaseStatement:
    word: Word
    branches: list[tuple[list[Word], "Block"]]


@dataclass
class Group:
    body: "Block"
    is_subshell: bool


@dataclass
class Function:
    name: str
    body: "Block"


Statement: TypeAlias = Simple | Chain | If | Loop | CaseStatement | Group | Function
Block: TypeAlias = list[Statement]


@functools.lru_cache(maxsize=256)  # Each combination of a job's matrix repeats most of its scripts.
def parse(script: str) -> Block:
    script = script.replace("\r\n", "\n") + "\n"
    root = _tree_of(script)
    for _ in range(_MOST_REPAIRS):
        repaired = _with_first_repair(script, root)
        if repaired == script:
            break
        script, root = repaired, _tree_of(repaired)
    block = _Converter(script).block([root], depth=0)
    if root.has_error:
        block.append(Simple(words=[[UNPARSED]]))
    return block


def _tree_of(script: str) -> Node:
    """Returns the syntax tree of a script. Its positions count characters, and its own text is of no use."""
    # The grammar takes UNKNOWN for the end of the text, and a `{` before some rare characters crashes it.
    source = re.sub(r"[^\t\n -~]", ":", script)
    # It also misreads an escaped space or `$` after a variable.
    return Parser(_BASH).parse(re.sub(r"\\[\\ $]", "::", source).encode()).root_node


def _with_first_repair(script: str, root: Node) -> str:
    """Returns a script with the first part that the grammar misreads written in another way."""
    pending = [root]
    while pending:
        node = pending.pop()
        if repaired := _with_part_rewritten(script, node) or _with_gap_mended(script, node):
            return repaired
        pending += reversed(node.children)
    return script


def _with_part_rewritten(script: str, node: Node) -> str | None:
    """Rewrites one small part of a node, so that its error does not spread to the statements around it."""
    for token in node.children:
        is_misread = node.has_error
        if token.type == "$":
            is_misread = node.type != "simple_expansion"
        if is_misread and token.type in _REWRITES:
            pattern, replacement = _REWRITES[token.type]
            # Within quotes, a token may start with the spaces before it.
            if match := re.compile(pattern).match(script, token.end_byte - len(token.type)):
                return script[: match.start()] + match.expand(replacement) + script[match.end() :]
    return None


def _with_gap_mended(script: str, node: Node) -> str | None:
    """Mends a gap between a command's words that means more to bash than to the grammar."""
    if node.type not in (*_COMMANDS_OF_WORDS, "file_redirect"):
        return None
    for before, after in itertools.pairwise(node.children):
        start, end = before.end_byte, after.start_byte
        gap = script[start:end]
        if gap == "\\\n":  # A continuation within a word.
            return script[:start] + script[end:]
        # After `A=1 B=2` or `a | b | c -x`, the next line may be taken for more words.
        if "\n" in gap.replace("\\\n", ""):
            if before.type == "comment":
                start = before.start_byte
            return f"{script[:start]};\n{script[end:]}"
    return None


def _flattened(nodes: Iterable[Node], types: tuple[str, ...]) -> Iterator[Node]:
    """Yields some nodes in the order of the text, with their children in place of those of some types."""
    pending = list(nodes)[::-1]
    while pending:
        node = pending.pop()
        if node.type in types:
            pending += reversed(node.children)
        elif node.type != "comment" and not node.is_missing:
            yield node


class _Converter:
    """Turns the nodes of a script's tree into statements."""

    def __init__(self, script: str) -> None:
        self._script = script

    def _text(self, node: Node) -> str:
        return self._script[node.start_byte : node.end_byte]

    def block(self, nodes: Iterable[Node], depth: int) -> Block:
        """Returns the statements among some nodes. Of a part with an error, it takes those that are whole."""
        block: Block = []
        if depth < _DEEPEST:
            for node in _flattened(nodes, ("program", "do_group", "ERROR")):
                if statement := self._statement(node, depth + 1):
                    block.append(statement)
        return block

    def _statement(self, node: Node, depth: int) -> Statement | None:
        if node.type in _SIMPLE_COMMANDS:
            return self._simple(node)
        if node.type in _JOINED_COMMANDS:
            return self._chain(node, depth)
        body = node.children_by_field_name("body")
        match node.type:
            case "if_statement":
                return self._if(node, depth)
            case "case_statement":
                return self._case(node, depth)
            case "for_statement":
                values = self._words(node.children_by_field_name("value"))
                every_argument: Word = [Variable("@", is_split=True)]
                return Loop(
                    self._field(node, "variable"), values or [every_argument], self.block(body, depth)
                )
            case "while_statement" | "c_style_for_statement":
                return Loop("", [[UNKNOWN]], self.block(body, depth))
            case "subshell" | "compound_statement":
                return Group(self.block(node.children, depth), is_subshell=node.type == "subshell")
            case "function_definition":
                return Function(self._field(node, "name"), self.block(body, depth))
        return None

    def _field(self, node: Node, name: str) -> str:
        return "".join(self._text(child) for child in node.children_by_field_name(name))

    def _chain(self, statement: Node, depth: int) -> Chain:
        """Reads from left to right, since the grammar nests `a && b > file | c` in a way that bash does not."""
        pipelines = [Pipeline("")]
        for node in _flattened([statement], _JOINED_COMMANDS):
            commands = pipelines[-1].commands
            if node.type in ("&&", "||"):
                pipelines.append(Pipeline(node.type))
            elif node.type == "!":
                pipelines[-1].is_negated = True
            elif node.type == "file_redirect" and commands and isinstance(commands[-1], Simple):
                self._redirect(node, commands[-1])
            else:
                commands += self.block([node], depth)
        return Chain(pipelines)

    def _redirect(self, redirection: Node, command: Simple) -> None:
        # In `pytest > log tests`, the grammar takes the remaining words for destinations too.
        command.words += self._words(redirection.children_by_field_name("destination"))[1:]
        command.writes_github_env |= "GITHUB_ENV" in self._text(redirection)

    def _if(self, statement: Node, depth: int) -> If:
        branches: list[tuple[Block, Block]] = []
        part: Block = []
        for node in _flattened(statement.children, ("elif_clause", "else_clause")):
            if node.type in ("if", "elif", "else"):
                branches.append(([], []))
            if node.type in ("if", "elif"):
                part = branches[-1][0]
            elif node.type in ("then", "else"):
                part = branches[-1][1]
            else:
                part += self.block([node], depth)
        return If(branches)

    def _case(self, statement: Node, depth: int) -> CaseStatement:
        case = CaseStatement(self._word(statement.children_by_field_name("value")), [])
        for item in statement.children:
            if item.type == "case_item":
                patterns = self._words(item.children_by_field_name("value"))
                case.branches.append((patterns, self.block(item.children, depth)))
        return case

    def _simple(self, statement: Node) -> Simple:
        command = Simple()
        nested = (*_COMMANDS_OF_WORDS, "test_command", "unary_expression", "binary_expression", "ERROR")
        nodes = []
        for node in _flattened([statement], nested):
            if node.type == "variable_assignment":
                command.assignments.append(self._assignment(node))
            elif not node.type.endswith("_redirect"):
                nodes.append(node)
        command.words = self._words(nodes)
        return command

    def _assignment(self, node: Node) -> Assignment:
        name = self._field(node, "name")
        appends = any(child.type == "+=" for child in node.children)
        value = node.children_by_field_name("value")
        if value and value[0].type == "array":
            return Assignment(name, appends, self._words(value[0].children[1:-1]), is_array=True)
        return Assignment(name, appends, [self._word(value)], is_array=False)

    def _words(self, nodes: Iterable[Node]) -> list[Word]:
        """Returns a word for each node, but joins those that only a continuation or nothing at all parts."""
        words: list[Word] = []
        end = 0
        for node in _flattened(nodes, ()):
            if not words or self._script[end : node.start_byte].replace("\\\n", ""):
                words.append([])
            words[-1] += self._word([node])
            end = node.end_byte
        return words

    def _word(self, nodes: Iterable[Node], depth: int = 0) -> Word:
        word: Word = []
        for node in _flattened(nodes, ("command_name", "concatenation")):
            text = self._text(node)
            if node.type == "raw_string":
                word.append(text[1:-1])
            elif node.type == "string":
                word += self._quoted(node, depth)
            elif node.type in _EXPANSIONS:
                word.append(self._expansion(node, depth, is_quoted=False))
            elif node.type in (
                "ansi_c_string",
                "translated_string",
                "process_substitution",
                "parenthesized_expression",
            ):
                word.append(UNKNOWN)
            else:
                word.append(re.sub(r"\\\n|\\(.)", r"\1", text))
        return word

    def _quoted(self, string: Node, depth: int) -> Word:
        """Returns the parts of a word in double quotes. Its nodes leave out some of its white space."""
        word: Word = []
        position = string.start_byte + 1
        for node in string.children:
            if node.type in _EXPANSIONS:
                start = node.end_byte - len(self._text(node).lstrip())
                word.append(_unescaped(self._script[position:start]))
                word.append(self._expansion(node, depth, is_quoted=True))
                position = node.end_byte
        word.append(_unescaped(self._script[position : string.end_byte - 1]))
        return [part for part in word if part] or [""]

    def _expansion(self, node: Node, depth: int, *, is_quoted: bool) -> str | Variable | Substitution:
        text = self._text(node).lstrip()
        if node.type == "command_substitution":
            return Substitution(text.strip("$()` "), is_split=not is_quoted)
        # Other operators, such as that of `${NAME%.py}`, are not worked out.
        match = re.fullmatch(r"(?s)\$\{?(\w+|[@*#?$!])(\[[@*]\])?(?:\}|(:?[-=]).*)?", text)
        if not match or depth > _DEEPEST:
            return UNKNOWN
        name, index, operator = match.groups()
        default = self._word(node.children[3:-1], depth + 1) if operator else []
        return Variable(name, not is_quoted or name == "@" or index == "[@]", default)


def _unescaped(quoted: str) -> str:
    """Returns what some text between double quotes stands for."""
    return re.sub(r'\\\n|\\([$`"\\])', r"\1", quoted)
