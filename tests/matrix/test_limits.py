"""Checks that a matrix cannot exhaust the machine, and that no value escapes from its field."""

import json
import time

import pytest


def numbers(count):
    return list(range(count))


def bomb(first, template):
    levels = [f"x-{n}: &a{n} " + template.format(", ".join([f"*a{n - 1}"] * 9)) for n in range(1, 12)]
    return "\n".join([f"x-0: &a0 {first}", *levels])


TOO_MUCH = {
    "file": ("#" * (2**20 + 1), "1 MiB"),
    "values": ("pip: [" + "a," * 400_000 + "]", "100,000 keys and values"),
    "aliases": (bomb("[a]", "[{}]"), "100,000 keys and values"),
    "merges": (bomb("{a: b}", "{{<<: [{}]}}"), "100,000 keys and values"),
    "empty merges": (bomb("{}", "{{<<: [{}]}}"), "100,000 keys and values"),
    "long aliases": (bomb("a" * 100_000, "[{}]"), "4,000,000 characters"),
    "alias in itself": ("pip: &a [*a]", "deeper than"),
    "merge in itself": ("env: &a {<<: *a}", "deeper than"),
    "brackets": ("pip: " + "[" * 500_000, "deeper than"),
    "dashes": ("- " * 100_000, "deeper than"),
    "product": ("axes: " + json.dumps({f"a{n}": numbers(10) for n in range(30)}), "10,000 cells"),
    "product and include": (
        f"axes: {{a: {numbers(100)}, b: {numbers(100)}}}\ninclude: [a: x]",
        "10,000 cells",
    ),
    "axes": ("axes: " + json.dumps({f"a{n}": 1 for n in range(51)}), "50 entries"),
    "excludes": ("exclude: " + json.dumps([{"cuda": 12}] * 501), "500 entries"),
    "expectations": ("expect: " + json.dumps([{"test": "a"}] * 501), "500 entries"),
    "name": ("axes: " + json.dumps(dict.fromkeys("abcd", "v" * 60)), "200 bytes"),
}


@pytest.mark.parametrize("case", TOO_MUCH)
def test_past_a_limit_is_refused_at_once(folder, case):
    text, limit = TOO_MUCH[case]
    start = time.process_time()
    [(_, message)] = folder.errors(text)
    assert limit in message
    assert time.process_time() - start < 5


def test_the_most_cells_load(folder):
    assert len(set(folder.names(f"axes: {{a: {numbers(100)}, b: {numbers(100)}}}"))) == 10_000


def test_a_file_counts_each_time_that_it_is_named(folder):
    folder.write("many.txt", "".join(f"p{n}\n" for n in range(1000)))
    [(_, message)] = folder.errors("pip: " + json.dumps(["-r many.txt"] * 1000))
    assert "20,000 requirements" in message


def test_a_flood_of_errors_is_cut_short(folder):
    assert len(folder.errors("".join(f"key{n}: 1\n" for n in range(2000)))) == 30


# Each of these reaches a Dockerfile, a solver's input or a folder's name.
FIELDS = {
    "base": ("debian", lambda text: {"base": text}),
    "apt": ("git", lambda text: {"apt": text}),
    "pip": ("six", lambda text: {"pip": text}),
    "git": ("git+https://example.org/a", lambda text: {"pip": text}),
    "conda": ("zlib", lambda text: {"conda": text}),
    "python": ("3.12", lambda text: {"python": text}),
    "gpu": ("a100", lambda text: {"axes": {"gpu": [text]}}),
    "axis": ("mode", lambda text: {"axes": {text: ["a"]}}),
    "value": ("a", lambda text: {"axes": {"mode": [text]}}),
    "included value": ("b", lambda text: {"axes": {"mode": ["a"]}, "include": [{"mode": text}]}),
    "variable": ("A", lambda text: {"env": {text: "a"}}),
    "passed variable": ("A", lambda text: {"pass_env": text}),
    "suite": ("a", lambda text: {"suites": {text: "tests"}}),
    "index": ("a", lambda text: {"indexes": {text: {"url": "https://example.org", "packages": "a"}}}),
    "address": ("https://example.org/a", lambda text: {"indexes": {"a": {"url": text, "packages": "a"}}}),
    "indexed": ("a", lambda text: {"indexes": {"a": {"url": "https://example.org", "packages": text}}}),
}


def with_field(field, text):
    return json.dumps({"suites": {"unit": "tests"}} | FIELDS[field][1](text))


@pytest.mark.parametrize("field", FIELDS)
def test_no_value_adds_a_line_or_a_command(folder, field):
    plain = FIELDS[field][0]
    assert folder.load(with_field(field, plain)).cells
    for tail in ["\nRUN x", "\rRUN x", "\u2028x", "; x", " && x", "$(x)", "`x`", '" x', "\\", "\0"]:
        assert folder.errors(with_field(field, plain + tail))


@pytest.mark.parametrize("field", ["gpu", "value", "included value", "suite"])
@pytest.mark.parametrize("name", ["..", ".", "../a", "/a", "a/../../b", "a\\b", "-a", "a\n", ""])
def test_no_name_leaves_its_folder(folder, field, name):
    assert folder.errors(with_field(field, name))
