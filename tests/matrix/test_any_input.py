"""Checks that any file gives either a usable matrix or errors with line numbers."""

import copy
import re

import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from benchgrid.errors import UsageError
from benchgrid.images.targets import image_targets
from benchgrid.matrix import model

VALID = """\
version: 1
x-common: &common {path: tests, timeout: 5}
python: 3.12
axes:
  framework: [jax, torch]
  mode:
    - eager
    - jit: {env: {JIT: 1}, pip: [six>=1,<2], as_of: 2025-01-01}
exclude: {framework: torch, mode: jit}
include:
  - {framework: jax, cuda: 12, conda: zlib 1.*, apt: git}
indexes: {own: {url: "https://example.org/simple", packages: six}}
expect: [{test: a, when: {mode: [jit]}, reason: b}]
signatures: {own: {pattern: [a+], cause: b}}
suites:
  plain: tests
  unit: {<<: *common, args: -k "a b", when: {framework: jax}}
"""
VALID_TREE = yaml.safe_load(VALID)
ENTRIES = (model.MatrixFile, model.SuiteEntry, model.IndexEntry, model.ExpectEntry, model.SignatureEntry)
KEYS = sorted({key for entry in ENTRIES for key in entry.model_fields})
words = st.sampled_from([*KEYS, "mode", "jax", "tests", "12", "", "null", "<2", "-r tests", "[key]", "a/b"])
trees = st.recursive(
    words | st.none() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words, inner, max_size=3),
    max_leaves=8,
)


def check(folder, content):
    try:
        matrix, report = folder.load(content), ""
    except UsageError as error:
        matrix, report = None, str(error)
    if matrix:
        recipes = [target.recipe for target in image_targets(matrix, "linux-64").targets]
        assert recipes
        assert all(recipe.digest and recipe.requirements for recipe in recipes)
    else:
        placed = rf"{re.escape(str(folder.file))}:[1-9]\d*: .+|the matrix has .*|\.\.\. and .*"
        assert all(re.fullmatch(placed, line) for line in report.split("\n"))


def slots(tree):
    for key in tree if isinstance(tree, dict) else range(len(tree)) if isinstance(tree, list) else ():
        yield tree, key
        yield from slots(tree[key])


def test_the_sample_is_valid(folder):
    assert folder.names(VALID) == ["jax-eager-cuda12", "jax-jit-cuda12", "torch-eager"]


@given(trees | st.dictionaries(words, trees))
def test_any_tree(reused_folder, tree):
    check(reused_folder, yaml.safe_dump(tree).encode())


@settings(max_examples=300)
@given(st.lists(st.tuples(st.integers(0, 999), trees), min_size=1, max_size=3))
def test_any_tree_in_any_place(reused_folder, grafts):
    tree = copy.deepcopy(VALID_TREE)
    for position, graft in grafts:
        places = list(slots(tree))
        holder, key = places[position % len(places)]
        holder[key] = graft
    check(reused_folder, yaml.safe_dump(tree, sort_keys=False).encode())


marks = st.sampled_from([*"[]{}:,-&*!|>'\"#%?\\\n\t ", "", "<<: ", "*common", "---\n"]).map(str.encode)


@settings(max_examples=300)
@given(
    st.lists(
        st.tuples(st.integers(0, len(VALID)), st.integers(0, 9), marks | st.binary(max_size=3)), max_size=3
    )
)
def test_any_slip_of_the_hand(reused_folder, edits):
    content = VALID.encode()
    for start, length, typed in edits:
        content = content[:start] + typed + content[start + length :]
    check(reused_folder, content)
