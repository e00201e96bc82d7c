"""Secrets are found however they are printed, and other text is left alone."""

import json
import pprint
import random
import reprlib
import shlex
import string
import textwrap
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchgrid.matrix.cell import Cell
from benchgrid.probe.output import shorten
from benchgrid.probe.redaction import Redactor
from benchgrid.run.secrets import secrets_of, without_secrets

ALPHABET = string.ascii_letters + string.digits + "+/=-_\"'\\\né€"
FORMS = [
    str,
    repr,
    ascii,
    json.dumps,
    quote,
    reprlib.repr,
    lambda value: repr(value.encode()),
    lambda value: json.dumps(json.dumps({"key": value})),
    lambda value: pprint.pformat(value, width=20),
    lambda value: textwrap.indent(textwrap.fill(value, 9), "E   "),
    lambda value: shorten(value, 40),
    lambda value: value[3:-3],
]


@given(st.integers(), st.integers(24, 200), st.sampled_from(FORMS))
def test_no_long_part_of_a_random_value_is_left(seed, size, form):
    value = "".join(random.Random(seed).choices(ALPHABET, k=size))
    hidden = Redactor({"KEY": value}).text(f"before (\n{form(value)}\n) after")
    assert hidden.startswith("before (")
    assert hidden.endswith(") after")
    parts = [value[start : start + 8] for start in range(size - 7)]
    assert not [part for part in parts if part.isalnum() and part in hidden]


@given(st.text())
def test_text_without_the_secret_is_unchanged(text):
    assert Redactor({"KEY": "q7Zx91LmP0aa4Rt8Vw"}).text(text) == text


@pytest.mark.parametrize(
    ("value", "text", "left"),
    [
        ("ghp_a1B2c3D4e5F6g7H8i9", "assert 'ghp_a1...H8i9' == 1", "assert '***...***' == 1"),
        ("postgres://me:sw%40rdfish@localhost/db", "sw@rdfish at localhost", "*** at localhost"),
        ("correct horse battery staple", "a horse; horse battery staple", "a horse; ***"),
        ("tensorflow-8f3k2j9d0s", "tensorflow has 8f3k2j9d0s", "tensorflow has ***"),
        (
            "/opt/env/lib/site-packages",
            "/usr/lib/site-packages /opt/env/lib/site-packages",
            "/usr/lib/site-packages ***",
        ),
        ("test-token", "test_token_refresh sends test-token", "test_token_refresh sends ***"),
        ("/k7Hq2Lx9Rt4Kp/wJalrXUtnFEMI", "k7Hq2Lx9Rt4Kp/wJalr", "***"),
        ("a3f9c1d27be84f60a1c5", "0xA3F9C1D27BE84F60A1C5", "0x***"),
        ('{"user": "me", "password": "marmalade"}', "me marmalade", "me ***"),
        ("p@'s$\"w0!", shlex.quote("p@'s$\"w0!"), "'***'"),
        ("p@$$w0r!", "it is p@$$w0r!.", "it is ***."),
        ("first line 8f3k2j9d0s\nZz9xY1=", "log: Zz9xY1=", "log: ***"),
        ('{\n"key": "q7Zx91LmP0aa"\n}', "{a} q7Zx91LmP0aa", "{a} ***"),
    ],
)
def test_what_is_recognisable_goes_and_ordinary_words_stay(value, text, left):
    assert Redactor({"KEY": value}).text(text) == left


def test_an_id_names_the_variable_and_keeps_its_file():
    redactor = Redactor({"MODEL": "resnet50"})
    assert (
        redactor.test_id("resnet50/test_a.py::test_a[resnet50-1]") == "resnet50/test_a.py::test_a[<MODEL>-1]"
    )
    assert redactor.test_id("test_a[resnet50-*]") == "test_a[<MODEL>-*]"
    assert redactor.test_id("test_resnet50") == "test_<MODEL>"


@pytest.mark.parametrize(
    ("name", "value", "is_secret"),
    [
        *(("TOK", plain, False) for plain in ("1", "true", "tensorflow", "float32", "cuda:0")),
        ("STAGE", "production", False),
        ("SLURM_JOB_ID", "1234567", False),
        ("DB_PASSWORD", "swordfish", True),
        ("ANYTHING", "hunter2", True),
        ("ANYTHING", "correcthorsebattery", True),
    ],
)
def test_a_plain_value_is_no_secret(monkeypatch, name, value, is_secret):
    monkeypatch.setenv(name, value)
    assert (name in secrets_of(Cell({}, {}, pass_env=(name,)))) is is_secret


@given(st.integers(1, 12))
def test_live_text_is_safe_in_pieces_of_any_size(size):
    text = "a q7Zx91LmP0aa\n4Rt b\nq7Zx91LmP0aa4Rt"
    pieces = [{"event": "live", "text": text[start : start + size]} for start in range(0, len(text), size)]
    events = list(without_secrets([*pieces, {"event": "suite-end"}], Redactor({"KEY": "q7Zx91LmP0aa4Rt"})))
    assert "".join(event["text"] for event in events[:-1]).replace("***\n***", "***") == "a *** b\n***"
