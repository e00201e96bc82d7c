"""Reads the environments and the tasks of Hatch and pixi from their settings."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from benchgrid.adopt.init.ci.model import ToolEnvironment
from benchgrid.adopt.init.repository import Repository, as_items, as_mapping, as_texts

# Scripts and tasks may call each other without end.
_DEEPEST = 3
_WIDEST = 10


def hatch_environment(repository: Repository, name: str, words: Sequence[str]) -> ToolEnvironment:
    """Returns what `hatch run NAME:WORDS` installs and runs."""
    tables = as_mapping((repository.read_toml("hatch.toml") or repository.tool("hatch")).get("envs"))
    name = name.partition(".")[0]
    own = as_mapping(tables.get(name))
    inherited = {}
    if not own.get("detached") and name != "hatch-test":
        inherited = as_mapping(tables.get("default"))
    table = inherited | own
    scripts = as_mapping(inherited.get("scripts")) | as_mapping(own.get("scripts"))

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
    entry = as_mapping(root.get("environments")).get(name)
    features = as_texts(entry.get("features") if isinstance(entry, dict) else entry)
    settings = _pixi_settings(root, features)

    conda_install = ["conda", "install"]
    for package, source in settings["dependencies"].items():
        if "path" not in as_mapping(source):
            conda_install.append(f"{package} {_pixi_version(source)}".strip())
    script = [
        shlex.join(_pixi_pip_install(settings["pypi-dependencies"], features)),
        shlex.join(conda_install),
    ]
    script += _pixi_lines(settings["tasks"], words, depth=0)
    return ToolEnvironment(
        name,
        python=_pixi_version(settings["dependencies"].get("python")).lstrip("=~").removesuffix(".*"),
        values={f"feature {position}": feature for position, feature in enumerate(features)},
        env=_variables(settings["activation"].get("env")),
        script=script,
    )


def _pixi_settings(root: Mapping[str, Any], features: Sequence[str]) -> dict[str, dict[str, Any]]:
    """Merges the settings at the top, those of some features, and what each of them says for Linux."""
    tables = [root]
    for feature in features:
        tables.append(as_mapping(as_mapping(root.get("feature")).get(feature)))
    tables += [as_mapping(as_mapping(table.get("target")).get("linux-64")) for table in tables]
    settings: dict[str, dict[str, Any]] = {}
    for key in ("dependencies", "pypi-dependencies", "activation", "tasks"):
        settings[key] = {}
        for table in tables:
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


def _pixi_lines(tasks: Mapping[str, Any], words: Sequence[str], depth: int) -> Iterator[str]:
    """Yields the lines of the task that some words name, after those that it depends on, or else the words."""
    if not words or words[0] not in tasks or depth > _DEEPEST:
        yield shlex.join(words)
        return
    task = tasks[words[0]]
    if not isinstance(task, dict):
        task = {"cmd": task}
    for other in as_items(task.get("depends-on"))[:_WIDEST]:
        yield from _pixi_lines(tasks, as_texts(as_mapping(other).get("task", other)), depth + 1)
    command = " ".join(as_texts(task.get("cmd")))
    if command:
        env = shlex.join(f"{name}={value}" for name, value in _variables(task.get("env")).items())
        yield f"env {env} {command} {shlex.join(words[1:])}"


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
