"""Follows a shell script without running it: its variables, its folder, and the branches that it would take."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import Self, TypeAlias

from benchgrid.adopt.init.ci import shell_syntax as syntax
from benchgrid.adopt.init.ci.credentials import unless_secret
from benchgrid.adopt.init.ci.model import ROOT, UNKNOWN
from benchgrid.adopt.init.repository import Repository

ASSIGNMENT = re.compile(r"(?s)([A-Za-z_][A-Za-z0-9_]*)=(.*)")
"""A word that gives a variable its value, as `env` and `export` take it."""
_KNOWN = {"RUNNER_OS": "Linux", "GITHUB_WORKSPACE": ROOT, "GITHUB_ACTIONS": "true", "OSTYPE": "linux-gnu"}
_SET_BY_THE_MACHINE = re.compile(r"(GITHUB|RUNNER|CONDA|BASH)_\w+|HOME|PATH|USER|TMPDIR|VIRTUAL_ENV|[?$!]")
_LONGEST_WORD = 10_000
_MOST_WORDS = 500
_MOST_WORDS_OF_TEST = 50
_DEEPEST = 12

Status: TypeAlias = bool | None
"""Whether a command succeeds, or None if only a real run would tell."""


class TooLongError(Exception):
    """The scripts take more steps than any real CI does."""


@dataclass
class StepBudget:
    """The commands that may still be followed, so that loops within loops end."""

    left: int = 50_000

    def spend(self) -> None:
        self.left -= 1
        if self.left < 0:
            raise TooLongError


@dataclass
class Shell:
    """The state of one shell."""

    repository: Repository
    on_program: Callable[["Shell", list[str]], None]
    """Is given each command that is not the shell's own."""
    budget: StepBudget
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
    functions: dict[str, syntax.Block] = field(default_factory=dict)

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

    # Statements

    def _block(self, block: syntax.Block, *, is_certain: bool = True) -> Status:
        was_certain = self.is_certain
        self.is_certain &= is_certain
        status = None
        for statement in block:
            self.budget.spend()
            status = self._statement(statement)
        self.is_certain = was_certain
        return status

    def _statement(self, statement: syntax.Statement) -> Status:
        match statement:
            case syntax.Simple():
                return self._simple(statement)
            case syntax.Chain(pipelines):
                return self._chain(pipelines)
            case syntax.If():
                self._if(statement)
            case syntax.CaseStatement():
                self._case(statement)
            case syntax.Loop(name, words, body):
                for value in self._expand(words):
                    self._set(name, value)
                    self._block(body, is_certain=UNKNOWN not in value)
            case syntax.Group(body, is_subshell=True):
                return replace(self, env=dict(self.env), variables=dict(self.variables))._block(body)
            case syntax.Group(body):
                return self._block(body)
            case syntax.Function(name, body):
                self.functions[name] = body
        return None

    def _if(self, statement: syntax.If) -> None:
        """Follows the first branch that is not known to be passed over."""
        for condition, body in statement.branches:
            status = self._block(condition) if condition else True
            if status is not False:
                self._block(body, is_certain=bool(status))
                return

    def _case(self, statement: syntax.CaseStatement) -> None:
        text = self._text(statement.word)
        for patterns, body in statement.branches:
            if UNKNOWN in text:
                self._block(body, is_certain=False)
                return
            for pattern in patterns:
                if _fits(text, self._text(pattern)):
                    self._block(body)
                    return

    def _chain(self, pipelines: Sequence[syntax.Pipeline]) -> Status:
        """Follows `a && b || c`, on the assumption that programs succeed."""
        status: Status = True
        for pipeline in pipelines:
            if pipeline.operator == "||":
                if status is False:
                    status = self._pipeline(pipeline)
            elif status is not False:
                status = _both(status, self._pipeline(pipeline))
        return status

    def _pipeline(self, pipeline: syntax.Pipeline) -> Status:
        status = self._block(pipeline.commands)
        return _negated(status) if pipeline.is_negated else status

    # Commands

    def _simple(self, command: syntax.Simple) -> Status:
        name = command.words[0] if command.words else []
        if name in (["["], ["[["], ["test"]):
            operands = [self._text(word) for word in command.words[1:] if word not in (["]"], ["]]"])]
            return self._test(operands)
        words = self._expand(command.words)
        if not words:
            for assignment in command.assignments:
                self._set(assignment.name, self._assigned(assignment))
            return True
        assigned = {each.name: self._assigned(each) for each in command.assignments}
        match words:
            case ["export" | "readonly" | "local" | "declare" as keyword, *rest]:
                self._declare(assigned, rest, is_exported=keyword == "export")
                return True
            case ["true" | ":", *_]:
                return True
            case ["false", *_]:
                return False
            case ["echo", text] if command.writes_github_env:
                if match := ASSIGNMENT.fullmatch(text):
                    self.job_env[match[1]] = match[2]
            case _:
                self._builtin_or_program(words, assigned)
        return None

    def _builtin_or_program(self, words: list[str], assigned: dict[str, str]) -> None:
        match words:
            case ["cd" | "pushd", *rest]:
                folder = "".join(rest[-1:])
                if folder == "-":
                    folder = self._value("OLDPWD")
                self.variables["OLDPWD"] = self._value("PWD")
                self.cwd = self.find(folder)
            case ["popd", *_]:
                self.cwd = self.find(self._value("OLDPWD"))
            case ["shift", *_]:
                self.arguments = [*self.arguments[:1], *self.arguments[2:]]
            case ["unset", *names]:
                for name in names:
                    self.env.pop(name, None)
                    self.variables.pop(name, None)
            case ["source" | ".", path, *_] if file := self.find(path):
                self.depth += 1
                self.run(self.repository.read(file))
                self.depth -= 1
            case [name, *rest] if name in self.functions and self.depth < _DEEPEST:
                arguments = [self._value("0"), *rest]
                replace(self, arguments=arguments, depth=self.depth + 1)._block(self.functions[name])
            case _:
                self.on_program(replace(self, env=self.env | assigned), words)

    def _test(self, words: list[str]) -> Status:
        """Evaluates the operands of `test`, `[` or `[[`."""
        if len(words) > _MOST_WORDS_OF_TEST:
            return None
        for operators, combine in ((("||", "-o"), _either), (("&&", "-a"), _both)):
            for position in range(1, len(words)):
                if words[position] in operators:
                    return combine(self._test(words[:position]), self._test(words[position + 1 :]))
        if any(UNKNOWN in word for word in words):
            return None
        match words:
            case ["!", *rest]:
                return _negated(self._test(rest))
            case ["-z", text]:
                return not text
            case ["-n", text] | [text]:
                return bool(text)
            case ["-f" | "-d" | "-e", path]:
                return self.find(path) is not None
            case [text, "=" | "==" | "-eq", pattern]:
                return _fits(text, pattern)
            case [text, "!=" | "-ne", pattern]:
                return not _fits(text, pattern)
        return None

    # Variables

    def _assigned(self, assignment: syntax.Assignment) -> str:
        """Returns the value that an assignment gives. An array is kept as its items, with spaces between."""
        before = self._value(assignment.name) if assignment.appends else ""
        if assignment.is_array:
            return " ".join([before, *self._expand(assignment.words)])[:_LONGEST_WORD]
        return (before + self._text(assignment.words[0]))[:_LONGEST_WORD]

    def _set(self, name: str, value: str) -> None:
        if name in self.env:
            self.env[name] = value
        else:
            self.variables[name] = value

    def _declare(self, assigned: dict[str, str], words: Sequence[str], *, is_exported: bool) -> None:
        """Follows `export A=1 B "C=2"` and the like, where only the first is an assignment to the parser."""
        names = list(assigned)
        for name, value in assigned.items():
            self._set(name, value)
        for word in words:
            if match := ASSIGNMENT.fullmatch(word):
                self._set(match[1], match[2])
            names.append(word.partition("=")[0])
        for name in names:
            if is_exported and name in self.variables:
                self.env[name] = self.variables.pop(name)

    def _value(self, name: str) -> str:
        if name in ("@", "*"):
            return " ".join(self.arguments[1:])
        if name == "#":
            return str(len(self.arguments[1:]))
        if re.fullmatch("[0-9]", name):
            return "".join(self.arguments[int(name) : int(name) + 1])
        if name == "PWD":
            if self.cwd is None:
                return UNKNOWN
            return f"{ROOT}/{self.cwd}".removesuffix("/.")
        for known in (self.variables, self.env, _KNOWN):
            if name in known:
                return unless_secret(name, known[name])
        return UNKNOWN if _SET_BY_THE_MACHINE.fullmatch(name) else ""

    # Words

    def _expand(self, words: Iterable[syntax.Word]) -> list[str]:
        """Returns the words that a program would be given. Globs stay as they are."""
        expanded: list[str] = []
        for word in words:
            expanded += self._fields(word)
        return expanded[:_MOST_WORDS]

    def _fields(self, word: syntax.Word) -> list[str]:
        """Returns the words that one becomes, once what is not quoted has been split at its spaces."""
        fields: list[str] = []
        starts_field = True
        for part in word:
            text = self._part(part)
            is_split = not isinstance(part, str) and part.is_split
            pieces = re.split(r"\s+", text) if is_split else [text]
            for position, piece in enumerate(pieces):
                starts_field |= position > 0
                if is_split and not piece:
                    continue
                if starts_field:
                    fields.append("")
                    starts_field = False
                fields[-1] = (fields[-1] + piece)[:_LONGEST_WORD]
        return fields

    def _text(self, word: syntax.Word) -> str:
        """Returns a word's value where it is not split, as in an assignment."""
        return "".join(self._part(part) for part in word)[:_LONGEST_WORD]

    def _part(self, part: str | syntax.Variable | syntax.Substitution) -> str:
        if isinstance(part, syntax.Variable):
            return self._value(part.name) or unless_secret(part.name, self._text(part.default))
        if isinstance(part, syntax.Substitution):
            return self._output_of(part.command)
        return part

    def _output_of(self, command: str) -> str:
        """Returns what a command prints, for the few with which scripts find their folder and their system."""
        match command.replace('"', ""):
            case "dirname $0" | "dirname ${BASH_SOURCE[0]}":
                return self._value("0").rpartition("/")[0] or UNKNOWN
            case "pwd":
                return self._value("PWD")
            case "uname" | "uname -s":
                return "Linux"
        return UNKNOWN


def _fits(text: str, pattern: str) -> bool:
    return text == pattern or fnmatchcase(text, pattern)


def _negated(status: Status) -> Status:
    return None if status is None else not status


def _both(first: Status, second: Status) -> Status:
    if first is False or second is False:
        return False
    return first and second


def _either(first: Status, second: Status) -> Status:
    return _negated(_both(_negated(first), _negated(second)))
