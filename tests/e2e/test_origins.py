"""A dependency comes from where the project says, against the real solvers and a private index on loopback.

The private package is called `six`, as one on PyPI is, and has one of that one's versions. PyPI's
`python-dateutil` 2.8.2 requires it.
"""

import base64
import json
import shutil
import subprocess

import pytest
from pypi_simple import PYPI_SIMPLE_ENDPOINT
from support.git import commit_all, git
from support.index import serve, wheel
from support.marks import slow_in_docker
from support.project import Project
from uv import find_uv_bin

from benchgrid import settings
from benchgrid.errors import LockError
from benchgrid.images import folder, listing
from benchgrid.images.conflicts import explain
from benchgrid.images.recipe import Recipe
from benchgrid.images.solve import solve
from benchgrid.matrix.load import load

BACKEND = '[build-system]\nrequires = ["flit_core"]\nbuild-backend = "flit_core.buildapi"\n'
EXPLICIT = '[[tool.uv.index]]\nname = "Our_Own"\nurl = "<url>"\nexplicit = true\n'
PINNED = EXPLICIT + '[tool.uv.sources]\nsix = {index = "Our_Own"}\n'
PLAIN = '[[tool.uv.index]]\nname = "own"\nurl = "<url>"\n'
POETRY = '[[tool.poetry.source]]\nname = "own"\nurl = "<url>"\npriority = "%s"\n'
UV_LOCK = """\
version = 1
[[package]]
name = "six"
version = "1.16.0"
source = { %s }
wheels = [
    { url = "<url>/six-1.16.0-py3-none-any.whl", hash = "sha256:<hash>" },
]
"""
PYLOCK = """\
lock-version = "1.0"
[[packages]]
name = "six"
version = "1.16.0"
%s
wheels = [{ url = "<url>/six-1.16.0-py3-none-any.whl", hashes = { sha256 = "<hash>" } }]
"""
TEST = "def test_private():\n    import six\n    assert six.PRIVATE"


def pyproject(tables, needs="python-dateutil==2.8.2", name="mine"):
    head = f'[project]\nname = "{name}"\nversion = "1"\ndescription = ""\n'
    return f"{head}dependencies = {json.dumps(needs.split())}\n{tables}\n{BACKEND}"


def in_project(tables, matrix="", needs="python-dateutil==2.8.2", **files):
    return {"matrix.yaml": f"project: .\n{matrix}", "pyproject.toml": pyproject(tables, needs), **files}


def in_constraints(name, text, matrix=""):
    return {"matrix.yaml": f"pip: python-dateutil==2.8.2\nconstraints: {name}\n{matrix}", name: text}


def slow(*values, id):
    return pytest.param(*values, id=id, marks=pytest.mark.slow)


@pytest.fixture
def pypi():
    """A mirror of PyPI, which notes what it is asked for."""
    with serve() as mirror:
        mirror.upstream = settings.mirrors().get("PYPI_MIRROR", PYPI_SIMPLE_ENDPOINT)
        yield mirror


@pytest.fixture
def index(index):
    index.add("six", "1.16.0", body="PRIVATE = True")
    return index


@pytest.fixture
def write(project, index):
    shutil.rmtree(project.folder / "images")
    project.env["BENCHGRID_ENGINE"] = "local"

    def write(files):
        words = {"<url>": index.url, "<flat>": index.flat_url, "<hash>": min(index.hashes("six"))}
        words |= {"<root>": index.url.removesuffix("/simple"), "<pypi>": PYPI_SIMPLE_ENDPOINT.rstrip("/")}
        for name, text in files.items():
            for word, value in words.items():
                text = text.replace(word, value)
            if name == "matrix.yaml":
                project.matrix(text)
            else:
                project.write(name, text)
        project.write("mine.py", "")

    return write


@pytest.fixture
def lock(project, write, pypi, monkeypatch):
    """Solves in this process, which is several times as fast as the command. Returns the lock, or the error."""
    monkeypatch.setenv("BENCHGRID_CACHE", project.env["BENCHGRID_CACHE"])
    monkeypatch.setenv("PYPI_MIRROR", pypi.url)

    def lock(files):
        write(files)
        matrix = load(project.folder / "matrix.yaml")
        recipe = Recipe.of(matrix.cells[0], "linux-64")
        try:
            return solve(recipe, {}, "base")
        except LockError as error:
            return explain(error, recipe, matrix)

    return lock


def wheels(lock):
    assert not isinstance(lock, str), lock
    return {package.name: package for package in lock.pypi}


FROM_THE_INDEX = [
    slow(in_project(PINNED, needs="six"), id="uv-direct"),
    pytest.param(in_project(PINNED), id="uv-indirect"),
    slow(in_project(PINNED, "pip: six", needs=""), id="uv-asked-by-the-matrix"),
    slow(in_project('[tool.uv]\noverride-dependencies = ["six<2"]\n' + PINNED), id="uv-overridden"),
    slow(in_project(PINNED, "resolution: lowest", needs="six>=1.10"), id="uv-lowest"),
    slow(in_project(PINNED, "conda: python-dateutil==2.8.2"), id="uv-and-conda-brings-it"),
    slow(in_project(PLAIN, "conda: python-dateutil==2.8.2"), id="uv-plain-and-conda-brings-it"),
    pytest.param(in_project(PLAIN), id="uv-plain"),
    slow(in_project(PLAIN + "default = true"), id="uv-default"),
    slow(in_project('[tool.uv]\nindex-strategy = "unsafe-best-match"\n' + PLAIN), id="uv-pooled"),
    slow(in_project('[tool.uv]\nindex-url = "<url>"'), id="uv-index-url"),
    slow(in_project('[tool.uv]\nextra-index-url = ["<url>"]'), id="uv-extra-index-url"),
    slow(in_project('[tool.uv.pip]\nextra-index-url = ["<url>"]'), id="uv-pip"),
    slow(in_project('[tool.uv]\nfind-links = ["<flat>"]'), id="uv-find-links"),
    slow(in_project("", **{"uv.toml": '[[index]]\nurl = "<url>"'}), id="uv.toml"),
    slow(in_project('[tool.uv.sources]\nsix = {url = "<root>/six-1.16.0-py3-none-any.whl"}'), id="uv-url"),
    slow(
        in_project(
            '[project.optional-dependencies]\nx = ["six"]\n' + PINNED.replace('Own"}', 'Own", extra = "x"}'),
            "extras: x",
        ),
        id="uv-extra",
    ),
    slow(
        in_project(
            '[dependency-groups]\nx = ["six"]\n' + PINNED.replace('Own"}', 'Own", group = "x"}'), "groups: x"
        ),
        id="uv-group",
    ),
    slow(
        {
            "matrix.yaml": "project: member",
            "pyproject.toml": '[tool.uv.workspace]\nmembers = ["member"]\n' + PINNED,
            "member/pyproject.toml": pyproject(""),
        },
        id="uv-inherited",
    ),
    slow(
        in_project(
            '[tool.uv.sources]\nlib = {path = "lib"}',
            needs="lib",
            **{"lib/pyproject.toml": pyproject(PINNED, name="lib")},
        ),
        id="uv-of-a-path",
    ),
    slow(
        {
            "matrix.yaml": "project: .",
            "pyproject.toml": pyproject(PINNED, "").replace('core"]', 'core", "six"]'),
        },
        id="uv-to-build",
    ),
    slow(in_project(POETRY % "primary"), id="poetry-primary"),
    slow(in_project(POETRY % "supplemental"), id="poetry-supplemental"),
    slow(
        in_project(POETRY % "explicit" + '[tool.poetry.dependencies]\nsix = {source = "own"}', needs="six"),
        id="poetry-2",
    ),
    slow(
        {
            "matrix.yaml": "project: .",
            "pyproject.toml": '[tool.poetry]\nname = "mine"\nversion = "1"\n'
            'dependencies.six = {version = "^1.10", source = "own"}\n' + POETRY % "explicit",
        },
        id="poetry-1",
    ),
    slow(in_project('[[tool.pdm.source]]\nname = "own"\nurl = "<url>"'), id="pdm"),
    slow(
        in_project('[[tool.pdm.source]]\nname = "own"\nurl = "<url>"\ninclude_packages = ["s*x"]'),
        id="pdm-glob",
    ),
    slow(in_project('[[tool.rye.sources]]\nname = "own"\nurl = "<url>"'), id="rye"),
    slow(in_project('[tool.pixi.pypi-options]\nextra-index-urls = ["<url>"]'), id="pixi"),
    slow(in_project("", **{"pixi.toml": '[pypi-dependencies]\nsix = {index = "<url>"}'}), id="pixi.toml"),
    slow(in_project('[tool.hatch.envs.default.env-vars]\nPIP_EXTRA_INDEX_URL = "<url>"'), id="hatch"),
    pytest.param(in_constraints("uv.lock", UV_LOCK % 'registry = "<url>"'), id="uv.lock"),
    slow(
        in_constraints("uv.lock", UV_LOCK % 'registry = "<url>"', "conda: python-dateutil==2.8.2"),
        id="uv.lock-conda",
    ),
    slow(in_constraints("pylock.toml", PYLOCK % 'index = "<url>"'), id="pylock"),
    slow(in_constraints("c.txt", "--index-url <url>\nsix==1.16.0"), id="pip-index-url"),
    slow(
        in_constraints("c.txt", "--extra-index-url <url>\nsix==1.16.0 --hash=sha256:<hash>"), id="pip-extra"
    ),
    slow(in_constraints("c.txt", "-f <flat>"), id="pip-find-links"),
    slow(
        in_project(
            PINNED.replace("<url>", "https://example.org/x"), 'indexes: {b: {url: "<url>", packages: six}}'
        ),
        id="the-matrix-wins",
    ),
]


@pytest.mark.parametrize("files", FROM_THE_INDEX)
def test_a_private_package_comes_from_its_index(lock, index, pypi, files, request):
    if any(word in request.node.name for word in ("default", "primary", "uv-index-url", "pip-index-url")):
        index.upstream = pypi.upstream
    locked = lock(files)
    assert set(wheels(locked)["six"].hashes) == index.hashes("six")
    assert "six" not in [package.pypi for package in locked.conda]


@pytest.mark.slow
@pytest.mark.parametrize("tables", [PINNED, PLAIN], ids=["pinned", "plain"])
def test_pypi_is_not_even_asked_for_it(lock, pypi, tables):
    assert "six" in wheels(lock(in_project(tables)))
    assert "six" not in pypi.asked
    assert "python-dateutil" in pypi.asked


REFUSED = [
    pytest.param(
        in_constraints("c.txt", "six==1.16.0 --hash=sha256:<hash>"), "under `indexes`", id="pip-hash"
    ),
    slow(
        in_constraints("c.txt", "six==1.16.0 --hash=sha256:<hash>", "conda: python-dateutil==2.8.2"),
        "hashes",
        id="conda",
    ),
    slow(
        {"matrix.yaml": "pip: -r r.txt", "r.txt": "six==1.16.0 --hash=sha256:<hash>"},
        "r.txt has hashes for six",
        id="requirements-hash",
    ),
    slow(in_constraints("c.txt", "six==1.16.0+ours"), "under `indexes`", id="pip-label"),
    slow(in_constraints("c.txt", "six @ file:///nowhere/six"), "Set `project`", id="pip-path"),
    slow(in_constraints("pylock.toml", PYLOCK % ""), "has hashes for six", id="pylock-no-index"),
    slow(in_constraints("uv.lock", UV_LOCK % 'registry = "<pypi>"'), "has hashes for six", id="uv.lock-hash"),
    slow(in_constraints("uv.lock", UV_LOCK % 'editable = "libs/six"'), "Set `project`", id="uv.lock-path"),
    slow(in_constraints("uv.lock", UV_LOCK % 'registry = "wheels"'), "`indexes`", id="uv.lock-folder"),
    slow(
        in_project('[tool.uv.sources]\nsix = {path = "six"}'),
        "Add `six` to `pip`",
        id="path-of-a-third-party",
    ),
    slow(in_project('[tool.uv.sources]\nsix = {index = "absent"}'), "does not define", id="undefined"),
    slow(in_project('[tool.uv.sources]\nsix = {path = "six"}', needs="six"), "does not exist", id="no-path"),
    slow(in_project("[tool.uv]\nno-index = true"), "`indexes`", id="no-index"),
    slow(in_project(PLAIN + "default = true"), "only from the index 'own'", id="default-lacks-others"),
    slow(in_project(PINNED.replace("<url>", "<url>?t=hunter2")), "may hold a token", id="token"),
    slow(in_project(PINNED, "pip: six>1.16"), "only from", id="newer"),
    slow(in_project(PINNED, "as_of: 2025-01-01"), "does not say when its files were uploaded", id="as_of"),
    slow(in_project(PLAIN + 'authenticate = "always"'), "UV_INDEX_OWN_PASSWORD", id="no-credentials"),
    slow(in_project(PINNED.replace("<url>", "http://127.0.0.1:9/simple")), "'our-own'", id="down"),
]


@pytest.mark.parametrize(("files", "advice"), REFUSED)
def test_what_cannot_be_honoured_is_refused_with_the_key_to_set(lock, files, advice):
    message = lock(files)
    assert isinstance(message, str)
    assert advice in message
    assert "hunter2" not in message


@pytest.mark.slow
@pytest.mark.parametrize("tables", [PINNED, PLAIN], ids=["pinned", "plain"])
@pytest.mark.parametrize("status", [401, 403, 404, 500])
def test_an_index_that_does_not_answer_never_gives_way_to_pypi(lock, index, pypi, tables, status):
    index.page_faults = [status] * 100
    locked = lock(in_project(tables))
    if status == 404 and tables == PLAIN:
        assert wheels(locked)["six"].version > "1.16.0"  # It says that it has no such package, as for pytest.
    else:
        assert ("_PASSWORD" if status in (401, 403) else "`indexes`") in locked
        assert "six" not in pypi.asked


@pytest.mark.slow
def test_a_strangers_source_is_not_built_to_find_that_its_hash_is_wrong(lock, pypi):
    pypi.add_source("ours", "1.0")
    files = {"matrix.yaml": "pip: ours\nconstraints: c.txt", "c.txt": "ours==1.0 --hash=sha256:<hash>"}
    assert "no file on PyPI has one of them" in lock(files)


@pytest.mark.slow
def test_only_the_files_with_the_given_hashes_are_locked(lock, pypi):
    pypi.add("public", "1.0")
    (known,) = pypi.hashes("public")
    pypi.add("public", "1.0", body="added_later = True", tag="cp312-abi3-manylinux_2_28_x86_64")
    locked = lock({"matrix.yaml": "pip: -r r.txt", "r.txt": f"public==1.0 --hash=sha256:{known}"})
    assert wheels(locked)["public"].hashes == (known,)


@pytest.mark.slow
def test_an_index_that_nothing_needs_may_be_down(lock):
    assert "idna" in wheels(
        lock(in_project(PINNED.replace("<url>", "http://127.0.0.1:9/simple"), needs="idna"))
    )


@pytest.mark.slow
def test_lowest_survives_a_passing_fault(lock, index):
    index.add("six", "1.15.0")
    index.page_faults = [503]
    assert listing.releases("six", listing.Index("own", index.url, ()), "linux-64", "3.12")
    assert (
        wheels(lock(in_project(PINNED, "resolution: lowest", needs="six>=1.10")))["six"].version == "1.15.0"
    )


@pytest.mark.slow
def test_as_of_uses_an_indexs_dates_and_an_exact_pin_needs_none(lock, index):
    assert (
        wheels(lock(in_project(PINNED, "as_of: 2025-01-01", needs="six==1.16.0")))["six"].version == "1.16.0"
    )
    index.add("six", "2.0")
    index.uploaded = dict(zip(index.files, ["2024-01-01T00:00:00Z", "2025-06-01T00:00:00Z"], strict=True))
    assert wheels(lock(in_project(PINNED, "as_of: 2025-01-01", needs="six")))["six"].version == "1.16.0"


@pytest.mark.slow
def test_a_mirror_in_the_project_leaves_the_blas_and_torchs_cpu_build_to_conda(lock, index, pypi):
    index.upstream = pypi.upstream
    locked = lock(in_project(PLAIN + "default = true", "framework: torch\nblas: openblas"))
    assert not wheels(locked).keys() & {"torch", "numpy", "scipy"}
    assert "pytest" in locked.file.indexes["own"]


@pytest.mark.slow
def test_pips_extra_index_is_passed_over_for_old_copies_of_a_public_package(lock, index, pypi):
    pypi.add("public", "1.0")
    pypi.add("public", "2.0")
    index.files["public-1.0-py3-none-any.whl"] = pypi.files["public-1.0-py3-none-any.whl"]
    text = "--extra-index-url <url>\npublic==2.0"
    locked = lock({"matrix.yaml": "pip: [public, six]\nconstraints: c.txt", "c.txt": text})
    assert locked.file.indexes == {f"index-127-0-0-1-{index.server_port}": ["six"]}
    assert wheels(locked)["public"].version == "2.0"


@pytest.mark.slow
def test_torch_comes_from_the_index_that_an_extra_chooses(lock, index):
    index.add("torch", "2.7.1+cpu")
    index.absent = 403
    tables = """
[project.optional-dependencies]
cpu = ["torch"]
gpu = ["torch"]
[tool.uv]
sources.torch = [{index = "cpu", extra = "cpu"}, {index = "gpu", extra = "gpu"}]
index = [{name = "cpu", url = "<root>/whl/cpu"}, {name = "gpu", url = "http://127.0.0.1:9/whl/cu128", explicit = true}]
"""
    locked = lock(in_project(tables, "framework: torch\nextras: cpu", needs="idna"))
    assert (wheels(locked)["torch"].version, locked.file.indexes) == ("2.7.1+cpu", {"cpu": ["torch"]})


def test_overrides_and_constraints_hold_but_give_way_to_an_exact_pin(lock):
    tables = '[tool.uv]\noverride-dependencies = ["six==1.15.0"]\nconstraint-dependencies = ["python-dateutil<2.9"]'
    found = wheels(lock(in_project(tables, needs="python-dateutil six>=1.16")))
    assert (found["six"].version, found["python-dateutil"].version) == ("1.15.0", "2.8.2")
    assert wheels(lock(in_project(tables, "pip: six==1.14.0")))["six"].version == "1.14.0"


@pytest.mark.slow
def test_a_real_uv_lock_with_an_override_and_a_private_registry_is_followed(project, write, index):
    index.add("strict", "1.0", ["idna==3.7", "six"])
    write(in_project('[tool.uv]\noverride-dependencies = ["idna==3.6"]\n' + PLAIN, needs="strict"))
    subprocess.run([find_uv_bin(), "lock", "--quiet"], cwd=project.folder, check=True)
    project.matrix("pip: strict\nconstraints: uv.lock")
    project.tests(TEST)
    project.run(exit=0)
    (stored,) = project.folder.glob("images/*/")
    assert folder.read(stored).lock.pins["idna"].version == "3.6"

    text = (project.folder / "uv.lock").read_text()
    project.write("uv.lock", text.replace(min(index.hashes("six")), "0" * 64))
    assert "uv.lock has other hashes for six" in project.benchgrid("lock", "--check", exit=1).text


@slow_in_docker
def test_a_private_package_is_installed_with_credentials_that_no_file_keeps(project, write, index, engine):
    index.authorization = "Basic " + base64.b64encode(b"me:hunter2").decode()
    project.env |= {"UV_INDEX_OUR_OWN_USERNAME": "me", "UV_INDEX_OUR_OWN_PASSWORD": "hunter2"}
    write(in_project(PINNED.replace("<url>", index.url.replace("://", "://me:hunter2@"))))
    project.tests(TEST)
    assert project.run(engine=engine, exit=0).outcomes() == {"test_private": "passed"}
    for path in [*project.folder.glob("images/*/*"), *project.folder.glob("results/**/*")]:
        assert path.is_dir() or b"hunter2" not in path.read_bytes()


@pytest.mark.slow
def test_a_flat_index_and_a_repository_that_builds_with_a_private_tool_are_installed(
    project, write, index, engine, tmp_path
):
    library = Project(tmp_path / "library", {})
    library.write(
        "pyproject.toml",
        '[project]\nname = "idna"\nversion = "3.7"\n[build-system]\nrequires = ["setuptools", "six"]',
    )
    library.write(
        "setup.py", "import setuptools, six\nassert six.PRIVATE\nsetuptools.setup(py_modules=['idna'])"
    )
    library.write("idna.py", "PRIVATE = True")
    commit_all(library.folder)
    git(library.folder, "update-server-info")
    index.repository = library.folder / ".git"
    tables = '[tool.uv]\nfind-links = ["<flat>"]\nsources.idna = {git = "<root>/git"}'
    write(in_project(tables, needs="six requests"))
    project.tests(f"{TEST}\n    import idna\n    assert idna.PRIVATE")
    assert project.run(engine=engine, exit=0).outcomes() == {"test_private": "passed"}


@pytest.mark.slow
def test_a_package_that_has_left_its_index_is_not_installed_from_pypi(project, write, index, engine):
    index.add("six", "1.16.0", body=f"PRIVATE = {index.server_port}")
    write(in_project(PINNED))
    project.tests(TEST)
    project.benchgrid("lock", exit=0)
    index.files.clear()
    assert project.run(engine=engine, exit=3).cell["status"] == "error"


@pytest.mark.slow
def test_members_paths_and_wheels_are_installed_and_stay_out_of_the_lock(project, write, engine):
    tables = """
[tool.uv.workspace]
members = ["libs/*"]
[tool.uv.sources]
six = {workspace = true}
idna = {path = "vendor/idna-1.0-py3-none-any.whl"}
"""
    member = pyproject("", needs="idna tomli", name="six")
    write(in_project(tables, "conda: python-dateutil==2.8.2", "six", **{"libs/six/pyproject.toml": member}))
    project.write("libs/six/six.py", "PRIVATE = True")
    project.write("vendor/idna-1.0-py3-none-any.whl", "").write_bytes(
        wheel("idna", "1.0", body="PRIVATE = True")
    )
    project.tests(f"{TEST}\n    import idna, tomli\n    assert idna.PRIVATE")
    assert project.run(engine=engine, exit=0).outcomes() == {"test_private": "passed"}
    (stored,) = project.folder.glob("images/*/")
    assert not folder.read(stored).lock.pins.keys() & {"six", "idna"}


@pytest.mark.slow
def test_bisect_and_why_stay_on_the_projects_index(project, write, index):
    for minor in (12, 14, 15):
        index.add("six", f"1.{minor}.0", body=f"PRIVATE = {minor < 15}")
    index.add("six", "1.16.0", body="PRIVATE = False")
    write(in_project(PINNED, "axes: {deps: {new: {}, old: {pip: six==1.12.0}}}"))
    project.tests(TEST)
    project.run(exit=1)
    answer = json.loads(project.benchgrid("why", "test_private", "--json", exit=0).stdout)
    assert answer["cause"]["changes"] == [{"name": "six", "passing": "1.14.0", "failing": "1.15.0"}]
    words = ["test_private", "--package", "six", "--good", "1.12.0", "--bad", "1.17.0"]
    assert "no release '1.17.0'" in project.benchgrid("bisect", *words, exit=2).text


@pytest.mark.slow
def test_an_override_for_one_packages_requirements_reaches_no_other(project, lock, index):
    index.add("strict", "1.0", ["idna==3.7", "absent"])
    index.add("other", "1.0", ["idna==3.7"])
    tables = """
[tool.uv]
override-dependencies = [{package = {name = "strict"}, dependencies = ["idna==3.6"]}]
exclude-dependencies = [{package = {name = "strict"}, dependencies = ["absent"]}]
"""
    assert wheels(lock(in_project(tables + PLAIN, needs="strict")))["idna"].version == "3.6"
    assert wheels(lock(in_project(tables + PLAIN, needs="other")))["idna"].version == "3.7"
    write_lock = [find_uv_bin(), "lock", "--quiet"]
    lock(in_project(tables + PLAIN, needs="strict"))
    subprocess.run(write_lock, cwd=project.folder, check=True)
    assert wheels(lock({"matrix.yaml": "pip: strict\nconstraints: uv.lock"}))["idna"].version == "3.6"
