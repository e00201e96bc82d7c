"""Reading files of constraints, and what they hold an image to."""

import pytest

from benchgrid.errors import LockError, UsageError
from benchgrid.images.held import held_versions
from benchgrid.images.recipe import Recipe
from benchgrid.matrix.load import load

COMMIT = "0123456789abcdef0123456789abcdef01234567"
ADDRESS = 'url = "https://example.org/tool.git"'
UV_LOCK = f"""\
version = 1
requires-python = ">=3.10"

[[package]]
name = "mine"
source = {{ editable = "." }}

[[package]]
name = "member"
version = "0.1"
source = {{ virtual = "packages/member" }}

[[package]]
name = "numpy"
version = "2.2.6"
source = {{ registry = "https://example.org/simple" }}
resolution-markers = ["python_full_version < '3.11'"]
wheels = [
    {{ url = "https://example.org/numpy-2.2.6-py3-none-any.whl", hash = "sha256:00", size = 1 }},
]

[[package]]
name = "numpy"
version = "2.3.1"
source = {{ registry = "https://example.org/simple" }}
resolution-markers = ["python_full_version >= '3.12'", "python_full_version == '3.11.*'"]

[[package]]
name = "torch"
version = "2.6.0"
source = {{ registry = "https://example.org/cpu" }}
resolution-markers = ["sys_platform == 'darwin'"]

[[package]]
name = "torch"
version = "2.7.1+cpu"
source = {{ registry = "https://example.org/cpu" }}
resolution-markers = ["sys_platform != 'darwin' and extra == 'extra-4-mine-cpu'"]

[[package]]
name = "tool"
version = "1"
source = {{ git = "https://example.org/tool.git?subdirectory=python&branch=main#{COMMIT}" }}
"""
PYLOCK = f"""\
lock-version = "1.0"
requires-python = ">=3.10"
packages = [
    {{name = "mine", directory = {{path = "."}}}},
    {{name = "numpy", version = "2.2.6", marker = "python_full_version < '3.11'"}},
    {{name = "numpy", version = "2.3.1", marker = "python_full_version >= '3.11'"}},
    {{name = "torch", version = "2.7.1+cpu", marker = "'cpu' in extras or 'dev' in dependency_groups"}},
    {{name = "tool", vcs = {{type = "git", {ADDRESS}, commit-id = "{COMMIT}", subdirectory = "python"}}}},
]
"""


def recipe(folder, name, text, matrix=""):
    folder.mkdir(exist_ok=True)
    (folder / name).write_bytes(text.encode())
    (folder / "matrix.yaml").write_text(f"constraints: {name}\n{matrix}\nsuites: {{unit: .}}")
    return Recipe.of(load(folder / "matrix.yaml").cells[0], "linux-64")


@pytest.mark.parametrize(
    ("name", "text"), [("uv.lock", UV_LOCK), ("pylock.toml", PYLOCK)], ids=["uv", "pylock"]
)
@pytest.mark.parametrize(("python", "numpy"), [("3.10", "2.2.6"), ("3.11", "2.3.1"), ("3.13", "2.3.1")])
def test_a_lock_gives_the_fork_for_the_image(tmp_path, name, text, python, numpy):
    held = held_versions(recipe(tmp_path, name, text, f"python: '{python}'"))
    assert held.requirements == [
        f"numpy=={numpy}",
        f"tool @ git+https://example.org/tool.git@{COMMIT}#subdirectory=python",
        "torch==2.7.1",
    ]
    assert held.preferred == {"torch": "2.7.1+cpu"}


def test_a_lock_for_other_pythons_is_refused(tmp_path):
    with pytest.raises(LockError, match=r"uv\.lock is for Python >=3\.10, and these cells have 3\.9"):
        held_versions(recipe(tmp_path, "uv.lock", UV_LOCK, "python: 3.9"))


@pytest.mark.parametrize(
    ("pip", "bound", "preferred"), [("a", "a<=2.0,>=1.0", {"a": "2.0"}), ("a<2", "a==1.0", {})]
)
def test_of_the_versions_for_conflicting_extras_the_requirements_choose(tmp_path, pip, bound, preferred):
    entries = (f'[[package]]\nname = "a"\nversion = "{v}"\nsource.registry = ""\n' for v in ("1.0", "2.0"))
    held = held_versions(recipe(tmp_path, "uv.lock", "version = 1\n" + "".join(entries), f"pip: {pip}"))
    assert (held.requirements, held.preferred) == ([bound], preferred)


@pytest.mark.parametrize("name", ["constraints.txt", "requirements-dev.lock"])
def test_pips_constraints_as_people_write_them(tmp_path, name):
    (tmp_path / "more.txt").write_text(f"idna>=3\nidna!=3.5\n-r {name}\n")
    text = """\
# Written by pip-compile.
--index-url https://example.org/simple
--extra-index-url=https://example.org/cpu
-f ./wheels
--prefer-binary
-c more.txt
-e .
-e file:.
./vendor/thing
local @ file:///home/someone/local
git+https://example.org/tool.git@v1#egg=tool
JAX[cpu]==0.4.30 \\
    --hash=sha256:00 \\
    --hash=sha256:11
    # via mine
torch==2.7.1+cpu  # From the makers' index.
colorama==0.4.6 ; sys_platform == "win32"
scipy<1.14 --config-settings=a=b
unpinned
"""
    assert held_versions(recipe(tmp_path, name, text)).requirements == [
        "idna!=3.5,>=3",
        "jax==0.4.30",
        "scipy<1.14",
        "tool @ git+https://example.org/tool.git@v1",
        "torch==2.7.1",
    ]


@pytest.mark.parametrize(
    ("name", "text"),
    [("uv.lock", UV_LOCK), ("pylock.toml", PYLOCK), ("c.txt", "a==1\nnumpy==2.2.6\n")],
    ids=range(3),
)
def test_the_digest_follows_the_versions_and_not_the_machine(tmp_path, name, text):
    here = recipe(tmp_path / "here", name, text).digest
    assert recipe(tmp_path / "there", name, "\ufeff" + text.replace("\n", "\r\n")).digest == here
    assert recipe(tmp_path / "here", name, text.replace("2.2.6", "2.2.5")).digest != here


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("uv.lock", "<<<<<<< HEAD", "not valid TOML"),
        ("uv.lock", "", "not a lock that benchgrid can read"),
        ("uv.lock", "version = 2", "is in format 2"),
        ("uv.lock", "version = 1\n[[package]]\nname = 'a'", "incomplete entry"),
        ("uv.lock", "version = 1\npackage = 3", "incomplete entry"),
        ("uv.lock", UV_LOCK.replace("2.2.6", "two"), "the entry for 'numpy'"),
        (
            "uv.lock",
            UV_LOCK.replace("https://example.org/tool", "https://me:hunter2@example.org/t"),
            "credentials",
        ),
        ("pylock.toml", "lock-version = '2.0'", "is in format 2.0"),
        ("pyproject.toml", "[project]\nname = 'a'", "Name a uv.lock"),
        ("poetry.lock", "", "poetry export"),
        ("c.txt", "a==1\nnumpy=2.1", "c.txt:2: 'numpy=2.1' is not a requirement. Did you mean 'numpy==2.1'"),
        ("c.txt", "--what=hunter2", "'--what' is not a constraint"),
        ("c.txt", "-c absent.txt", "absent.txt cannot be read"),
        ("c.txt", "-c https://example.org/c.txt", "Commit a copy"),
        ("c.txt", "? ?\n" * 50, "45 more bad lines"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_file_is_named_with_a_remedy(tmp_path, name, text, message):
    with pytest.raises(UsageError) as raised:
        recipe(tmp_path, name, text)
    assert message in str(raised.value)
    assert "hunter2" not in str(raised.value)
