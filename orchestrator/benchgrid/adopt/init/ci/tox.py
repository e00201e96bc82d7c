"""Reads the environments of tox from its settings. tox itself is not asked, since it would run plugins."""

import configparser
import itertools
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from benchgrid.adopt.init.ci.credentials import unless_secret
from benchgrid.adopt.init.ci.model import UNKNOWN, Environment
from benchgrid.adopt.init.ci.shell import ROOT
from benchgrid.adopt.init.repository import Repository, as_items, as_mapping, as_texts

_SECTIONS = Mapping[str, Mapping[str, str]]
_CONDITION = re.compile(r"([\w!{}.,-]+(?:, +[\w!{}.,-]+)*): +(.*)")
_SUBSTITUTION = re.compile(r"\{([^{}]*)\}")
_MOST, _LONGEST = 64, 10_000


def tox_environments(
    repository: Repository, names: Sequence[str], arguments: Sequence[str], *, may_build: bool
) -> list[Environment]:
    """Returns the named environments, or those that tox runs by default. `arguments` are those after `--`."""
    sections = _sections(repository)
    core = {key.replace("_", ""): value for key, value in sections.get("tox", {}).items()}
    listed = ",".join(names) or core.get("envlist") or "py"
    chosen = dict.fromkeys(name for line in listed.splitlines() for name in _generated(line))
    readers = [_Reader(sections, name, arguments) for name in list(chosen)[:_MOST] if sections]
    return [reader.environment(may_build=may_build) for reader in readers]


def _sections(repository: Repository) -> _SECTIONS:
    table = repository.tool("tox")
    text = repository.read("tox.ini") or "".join(as_texts(table.get("legacy_tox_ini")))
    if not text:
        return _from_toml(repository.read_toml("tox.toml") or table)
    parser = configparser.RawConfigParser(strict=False, inline_comment_prefixes=["#"])
    try:
        parser.read_string(text)
    except (configparser.Error, AttributeError):
        repository.notes.append("tox's settings were not read: they are not a valid INI file.")
        return {}
    return {name: dict(parser[name]) for name in parser.sections()}


def _from_toml(table: Mapping[str, Any]) -> _SECTIONS:
    """Converts tox's TOML settings into the INI form."""

    def word(value: object) -> str:
        if isinstance(value, dict) and value.get("replace") == "posargs":
            return f"{{posargs:{shlex.join(as_texts(value.get('default')))}}}"
        text = value if isinstance(value, str) else UNKNOWN
        return text if text.startswith("{") else shlex.quote(text)

    def lines(value: object) -> str:
        if isinstance(value, dict):
            return "\n".join(f"{name} = {item}" for name, item in value.items() if isinstance(item, str))
        items = (item for item in as_items(value) if not isinstance(item, dict))
        return "\n".join(" ".join(map(word, item)) if isinstance(item, list) else str(item) for item in items)

    tables = {f"testenv:{name}": value for name, value in as_mapping(table.get("env")).items()}
    tables |= {"tox": table, "testenv": table.get("env_run_base")} if table else {}
    return {
        name: {key: lines(value) for key, value in as_mapping(each).items()} for name, each in tables.items()
    }


def _generated(text: str) -> Iterator[str]:
    """Yields the names that a list such as `py{311,312}-jax, lint` stands for."""
    for name in re.findall(r"(?:\{[^{}]*\}|[^\s,{}])+", text):
        parts = [
            part.strip("{}").replace(" ", "").split(",") for part in re.findall(r"\{[^{}]*\}|[^{}]+", name)
        ]
        yield from map("".join, itertools.islice(itertools.product(*parts), _MOST))


class _Reader:
    def __init__(self, sections: _SECTIONS, name: str, arguments: Sequence[str]) -> None:
        self._sections, self._name, self._arguments = sections, name, arguments
        self._factors = name.split("-")
        own = [each for each in sections if each.startswith("testenv:") and name in _generated(each[8:])]
        self._own = [*own, "testenv"]
        self._substitutions_left = 1000

    def environment(self, *, may_build: bool) -> Environment:
        script = [
            f"pip install {line if line[0] == '-' else shlex.quote(line)}" for line in self._lines("deps")
        ]
        if not self._is_on("skipinstall") and self._lines("package") != ["skip"]:
            script += self._installing_project(may_build=may_build)
        groups = ",".join(self._lines("dependencygroups")).split(",")
        script += [shlex.join(["pip", "install", "--group", group.strip()]) for group in groups if group]
        script += [shlex.join(["cd", folder]) for folder in self._lines("changedir")]
        script += [line.lstrip("-! ") for key in ("commandspre", "commands") for line in self._lines(key)]
        pairs = (line.partition("=") for line in self._lines("setenv"))
        version = re.search(
            r"(?:^|-|python|py)3\.?(\d+)(?:-|$)", "-".join([self._name, *self._lines("basepython")])
        )
        return Environment(
            self._name,
            python=f"3.{version[1]}" if version else "",
            values={f"factor {position}": factor for position, factor in enumerate(self._factors)},
            env={name.strip(): value.strip() for name, equals, value in pairs if equals},
            script=script,
        )

    def _installing_project(self, *, may_build: bool) -> list[str]:
        extras = ",".join(self._lines("extras"))
        is_editable = self._is_on("usedevelop") or "".join(self._lines("package")).startswith("editable")
        if is_editable or not may_build:
            return [shlex.join(["pip", "install", "-e", f".[{extras}]"])]
        if self._is_on("skipsdist", ["tox"]) or self._is_on("nopackage", ["tox"]):
            return [shlex.join(["pip", "install", "--extra", extras])]  # Any install of it is under `deps`.
        return [shlex.join(["pip", "install", f".[{extras}]"])]

    def _is_on(self, key: str, sections: Sequence[str] = ()) -> bool:
        return any(line.lower() in ("true", "yes", "on", "1") for line in self._lines(key, sections))

    def _lines(self, key: str, sections: Sequence[str] = ()) -> list[str]:
        """Returns the lines of a setting that apply to this environment. Keys are matched without `_`."""
        values = (
            value
            for section in sections or self._own
            for name, value in self._sections.get(section, {}).items()
            if name.replace("_", "") == key
        )
        lines = []
        for line in next(values, "").replace("\\\n", " ").splitlines():
            match = _CONDITION.fullmatch(line)
            if not match or any(map(self._applies, _generated(match[1]))):
                lines += self._substituted(match[2] if match else line).splitlines()
        return [line.strip() for line in lines if line.strip()]

    def _applies(self, condition: str) -> bool:
        return all(
            (part.lstrip("!") in self._factors) != part.startswith("!") for part in condition.split("-")
        )

    def _substituted(self, text: str) -> str:
        for _ in range(3):
            text = _SUBSTITUTION.sub(self._value, text)[:_LONGEST]
        return text

    def _value(self, match: re.Match[str]) -> str:
        self._substitutions_left -= 1
        kind, _, rest = match[1].partition(":")
        if self._substitutions_left < 0:
            return UNKNOWN
        if reference := re.fullmatch(r"\[(.+)\](\w+)", match[1]):
            self._substitutions_left -= 20
            return "\n".join(self._lines(reference[2].replace("_", ""), [reference[1]]))
        if kind == "posargs":
            return shlex.join(self._arguments) or rest
        if kind == "env":
            name, _, default = rest.partition(":")
            return unless_secret(name, default)
        known = {"toxinidir": ROOT, "toxroot": ROOT, "envpython": "python", "envname": self._name}
        known |= {"/": "/", "tty": ""}
        return known.get(kind.replace("_", ""), UNKNOWN)
