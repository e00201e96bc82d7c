"""Every matrix in the manual loads, every command in it parses, and every link leads somewhere."""

import re
import shlex

import pytest
import typer
from support.project import REPOSITORY

from benchgrid.cli.app import COMMANDS, app, invoke
from benchgrid.matrix.load import load

PAGES = [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/*.md"))]


def blocks(language, pages=PAGES):
    return [
        block for page in pages for block in re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text())
    ]


# The reference for the matrix has tests of its own, which also check the cells that it promises.
@pytest.mark.parametrize(
    "text", blocks("yaml", [page for page in PAGES if page.name not in ("matrix.md", "reports.md")])
)
def test_a_matrix_loads(tmp_path, text):
    (tmp_path / "tests").mkdir()
    (tmp_path / "pyproject.toml").write_text('[project]\nname = "mine"\n[dependency-groups]\ntest = []')
    (tmp_path / "matrix.yaml").write_text(text)
    assert not load(tmp_path / "matrix.yaml").warnings


@pytest.mark.parametrize(
    "line",
    [
        line
        for block in blocks("sh")
        for line in block.splitlines()
        if line.startswith(("benchgrid ", "nox -s"))
    ],
)
def test_a_command_parses(line):
    words = shlex.split(line, comments=True)
    name, rest = (
        (words[1], words[2:]) if words[0] == "benchgrid" else (words[2].replace("matrix", "run"), words[4:])
    )
    if name not in COMMANDS:
        assert f"def {name}(" in (REPOSITORY / "noxfile.py").read_text()
        return
    ours = rest[: rest.index("--")] if "--" in rest else rest
    assert not typer.main.get_command(app).commands[name].make_context(name, ours).args


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
            assert anchor in [
                re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
            ], anchor


def test_the_reference_has_every_command_and_every_option_of_run():
    reference = (REPOSITORY / "docs/commands.md").read_text()
    options = [parameter.opts[0] for parameter in typer.main.get_command(app).commands["run"].params]
    assert [name for name in COMMANDS if f"| `{name}" not in reference] == []
    assert [option for option in options if option not in reference] == ["--file"]


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_help_with_an_example(command, capsys):
    assert invoke([command, "--help"]) == 0
    assert f"Example: benchgrid {command}" in " ".join(capsys.readouterr().out.split())


def test_ci_runs_the_readmes_test_command():
    (command,) = [
        line for block in blocks("sh", PAGES[:1]) for line in block.splitlines() if line.endswith("-s tests")
    ]
    assert command in (REPOSITORY / ".ci/run").read_text()


@pytest.mark.parametrize(
    "matrix", sorted(REPOSITORY.glob("bench/**/matrix.yaml")), ids=lambda path: path.parent.name
)
def test_a_shipped_case_loads(matrix):
    assert not load(matrix).warnings
