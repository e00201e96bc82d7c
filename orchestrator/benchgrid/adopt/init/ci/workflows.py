"""Reads a repository's GitHub workflows, and failing those its tox or nox files."""

import itertools
import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from benchgrid.adopt.init.ci.expressions import as_text, holds, resolve, substitute
from benchgrid.adopt.init.ci.model import UNKNOWN, Command, Job
from benchgrid.adopt.init.ci.programs import JobReader
from benchgrid.adopt.init.ci.shell import ROOT, Budget, Shell, TooLongError
from benchgrid.adopt.init.repository import Repository, as_items, as_mapping, as_texts

_CONTEXTS = {
    "runner": {"os": "Linux", "arch": "X64", UNKNOWN: UNKNOWN},
    "github": {"workspace": ROOT, "event_name": "pull_request", UNKNOWN: UNKNOWN},
}
_USUAL_EVENTS = {"push", "pull_request", "pull_request_target", "merge_group"}
_MOST_JOBS, _DEEPEST = 256, 3


def read_ci(repository: Repository) -> list[Command]:
    """Returns the commands that run tests or scripts on Linux, in the order in which they are written."""
    commands: list[Command] = []
    for path in repository.glob(".github/workflows/*.y*ml"):
        try:
            _WorkflowReader(repository, commands).workflow(path)
        except TooLongError:
            repository.notes.append(f"{path} was read only in part, since it takes too many steps.")
    for program, origin in (("tox", "tox's settings"), ("nox", "noxfile.py")):
        if all(command.is_script for command in commands):
            try:
                Shell(repository, JobReader(Job(origin), commands), Budget()).run(program)
            except TooLongError:
                repository.notes.append(f"{origin} took too many steps, and was read only in part.")
    return commands


def _combinations(matrix: object, contexts: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Returns the combinations of a job's matrix, by GitHub's rules for `exclude` and `include`."""
    matrix = resolve(matrix, contexts)
    if isinstance(matrix, str):
        return [{UNKNOWN: UNKNOWN}]
    axes = {name: as_items(resolve(values, contexts)) for name, values in as_mapping(matrix).items()}
    excludes, includes = (list(map(as_mapping, axes.pop(key, []))) for key in ("exclude", "include"))
    product = itertools.islice(itertools.product(*axes.values()), 4 * _MOST_JOBS) if axes else ()
    originals = [
        combination
        for combination in (dict(zip(axes, values, strict=True)) for values in product)
        if not any(all(combination.get(key) == value for key, value in each.items()) for each in excludes)
    ]
    added = []
    for include in includes:
        fitting = [
            each for each in originals if all(each[key] == include[key] for key in include if key in axes)
        ]
        for combination in fitting:
            combination.update(include)
        if not fitting:
            added.append(include)
    return [*originals, *added][:_MOST_JOBS] or [{}]


def _texts(table: object, contexts: Mapping[str, Any]) -> dict[str, str]:
    return {name: substitute(value, contexts) for name, value in as_mapping(table).items()}


def _inputs(declared: object, given: Mapping[str, str]) -> dict[str, str]:
    defaults = {name: as_text(as_mapping(each).get("default")) for name, each in as_mapping(declared).items()}
    return {**defaults, **given}


def _working_directory(table: Mapping[str, Any]) -> object:
    return as_mapping(as_mapping(table.get("defaults")).get("run")).get("working-directory")


class _WorkflowReader:
    def __init__(self, repository: Repository, commands: list[Command]) -> None:
        self._repository, self._commands = repository, commands
        self._budget = Budget()

    def workflow(
        self, path: str, caller: Job | None = None, given: Mapping[str, str] = {}, depth: int = 0
    ) -> None:
        """Reads a workflow by itself, or as a job that calls it with some inputs."""
        workflow = self._repository.read_yaml(path)
        events = as_mapping(workflow.get("on")) or dict.fromkeys(as_texts(workflow.get("on")))
        trigger = as_mapping(events.get("workflow_call") or events.get("workflow_dispatch"))
        contexts: dict[str, Any] = _CONTEXTS | {"inputs": _inputs(trigger.get("inputs"), given)}
        contexts["env"] = _texts(workflow.get("env"), contexts)
        is_occasional = caller.is_occasional if caller else _USUAL_EVENTS.isdisjoint(events)
        for name, table in as_mapping(workflow.get("jobs")).items():
            table = {"defaults": workflow.get("defaults"), **as_mapping(table)}
            origin = caller.origin if caller else f'the job "{name}" of {path.rpartition("/")[2]}'
            for combination in _combinations(as_mapping(table.get("strategy")).get("matrix"), contexts):
                self._budget.spend()
                values = dict(caller.values if caller else {}) | dict(_flattened(combination))
                values |= {f"name {position}": word for position, word in enumerate(re.split("[-_]", name))}
                job = Job(origin, values, is_occasional=is_occasional)
                self._job(table, job, contexts | {"matrix": combination}, depth)

    def _job(self, table: Mapping[str, Any], job: Job, contexts: dict[str, Any], depth: int) -> None:
        machine = " ".join(_texts({"": label}, contexts)[""] for label in as_texts(table.get("runs-on")))
        if re.search("(?i)windows|macos", machine):
            if re.search(r"pytest|unittest|\b[nt]ox\b", str(table.get("steps"))):
                self._repository.notes.append(
                    "CI also tests on macOS or Windows. benchgrid's cells are Linux."
                )
            return
        job.is_occasional |= (
            holds(table.get("if"), contexts) is False
            or holds(table.get("continue-on-error", "false"), contexts) is True
            or bool(re.search("(?i)gpu|tpu|cuda|rocm", machine))
        )
        if called := self._local(table.get("uses")):
            if depth < _DEEPEST:
                self.workflow(called, job, _texts(table.get("with"), contexts), depth + 1)
            return
        image = as_mapping(table.get("container")).get("image", table.get("container"))
        if match := re.search(r"python:(3\.\d+)", substitute(image, contexts)):
            job.python = match[1]
        shell = Shell(self._repository, JobReader(job, self._commands), self._budget)
        shell.env = contexts["env"] | _texts(table.get("env"), contexts)
        shell.cwd = shell.find(substitute(_working_directory(table), contexts) or ".")
        self._steps(table.get("steps"), job, shell, contexts)

    def _local(self, uses: object) -> str | None:
        return self._repository.find(uses) if isinstance(uses, str) and uses.startswith("./") else None

    def _steps(self, steps: object, job: Job, outer: Shell, contexts: dict[str, Any]) -> None:
        for step in map(as_mapping, as_items(steps)):
            self._budget.spend()
            shell = outer.child()
            shell.env |= outer.job_env
            shell.env |= _texts(step.get("env"), contexts | {"env": shell.env})
            contexts = contexts | {"env": shell.env}
            condition = holds(step.get("if"), contexts)
            if condition is False:
                continue
            may_fail = holds(step.get("continue-on-error", "false"), contexts)
            shell.is_certain &= bool(condition) and not may_fail
            if folder := substitute(step.get("working-directory"), contexts):
                shell.cwd = replace(shell, cwd=".").find(folder)
            job.python = shell.env.get("UV_PYTHON", job.python)
            self._action(step.get("uses"), _texts(step.get("with"), contexts), job, shell, contexts)
            if not substitute(step.get("shell"), contexts).startswith(
                ("python", "pwsh", "powershell", "cmd")
            ):
                shell.run(substitute(step.get("run"), contexts))

    def _action(
        self, uses: object, given: dict[str, str], job: Job, shell: Shell, contexts: dict[str, Any]
    ) -> None:
        """Reads a step that uses an action: one of the repository's own, or one that sets up an environment."""
        if folder := self._local(uses):
            for path in self._repository.glob("action.y*ml", folder) if shell.depth <= _DEEPEST else []:
                action = self._repository.read_yaml(path)
                contexts = contexts | {"inputs": _inputs(action.get("inputs"), given)}
                self._steps(as_mapping(action.get("runs")).get("steps"), job, shell, contexts)
            return
        job.python = given.get("python-version", job.python)
        if file := given.get("environment-file"):
            shell.run(shlex.join(["conda", "create", "--file", file]))
        shell.run(given.get("run") or given.get("command") or "")


def _flattened(combination: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    for name, value in combination.items():
        members = {f"{name}.{key}": item for key, item in as_mapping(value).items()} or {name: value}
        yield from ((key, item) for key, item in members.items() if isinstance(item, str))
