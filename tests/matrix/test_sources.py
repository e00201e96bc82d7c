"""Reading where a project takes its dependencies from, and what that decides without the network."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pypi_simple import PYPI_SIMPLE_ENDPOINT
from support.index import wheel

from benchgrid.errors import UsageError
from benchgrid.files import digest
from benchgrid.images.held import held_versions
from benchgrid.images.origins import Origins
from benchgrid.images.recipe import Recipe
from benchgrid.matrix.sources import index_at

TORCH = """
[project.optional-dependencies]
cpu = ["torch"]
gpu = ["torch"]
all = ["mine[gpu]"]
[tool.uv]
index = [
    {name = "cpu", url = "https://example.org/whl/cpu", explicit = true},
    {name = "gpu", url = "https://example.org/whl/cu128", explicit = true},
]
"""
BY_EXTRA = 'sources.torch = [{index = "cpu", extra = "cpu"}, {index = "gpu", extra = "gpu"}]'
BY_MARKER = """sources.torch = [
    {index = "cpu", marker = "sys_platform != 'linux'"}, {index = "gpu", marker = "sys_platform == 'linux'"},
]"""


def project(name, needs=(), tables=""):
    return f'[project]\nname = "{name}"\nversion = "1"\ndependencies = {json.dumps(list(needs))}\n{tables}'


def recipe_of(folder, matrix):
    return Recipe.of(folder.cell(matrix), "linux-64")


def place_of(recipe, package):
    source = Origins(recipe).source_of(package)
    return source and (source.index.name if source.index else source.address or source.path or source.problem)


def local(cell):
    return [(package.name, package.path, package.is_editable) for package in cell.local_packages]


@pytest.mark.parametrize(
    ("sources", "matrix", "index"),
    [
        (BY_EXTRA, "extras: cpu", "cpu"),
        (BY_EXTRA, "extras: all\ncuda: 12", "gpu"),
        (BY_EXTRA, "extras: [cpu, gpu]\ncuda: 12.8", "gpu"),
        (BY_EXTRA, "framework: torch", None),
        (BY_EXTRA, "extras: gpu\ncuda: 13", None),
        (BY_MARKER, "cuda: 12", "gpu"),
        (BY_MARKER, "framework: torch", None),
    ],
    ids=range(7),
)
def test_torchs_index_follows_the_extra_or_the_marker_unless_cuda_says_otherwise(
    folder, sources, matrix, index
):
    folder.write("pyproject.toml", project("mine", [], TORCH + sources))
    assert place_of(recipe_of(folder, f"project: .\n{matrix}"), "torch") == index


def test_a_source_for_an_extra_is_not_used_where_the_project_asks_without_it(folder):
    tables = """
[project.optional-dependencies]
stable = ["lib"]
nightly = ["lib"]
[tool.uv]
sources.lib = {git = "https://example.org/lib.git", branch = "main", subdirectory = "py", extra = "nightly"}
"""
    folder.write("pyproject.toml", project("mine", [], tables))
    address = "git+https://example.org/lib.git@main#subdirectory=py"
    for matrix, place in {"extras: stable": None, "extras: nightly": address, "pip: lib": address}.items():
        assert place_of(recipe_of(folder, f"project: .\n{matrix}"), "lib") == place


def test_poetrys_markers_choose_by_extra_and_by_python(folder):
    tables = """
[project.optional-dependencies]
new = []
[tool.poetry]
source = [
    {name = "a", url = "https://example.org/a", priority = "explicit"},
    {name = "b", url = "https://example.org/b", priority = "explicit"},
]
dependencies.lib = [{markers = "extra != 'new'", source = "a"}, {markers = "extra == 'new'", source = "b"}]
dependencies.other = [{python = "<3.12", source = "a"}, {python = ">=3.12", source = "b"}]
"""
    folder.write("pyproject.toml", project("mine", ["lib", "other"], tables))
    old, new = (recipe_of(folder, f"project: .\n{more}") for more in ("python: 3.11", "extras: new"))
    assert [place_of(recipe, name) for recipe in (old, new) for name in ("lib", "other")] == list("aabb")


@pytest.fixture
def workspace(folder):
    tables = """
[tool.uv.workspace]
members = ["libs/*"]
[tool.uv.sources]
app = {workspace = true}
core = {workspace = true}
old = {workspace = true}
vendored = {path = "vendored-1-py3-none-any.whl"}
"""
    folder.write("pyproject.toml", project("mine", ["app[plots]", "old ; python_version < '3.12'"], tables))
    extras = '[project.optional-dependencies]\nplots = ["matplotlib"]\nother = ["scipy"]'
    folder.write("libs/app/pyproject.toml", project("app", ["core", "mine"], extras))
    folder.write(
        "libs/core/pyproject.toml", project("core", ["vendored"], '[build-system]\nrequires = ["cython"]')
    )
    folder.write("libs/old/pyproject.toml", project("old", ["tomli"]))
    folder.write("libs/tool/pyproject.toml", project("tool", ["click"]))
    folder.write("vendored-1-py3-none-any.whl", wheel("vendored", "1", ["idna", "pandas ; extra == 'more'"]))
    return folder


def test_members_come_before_their_dependants_with_their_requirements_in_the_image(workspace):
    cell = workspace.cell("project: .")
    assert local(cell) == [
        ("vendored", "vendored-1-py3-none-any.whl", False),
        ("core", "libs/core", True),
        ("app", "libs/app", True),
    ]
    recipe = Recipe.of(cell, "linux-64")
    assert set(recipe.own_requirements) == {"matplotlib", "idna", "cython", "setuptools>=64", "wheel"}
    assert recipe.local == ("app", "core", "mine", "vendored")


def test_a_marker_the_matrixs_pip_and_its_indexes_decide_which_members_a_cell_has(workspace):
    indexes = "indexes: {own: {url: 'https://example.org/simple', packages: core}}"
    cell = workspace.cell(f"project: {{install: wheel}}\npython: 3.11\npip: tool\n{indexes}")
    assert {package.name for package in cell.local_packages} == {"vendored", "app", "old", "tool"}
    assert not any(package.is_editable for package in cell.local_packages)
    assert {"core", "tomli", "click"} <= {text.partition(";")[0] for text in Recipe.of(cell, "linux-64").pip}


def test_a_member_inherits_the_sources_of_the_root_above_it(workspace):
    assert local(workspace.cell("project: libs/core")) == [("vendored", "vendored-1-py3-none-any.whl", False)]


@pytest.mark.parametrize(
    ("text", "is_editable"),
    [
        (
            '[tool.poetry]\nname = "mine"\nversion = "1"\ndependencies.lib = {path = "lib", develop = true}',
            True,
        ),
        (project("mine", ["lib"], '[tool.poetry.dependencies]\nlib = {path = "lib"}'), False),
        (project("mine", ["lib @ {root:uri}/lib"]), False),
        (project("mine", ["lib @ file:///${PROJECT_ROOT}/lib"]), False),
        (
            project(
                "mine", ["lib"], '[tool.pdm.dev-dependencies]\na = ["-e file:///${PROJECT_ROOT}/lib#egg=lib"]'
            ),
            True,
        ),
        (project("mine", ["lib"], '[tool.hatch.envs.default]\nworkspace.members = [{path = "l*"}]'), True),
        (
            project("mine", ["lib"], '[tool.pixi.pypi-dependencies]\nlib = {path = "lib", editable = true}'),
            True,
        ),
    ],
    ids=["poetry-1", "poetry-2", "hatch", "pdm", "pdm-dev", "hatch-workspace", "pixi"],
)
def test_each_tools_paths_are_local_packages(folder, text, is_editable):
    folder.write("pyproject.toml", text)
    folder.write("lib/pyproject.toml", project("lib"))
    assert local(folder.cell("project: .")) == [("lib", "lib", is_editable)]


def test_the_matrixs_address_wins_over_the_projects(folder):
    folder.write("pyproject.toml", project("mine", ["lib @ git+https://example.org/old.git"]))
    recipe = recipe_of(folder, "project: .\npip: lib @ git+https://example.org/new.git")
    assert held_versions(recipe).addresses == {"lib": "git+https://example.org/new.git"}
    assert "old.git" not in " ".join(recipe.pip)


def test_only_a_project_with_sources_has_another_digest_than_stored_locks_hold(folder):
    needs = ["six", "lib @ git+https://example.org/lib.git"]
    entry = '[[package]]\nname = "six"\nversion = "1"\nsource.registry = "%s"\nsdist.hash = "sha256:00"\n'
    uv_lock = f'version = 1\n{entry}[[package]]\nname = "mine"\nsource.editable = "."'
    folder.write("uv.lock", uv_lock % PYPI_SIMPLE_ENDPOINT)
    folder.write(
        "pyproject.toml", project("mine", needs, '[tool.pixi.pypi-dependencies]\nmine = {path = "."}')
    )
    matrix = "project: .\nconstraints: uv.lock"
    recipe = recipe_of(folder, matrix)
    fields = ("platform", "python", "framework", "cuda", "blas", "pip", "base")
    first = {name: getattr(recipe, name) for name in fields} | {"constraints": [digest([["six==1"], ""])]}
    assert recipe.digest == digest(first)

    folder.write("uv.lock", uv_lock % "https://example.org/simple")
    assert recipe_of(folder, matrix).digest != recipe.digest
    folder.write("uv.lock", uv_lock % PYPI_SIMPLE_ENDPOINT)
    for setting in ('index-url = "https://example.org/simple"', 'override-dependencies = ["idna<3"]'):
        folder.write("pyproject.toml", project("mine", needs, f"[tool.uv]\n{setting}"))
        assert recipe_of(folder, matrix).digest != recipe.digest


def test_the_digest_of_a_workspace_is_the_same_in_any_folder(workspace):
    before = recipe_of(workspace, "project: .").digest
    workspace.path = workspace.path.rename(workspace.path.with_name("moved"))
    workspace.file = workspace.path / "matrix.yaml"
    assert recipe_of(workspace, "project: .").digest == before


@pytest.mark.parametrize(
    "matrix",
    [
        "indexes: {own: {url: 'https://example.org/simple?token=hunter2', packages: a}}",
        "pip: 'a @ https://example.org/a.whl?sig=hunter2'",
        "pip: 'git+https://example.org/a.git?private_token=hunter2'",
        "pip: 'https://example.org/a.whl?hunter2'",
    ],
)
def test_a_token_in_a_query_is_refused_and_not_shown(folder, matrix):
    with pytest.raises(UsageError) as raised:
        folder.load(matrix)
    assert "hunter2" not in str(raised.value)


@given(
    st.sampled_from(["https://", "http://", "ftp://", "file://"]),
    st.sampled_from(["", "hunter2@", "me:hunter2@", "me:a@hunter2@", "${hunter2}@"]),
    st.text("ab.:-/[ ", max_size=8),
    st.sampled_from(["", "?hunter2", "?a=hunter2", "/?t=hunter2#a"]),
)
def test_an_index_never_keeps_a_secret(scheme, login, place, query):
    index = index_at(f"{scheme}{login}example.org{place}{query}")
    assert "hunter2" not in repr(index)
    assert bool(index.url) != bool(index.problem)


KEYS = [
    *(
        "sources",
        "index",
        "workspace",
        "members",
        "source",
        "dependencies",
        "lib",
        "name",
        "url",
        "path",
        "git",
    ),
    *(
        "marker",
        "markers",
        "extra",
        "override-dependencies",
        "find-links",
        "pypi-options",
        "pypi-dependencies",
    ),
]
VALUES = st.recursive(
    st.sampled_from(['""', '"lib"', '"."', '"/"', '"https://example.org"', '"a b"', '"*"', "true", "1"]),
    lambda inner: (
        st.lists(inner, max_size=2).map(lambda items: f"[{', '.join(items)}]")
        | st.dictionaries(st.sampled_from(KEYS), inner, max_size=3).map(
            lambda table: "{" + ", ".join(f"{key} = {value}" for key, value in table.items()) + "}"
        )
    ),
    max_leaves=5,
)
PLACES = [
    *("uv", "uv.sources.lib", "uv.index", "uv.workspace", "uv.override-dependencies", "uv.find-links"),
    *("uv.constraint-dependencies", "uv.exclude-dependencies", "poetry.source", "poetry.dependencies.lib"),
    *("pdm.source", "pdm.resolution.overrides", "pixi", "pixi.pypi-dependencies.lib", "hatch.envs.default"),
]


@settings(max_examples=300)
@given(st.sampled_from(PLACES), VALUES)
def test_any_table_gives_a_recipe_or_an_error_with_its_line(reused_folder, place, value):
    reused_folder.write("pyproject.toml", project("mine", ["lib"], f"[tool]\n{place} = {value}"))
    try:
        outcome = recipe_of(reused_folder, "project: .").digest
    except UsageError as error:
        outcome = str(error)
    assert len(outcome) == 64 or "matrix.yaml:1: project: " in outcome
