"""Whatever a repository's CI files hold, `init` writes a matrix that loads, and their text stays text."""

import json
import shlex

from hypothesis import given, settings
from hypothesis import strategies as st

WORDS = shlex.split(r"""
    pytest "pip install" "uv run" "uv sync" "python -m" "conda install" "tox -e" "nox -s" make cd "hatch run"
    "pixi run" "poetry install" "bash -c" export if then fi "for x in" do done case esac "${{ matrix.a }}"
    [[ ]] ( ) { } && || ; \' \" ` \\ $( ${ << ${{ }} # ": " * $X X=1 MY_BACKEND=jax @
    tests tests/test_a.py::t . .. .[test] -r -c -k -e --ignore --backend jax torch six==1
    --group --timeout=0 pyproject.toml git+https:// python=3.9 --with {posargs} [testenv]
""")
scripts = st.lists(st.sampled_from([*WORDS, "\n"]) | st.text(max_size=4), max_size=14).map(" ".join)
KEYS = ["run", "if", "env", "uses", "with", "matrix", "include", "exclude", "a", "python-version", "X"]
values = st.recursive(
    scripts | st.none() | st.booleans() | st.integers(0, 9),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=3),
    max_leaves=6,
)
tables = st.dictionaries(st.sampled_from(KEYS), values, max_size=3)


def workflow(job):
    return {".github/workflows/ci.yml": json.dumps({"on": "push", "jobs": {"test": job}})}


@settings(max_examples=150)
@given(scripts, scripts, scripts, tables, values, values)
def test_any_workflow(tmp_path_factory, draft_in, first, packages, arguments, step, matrix, env):
    steps = [{"run": first}, step, {"run": f"pip install {packages}"}, {"run": f"pytest {arguments}"}]
    files = workflow({"strategy": {"matrix": matrix}, "env": env, "steps": steps})
    assert draft_in(tmp_path_factory.mktemp("any"), files).cells


@settings(max_examples=60)
@given(scripts, scripts, scripts)
def test_any_tox_or_nox_file(tmp_path_factory, draft_in, packages, variable, arguments):
    tox = f"[testenv]\ndeps = {packages}\nsetenv = {variable}\ncommands = pytest {arguments}"
    nox = f"@nox.session\ndef t(s):\n s.install({packages!r})\n"
    nox += f" s.run('pytest', *{arguments.split()}, env={{'X': {variable!r}}})"
    for files in ({"tox.ini": tox}, {"noxfile.py": nox}):
        assert draft_in(tmp_path_factory.mktemp("any"), files).cells


@settings(max_examples=60)
@given(
    st.text(st.sampled_from("ab1 #:,'\"\\[]{}&*!|>%@`$é-."), min_size=1, max_size=12).filter(
        lambda t: "${{" not in t
    )
)
def test_a_value_arrives_as_it_was_written(tmp_path_factory, draft_in, text):
    files = workflow({"env": {"VALUE": text}, "steps": [{"run": shlex.join(["pytest", "-k", text])}]})
    found = draft_in(tmp_path_factory.mktemp("any"), files)
    assert (found.cell.changes.env["VALUE"], found.suite.args) == (text, ("-k", text))
