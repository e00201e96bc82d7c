"""Every matrix in the manual loads, every command in it parses, and every link leads somewhere."""

import re
import shlex

import pytest
import typer
import yaml
from support.project import REPOSITORY

from benchgrid.adopt.init.draft import draft_for
from benchgrid.adopt.init.render import render
from benchgrid.cli.app import COMMANDS, app, invoke
from benchgrid.matrix.load import load

DOCS = REPOSITORY / "docs"
PAGES = [REPOSITORY / name for name in ("README.md", "CONTRIBUTING.md", "CHANGELOG.md", "bench/README.md")]
PAGES += sorted(DOCS.glob("**/*.md"))


def blocks(language, pages=PAGES):
    return [
        block for page in pages for block in re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text())
    ]


def is_workflow(text):
    return text.startswith("# .github/")


@pytest.fixture
def library(tmp_path):
    """A folder with the files that the manual's matrices name."""
    for name in ("tests/test_it.py", "examples/first.py", "constraints.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "pyproject.toml").write_text(
        'project = {name = "mine", optional-dependencies = {test = ["six"]}}\ndependency-groups = {test = []}'
    )
    return tmp_path


# The guide to the matrix has tests of its own, which also check the cells that it promises.
@pytest.mark.parametrize(
    "text",
    [
        block
        for block in blocks("yaml", [page for page in PAGES if page.name != "matrix.md"])
        if not is_workflow(block)
    ],
)
def test_a_matrix_loads(library, text):
    (library / "matrix.yaml").write_text(text)
    assert not load(library / "matrix.yaml").warnings


def test_the_example_of_a_ci_gives_its_draft_and_its_jobs(library):
    workflow, draft, whole = blocks("yaml", [DOCS / "guides/ci.md"])
    (library / ".github/workflows").mkdir(parents=True)
    (library / ".github/workflows/tests.yml").write_text(workflow)
    assert yaml.safe_load(render(draft_for(library), with_runners=False)) == yaml.safe_load(draft)
    (library / "matrix.yaml").write_text(whole)
    cells = load(library / "matrix.yaml").cells
    assert [cell.changes.env["FLOWLET_BACKEND"] for cell in cells] == [
        cell.values["framework"] for cell in cells
    ]
    assert [len(cell.suites) for cell in cells] == [2, 2, 2, 2, 1, 1]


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


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(REPOSITORY)))
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
            assert anchor in [
                re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
            ], anchor


def test_the_readme_has_its_commands_on_the_first_screen():
    top = "\n".join(PAGES[0].read_text().splitlines()[:25])
    for command in ("benchgrid run", "benchgrid why", "benchgrid fix", "nox -s matrix", "nox -s tests"):
        assert command in top


def test_the_tutorials_library_gives_its_draft_and_the_lines_that_it_quotes(tmp_path):
    tutorial = [DOCS / "tutorial.md"]
    library, tests, *_ = blocks("python", tutorial)
    (tmp_path / "tests").mkdir()
    (tmp_path / "pyproject.toml").write_text(blocks("toml", tutorial)[0])
    (tmp_path / "spread.py").write_text(library)
    (tmp_path / "tests/test_spread.py").write_text(tests)
    assert render(draft_for(tmp_path), with_runners=False) == blocks("yaml", tutorial)[0]
    quoted = re.findall(r"(?m)^  > +(\d+) \| +(.*)", "".join(blocks("text", [PAGES[0], *tutorial])))
    assert quoted
    assert [(number, library.splitlines()[int(number) - 1].strip()) for number, _ in quoted] == quoted


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_help_with_an_example(command, capsys):
    assert invoke([command, "--help"]) == 0
    assert f"Example: benchgrid {command}" in " ".join(capsys.readouterr().out.split())


def test_the_help_lists_the_commands_in_the_order_of_the_reference(capsys):
    assert invoke(["--help"]) == 0
    in_help = re.findall(r"(?m)^  ([a-z]+)  ", capsys.readouterr().out)
    in_reference = re.findall(r"(?m)^### (.*)", (DOCS / "reference/commands.md").read_text())
    assert in_help == in_reference == list(COMMANDS)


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
