"""Reads the environments and the tasks of Hatch and pixi from their settings."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from benchgrid.adopt.init.ci.model import Environment
from benchgrid.adopt.init.repository import Repository, as_items, as_mapping, as_texts

_DEEPEST, _WIDEST = 3, 10


def hatch_environment(repository: Repository, name: str, words: Sequence[str]) -> Environment:
    """Returns what `hatch run NAME:WORDS` installs and runs."""
    tables = as_mapping((repository.read_toml("hatch.toml") or repository.tool("hatch")).get("envs"))
    name = name.partition(".")[0]
    own = as_mapping(tables.get(name))
    inherited = {} if own.get("detached") or name == "hatch-test" else as_mapping(tables.get("default"))
    table = inherited | own
    packages = [*as_texts(table.get("dependencies")), *as_texts(table.get("extra-dependencies"))]
    groups = [f"--group={group}" for group in as_texts(table.get("dependency-groups"))]
    is_built = table.get("dev-mode") is False and not (table.get("skip-install") or table.get("detached"))
    project = _project(as_texts(table.get("features")), is_built=is_built)
    install = ["pip", "install", *project, *packages, *groups]
    scripts = as_mapping(inherited.get("scripts")) | as_mapping(own.get("scripts"))
    return Environment(
        name,
        python="".join(as_texts(table.get("python"))),
        values={"environment": name},
        env=_variables(table.get("env-vars")),
        script=[shlex.join(install), *_hatch_lines(scripts, shlex.join(words), depth=0)],
    )


def _project(extras: Sequence[str], *, is_built: bool) -> list[str]:
    """Returns the arguments with which pip would install the project."""
    requirement = f".[{','.join(extras)}]"
    return [requirement] if is_built else ["-e", requirement]


def _hatch_lines(scripts: Mapping[str, Any], line: str, depth: int) -> Iterator[str]:
    name, _, arguments = line.partition(" ")
    if name not in scripts or depth > _DEEPEST:
        yield line
        return
    for text in as_texts(scripts[name])[:_WIDEST]:
        before, placeholder, rest = text.partition("{args")
        default, _, after = rest.removeprefix(":").partition("}")
        filled = f"{before}{arguments or default}{after}" if placeholder else f"{text} {arguments}"
        yield from _hatch_lines(scripts, filled.lstrip("- "), depth + 1)


def pixi_environment(repository: Repository, name: str, words: Sequence[str]) -> Environment:
    """Returns what `pixi run -e NAME WORDS` installs and runs."""
    root = repository.read_toml("pixi.toml") or repository.tool("pixi")
    entry = as_mapping(root.get("environments")).get(name)
    names = as_texts(entry.get("features") if isinstance(entry, dict) else entry)
    features = [root, *(as_mapping(as_mapping(root.get("feature")).get(each)) for each in names)]
    features += [as_mapping(as_mapping(each.get("target")).get("linux-64")) for each in features]

    def merged(key: str) -> dict[str, Any]:
        return {item: value for feature in features for item, value in as_mapping(feature.get(key)).items()}

    conda = merged("dependencies")
    sources = map(as_mapping, merged("pypi-dependencies").values())
    is_built = any(source.get("path") in (".", "./") and not source.get("editable") for source in sources)
    # A feature may also be one of the project's extras or groups.
    packages = [*_project(names, is_built=is_built), *(f"--group={each}" for each in names)]
    packages += [item + _bound(value) for item, value in merged("pypi-dependencies").items()]
    specs = [
        f"{item} {_bound(value)}".strip() for item, value in conda.items() if "path" not in as_mapping(value)
    ]
    script = [shlex.join(["pip", "install", *packages]), shlex.join(["conda", "install", *specs])]
    return Environment(
        name,
        python=_bound(conda.get("python")).lstrip("=~").removesuffix(".*"),
        values={f"feature {position}": each for position, each in enumerate(names)},
        env=_variables(merged("activation").get("env")),
        script=[*script, *_pixi_lines(merged("tasks"), words, depth=0)],
    )


def _pixi_lines(tasks: Mapping[str, Any], words: Sequence[str], depth: int) -> Iterator[str]:
    if not words or words[0] not in tasks or depth > _DEEPEST:
        yield shlex.join(words)
        return
    task = tasks[words[0]] if isinstance(tasks[words[0]], dict) else {"cmd": tasks[words[0]]}
    for other in as_items(task.get("depends-on"))[:_WIDEST]:
        yield from _pixi_lines(tasks, as_texts(as_mapping(other).get("task", other)), depth + 1)
    if command := " ".join(as_texts(task.get("cmd"))):
        env = shlex.join(f"{name}={value}" for name, value in _variables(task.get("env")).items())
        yield f"env {env} {command} {shlex.join(words[1:])}"


def _bound(value: object) -> str:
    version = as_mapping(value).get("version", value)
    return version if isinstance(version, str) and version != "*" else ""


def _variables(table: object) -> dict[str, str]:
    return {name: value for name, value in as_mapping(table).items() if isinstance(value, str)}
