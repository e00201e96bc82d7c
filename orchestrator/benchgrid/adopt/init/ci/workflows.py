"""Reads a repository's GitHub workflows, and failing those its tox or nox files."""

import itertools
import re
import shlex
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from benchgrid.adopt.init.ci.expressions import Contexts, as_text, holds, resolve, substitute
from benchgrid.adopt.init.ci.model import ROOT, UNKNOWN, UNREAD_MATRIX, Command, Job, unknown_keys
from benchgrid.adopt.init.ci.programs import JobReader
from benchgrid.adopt.init.ci.shell import Shell, StepBudget, TooLongError
from benchgrid.adopt.init.repository import Repository, as_items, as_mapping, as_texts

_CONTEXTS = {
    "runner": {"os": "Linux", "arch": "X64", UNKNOWN: UNKNOWN},
    "github": {"workspace": ROOT, "event_name": "pull_request", UNKNOWN: UNKNOWN},
}
_USUAL_EVENTS = {"push", "pull_request", "pull_request_target", "merge_group"}
_OTHER_SHELLS = ("python", "pwsh", "powershell", "cmd")
_JOB_KEYS = """
    name needs if runs-on strategy steps env defaults uses with secrets permissions concurrency timeout-minutes
    continue-on-error outputs environment cache-mode
"""
_STEP_KEYS = """
    name id if uses with run shell env working-directory continue-on-error timeout-minutes parallel background
    wait wait-all cancel
"""
# The actions that are read, or that change nothing about the tests.
_KNOWN_ACTIONS = re.compile(
    r"(?i)actions/(checkout|setup-python|cache(/\w+)?|upload-artifact)|astral-sh/setup-uv|prefix-dev/setup-pixi"
    r"|mamba-org/setup-micromamba|conda-incubator/setup-miniconda|(codecov|coverallsapp|step-security|pre-commit)/.*"
    r"|snok/install-poetry|pdm-project/setup-pdm|wntrblm/nox|.*/(test-reporter|.*(junit|coverage|test-result).*)"
)
_MOST_JOBS = 256
_DEEPEST = 3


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
                Shell(repository, JobReader(Job(origin), commands), StepBudget()).run(program)
            except TooLongError:
                repository.notes.append(f"{origin} took too many steps, and was read only in part.")
    return commands


class _WorkflowReader:
    """Follows the jobs of one workflow, with the workflows and the actions of the repository that they use."""

    def __init__(self, repository: Repository, commands: list[Command]) -> None:
        self._repository = repository
        self._commands = commands
        self._budget = StepBudget()

    def workflow(
        self, path: str, caller: Job | None = None, given: Mapping[str, str] = {}, depth: int = 0
    ) -> None:
        """Reads a workflow by itself, or for a job that calls it with some inputs."""
        workflow = self._repository.read_yaml(path)
        events = as_mapping(workflow.get("on")) or dict.fromkeys(as_texts(workflow.get("on")))
        trigger = as_mapping(events.get("workflow_call") or events.get("workflow_dispatch"))
        contexts: dict[str, Any] = _CONTEXTS | {"inputs": _inputs(trigger.get("inputs"), given)}
        contexts["env"] = _substituted(workflow.get("env"), contexts)
        for name, table in as_mapping(workflow.get("jobs")).items():
            table = {"defaults": workflow.get("defaults"), **as_mapping(table)}
            # A called workflow's jobs count as the job that calls it.
            outer = caller or Job(
                f'the job "{name}" of {path.rpartition("/")[2]}',
                is_occasional=_USUAL_EVENTS.isdisjoint(events),
            )
            for combination in _combinations(as_mapping(table.get("strategy")).get("matrix"), contexts):
                self._budget.spend()
                values = outer.values | _values_of(name, combination)
                job = Job(outer.origin, values, is_occasional=outer.is_occasional, unread=list(outer.unread))
                if UNKNOWN in "".join([*combination, *values.values()]):
                    job.unread.append(UNREAD_MATRIX)
                self._job(table, job, contexts | {"matrix": combination}, depth)
                if job.unread and re.search(r"(?i)test|\b[nt]ox\b", f"{name} {table}"):
                    self._repository.unread.setdefault(job.origin, []).extend(job.unread)

    def _job(self, table: Mapping[str, Any], job: Job, contexts: dict[str, Any], depth: int) -> None:
        machine = " ".join(substitute(label, contexts) for label in as_texts(table.get("runs-on")))
        if re.search("(?i)windows|macos", machine):
            if re.search(r"pytest|unittest|\b[nt]ox\b", str(table.get("steps"))):
                self._repository.notes.append(
                    "CI also tests on macOS or Windows. benchgrid's cells are Linux."
                )
            return
        is_skipped = holds(table.get("if"), contexts) is False
        if is_skipped or _may_fail(table, contexts) or re.search("(?i)gpu|tpu|cuda|rocm", machine):
            job.is_occasional = True
        job.unread += unknown_keys(table, _JOB_KEYS, "the job")
        if "uses" in table:
            called = self._own_path(table["uses"])
            if called and depth < _DEEPEST:
                self.workflow(called, job, _substituted(table.get("with"), contexts), depth + 1)
            else:
                job.unread.append(f"the workflow {str(table['uses']).partition('@')[0]}")
            return
        image = as_mapping(table.get("container")).get("image", table.get("container"))
        if match := re.search(r"python:(3\.\d+)", substitute(image, contexts)):
            job.python = match[1]
        shell = Shell(self._repository, JobReader(job, self._commands), self._budget)
        shell.env = contexts["env"] | _substituted(table.get("env"), contexts)
        defaults = as_mapping(as_mapping(table.get("defaults")).get("run"))
        shell.cwd = shell.find(substitute(defaults.get("working-directory"), contexts) or ".")
        self._steps(table.get("steps"), job, shell, contexts)

    def _own_path(self, uses: object) -> str | None:
        """Returns the path that a `uses` names, if it is in the repository."""
        if isinstance(uses, str) and uses.startswith(("./", "$/")):
            return self._repository.find(f".{uses[1:]}")
        return None

    def _steps(self, steps: object, job: Job, outer: Shell, contexts: dict[str, Any]) -> None:
        for step in as_items(steps):
            self._budget.spend()
            self._step(as_mapping(step), job, outer.child(), contexts)

    def _step(self, step: Mapping[str, Any], job: Job, shell: Shell, contexts: dict[str, Any]) -> None:
        shell.env |= shell.job_env
        shell.env |= _substituted(step.get("env"), contexts | {"env": shell.env})
        contexts = contexts | {"env": shell.env}
        condition = holds(step.get("if"), contexts)
        if condition is False:
            return
        job.unread += unknown_keys(step, _STEP_KEYS, "a step")
        if condition is None or _may_fail(step, contexts):
            shell.is_certain = False
        if folder := substitute(step.get("working-directory"), contexts):
            shell.cwd = replace(shell, cwd=".").find(folder)
        job.python = shell.env.get("UV_PYTHON", job.python)
        if "uses" in step:
            self._action(step, job, shell, contexts)
        if shell.depth <= _DEEPEST:
            self._steps(step.get("parallel"), job, shell, contexts)
        language = substitute(step.get("shell"), contexts)
        if language.startswith(_OTHER_SHELLS):
            job.unread.append(f"a step in {language.split()[0]}")
        else:
            shell.run(substitute(step.get("run"), contexts))

    def _action(self, step: Mapping[str, Any], job: Job, shell: Shell, contexts: dict[str, Any]) -> None:
        """Reads the action of a step: one of the repository's own, or one that sets up an environment."""
        given = _substituted(step.get("with"), contexts)
        name, folder = str(step["uses"]).partition("@")[0], self._own_path(step["uses"])
        steps = None
        if folder is None:
            job.python = given.get("python-version", job.python)
            if given.get("environment-file"):
                shell.run(shlex.join(["conda", "create", "--file", given["environment-file"]]))
            if given.get("create-args"):
                shell.run(shlex.join(["conda", "install", *given["create-args"].split()]))
            shell.run(given.get("run") or given.get("command") or "")
        elif shell.depth <= _DEEPEST:
            for path in self._repository.glob("action.y*ml", folder):
                action = self._repository.read_yaml(path)
                steps = as_mapping(action.get("runs")).get("steps")
                self._steps(steps, job, shell, contexts | {"inputs": _inputs(action.get("inputs"), given)})
        if not (steps or _KNOWN_ACTIONS.fullmatch(name)):
            job.unread.append(f"the action {name}")


def _substituted(table: object, contexts: Contexts) -> dict[str, str]:
    return {name: substitute(value, contexts) for name, value in as_mapping(table).items()}


def _inputs(declared: object, given: Mapping[str, str]) -> dict[str, str]:
    defaults = {name: as_text(as_mapping(each).get("default")) for name, each in as_mapping(declared).items()}
    return {**defaults, **given}


def _may_fail(job_or_step: Mapping[str, Any], contexts: Contexts) -> bool:
    return holds(job_or_step.get("continue-on-error", "false"), contexts) is True


def _combinations(matrix: object, contexts: Contexts) -> list[dict[str, Any]]:
    """Returns the combinations of a job's matrix, by GitHub's rules for `exclude` and `include`."""
    matrix = resolve(matrix, contexts)
    if isinstance(matrix, str):
        return [{UNKNOWN: UNKNOWN}]
    axes = {name: as_items(resolve(values, contexts)) for name, values in as_mapping(matrix).items()}
    excludes = axes.pop("exclude", [])
    includes = axes.pop("include", [])
    combinations = _product(axes, excludes)
    added = []
    for include in map(as_mapping, includes):
        # An `include` extends the combinations whose axes it leaves unchanged. If there is none, it is added.
        on_axes = {key: value for key, value in include.items() if key in axes}
        fitting = [combination for combination in combinations if _has_all(combination, on_axes)]
        for combination in fitting:
            combination.update(include)
        if not fitting:
            added.append(include)
    return (combinations + added)[:_MOST_JOBS] or [{}]


def _product(axes: Mapping[str, list[Any]], excludes: list[Any]) -> list[dict[str, Any]]:
    if not axes:
        return []
    combinations = []
    for values in itertools.islice(itertools.product(*axes.values()), 4 * _MOST_JOBS):
        combination = dict(zip(axes, values, strict=True))
        if not any(_is_excluded_by(exclude, combination) for exclude in excludes):
            combinations.append(combination)
    return combinations


def _has_all(combination: Mapping[str, Any], values: Mapping[str, Any]) -> bool:
    return all(combination.get(key) == value for key, value in values.items())


def _is_excluded_by(exclude: object, value: object) -> bool:
    """Checks whether an `exclude` fits a combination. It may name only a part of an object."""
    if isinstance(exclude, dict) and isinstance(value, dict):
        return all(_is_excluded_by(part, value.get(key)) for key, part in exclude.items())
    return exclude == value


def _values_of(job_name: str, combination: Mapping[str, Any]) -> dict[str, str]:
    """Returns the texts that may name a job's back end: the values of its matrix, and the words of its name."""
    values = {}
    for key, value in combination.items():
        if isinstance(value, str):
            values[key] = value
        for inner_key, inner_value in as_mapping(value).items():
            if isinstance(inner_value, str):
                values[f"{key}.{inner_key}"] = inner_value
    for position, word in enumerate(re.split("[-_]", job_name)):
        values[f"name {position}"] = word
    return values
