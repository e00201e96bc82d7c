"""Reads the environments and the tasks of Hatch and pixi from their settings."""

import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from benchgrid.adopt.init.ci.model import UNKNOWN, ToolEnvironment, unknown_keys
from benchgrid.adopt.init.repository import Repository, as_items, as_mapping, as_texts

# Scripts and tasks may call each other without end.
_DEEPEST = 3
_WIDEST = 10
_HATCH_KEYS = """
    template detached dev-mode skip-install features dependencies extra-dependencies dependency-groups python env-vars
    scripts description installer path type
"""
_PIXI_TABLES = ("dependencies", "pypi-dependencies", "activation", "tasks")
_OTHER_PIXI_KEYS = "workspace project environments feature target channels platforms system-requirements"


def hatch_environment(repository: Repository, name: str, words: Sequence[str]) -> ToolEnvironment:
    """Returns what `hatch run NAME:WORDS` installs and runs."""
    tables = as_mapping((repository.read_toml("hatch.toml") or repository.tool("hatch")).get("envs"))
    name = name.partition(".")[0]
    table: dict[str, Any] = {}
    scripts: dict[str, Any] = {}
    template = name
    for _ in range(_WIDEST):
        own = as_mapping(tables.get(template))
        table, scripts = own | table, as_mapping(own.get("scripts")) | scripts
        if own.get("detached") or template == "hatch-test":
            break
        template = str(own.get("template", "default"))

    is_built = table.get("dev-mode") is False and not (table.get("skip-install") or table.get("detached"))
    install = _installing_project(as_texts(table.get("features")), is_built=is_built)
    install += as_texts(table.get("dependencies")) + as_texts(table.get("extra-dependencies"))
    for group in as_texts(table.get("dependency-groups")):
        install.append(f"--group={group}")
    return ToolEnvironment(
        name,
        python="".join(as_texts(table.get("python"))),
        values={"environment": name},
        env=_variables(table.get("env-vars")),
        script=[shlex.join(install), *_hatch_lines(scripts, shlex.join(words), depth=0)],
        unread=unknown_keys(table, _HATCH_KEYS, "Hatch"),
    )


def _hatch_lines(scripts: Mapping[str, Any], line: str, depth: int) -> Iterator[str]:
    """Yields the lines of the script that a line names, or else the line itself."""
    name, _, arguments = line.partition(" ")
    if name not in scripts or depth > _DEEPEST:
        yield line
        return
    for text in as_texts(scripts[name])[:_WIDEST]:
        yield from _hatch_lines(scripts, _with_arguments(text, arguments).lstrip("- "), depth + 1)


def _with_arguments(text: str, arguments: str) -> str:
    """Puts arguments in place of Hatch's `{args}` or `{args:default}`, or else at the end."""
    before, placeholder, rest = text.partition("{args")
    if not placeholder:
        return f"{text} {arguments}"
    default, _, after = rest.removeprefix(":").partition("}")
    return f"{before}{arguments or default}{after}"


def pixi_environment(repository: Repository, name: str, words: Sequence[str]) -> ToolEnvironment:
    """Returns what `pixi run -e NAME WORDS` installs and runs."""
    root = repository.read_toml("pixi.toml") or repository.tool("pixi")
    # Without a name, pixi takes the environment that has the task.
    names = [name] if name else ["default", *as_mapping(root.get("environments"))]
    with_task = [each for each in names if words and words[0] in _pixi_settings(root, each, [])["tasks"]]
    name = (with_task or names)[0]
    unread: list[str] = []
    features, settings = _pixi_features(root, name), _pixi_settings(root, name, unread)
    unread += unknown_keys(settings["activation"], "env", "pixi's activation")

    conda_install = ["conda", "install"]
    for package, source in settings["dependencies"].items():
        if "path" not in as_mapping(source):
            conda_install.append(f"{package} {_pixi_version(source)}".strip())
    script = [
        shlex.join(_pixi_pip_install(settings["pypi-dependencies"], features)),
        shlex.join(conda_install),
    ]
    script += _pixi_lines(settings["tasks"], words, unread, depth=0)
    return ToolEnvironment(
        name,
        unread=unread,
        python=_pixi_version(settings["dependencies"].get("python")).lstrip("=~").removesuffix(".*"),
        values={f"feature {position}": feature for position, feature in enumerate(features)},
        env=_variables(settings["activation"].get("env")),
        script=script,
    )


def _pixi_features(root: Mapping[str, Any], name: str) -> list[str]:
    entry = as_mapping(root.get("environments")).get(name)
    return as_texts(entry.get("features") if isinstance(entry, dict) else entry)


def _pixi_settings(root: Mapping[str, Any], name: str, unread: list[str]) -> dict[str, dict[str, Any]]:
    """Merges the settings at the top, those of an environment's features, and what each of them says for Linux."""
    entry = as_mapping(as_mapping(root.get("environments")).get(name))
    unread += unknown_keys(entry, "features solve-group", "pixi")
    tables = [root]
    for feature in _pixi_features(root, name):
        tables.append(as_mapping(as_mapping(root.get("feature")).get(feature)))
    for table in list(tables):
        for platform in ("unix", "linux", "linux-64"):
            tables.append(as_mapping(as_mapping(table.get("target")).get(platform)))
    settings: dict[str, dict[str, Any]] = {key: {} for key in _PIXI_TABLES}
    for table in tables:
        unread += unknown_keys(table, " ".join([*_PIXI_TABLES, _OTHER_PIXI_KEYS]), "pixi")
        for key in _PIXI_TABLES:
            settings[key] |= as_mapping(table.get(key))
    return settings


def _pixi_pip_install(dependencies: Mapping[str, Any], features: Sequence[str]) -> list[str]:
    is_built = False
    requirements = []
    for package, source in dependencies.items():
        requirements.append(package + _pixi_version(source))
        if as_mapping(source).get("path") in (".", "./") and not source.get("editable"):
            is_built = True
    # A feature may also be one of the project's extras or groups.
    groups = [f"--group={feature}" for feature in features]
    return _installing_project(features, is_built=is_built) + groups + requirements


def _pixi_lines(
    tasks: Mapping[str, Any], words: Sequence[str], unread: list[str], depth: int
) -> Iterator[str]:
    """Yields the lines of the task that some words name, after those that it depends on, or else the words."""
    if not words or words[0] not in tasks or depth > _DEEPEST:
        yield shlex.join(words)
        return
    task, given = tasks[words[0]], list(words[1:])
    if not isinstance(task, dict):
        task = {"cmd": task}
    unread += unknown_keys(task, "cmd args env depends-on description inputs outputs", "a task of pixi")
    for other in as_items(task.get("depends-on"))[:_WIDEST]:
        call = as_texts(as_mapping(other).get("task", other)) + as_texts(as_mapping(other).get("args"))
        yield from _pixi_lines(tasks, call, unread, depth + 1)

    values = {}
    for argument in as_items(task.get("args")):
        name = str(as_mapping(argument).get("arg", argument))
        values[name] = given.pop(0) if given else str(as_mapping(argument).get("default", UNKNOWN))
    command = " ".join(as_texts(task.get("cmd")))
    command = re.sub(r"\{\{([^{}]*)\}\}", lambda place: values.get(place[1].strip(), UNKNOWN), command)
    if command:
        env = shlex.join(f"{name}={value}" for name, value in _variables(task.get("env")).items())
        yield f"env {env} {command} {shlex.join(given)}"


def _pixi_version(source: object) -> str:
    """Returns the versions that a dependency allows, or nothing if it allows any."""
    version = as_mapping(source).get("version", source)
    return version if isinstance(version, str) and version != "*" else ""


def _installing_project(extras: Sequence[str], *, is_built: bool) -> list[str]:
    """Returns the command with which pip would install the project."""
    requirement = f".[{','.join(extras)}]"
    if is_built:
        return ["pip", "install", requirement]
    return ["pip", "install", "-e", requirement]


def _variables(table: object) -> dict[str, str]:
    return {name: value for name, value in as_mapping(table).items() if isinstance(value, str)}
