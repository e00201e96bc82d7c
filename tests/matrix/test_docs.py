import json
import re
from pathlib import Path

import pytest
import yaml
from jsonschema import Draft202012Validator

from benchgrid.axes import AXES, RESERVED_AXES
from benchgrid.matrix import model

DOCS = Path(__file__).parents[2] / "docs"
REFERENCE = (DOCS / "reference/keys.md").read_text()
SCHEMA = json.loads((DOCS / "matrix.schema.json").read_text())
EXAMPLES = re.findall(r"```yaml\n(.*?)```", (DOCS / "guides/matrix.md").read_text(), re.DOTALL)


def schema_errors(text):
    """Returns the schema's errors for a matrix.

    It reads the YAML as an editor does: by the ordinary rules, into the types that JSON has.
    """
    document = json.loads(json.dumps(yaml.safe_load(text), default=str))
    return [error.message for error in Draft202012Validator(SCHEMA).iter_errors(document)]


def test_the_schema_is_current():
    Draft202012Validator.check_schema(SCHEMA)
    assert model.json_schema() == SCHEMA, "run `python -m benchgrid.cli.reference docs`"


def test_the_schema_accepts_the_shipped_matrix(repository):
    assert schema_errors((repository / "matrix.yaml").read_text()) == []


@pytest.mark.parametrize("example", EXAMPLES, ids=range(len(EXAMPLES)))
def test_an_example_loads_and_fits_the_schema(folder, example):
    folder.write("examples/first.py", "")
    folder.write("tests/models/test_a.py", "")
    matrix = folder.load(example)
    assert (matrix.warnings, schema_errors(example)) == ((), [])
    if stated := re.search(r"# Cells: (.*)", example):
        assert [cell.name for cell in matrix.cells] == stated[1].split(", ")


@pytest.mark.parametrize(
    "text",
    [
        "exclude: {cuda: 12}\nexpect: {test: a}",
        "include: {cuda: 12}",
        "include:\naxes:\nenv:\npip:\nmemory:\ngpu:",
        "env: {EMPTY: , FLAG: on}\nas_of: 2025-01-01",
        "axes: {cuda: {12: {pip: a}, 13: }, mode: [a, b: {pip: a}], threads: 2}",
    ],
)
def test_the_schema_accepts_shorthands(folder, text):
    assert folder.load(text).cells
    assert schema_errors(folder.file.read_text()) == []


@pytest.mark.parametrize(
    "text",
    [
        "suites: {a: tests}\npyhton: 3.12",
        "suites: {a: {path: tests, wehn: {}}}",
        "suites: {a: tests}\naxes: {mode: {a: {evn: {}}}}",
        "suites: {a: tests}\nexpect: [{test: a, raeson: b}]",
        "suite: {a: tests}",
    ],
)
def test_the_schema_rejects_a_misspelt_key(text):
    assert schema_errors(text)


def test_the_reference_names_every_key_and_value():
    words = [*SCHEMA["properties"], *RESERVED_AXES]
    for entry in SCHEMA["$defs"].values():
        words += entry["properties"]
    for axis in AXES.values():
        words += [*axis.values, *axis.aliases]
    assert [word for word in words if f"`{word}`" not in REFERENCE] == []
