"""Writes a draft as the text of a matrix, with comments for the person who will edit it."""

import json
import re
import shlex
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from benchgrid.adopt.init.ci.credentials import shown
from benchgrid.adopt.init.draft import Draft, Setup
from benchgrid.adopt.init.frameworks import built_in_env, framework_of_package, without_framework
from benchgrid.adopt.init.suites import Suite

_WIDTH, _MOST_SUITES, _MOST_NOTES, _LONGEST_NOTE = 110, 6, 20, 400
_DEFAULT_TIMEOUT = 300
_RUNNERS = """
# The self-hosted runners. Say what hardware yours have, and give their labels.
runners:
  gpu: {gpu: any, labels: [self-hosted, linux, gpu]}
"""


def render(draft: Draft, *, with_runners: bool) -> str:
    shared, own = _split([_changes(setup, draft) for setup in draft.setups])
    lines = ["# Every combination of the axes is a cell. `benchgrid list` shows them."]
    if draft.origin:
        lines += _comment(f"This draft follows {draft.origin}.")
    lines += ["version: 1", f'python: "{draft.python}"']
    if draft.other_pythons:
        lines[-1] += f"  # CI also tests {', '.join(draft.other_pythons)}. For those, make this an axis."
    blocks = [
        lines,
        list(_axes(draft, own)),
        list(_installing(draft, shared)),
        list(_suites(draft, shared.get("args", []))),
    ]
    if notes := notes_of(draft):
        blocks.append(["# Not carried over:", *(line for note in notes for line in _comment(note, "- "))])
    return (
        "\n\n".join("\n".join(block) for block in blocks if block) + "\n" + (_RUNNERS if with_runners else "")
    )


def notes_of(draft: Draft) -> list[str]:
    """Returns what the draft lacks, as sentences that are safe in a comment and in a terminal."""
    notes = list(draft.notes)
    if count := len(draft.other_suites):
        how_many = "one more set" if count == 1 else f"{count} more sets"
        first = f"the first {_MOST_SUITES} " if count > _MOST_SUITES else ""
        notes.insert(0, f"CI runs {how_many} of tests. See {first}under `suites`, in comments.")
    if draft.switch_to_ask_for:
        notes.insert(0, "How the library picks its back end was not found. See the comment under `axes`.")
    if len(notes) > _MOST_NOTES:
        notes[_MOST_NOTES:] = [f"There are {len(notes) - _MOST_NOTES} more."]
    return [_one_line(shown(note))[:_LONGEST_NOTE] for note in notes]


def _changes(setup: Setup, draft: Draft) -> dict[str, Any]:
    """Returns all that a set-up says, by the matrix's keys."""
    packages, implied = setup.packages, built_in_env(setup.framework)
    changes = {key: getattr(packages, key) for key in ("extras", "groups", "pip", "conda", "constraints")}
    changes["env"] = {name: value for name, value in setup.suite.env.items() if implied.get(name) != value}
    changes["args"] = [shlex.join(setup.suite.args)] if setup.suite.args else []
    # The axis installs a cell's framework. Where CI gives every back end all of them, they stay in one list.
    if len(draft.setups) == 1 or any(each.packages.pip != packages.pip for each in draft.setups):
        changes["pip"] = without_framework(packages.pip, setup.framework)
    return changes


def _split(all_changes: Sequence[Mapping[str, Any]]) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """Returns the changes that all set-ups share, and the rest of each."""

    def part(changes: Mapping[str, Any], *, is_shared: bool) -> dict[str, Any]:
        kept = {}
        for key, value in changes.items():
            everyones = [_items(other[key]) for other in all_changes]
            items = [item for item in _items(value) if all(item in each for each in everyones) == is_shared]
            if items:
                kept[key] = type(value)(items)
        return kept

    return part(all_changes[0], is_shared=True), [part(changes, is_shared=False) for changes in all_changes]


def _items(value: Any) -> list[Any]:
    return list(value.items() if isinstance(value, dict) else value)


def _axes(draft: Draft, own: Sequence[dict[str, Any]]) -> Iterator[str]:
    frameworks = [setup.framework for setup in draft.setups]
    names = set().union(*(setup.packages.names for setup in draft.setups))
    yield "axes:"
    if draft.switch_to_ask_for:
        yield "  # Does the library pick its back end from a variable? Then set that on each value, as in"
        yield f"  # `framework: {{jax: {{env: {{{draft.switch_to_ask_for}: jax}}}}, torch: {{env: ...}}}}`."
    if any(own):
        yield "  framework:"
        for name, changes in zip(frameworks, own, strict=True):
            if "args" in changes:
                changes["args"] = changes["args"][0]
            yield from _entry(name, changes, indent=4)
    elif frameworks != ["none"]:
        yield f"  framework: [{', '.join(frameworks)}]"
    # Frameworks that share an image seldom agree on a CUDA major.
    is_mixed = any(len(set(map(framework_of_package, s.packages.names)) - {None}) > 1 for s in draft.setups)
    has_cuda = frameworks != ["none"] and not is_mixed
    if frameworks != ["none"]:
        yield f"  {'' if has_cuda else '# '}cuda: [none, 12]  # Cells that need a GPU wait for one."
    is_numeric = frameworks == ["none"] and names & {"numpy", "scipy"}
    yield f"  {'' if is_numeric else '# '}blas: [openblas, mkl]"
    yield "  # cpu: [amd, intel]"
    if has_cuda and "none" in frameworks:
        yield "exclude: [{framework: none, cuda: 12}]"


def _installing(draft: Draft, shared: Mapping[str, Any]) -> Iterator[str]:
    if project := draft.setups[0].packages.project:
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
    if (timeout := max(setup.suite.timeout for setup in draft.setups)) > _DEFAULT_TIMEOUT:
        yield f"timeout: {timeout}"
    if draft.origin:
        yield "# network: true  # Unlike in CI, tests in a container cannot download anything without this."


def _suites(draft: Draft, args: Sequence[str]) -> Iterator[str]:
    yield "suites:"
    is_alike = all(setup.suite.paths == draft.setups[0].suite.paths for setup in draft.setups)
    for setup in draft.setups[:1] if is_alike else draft.setups:
        suite: dict[str, Any] = {"path": _one_or_more(setup.suite.paths)}
        suite |= {"args": args[0]} if args else {}
        suite |= {} if is_alike else {"when": {"framework": setup.framework}}
        name = "tests" if is_alike else f"tests-{setup.framework}"
        yield from _entry(name, suite if len(suite) > 1 else suite["path"], indent=2, is_block=True)
    if draft.other_suites:
        yield "  # CI also runs these:"
    for number, other in enumerate(draft.other_suites[:_MOST_SUITES], 2):
        yield from (f"  # {line}" for line in _entry(f"tests{number}", _suite_entry(other), indent=0))


def _suite_entry(suite: Suite) -> dict[str, Any]:
    entry = {"scripts" if suite.is_script else "path": _one_or_more(suite.paths)}
    return entry | {
        key: value for key, value in (("args", shlex.join(suite.args)), ("env", suite.env)) if value
    }


def _one_or_more(items: Sequence[str]) -> Any:
    return items[0] if len(items) == 1 else list(items)


def _entry(key: str, value: Any, indent: int, *, is_block: bool = False) -> Iterator[str]:
    """Yields a key with its value: on one line if that fits, and otherwise on several."""
    start = f"{' ' * indent}{_scalar(key)}:"
    if isinstance(value, dict) and (is_block or len(f"{start} {_flow(value)}") > _WIDTH):
        yield start
        for name, item in value.items():
            yield from _entry(name, item, indent + 2)
    elif isinstance(value, list):
        line = f"{start} ["
        for position, item in enumerate(map(_scalar, value)):
            if position and len(line) + len(item) + 3 > _WIDTH:
                yield f"{line},"
                line = " " * (len(start) + 2) + item
            else:
                line += f", {item}" if position else item
        yield f"{line}]"
    else:
        yield f"{start} {_flow(value)}"


def _flow(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_scalar(name)}: {_flow(item)}" for name, item in value.items()) + "}"
    return f"[{', '.join(map(_flow, value))}]" if isinstance(value, list) else _scalar(value)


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
