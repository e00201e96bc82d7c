"""Writes a draft as the text of a matrix, with comments for the person who will edit it."""

import json
import re
import shlex
import textwrap
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from benchgrid.adopt.init.ci.credentials import shown
from benchgrid.adopt.init.draft import FrameworkDraft, MatrixDraft
from benchgrid.adopt.init.frameworks import built_in_env, without_framework
from benchgrid.adopt.init.suites import DraftSuite

_WIDTH = 110
_MOST_SUITES = 6
_MOST_NOTES = 20
_LONGEST_NOTE = 400
_DEFAULT_TIMEOUT = 300
_RUNNERS = """\
# GitHub's own runners have no GPU. If you have a runner with one, say what it has, and give its labels.
# runners:
#   gpu: {gpu: any, labels: [self-hosted, linux, gpu]}
"""


def render(draft: MatrixDraft, *, with_runners: bool) -> str:
    shared, own = _split([_changes(framework, draft) for framework in draft.frameworks])
    constraints = shared.pop("constraints", []) if _varies_packages(draft, own) else []
    sections = [
        _head(draft),
        _axes(draft, own, constraints),
        _installing(draft, shared),
        _suites(draft, shared.get("args")),
        _not_carried_over(draft),
    ]
    paragraphs = []
    for lines in sections:
        paragraph = "\n".join(lines)
        if paragraph:
            paragraphs.append(paragraph + "\n")
    if with_runners and draft.cuda:
        paragraphs.append(_RUNNERS)
    return "\n".join(paragraphs)


def notes_of(draft: MatrixDraft) -> list[str]:
    """Returns what the draft lacks, as sentences that are safe in a comment and in a terminal."""
    notes = []
    if draft.switch_to_ask_for:
        notes.append("How the library picks its back end was not found. See the comment under `axes`.")
    count = len(draft.other_suites)
    if count == 1:
        notes.append("CI runs one more set of tests. See under `suites`, in comments.")
    elif count > _MOST_SUITES:
        notes.append(
            f"CI runs {count} more sets of tests. See the first {_MOST_SUITES} under `suites`, in comments."
        )
    elif count:
        notes.append(f"CI runs {count} more sets of tests. See under `suites`, in comments.")
    notes += draft.notes
    if len(notes) > _MOST_NOTES:
        notes[_MOST_NOTES:] = [f"There are {len(notes) - _MOST_NOTES} more."]
    return [_one_line(shown(note))[:_LONGEST_NOTE] for note in notes]


# What goes at the top of the matrix, and what under a value of `framework`


def _changes(framework: FrameworkDraft, draft: MatrixDraft) -> dict[str, Any]:
    """Returns all that one framework's cells need, by the matrix's keys."""
    packages = framework.packages
    pip = packages.pip
    # The axis installs a cell's framework. Where CI gives every back end all of them, they stay in one list.
    if len(draft.frameworks) == 1 or any(other.packages.pip != pip for other in draft.frameworks):
        pip = without_framework(pip, framework.name)
    implied = built_in_env(framework.name)
    return {
        "extras": packages.extras,
        "groups": packages.groups,
        "pip": pip,
        "conda": packages.conda,
        "constraints": packages.constraints,
        "env": {name: value for name, value in framework.suite.env.items() if implied.get(name) != value},
        "args": shlex.join(framework.suite.args),
    }


def _split(all_changes: Sequence[Mapping[str, Any]]) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """Returns the changes that all frameworks share, and the rest of each."""
    shared: dict[str, Any] = {}
    all_own = []
    for changes in all_changes:
        own = {}
        for key, value in changes.items():
            common, rest = _common_and_rest(value, [other[key] for other in all_changes])
            if common:
                shared.setdefault(key, common)
            if rest:
                own[key] = rest
        all_own.append(own)
    return shared, all_own


def _common_and_rest(value: Any, all_values: Sequence[Any]) -> tuple[Any, Any]:
    """Splits a list or a mapping into the items that all values have, and the others. Text stays whole."""
    if isinstance(value, str):
        if set(all_values) == {value}:
            return value, ""
        return "", value
    common, rest = [], []
    for item in _items(value):
        if all(item in _items(other) for other in all_values):
            common.append(item)
        else:
            rest.append(item)
    if isinstance(value, dict):
        return dict(common), dict(rest)
    return common, rest


def _items(value: Any) -> Collection[Any]:
    return value.items() if isinstance(value, dict) else value


# The sections


def _head(draft: MatrixDraft) -> Iterator[str]:
    yield "# Every combination of the axes is a cell. `benchgrid list` shows them."
    if draft.origin:
        yield from _comment(f"This draft follows {draft.origin}.")
    yield "version: 1"
    if len(draft.pythons) == 1:
        yield f'python: "{draft.pythons[0]}"'


def _varies_packages(draft: MatrixDraft, own: Sequence[dict[str, Any]]) -> bool:
    """Checks whether there can be a `deps` axis. One framework's own constraints would hold its versions in place."""
    return not any("constraints" in changes for changes in own)


def _axes(draft: MatrixDraft, own: Sequence[dict[str, Any]], constraints: list[str]) -> Iterator[str]:
    names = [framework.name for framework in draft.frameworks]
    has_framework = draft.has_framework
    yield "axes:"
    if draft.switch_to_ask_for:
        yield "  # Does the library pick its back end from a variable? Then set that on each value, as in"
        yield f"  # `framework: {{jax: {{env: {{{draft.switch_to_ask_for}: jax}}}}, torch: {{env: ...}}}}`."
    if any(own):
        yield "  framework:"
        for name, changes in zip(names, own, strict=True):
            yield from _entry(name, changes, indent=4)
    elif has_framework:
        yield f"  framework: [{', '.join(names)}]"
    if has_framework:
        yield from _cuda_axis(draft)
    oldest, newest = draft.pythons[0], draft.pythons[-1]
    if oldest != newest:
        yield f'  python: ["{oldest}", "{newest}"]  # The oldest and the newest that the project supports.'
    deps: dict[str, Any] = {"newest": {}}
    if constraints:
        deps = {"locked": {"constraints": constraints}}
        if draft.tries_newest:
            deps["newest"] = {}
    if draft.tries_oldest and _varies_packages(draft, own):
        deps["oldest"] = {"resolution": "lowest"}
        yield "  # `oldest` tries the lower bounds of the project's dependencies."
    if deps != {"newest": {}}:
        yield from _entry("deps", deps, indent=2)
    yield "  # blas: [openblas, mkl]"
    yield "  # cpu: [amd, intel]"

    excludes = list(_excludes(draft, list(deps)))
    if excludes:
        yield "exclude:"
    for exclude in excludes:
        yield f"  - {{{exclude}}}"


def _excludes(draft: MatrixDraft, deps: Sequence[str]) -> Iterator[str]:
    """Yields the conditions that leave a handful of cells. The first value of `deps` is the usual one."""
    usual, *others = deps
    oldest, newest = (f'python: "{draft.pythons[end]}"' for end in (0, -1))
    if oldest != newest:
        for value in others:
            # Old releases have no builds for a new Python.
            yield f"{newest if value == 'oldest' else oldest}, deps: {value}"
        if "oldest" in others and len(draft.frameworks) > 1:
            yield f"{oldest}, deps: {usual}"
    if not draft.cuda:
        return
    if oldest != newest:
        yield f"{oldest}, cuda: {draft.cuda}"
    for value in others:
        if oldest == newest or value != "oldest":
            yield f"deps: {value}, cuda: {draft.cuda}"
    if any(framework.name == "none" for framework in draft.frameworks):
        yield f"framework: none, cuda: {draft.cuda}"


def _cuda_axis(draft: MatrixDraft) -> Iterator[str]:
    remark = "# Cells that need a GPU wait for one."
    if draft.device_switch:
        yield f"  cuda:  {remark}"
        yield from _entry("none", draft.device_switch.changes(has_gpu=False), indent=4)
        if draft.cuda:
            yield from _entry(draft.cuda, draft.device_switch.changes(has_gpu=True), indent=4)
    elif draft.cuda:
        yield f"  cuda: [none, {draft.cuda}]  {remark}"
    elif draft.computes_on_cpu:
        yield "  # Nothing in these tests chooses a GPU. If an option or a variable does, set that on the value."
        yield "  # cuda: {none: {}, 12: {args: --device cuda}}"
    else:
        yield "  # cuda: [none, 12]"


def _installing(draft: MatrixDraft, shared: Mapping[str, Any]) -> Iterator[str]:
    project = draft.frameworks[0].packages.project
    if project:
        yield "# Its dependencies are locked. Its code is tested as it is now."
        yield "project:"
        yield f"  path: {_scalar(project)}"
        if draft.installs_wheel:
            yield "  install: wheel  # CI installs a built package, so the tests import its wheel."
        for key in ("extras", "groups"):
            if key in shared:
                yield from _entry(key, shared[key], indent=2)
    for key in ("pip", "conda", "constraints", "env"):
        if key in shared:
            yield from _entry(key, shared[key], indent=0)
    timeout = max(framework.suite.timeout for framework in draft.frameworks)
    if timeout > _DEFAULT_TIMEOUT:
        yield f"timeout: {timeout}"
    if draft.origin:
        yield "# network: true  # Unlike in CI, tests in a container cannot download anything without this."


def _suites(draft: MatrixDraft, args: str | None) -> Iterator[str]:
    yield "suites:"
    paths = draft.frameworks[0].suite.paths
    if all(framework.suite.paths == paths for framework in draft.frameworks):
        yield from _suite("tests", paths, args)
    else:
        for framework in draft.frameworks:
            yield from _suite(f"tests-{framework.name}", framework.suite.paths, args, framework.name)
    if draft.other_suites:
        yield "  # CI also runs these:"
    for number, other in enumerate(draft.other_suites[:_MOST_SUITES], 2):
        for line in _other_suite(f"tests{number}", other):
            yield f"  # {line}"


def _suite(name: str, paths: Sequence[str], args: str | None, framework: str | None = None) -> Iterator[str]:
    if not args and not framework:
        yield from _entry(name, _one_or_more(paths), indent=2)
        return
    yield f"  {name}:"
    yield from _entry("path", _one_or_more(paths), indent=4)
    if args:
        yield from _entry("args", args, indent=4)
    if framework:
        yield from _entry("when", {"framework": framework}, indent=4)


def _other_suite(name: str, suite: DraftSuite) -> Iterator[str]:
    keys = {"scripts" if suite.is_script else "path": _one_or_more(suite.paths)}
    if suite.args:
        keys["args"] = shlex.join(suite.args)
    if suite.env:
        keys["env"] = suite.env
    return _entry(name, keys, indent=0)


def _one_or_more(items: Sequence[str]) -> Any:
    return items[0] if len(items) == 1 else list(items)


def _not_carried_over(draft: MatrixDraft) -> Iterator[str]:
    notes = notes_of(draft)
    if notes:
        yield "# Not carried over:"
    for note in notes:
        yield from _comment(note, bullet="- ")


# YAML


def _entry(key: str, value: Any, indent: int) -> Iterator[str]:
    """Yields a key with its value: on one line if that fits, and otherwise on several."""
    start = f"{' ' * indent}{_scalar(key)}:"
    line = f"{start} {_flow(value)}"
    if isinstance(value, list):
        yield from _wrapped_list(start, value)
    elif isinstance(value, dict) and len(line) > _WIDTH:
        yield start
        for name, item in value.items():
            yield from _entry(name, item, indent + 2)
    else:
        yield line


def _wrapped_list(start: str, items: Sequence[str]) -> Iterator[str]:
    line = f"{start} ["
    for position, item in enumerate(map(_scalar, items)):
        if position == 0:
            line += item
        elif len(f"{line}, {item}]") <= _WIDTH:
            line += f", {item}"
        else:
            yield f"{line},"
            line = " " * len(f"{start} [") + item
    yield f"{line}]"


def _flow(value: Any) -> str:
    """Returns a value as YAML on one line."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_scalar(name)}: {_flow(item)}" for name, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_flow, value))}]"
    return _scalar(value)


def _scalar(text: str) -> str:
    is_plain = re.fullmatch(r"[\w.][\w./=<>+-]*", text, re.ASCII) and text.lower() != "null"
    return text if is_plain else json.dumps(text, ensure_ascii=False)


def _one_line(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


def _comment(text: str, bullet: str = "") -> list[str]:
    first, rest = f"# {bullet}", "# " + " " * len(bullet)
    return textwrap.wrap(
        _one_line(text), _WIDTH, initial_indent=first, subsequent_indent=rest, break_on_hyphens=False
    )
