"""Every patch applies, parses and changes nothing else, however its file was saved."""

import ast
import os
import subprocess
from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from benchgrid.errors import BenchgridError
from benchgrid.fix.edits import Source, Text, diff
from benchgrid.fix.expect import with_entries
from benchgrid.fix.fix import Fixes
from benchgrid.fix.fixture_edits import Fixture, with_fixture
from benchgrid.fix.requirement_edits import Bound
from benchgrid.fix.requirement_edits import edits_for as requirement_edits
from benchgrid.fix.tolerance_edits import Widening, edits_for, rounded_up, spelt

CALLS = {
    "assert_allclose(a, 'é', rtol=1e-7)  # rtol=1e-7": "assert_allclose(a, 'é', rtol=5e-6)  # rtol=1e-7",
    "assert_allclose('é', b)": "assert_allclose('é', b, rtol=5e-6)",
    "assert_allclose(a, (b), )": "assert_allclose(a, (b), rtol=5e-6, )",
    "assert_allclose(a, b, 0.0000001)": "assert_allclose(a, b, 5e-6)",
    "assert_allclose(\n\t\ta,  # é, (\n\t\tb,\n\t)": "assert_allclose(\n\t\ta,  # é, (\n\t\tb,\n\t\trtol=5e-6,\n\t)",
    "assert_allclose(a,\n\t\t(b)  # ),\n\t)": "assert_allclose(a,\n\t\t(b), rtol=5e-6  # ),\n\t)",
    "assert_allclose(a, \\\n\t\tb, rtol = 1E-7)": "assert_allclose(a, \\\n\t\tb, rtol = 5e-6)",
    'assert_allclose("""é\n""", b, rtol=TOL)': 'assert_allclose("""é\n""", b, rtol=5e-6)',
    "x = 'é'; assert_allclose(a, b, **more)": "x = 'é'; assert_allclose(a, b, **more, rtol=5e-6)",
}
HEADS = {
    "utf-8": "",
    "utf-8-sig": "",
    "latin-1": "# coding: latin-1\n",
    "cp1252": "#!/bin/sh\n# -*- coding: cp1252 -*-\n",
}
NAMES = st.sampled_from(["test_it.py", "a b/test é.py", 'quo"te\\.py'])


@st.composite
def ways_to_save(draw):
    """Gives a function from a test's line to the bytes of its file."""
    encoding, end = draw(st.sampled_from(list(HEADS))), draw(st.sampled_from(["\n", "\r\n", "\r"]))
    indent, last = draw(st.sampled_from(["\t", "  ", "    "])), draw(st.sampled_from(["", "\n", "\n\n# é  "]))
    head = HEADS[encoding] + draw(
        st.sampled_from(["", '"""é"""\n', "import os\n\x0c\n", "s = '''\n# é\n'''\n"])
    )

    def save(line):
        text = f"{head}TOL = 1e-7\n\ndef test_it():\n\t{line}{last}"
        return text.replace("\t", indent).replace("\n", end).encode(encoding)

    return save


def applied_by_git(folder, name, before, after):
    path = folder / name
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(before)
    subprocess.run(
        ["git", "apply"], input=diff(name, before, after), cwd=folder, check=True, capture_output=True
    )
    return path.read_bytes()


@settings(max_examples=80, deadline=None, derandomize=True)
@given(st.sampled_from(list(CALLS)), ways_to_save(), NAMES)
def test_a_wider_tolerance_changes_only_its_own_characters(tmp_path_factory, call, save, name):
    source = Source(name, save(call))
    caller = {"file": name, "line": source.tree.body[-1].body[-1].lineno, "labels": {}}
    widening = Widening({"function": "assert_allclose", "rtol": 1e-7, "atol": 0}, "rtol", 5e-6)
    edited = source.edited(next(edits_for(widening, source, caller, None)))
    assert edited == save(CALLS[call])
    assert applied_by_git(tmp_path_factory.mktemp("git"), name, save(call), edited) == edited
    ast.parse(edited)


@settings(max_examples=80, deadline=None, derandomize=True)
@given(st.sampled_from(list(CALLS)), ways_to_save(), NAMES)
def test_a_fixture_only_adds_lines(tmp_path_factory, call, save, name):
    fixture = Fixture(
        "restore", "Puts it back.", ["os"], "saved = os.getcwd()", "if saved:\n    os.chdir(saved)"
    )
    before = save(call)
    after = with_fixture(Source(name, before), f"{name}::test_it", fixture)
    assert applied_by_git(tmp_path_factory.mktemp("git"), name, before, after) == after
    assert ast.unparse(ast.parse(after).body[-1].decorator_list[0]) == "pytest.mark.usefixtures('restore')"
    lines = iter(after.splitlines(keepends=True))
    assert all(line in lines for line in before.splitlines(keepends=True))
    assert with_fixture(Source(name, after), f"{name}::test_it", fixture) == after


@given(st.floats(1e-30, 1e10))
def test_a_tolerance_is_the_smallest_round_one_and_is_written_exactly(least):
    value = rounded_up(least)
    assert least <= value < least * 2.5001
    assert f"{value:e}"[:8] in ("1.000000", "2.000000", "5.000000")
    assert float(spelt(value)) == value


FLOOR, CAP = Bound("my-lib", "1.0", "1.2"), Bound("my-lib", "3.0", "2.9")


@pytest.mark.parametrize(
    ("name", "bound", "before", "after"),
    [
        (
            "pyproject.toml",
            FLOOR,
            'dependencies = ["My_Lib >= 1.0, <4", "my-lib2>=1"]',
            'dependencies = ["My_Lib >= 1.2, <4", "my-lib2>=1"]',
        ),
        (
            "pyproject.toml",
            CAP,
            "[project]\nkeywords = ['my-lib']\ndependencies = ['my-lib[x]']",
            "[project]\nkeywords = ['my-lib']\ndependencies = ['my-lib[x]<3.0']",
        ),
        ("pyproject.toml", FLOOR, '[build-system]\nrequires = ["my-lib>=1"]', None),
        ("pyproject.toml", FLOOR, "dependencies = [\"my-lib>=1; python_version < '3.9'\"]", None),
        (
            "pyproject.toml",
            FLOOR,
            '[tool.poetry.dependencies]\nmy-lib = "^1.0"',
            '[tool.poetry.dependencies]\nmy-lib = "^1.0,>=1.2"',
        ),
        (
            "setup.cfg",
            FLOOR,
            "[options]\ninstall_requires =\r\n\tmy.lib>=1,!=1.1 # old\r\n",
            "[options]\ninstall_requires =\r\n\tmy.lib>=1.2 # old\r\n",
        ),
        (
            "setup.py",
            CAP,
            "import my_lib\nsetup(install_requires=['my-lib>=1,<5'])",
            "import my_lib\nsetup(install_requires=['my-lib>=1,<3.0'])",
        ),
        ("requirements.txt", CAP, "\ufeffmy-lib\n# my-lib>=1\n", "\ufeffmy-lib<3.0\n# my-lib>=1\n"),
        ("requirements.txt", FLOOR, "my-lib==1.0", None),
        (
            "requirements.txt",
            Bound("my-lib", "3.0", "2.9", ["3.0", "3.1"]),
            "my-lib>=1",
            "my-lib>=1,!=3.0,!=3.1",
        ),
        ("matrix.yaml", FLOOR, "pip: [a, my-lib>=1.0]", "pip: [a, my-lib>=1.2]"),
    ],
)
def test_a_bound_changes_only_the_requirements_that_allow_the_release(name, bound, before, after):
    text = Text(name, before.encode())
    assert text.edited(requirement_edits(text, bound, "3.12.1")).decode() == (after or before)


@given(
    st.sampled_from(
        [
            "suites: {a: b}",
            "\ufeff# é\nsuites: {a: b}\n\n# last\n",
            "{suites: {a: b}}",
            "expect:\nsuites: {a: b}\n",
            "expect: []  # none\nsuites: {a: b}\n",
            "suites: {a: b}\nexpect:\n  # first\n  - test: old\n",
            "  suites: {a: b}\n  expect:\n  - {test: old}\n...\n",
        ]
    ),
    st.sampled_from(["\n", "\r\n"]),
    st.text(),
)
def test_an_entry_under_expect_keeps_its_text_and_the_rest_of_the_matrix(matrix, end, reason):
    entry, before = {"test": "t.py::test[a: b]", "reason": reason}, matrix.replace("\n", end).encode()
    old, new = yaml.safe_load(before), yaml.safe_load(with_entries(Text("matrix.yaml", before), [entry]))
    assert new == {**old, "expect": [entry, *(old.get("expect") or [])]}


@pytest.fixture
def two_files(tmp_path):
    files = {tmp_path / name: (b"old\r\n" * 9999, b"new\r\n" * 9999) for name in "ab"}
    for path, (before, _) in files.items():
        path.write_bytes(before)
        path.chmod(0o751)
    return Fixes(files=files)


@pytest.mark.parametrize("written", [0, 1])
def test_an_interrupted_apply_leaves_each_file_whole(two_files, tmp_path, monkeypatch, written):
    real, calls = Path.write_bytes, []

    def write_half(path, data):
        calls.append(path)
        if len(calls) > written:
            real(path, data[: len(data) // 2])
            raise KeyboardInterrupt
        return real(path, data)

    monkeypatch.setattr(Path, "write_bytes", write_half)
    with pytest.raises(KeyboardInterrupt):
        two_files.apply()
    (first, (old, new)), (second, _) = two_files.files.items()
    assert (first.read_bytes(), second.read_bytes()) == (new if written else old, old)
    assert (sorted(os.listdir(tmp_path)), first.stat().st_mode & 0o777) == (["a", "b"], 0o751)


def test_nothing_is_applied_if_a_file_was_edited_during_the_proof(two_files, tmp_path):
    (tmp_path / "b").write_text("mine")
    with pytest.raises(BenchgridError, match="has changed since"):
        two_files.apply()
    assert (tmp_path / "a").read_bytes().startswith(b"old")
