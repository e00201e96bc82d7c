"""Checks that each mistake gives one error, on its line, and hides no other."""

import pytest

from benchgrid.errors import UsageError
from benchgrid.matrix.load import load

MISTAKES = [
    ("pyhton: 3.12", 1, "Did you mean 'python'?"),
    ("rocm: 6", 1, "reserved"),
    ("version: 2", 1, "reads `version: 1`"),
    ("pip: a\npip: b", 2, "already set on line 1"),
    ("python: [3.11, 3.12]", 1, "move it under `axes`"),
    ("python: 3.7", 1, "3.8 or later"),
    ("python: 3.11\naxes: {python: [3.12]}", 1, "also under `axes`"),
    ("timeout: 0", 1, "a time above 0"),
    ("timeout:", 1, "has no value"),
    ("memory: 4", 1, "Give a unit"),
    ("network: maybe", 1, "true or false"),
    ("as_of: 01/02/2024", 1, "YYYY-MM-DD"),
    ("platforms: [osx-64]", 1, "'linux-64'"),
    ("env: [A=1]", 1, "must be a mapping"),
    ("axes:\n  framework:\n    - jax\n    - troch", 4, "Did you mean 'torch'?"),
    ("axes:\n  framework: jax, torch", 2, "Write a list"),
    ("axes:\n  framework: [torch, pytorch]", 2, "two cells one name"),
    ("axes:\n  mode: [a, a]", 2, "two cells one name"),
    ("axes:\n  mode: [a-b, a_b]", 1, "two cells are named 'a_b'"),
    ("axes:\n  mode: [a, A]", 1, "two cells are named"),
    ("axes:\n  mode: []", 2, "no values"),
    ("axes:\n  os: [linux]\nexclude: [{os: linux}]", 2, "reserved"),
    ("axes:\n  framwork: [jax]", 2, "Did you mean 'framework'?"),
    ("axes:\n  mode:\n    - a\n    - b:\n        evn: {A: 1}", 5, "Did you mean 'env'?"),
    ("axes: {mode: [a]}\nexclude:\n  - {mdoe: a}", 3, "Did you mean 'mode'?"),
    ("axes: {mode: [a]}\nexclude:\n  - {mode: a}", 2, "leave no cell"),
    ("include:\n  - framework: jax\n    pipp: six", 3, "Did you mean 'pip'?"),
    ("include:\n  framework: jax\n  pip: numpy=1", 3, "Did you mean 'numpy==1'?"),
    ("include:\n  - {cuda: [12, 13]}", 2, "an entry for each"),
    ("include:\n  - {cuda: 12}\n  - {cuda: 12}", 3, "two cells are named 'cuda12'"),
    ("axes: {v: {old: {pip: a}}}\ninclude: [{v: oldd}]", 2, "Did you mean 'old'?"),
    ("pip: [a>1,<2,\n  b=1]", 2, "Did you mean 'b==1'?"),
    ("suites:\n  unit: test", 2, "Did you mean 'tests'?"),
    ("suites:\n  unit:\n    - tests\n    - nowhere", 4, "does not exist"),
    ("suites:\n  unit: {args: -x}", 2, "needs a `path`, `pyargs`, `scripts` or a `command`"),
    ("suites:\n  unit: {path: tests, framework: jax}", 2, "under `when`"),
    ("suites:\n  unit: {path: tests, base: debian}", 2, "top-level key"),
    ('suites:\n  unit: {path: tests, args: -k "a}', 2, "unclosed quote"),
    ("suites: tests", 1, "needs `suites`"),
    ("# no suites", 1, "at least its suites"),
    ("expect:\n  - {reason: a}", 2, "needs 'test'"),
    ("signatures:\n  a: {pattern: '(', cause: b}", 2, "not a regular expression"),
    ("signatures:\n  a: {pattern: 'a{99999999999999}', cause: b}", 2, "not a regular expression"),
    ("signatures:\n  a: {pattern: 'a|', cause: b}", 2, "matches every line"),
    ("indexes:\n  a: {url: 'git+https://example.org', packages: b}", 2, "not an index"),
    ("indexes:\n  a: &a {url: 'https://example.org', packages: b}\n  b: *a", 3, "on two indexes"),
]
BAD_YAML = [
    ("pip: [jax[cuda12]]", 1, 'quote a requirement that has extras: "jax[cuda12]"'),
    ("pip: [jax>=0.4, !=0.5, flax]", 1, "Quote the whole value"),
    ("pip: [a\napt: b\n", 1, "Close the bracket"),
    ("axes:\n\tcuda: 12", 2, "use spaces"),
    ("pip: a\napt b\nconda: c", 2, "a space after each colon"),
    ("pip: a\n---\napt: b", 2, "second YAML document"),
    ("```yaml\npip: a\n```", 1, "Markdown fence"),
    ("expect:\n  - test: *slow", 2, "Quote a value that starts with `*`"),
    ("pip: a\napt: \x07", 2, "control character"),
    ('images: "C:\\images"', 1, "single quotes"),
    ('pip: a\nimages: "\\UFFFFFFFF"', 2, "single quotes"),
    ('axes: {"\\ud800": [a]}', 1, "not text"),
    ("<<: a", 1, "alias of a mapping"),
    (b"pip: a\n# caf\xe9", 2, "Save it as UTF-8"),
    (b"\xef\xbb\xbfpip: a\n#\xe9", 2, "Save it as UTF-8"),
]
WITH_CONSEQUENCES = [
    ("suite: {unit: tests}", 1, "Did you mean 'suites'?"),
    ("suites:\n  unit: {pth: tests}", 2, "Did you mean 'path'?"),
    ("expect:\n  - {tests: a}", 2, "Did you mean 'test'?"),
    ("axis: {mode: [a, b]}\nexclude: [{mode: a}]", 1, "Did you mean 'axes'?"),
    ("matrix: {mode: [a]}\ninclude: [{mode: b}, {mode: c}]", 1, "Did you mean 'axes'?"),
    ("axes: {os: [a]}\ninclude: [{os: b}, {os: c}]", 1, "reserved"),
    ("axes: {gpus: {a: {pip: a=1}}}", 1, "'a==1'"),
    ("axes: {v: {a: {pip: a}}}\ninclude: [{v: b, pip: a=1}]", 2, "'a==1'"),
    ("include:\n  - {cuda: 12, blas: mlk}\n  - {cuda: 12}", 2, "Did you mean 'mkl'?"),
    ("axes: {mode: [a]}\nexclude: [{mode: a, cdua: 12}]", 2, "Did you mean 'cuda'?"),
]


@pytest.mark.parametrize(("text", "line", "advice"), MISTAKES + BAD_YAML + WITH_CONSEQUENCES)
def test_one_mistake_is_one_error(folder, text, line, advice):
    [error] = folder.errors(text)
    assert advice in error[1]
    assert error[0] == line


def test_all_errors_come_at_once(folder):
    errors = folder.errors("""
        timeout: 5
        timeout: 6
        netwrok: true
        axes:
          mode:
            - a: {pip: [a=1]}
            - a-b
            - a_b
          blas: [mlk, blis]
        include:
          - pip:
              - b=1
              - c=1
          - {cuda: 11}
        expect:
          - {reason: none}
          - {test: a, when: {mdoe: a}}
        suites:
          one: {path: nowhere, pip: [d=1, e=1]}
          two: {args: -x}
    """)
    assert [line for line, _ in errors] == [2, 3, 4, 6, 9, 12, 13, 14, 16, 17, 19, 19, 19, 20]


def test_a_misspelt_folder_on_the_way_is_corrected(folder):
    folder.write("bench/keras/test_a.py", "")
    assert folder.errors("suites: {a: bnech/keras}") == [
        (1, "'bnech/keras' does not exist. Did you mean 'bench/keras'?")
    ]


def test_a_missing_matrix_names_its_neighbour(folder):
    folder.write("matrix.yml", "")
    with pytest.raises(UsageError, match=r"Did you mean `-f .*matrix\.yml`"):
        load(folder.file)


def test_a_folder_is_no_matrix(folder):
    with pytest.raises(UsageError, match="cannot be read"):
        load(folder.path)


def test_an_error_is_one_short_line_of_plain_text(folder):
    errors = folder.errors(f'env: {{"\\e[2J\\n": 1}}\nbase: {"A" * 50_000}')
    assert [(len(message) < 700, message.isprintable()) for _, message in errors] == [(True, True)] * 2
