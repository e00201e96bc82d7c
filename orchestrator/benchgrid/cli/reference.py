"""Writes the manual's references and the matrix's schema from the code. No command imports this module.

    python -m benchgrid.cli.reference docs

A page of `docs/reference` keeps its own prose. What lies between `<!-- generated: NAME -->` and `<!-- end -->`
is replaced by the part of that name.
"""

import ast
import inspect
import itertools
import json
import re
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import typer

from benchgrid.axes import AXES, RESERVED_AXES
from benchgrid.causes.answer import Answer
from benchgrid.causes.bisection import Bisection
from benchgrid.cli import app
from benchgrid.errors import Exit
from benchgrid.findings.signatures import Match
from benchgrid.fix.fix import Fix, Fixes
from benchgrid.history import json_report as history
from benchgrid.matrix import model
from benchgrid.reports import changes
from benchgrid.results.bench_file import BenchResult, TimedBenchmark, Timing
from benchgrid.results.plan_file import PlannedJob
from benchgrid.run.listing import CellListing
from benchgrid.trace import answer as trace

Schema = dict[str, Any]
Row = tuple[list[str], str]
"""Some keys, and what they mean."""

EXIT_CODES = {
    Exit.OK: "Something ran and nothing failed unexpectedly, or `--failed` had no failure to run again.",
    Exit.FAILED: "A test failed, or under `--since` is a regression. Also: `compare` found a new failure, a "
    "benchmark failed, `lock --check` found a stale lock, `why`, `trace` or `bisect` has no answer, or `fix` "
    "left a failure without a patch.",
    Exit.USAGE: "The arguments or the matrix are wrong.",
    Exit.INCOMPLETE: "The grid is incomplete. A cell could not be built, was not what it claimed or is missing; "
    "a test did not run, or could not be compared with the base; or nothing ran.",
    Exit.INTERRUPTED: "The command was interrupted.",
}
VARIABLES = {
    "BENCHGRID_ENGINE": "The default for `--engine`.",
    "BENCHGRID_CACHE": "Where environments and downloads are kept. The default is `~/.cache/benchgrid`.",
    "BENCHGRID_BASE": "An image to build on in place of the matrix's base. It changes tags, not locks.",
    "BENCHGRID_BUILD_NETWORK": "Docker's network for builds. The default is `host`.",
    "BENCHGRID_REGISTRY": "A registry through which machines share images.",
}
JSON_SOURCES: dict[str, list[Callable[..., Any]]] = {
    "why": [Answer.to_json],
    "verdicts": [Answer._details],
    "trace": [trace.TraceAnswer.to_json],
    "operation": [trace._operation_json, trace._cause_json, trace._amplifier_json, trace._chaos_json],
    "fix": [Fixes.to_json],
    "patch": [Fix.to_json],
    "bisect": [Bisection.to_json],
    "bench": [BenchResult],
    "benchmark": [TimedBenchmark],
    "timing": [Timing],
    "history": [history._cell],
    "compare": [changes._cell_as_json],
    "plan": [PlannedJob],
    "list": [CellListing.to_json],
    "explain": [Match],
}
"""The classes whose fields are the keys of some JSON, and the functions whose docstrings list them."""

_PART = re.compile(r"(?s)<!-- generated: ([\w ]+) -->\n.*?<!-- end -->")
_SHARED_BY = 3
"""An option that so many commands have is described once, and not under each of them."""
_TYPE_WORDS = {"object": "mapping", "array": "list", "string": "text", "integer": "number"}


def files(docs: Path) -> dict[Path, str]:
    """Returns what each generated file should hold."""
    parts = _command_parts() | _key_parts() | _json_parts(docs)
    texts = {docs / "matrix.schema.json": json.dumps(model.json_schema(), indent=2) + "\n"}

    def filled(found: re.Match[str]) -> str:
        return f"<!-- generated: {found[1]} -->\n\n{parts.pop(found[1])}\n\n<!-- end -->"

    for page in sorted(docs.glob("reference/*.md")):
        texts[page] = _PART.sub(filled, page.read_text())
    if parts:
        raise LookupError(f"no page of {docs / 'reference'} has a place for: {', '.join(parts)}.")
    return texts


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(header)} |", "|---" * len(header) + "|"]
    for row in rows:
        lines.append(f"| {' | '.join(row)} |")
    return "\n".join(lines)


def _quoted(words: Iterable[object]) -> str:
    return ", ".join(f"`{word}`" for word in words)


# Commands.


def _command_parts() -> dict[str, str]:
    group: Any = typer.main.get_command(app.app)
    # `single` has the options of `run`, so they are listed once.
    commands = {name: group.commands[name] for name in app.COMMANDS if name != "single"}
    users: dict[tuple[str, str], list[str]] = {}
    for name, command in commands.items():
        for parameter in command.params:
            users.setdefault(_parameter_row(parameter), []).append(name)
    shared = {row: names for row, names in users.items() if len(names) >= _SHARED_BY}

    sections = []
    for name in app.COMMANDS:
        command = group.commands[name]
        description = command.help.partition("\b")[0]
        sections += [f"### {name}", f"`{_usage(name, command)}`", " ".join(description.split())]
        if name not in commands:
            sections.append("It has the options of `run`.")
            continue
        own = [row for row in map(_parameter_row, command.params) if row not in shared]
        if own:
            sections.append(_table(["Option", "Meaning"], own))

    shared_rows = []
    for (spelling, meaning), names in shared.items():
        others = [name for name in commands if name not in names]
        scope = f"All but {_quoted(others)}" if len(others) < _SHARED_BY else _quoted(names)
        shared_rows.append((spelling, scope, meaning))
    return {
        "commands": "\n\n".join(sections),
        "shared options": _table(["Option", "Commands", "Meaning"], shared_rows),
        "exit codes": _table(["Code", "Meaning"], [(str(code.value), EXIT_CODES[code]) for code in Exit]),
        "variables": _table(["Variable", "Meaning"], [(f"`{name}`", VARIABLES[name]) for name in VARIABLES]),
    }


def _is_option(parameter: Any) -> bool:
    return bool(parameter.opts[0].startswith("-"))


def _argument_name(parameter: Any) -> str:
    return str(parameter.metavar or parameter.name.upper())


def _usage(name: str, command: Any) -> str:
    words = ["benchgrid", name]
    for parameter in command.params:
        if not _is_option(parameter):
            word = _argument_name(parameter) + ("..." if parameter.nargs < 0 else "")
            words.append(word if parameter.required else f"[{word}]")
        elif parameter.required:
            words += [parameter.opts[0], parameter.metavar]
    if name in app._TAKE_ARGUMENTS:
        words.append("[-- ARGS]")
    return " ".join(words)


def _parameter_row(parameter: Any) -> tuple[str, str]:
    if _is_option(parameter):
        spelling = _quoted(f"{option} {parameter.metavar or ''}".strip() for option in parameter.opts)
    else:
        spelling = f"`{_argument_name(parameter)}`"
    meaning = re.sub(r" +\[default: (.*)]", r" Default: \1.", parameter.help)
    meaning = meaning.replace("results/<time>", "`results/<time>`")
    if parameter.default:
        meaning += f" Default: `{parameter.default}`."
    return spelling, meaning


# The matrix's keys.


def _key_parts() -> dict[str, str]:
    schema = model.json_schema()
    definitions = schema["$defs"]
    additions = list(model.AdditionsEntry.model_fields)
    all_changes = list(model.ChangesEntry.model_fields)
    parts = {
        "matrix": _keys_table(schema, without=[*all_changes, *AXES]),
        "changes": _keys_table(definitions["ChangesEntry"]),
        "suite": _keys_table(definitions["SuiteEntry"], without=additions),
        "axes": _axes_table(),
    }
    parts["suite"] += f"\n\nA suite also takes these changes: {_quoted(additions)}."
    for name in ("project", "index", "expect", "signature", "runner"):
        parts[name] = _keys_table(definitions[f"{name.title()}Entry"])
    return parts


def _keys_table(schema: Schema, without: Sequence[str] = ()) -> str:
    rows = []
    for key, field in schema["properties"].items():
        if key not in without:
            default = "required" if key in schema.get("required", ()) else _default(field["default"])
            rows.append((f"`{key}`", _type_of(field), default, field["description"]))
    return _table(["Key", "Type", "Default", "Meaning"], rows)


def _default(value: object) -> str:
    if value in (None, "", [], {}):
        return ""
    if isinstance(value, float):
        return f"`{value:g}`"
    return f"`{str(value).lower()}`"


def _type_of(field: Schema) -> str:
    """Names the fullest form of a value. The schema also allows its short forms, and text for anything."""
    forms = field.get("anyOf", [field])
    types = []
    for form in forms:
        if "enum" in form:
            return _quoted(dict.fromkeys(map(str, form["enum"])))
        # A schema gives one type or several, and the first of several is the usual one.
        stated = form.get("type", "object")
        types.append(form.get("format") or (stated if isinstance(stated, str) else stated[0]))
    fullest = "array" if "array" in types else types[0]
    return _TYPE_WORDS.get(fullest, fullest)


def _axes_table() -> str:
    rows = []
    for name, axis in AXES.items():
        values = [f"`{value}`" for value in axis.values]
        if axis.example:
            values.append(axis.example)
        aliases: dict[str, list[str]] = {}
        for alias, value in axis.aliases.items():
            aliases.setdefault(value, []).append(alias)
        spellings = "; ".join(f"{_quoted(names)} for `{value}`" for value, names in aliases.items())
        rows.append((f"`{name}`", ", ".join(values), f"`{axis.default}`", spellings))
    table = _table(["Axis", "Values", "Default", "Other spellings"], rows)
    return f"{table}\n\nAny other name makes an axis of your own, except {_quoted(RESERVED_AXES)}."


# JSON.


def _json_parts(docs: Path) -> dict[str, str]:
    report = json.loads((docs / "report.schema.json").read_text())
    parts = {"json report": _json_table(_rows_of_schema(report, report))}
    for name in ("cell", "test", "result", "finding", "site"):
        parts[f"json {name}"] = _json_table(_rows_of_schema(report["$defs"][name], report))
    observed = report["$defs"]["cell"]["properties"]["observed"]
    parts["json observed"] = _json_table(_rows_of_schema(observed, report))
    for name in JSON_SOURCES:
        parts[f"json {name}"] = _json_table(json_rows(name), has_verdicts=name == "verdicts")
    return parts


def json_rows(name: str) -> list[Row]:
    """Returns the documented keys of one of `JSON_SOURCES`."""
    rows = []
    for source in JSON_SOURCES[name]:
        rows += _rows_of_class(source) if isinstance(source, type) else _rows_of_docstring(source)
    return rows


def _json_table(rows: Sequence[Row], *, has_verdicts: bool = False) -> str:
    """Makes a table of some keys. Those that need no description share its first row."""
    plain, lines = [], []
    for keys, meaning in rows:
        if meaning:
            lines.append((_quoted(keys), meaning))
        else:
            plain += keys
    if plain:
        lines.insert(0, (_quoted(plain), "As named."))
    return _table(["`verdict`", "`cause`"] if has_verdicts else ["Key", "Holds"], lines)


def _rows_of_schema(schema: Schema, whole: Schema) -> list[Row]:
    rows = []
    for key, stated in schema["properties"].items():
        referred = whole["$defs"].get(stated.get("$ref", "").removeprefix("#/$defs/"), {})
        field = referred | stated
        meaning = field.get("description", "")
        inner = field.get("items", field)
        if "enum" in inner:
            meaning += f" Values: {_quoted(value for value in inner['enum'] if value)}."
        elif "properties" in inner and key != "observed":  # That one has a table of its own.
            meaning += f" Keys: {_quoted(inner['properties'])}."
        rows.append(([key], meaning.strip()))
    return rows


def _rows_of_docstring(function: Callable[..., Any]) -> list[Row]:
    """Reads the lines `key, key: meaning` that follow a docstring's summary. An indented line goes on."""
    listing = (inspect.getdoc(function) or "").partition("\n\n")[2]
    rows = []
    for line in re.sub(r"\n +", " ", listing).splitlines():
        keys, _, meaning = line.partition(": ")
        rows.append((keys.split(", "), meaning))
    return rows


def _rows_of_class(fields_of: type) -> list[Row]:
    """Reads each field of a class, with the docstring beneath it."""
    (definition,) = ast.parse(inspect.getsource(fields_of)).body
    rows: list[Row] = []
    for pair in itertools.pairwise([*ast.iter_child_nodes(definition), None]):
        match pair:
            case ast.AnnAssign(target=ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                rows.append(([name], text))
            case ast.AnnAssign(target=ast.Name(name)), _:
                rows.append(([name], ""))
    return rows


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit("usage: python -m benchgrid.cli.reference DOCS")
    for file, text in files(Path(sys.argv[1])).items():
        file.write_text(text)
