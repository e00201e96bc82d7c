"""Reads the environments of tox from its settings. tox itself is not asked, since it would run plugins."""

import configparser
import itertools
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from benchgrid.adopt.init.ci.credentials import unless_secret
from benchgrid.adopt.init.ci.model import ROOT, UNKNOWN, ToolEnvironment, unknown_keys
from benchgrid.adopt.init.repository import Repository, as_items, as_mapping, as_texts

_Sections = Mapping[str, Mapping[str, str]]
_CONDITION = re.compile(r"([\w!{}.,-]+(?:, +[\w!{}.,-]+)*): +(.*)")
_SUBSTITUTION = re.compile(r"\{([^{}]*)\}")
_KEYS = """
    base base_python deps extras dependency_groups skip_install package use_develop change_dir commands commands_pre
    commands_post set_env description labels depends allowlist_externals whitelist_externals wheel_build_env env_dir
    recreate download parallel_show_output
"""
_MOST_ENVIRONMENTS = 64
_LONGEST = 10_000


def tox_environments(
    repository: Repository, names: Sequence[str], arguments: Sequence[str], *, may_build: bool
) -> list[ToolEnvironment]:
    """Returns the named environments, or those that tox runs by default. `arguments` are those after `--`."""
    sections = _sections(repository)
    if not sections:
        return []
    listed = ",".join(names) or _setting(sections, ["tox"], "envlist") or "py"
    chosen: list[str] = []
    for line in listed.splitlines():
        chosen += _expanded_names(line)
    environments = []
    for name in list(dict.fromkeys(chosen))[:_MOST_ENVIRONMENTS]:
        environments.append(_Reader(sections, name, arguments).environment(may_build=may_build))
    return environments


def _sections(repository: Repository) -> _Sections:
    table = repository.tool("tox")
    text = repository.read("tox.ini") or "".join(as_texts(table.get("legacy_tox_ini")))
    if not text and "[tox:tox]" in repository.read("setup.cfg"):
        text = repository.read("setup.cfg").replace("[tox:tox]", "[tox]")
    if not text:
        return _from_toml(repository.read_toml("tox.toml") or table)
    parser = configparser.RawConfigParser(strict=False, inline_comment_prefixes=["#"])
    try:
        parser.read_string(text)
    except (configparser.Error, AttributeError):
        repository.notes.append("tox's settings were not read: they are not a valid INI file.")
        return {}
    return {name: dict(parser[name]) for name in parser.sections()}


def _from_toml(settings: Mapping[str, Any]) -> _Sections:
    """Converts tox's TOML settings into the INI form."""
    if not settings:
        return {}
    tables = {"tox": settings, "testenv": settings.get("env_run_base")}
    for name, table in as_mapping(settings.get("env")).items():
        tables[f"testenv:{name}"] = table
    sections = {}
    for name, table in tables.items():
        sections[name] = {key: _ini_value(value) for key, value in as_mapping(table).items()}
    return sections


def _ini_value(value: object) -> str:
    lines = []
    if isinstance(value, dict) and "replace" not in value:
        for name, item in value.items():
            lines.append(f"{name} = {item if isinstance(item, str) else _ini_word(item)}")
    for item in as_items(value):
        if isinstance(item, list):
            lines.append(" ".join(_ini_word(word) for word in item))
        elif not isinstance(item, dict):
            lines.append(str(item))
        elif "replace" in item:
            lines.append(_ini_word(item))
    return "\n".join(lines)


def _ini_word(word: object) -> str:
    if isinstance(word, dict) and word.get("replace") == "posargs":
        return f"{{posargs:{shlex.join(as_texts(word.get('default')))}}}"
    if isinstance(word, dict) and word.get("replace") == "ref":
        match word.get("of") or ["env", word.get("env"), word.get("key")]:
            case ["env_run_base", key] | ["tool", "tox", "env_run_base", key]:
                return f"{{[testenv]{key}}}"
            case ["env", name, key] | ["tool", "tox", "env", name, key]:
                return f"{{[testenv:{name}]{key}}}"
    if not isinstance(word, str):
        return UNKNOWN
    return word if word.startswith("{") else shlex.quote(word)


def _setting(sections: _Sections, section_names: Sequence[str], key: str) -> str:
    """Returns a setting from the first of some sections that has it. tox allows `set_env` for `setenv`."""
    for section in section_names:
        for name, value in sections.get(section, {}).items():
            if name.replace("_", "") == key:
                return value
    return ""


def _expanded_names(text: str) -> Iterator[str]:
    """Yields the names that a list such as `py{311,312}-jax, lint` stands for."""
    for pattern in re.findall(r"(?:\{[^{}]*\}|[^\s,{}])+", text):
        choices = []
        for part in re.findall(r"\{[^{}]*\}|[^{}]+", pattern):
            if part.startswith("{"):
                part = re.sub(r"\b(\d\d?)-(\d\d?)\b", _numbers_between, part)
            choices.append(part.strip("{}").replace(" ", "").split(","))
        for parts in itertools.islice(itertools.product(*choices), _MOST_ENVIRONMENTS):
            yield "".join(parts)


def _numbers_between(ends: re.Match[str]) -> str:
    return ",".join(map(str, range(int(ends[1]), int(ends[2]) + 1)))


class _Reader:
    """Reads the settings that apply to one environment."""

    def __init__(self, sections: _Sections, name: str, arguments: Sequence[str]) -> None:
        self._sections = sections
        self._name = name
        self._arguments = arguments
        self._factors = name.split("-")
        self._unread: list[str] = []
        self._own_sections = []
        for section in sections:
            if section.startswith("testenv:") and name in _expanded_names(section.removeprefix("testenv:")):
                self._own_sections.append(section)
        self._own_sections += _setting(sections, self._own_sections, "base").replace(",", " ").split() or [
            "testenv"
        ]
        self._substitutions_left = 1000  # Settings may refer to each other without end.

    def environment(self, *, may_build: bool) -> ToolEnvironment:
        for section in self._own_sections:
            self._unread += unknown_keys(self._sections.get(section, ()), _KEYS, "tox")
        for section in {"gh", "gh-actions", "gh-actions:env"} & self._sections.keys():
            self._unread.append(f"tox's section [{section}]")
        return ToolEnvironment(
            self._name,
            unread=self._unread,
            script=list(self._script(may_build=may_build)),
            env=self._variables(),
            python=self._python(),
            values={f"factor {position}": factor for position, factor in enumerate(self._factors)},
        )

    def _script(self, *, may_build: bool) -> Iterator[str]:
        for line in self._lines("deps"):
            if line.startswith("-"):
                yield f"pip install {line}"
            else:
                yield shlex.join(["pip", "install", line])
        if not self._is_on("skipinstall") and self._lines("package") != ["skip"]:
            yield shlex.join(["pip", "install", *self._project(may_build=may_build)])
        for group in ",".join(self._lines("dependencygroups")).split(","):
            if group:
                yield shlex.join(["pip", "install", "--group", group.strip()])
        for folder in self._lines("changedir"):
            yield shlex.join(["cd", folder])
        for line in self._lines("commandspre") + self._lines("commands"):
            yield line.lstrip("-! ")

    def _project(self, *, may_build: bool) -> list[str]:
        """Returns the arguments with which pip would install the project."""
        extras = ",".join(self._lines("extras"))
        is_editable = self._is_on("usedevelop") or "".join(self._lines("package")).startswith("editable")
        if is_editable or not may_build:
            return ["-e", f".[{extras}]"]
        if self._is_on("skipsdist", ["tox"]) or self._is_on("nopackage", ["tox"]):
            return ["--extra", extras]  # Any install of it is under `deps`.
        return [f".[{extras}]"]

    def _variables(self) -> dict[str, str]:
        variables = {}
        for line in self._lines("setenv"):
            name, equals, value = line.partition("=")
            if equals:
                variables[name.strip()] = value.strip()
        return variables

    def _python(self) -> str:
        names = "-".join([self._name, *self._lines("basepython")])
        version = re.search(r"(?:^|-|python|py)3\.?(\d+)(?:-|$)", names)
        return f"3.{version[1]}" if version else ""

    def _is_on(self, key: str, sections: Sequence[str] = ()) -> bool:
        return any(line.lower() in ("true", "yes", "on", "1") for line in self._lines(key, sections))

    def _lines(self, key: str, sections: Sequence[str] = ()) -> list[str]:
        """Returns the lines of a setting that apply to this environment, by default from its own sections."""
        value = _setting(self._sections, sections or self._own_sections, key)
        lines = []
        for line in value.replace("\\\n", " ").splitlines():
            conditional = _CONDITION.fullmatch(line)
            if not conditional:
                lines += self._substituted(line).splitlines()
            elif any(self._meets(condition) for condition in _expanded_names(conditional[1])):
                lines += self._substituted(conditional[2]).splitlines()
        if any(UNKNOWN in line or re.search(r"\{\d*-\d*\}", line) for line in lines):
            self._unread.append(f"a part of tox's `{key}`")
        return [line.strip() for line in lines if line.strip()]

    def _meets(self, condition: str) -> bool:
        """Checks the environment's factors against a condition such as `py311-!jax`."""
        for factor in condition.split("-"):
            is_wanted = not factor.startswith("!")
            if (factor.lstrip("!") in (*self._factors, "linux")) != is_wanted:
                return False
        return True

    def _substituted(self, text: str) -> str:
        for _ in range(3):  # Each round replaces the innermost braces, as in `{env:A:{toxinidir}}`.
            text = _SUBSTITUTION.sub(self._value, text)[:_LONGEST]
        return text

    def _value(self, substitution: re.Match[str]) -> str:
        self._substitutions_left -= 1
        if self._substitutions_left < 0:
            return UNKNOWN
        if reference := re.fullmatch(r"\[(?P<section>.+)\](?P<key>\w+)", substitution[1]):
            self._substitutions_left -= 20
            return "\n".join(self._lines(reference["key"].replace("_", ""), [reference["section"]]))
        kind, _, rest = substitution[1].partition(":")
        if kind == "posargs":
            return shlex.join(self._arguments) or rest
        if kind == "env":
            name, _, default = rest.partition(":")
            return unless_secret(name, default)
        known = {"toxinidir": ROOT, "toxroot": ROOT, "envpython": "python", "envname": self._name}
        known |= {"/": "/", "tty": ""}
        return known.get(kind.replace("_", ""), UNKNOWN)
