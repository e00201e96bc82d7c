"""Follows a shell script without running it: its variables, its folder, and the branches that it would take."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import Self

from benchgrid.adopt.init.ci import shell_syntax as syntax
from benchgrid.adopt.init.ci.credentials import unless_secret
from benchgrid.adopt.init.ci.model import UNKNOWN
from benchgrid.adopt.init.repository import Repository

ROOT = "/\N{OBJECT REPLACEMENT CHARACTER}"
"""Stands in text for the absolute path of the repository."""
ASSIGNMENT = re.compile(r"(?s)([A-Za-z_][A-Za-z0-9_]*)(\+?)=(.*)")
_PARAMETER = re.compile(r"\$([A-Za-z_][A-Za-z0-9_]*|[\d@*#?$!])")
_BRACED = re.compile(r"(?s)\$\{(\w+|[@*])(\[[@*]\])?(?:(:?[-=])(.*))?\}")
_KNOWN = {"RUNNER_OS": "Linux", "GITHUB_WORKSPACE": ROOT, "GITHUB_ACTIONS": "true", "OSTYPE": "linux-gnu"}
_SET_BY_THE_MACHINE = re.compile(r"(GITHUB|RUNNER|CONDA|BASH)_\w+|HOME|PATH|USER|TMPDIR|VIRTUAL_ENV|[?$!]")
_LONGEST, _DEEPEST, _MOST_WORDS = 10_000, 12, 500


class TooLongError(Exception):
    """The scripts take more steps than any real CI does."""


@dataclass
class Budget:
    """The commands that may still be followed, so that loops within loops end."""

    left: int = 50_000

    def spend(self) -> None:
        self.left -= 1
        if self.left < 0:
            raise TooLongError


@dataclass
class Shell:
    """The state of one shell. A status is true, false, or None if only a real run would tell."""

    repository: Repository
    on_program: Callable[["Shell", list[str]], None]
    """Is given each command that is not the shell's own."""
    budget: Budget
    env: dict[str, str] = field(default_factory=dict)
    cwd: str | None = "."
    is_certain: bool = True
    """Whether the present command is sure to be reached."""
    arguments: Sequence[str] = ()
    """The script's name, and then its arguments."""
    job_env: dict[str, str] = field(default_factory=dict)
    """What scripts have handed on to later steps, through GITHUB_ENV."""
    depth: int = 0
    variables: dict[str, str] = field(default_factory=dict)
    functions: dict[str, syntax.Node] = field(default_factory=dict)

    def child(self, arguments: Sequence[str] = ()) -> Self:
        """Returns the shell of a script that this one starts."""
        return replace(
            self, env=dict(self.env), arguments=arguments, depth=self.depth + 1, variables={}, functions={}
        )

    def run(self, script: str) -> None:
        if self.depth < _DEEPEST:
            self._block(syntax.parse(script))

    def find(self, path: str) -> str | None:
        """Returns the path in the repository that a word names, if there is one."""
        if path.startswith(ROOT):
            return self.repository.find(path.replace(ROOT, ".", 1))
        return self.repository.find(path, self.cwd)

    def _block(self, nodes: Iterable[syntax.Node], *, is_certain: bool = True) -> bool | None:
        was_certain, status = self.is_certain, None
        self.is_certain &= is_certain
        for node in nodes:
            self.budget.spend()
            status = self._node(node)
        self.is_certain = was_certain
        return status

    def _node(self, node: syntax.Node) -> bool | None:
        match node:
            case syntax.Simple(words):
                return self._simple(words)
            case syntax.Chain(links):
                return self._chain(links)
            case syntax.If(branches):
                self._branch((self._block(test) if test else True, body) for test, body in branches)
            case syntax.Case(word, branches):
                text = self._text(word)
                self._branch((_fits(text, map(self._text, patterns)), body) for patterns, body in branches)
            case syntax.For(name, words, body):
                for value in self.expand(words):
                    self.variables[name] = value
                    self._block(body, is_certain=UNKNOWN not in value)
            case syntax.Group(body, is_subshell):
                copy = replace(self, env=dict(self.env), variables=dict(self.variables))
                return (copy if is_subshell else self)._block(body)
            case syntax.Function(name, body):
                self.functions[name] = body
        return None

    def _branch(self, branches: Iterable[tuple[bool | None, list[syntax.Node]]]) -> None:
        """Follows the first branch that is not known to be passed over."""
        for status, body in branches:
            if status is not False:
                self._block(body, is_certain=bool(status))
                return

    def _chain(self, links: Sequence[tuple[str, syntax.Node]]) -> bool | None:
        """Follows `a && b || c`, on the assumption that programs succeed."""
        status: bool | None = True
        for operator, node in links:
            if operator == "||" and status is False:
                status = self._block([node])
            elif operator != "||" and status is not False:
                outcome = self._block([node])
                status = outcome if status or outcome is False else None
        return status

    def _simple(self, raw: list[str]) -> bool | None:
        if raw[:1] == ["!"]:
            status = self._simple([word for word in raw if word != "!"])
            return None if status is None else not status
        assigned = {}
        while raw and (match := ASSIGNMENT.fullmatch(raw[0])):
            assigned[match[1]], raw = self._assigned(match), raw[1:]
        if not raw:
            for name, value in assigned.items():
                (self.env if name in self.env else self.variables)[name] = value
            return True
        if raw[0] in ("export", "readonly", "local", "declare"):
            self._declare(raw[0], raw[1:])
            return True
        if raw[0] in ("[", "[[", "test"):
            return self._test([self._text(word) for word in raw[1:] if word not in ("]", "]]")])
        words = self.expand(raw)
        return self._builtin(words, assigned) if words else True

    def _builtin(self, words: list[str], assigned: dict[str, str]) -> bool | None:
        match words:
            case ["true" | ":" | "false" as name, *_]:
                return name != "false"
            case ["cd" | "pushd", *rest]:
                self.variables["OLDPWD"] = self._value("PWD")
                self.cwd = self.find(self._value("OLDPWD") if rest == ["-"] else "".join(rest[-1:]))
            case ["popd", *_]:
                self.cwd = self.find(self._value("OLDPWD"))
            case ["shift", *_]:
                self.arguments = [*self.arguments[:1], *self.arguments[2:]]
            case ["unset", *names]:
                for name in names:
                    self.env.pop(name, None)
            case ["echo", text, ">GITHUB_ENV"] if match := ASSIGNMENT.fullmatch(text):
                self.job_env[match[1]] = match[3]
            case ["source" | ".", path, *_] if file := self.find(path):
                self.depth += 1
                self.run(self.repository.read(file))
                self.depth -= 1
            case [name, *rest] if name in self.functions and self.depth < _DEEPEST:
                arguments = [*(self.arguments[:1] or [""]), *rest]
                replace(self, arguments=arguments, depth=self.depth + 1)._block([self.functions[name]])
            case _:
                self.on_program(replace(self, env=self.env | assigned), words)
        return None

    def _assigned(self, match: re.Match[str]) -> str:
        name, plus, value = match.groups()
        before = self._value(name) if plus else ""
        if value.startswith("("):
            items = [node.words for node in syntax.parse(value[1:-1]) if isinstance(node, syntax.Simple)]
            return " ".join([before, *self.expand([word for words in items for word in words])])[:_LONGEST]
        return (before + self._text(value))[:_LONGEST]

    def _declare(self, how: str, words: Sequence[str]) -> None:
        for word in words:
            if match := ASSIGNMENT.fullmatch(word) or ASSIGNMENT.fullmatch(self._text(word)):
                self.variables[match[1]] = self._assigned(match)
                word = match[1]
            if word in self.variables and (how == "export" or word in self.env):
                self.env[word] = self.variables.pop(word)

    def _test(self, words: list[str]) -> bool | None:
        for operators, decisive in ((("||", "-o"), True), (("&&", "-a"), False)):
            if len(words) < 50 and (at := next((n for n, word in enumerate(words) if word in operators), 0)):
                sides = (self._test(words[:at]), self._test(words[at + 1 :]))
                return decisive if decisive in sides else None if None in sides else not decisive
        if any(UNKNOWN in word for word in words):
            return None
        match words:
            case ["!", *rest] if len(rest) < 4:
                return None if (status := self._test(rest)) is None else not status
            case ["-z", text]:
                return not text
            case ["-n", text] | [text]:
                return bool(text)
            case ["-f" | "-d" | "-e", path]:
                return self.find(path) is not None
            case [left, "=" | "==" | "-eq" | "!=" | "-ne" as operator, right]:
                return _fits(left, [right]) == (operator not in ("!=", "-ne"))
        return None

    def expand(self, raw: Iterable[str]) -> list[str]:
        """Returns the words that a program would be given. Globs stay as they are."""
        words: list[str] = []
        for word in raw:
            current: str | None = None
            for text, is_split in self._pieces(word):
                for position, part in enumerate(re.split(r"\s+", text) if is_split else [text]):
                    if position and current is not None:
                        words.append(current)
                        current = None
                    if part or not is_split:
                        current = ((current or "") + part)[:_LONGEST]
            if current is not None:
                words.append(current)
        return words[:_MOST_WORDS]

    def _text(self, word: str) -> str:
        return "".join(text for text, _ in self._pieces(word))[:_LONGEST]

    def _pieces(self, word: str, is_quoted: bool = False) -> Iterator[tuple[str, bool]]:
        """Yields the expanded parts of a word, each with whether it is split at its spaces."""
        position = 0
        while position < len(word):
            character, end = word[position], position + 1
            if character == "\\":
                escaped, end = word[end : end + 1], end + 1
                is_literal = is_quoted and escaped not in '$`"\\\n'
                yield ("\\" if is_literal else "") + escaped.replace("\n", ""), False
            elif character in "'\"" and not is_quoted:
                end = syntax.end_of_quote(word, position)
                inner = word[position + 1 : end - 1]
                yield from self._pieces(inner, True) if character == '"' and inner else [(inner, False)]
            elif character == "`" or word.startswith(("$(", "${"), position):
                end = syntax.end_of_quote(word, position)
                source = word[position:end]
                yield self._substituted(source), not is_quoted or source.endswith(("@]}", "@}"))
            elif match := _PARAMETER.match(word, position):
                end = match.end()
                yield self._value(match[1]), not is_quoted or match[1] == "@"
            else:
                yield character, False
            position = end

    def _substituted(self, source: str) -> str:
        if (match := _BRACED.fullmatch(source)) and source.count("${") < _DEEPEST:
            return self._value(match[1]) or unless_secret(match[1], self._text(match[4] or ""))
        command = source.strip("$()`").replace('"', "")
        if command in ("dirname $0", "dirname ${BASH_SOURCE[0]}"):
            return self._value("0").rpartition("/")[0] or UNKNOWN
        return {"pwd": self._value("PWD"), "uname": "Linux", "uname -s": "Linux"}.get(command, UNKNOWN)

    def _value(self, name: str) -> str:
        if name in ("@", "*"):
            return " ".join(self.arguments[1:])
        if name == "#":
            return str(len(self.arguments[1:]))
        if re.fullmatch("[0-9]", name):
            return "".join(self.arguments[int(name) : int(name) + 1])
        if name == "PWD":
            return UNKNOWN if self.cwd is None else f"{ROOT}/{self.cwd}".removesuffix("/.")
        unset = UNKNOWN if _SET_BY_THE_MACHINE.fullmatch(name) else ""
        return unless_secret(name, self.variables.get(name, self.env.get(name, _KNOWN.get(name, unset))))


def _fits(text: str, patterns: Iterable[str]) -> bool | None:
    if UNKNOWN in text:
        return None
    return any(text == pattern or fnmatchcase(text, pattern) for pattern in patterns)
