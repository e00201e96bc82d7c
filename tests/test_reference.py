"""The generated references are current, and the keys that they list are those that the commands print."""

import ast
import inspect
import json
import re
import textwrap

import pytest
import typer
from support.fakes import fails_if
from support.project import REPOSITORY

from benchgrid.cli import reference
from benchgrid.cli.app import app, invoke

DOCS = REPOSITORY / "docs"


def documented(name):
    """Returns the outermost keys of one of the reference's tables."""
    return {key.partition(".")[0] for keys, _ in reference.json_rows(name) for key in keys}


def test_the_generated_files_are_current():
    stale = [file.name for file, text in reference.files(DOCS).items() if file.read_text() != text]
    assert stale == [], "run `python -m benchgrid.cli.reference docs`"


def test_a_part_that_no_page_shows_is_an_error(tmp_path):
    (tmp_path / "report.schema.json").write_bytes((DOCS / "report.schema.json").read_bytes())
    with pytest.raises(LookupError, match="exit codes"):
        reference.files(tmp_path)


def test_every_option_of_every_command_is_there():
    page = (DOCS / "reference/commands.md").read_text()
    commands = typer.main.get_command(app).commands
    for command in commands.values():
        for parameter in command.params:
            for option in parameter.opts:
                assert not option.startswith("-") or re.search(f"`{option}[ `]", page)
    assert [each.opts for each in commands["single"].params] == [each.opts for each in commands["run"].params]


def test_every_variable_that_the_host_reads_is_there():
    read = set()
    for file in REPOSITORY.glob("orchestrator/benchgrid/**/*.py"):
        if "probe" not in file.parts:
            read.update(re.findall(r"environ\.get\(.(BENCHGRID_\w+)", file.read_text()))
    assert read - {"BENCHGRID_UNDER_NOX"} == set(reference.VARIABLES)


def test_the_commands_print_the_documented_keys(fake, capsys, monkeypatch):
    def printed(*words):
        capsys.readouterr()
        invoke([*words, "--json"])
        return json.loads(capsys.readouterr().out)

    monkeypatch.chdir(fake.folder)
    fake.matrix("axes: {mode: {a: {}, b: {env: {MODE: b}}}}")
    fake.test(lambda process: None, "test_it")
    fake.run()
    fake.test(fails_if(lambda process: "MODE" in process.env), "test_it")
    fake.run()
    (fake.folder / "log").write_text("ModuleNotFoundError: No module named 'tree'")

    assert set(printed("why", "test_it")) == documented("why")
    assert set(printed("history")["tests"][0]["cells"]["b"]) == documented("history")
    assert set(printed("compare")["cells"][0]) == documented("compare")
    assert set(printed("list")["cells"][0]) == documented("list")
    assert set(printed("plan")["jobs"][0]) == documented("plan") | {"labels"}
    assert set(printed("explain", "log")["signatures"][0]) == documented("explain")


@pytest.mark.parametrize("name", ["trace", "fix", "patch", "bisect"])
def test_a_docstring_lists_the_keys_that_its_function_returns(name):
    """These answers take real environments or commits, so their keys are read from the source."""
    (function,) = reference.JSON_SOURCES[name]
    (definition,) = ast.parse(textwrap.dedent(inspect.getsource(function))).body
    returned = definition.body[-1].value
    assert {key.value for key in returned.keys} == documented(name)
