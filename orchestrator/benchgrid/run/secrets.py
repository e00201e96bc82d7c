"""Keeps the values of `pass_env` out of all that is stored or printed."""

import functools
import hashlib
import hmac
import json
import os
import re
import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from benchgrid import settings
from benchgrid.credentials import Suspicion, suspicion_of
from benchgrid.errors import UsageError
from benchgrid.files import locked
from benchgrid.matrix.cell import Cell
from benchgrid.probe.protocol.events import LiveText, SuiteEnded
from benchgrid.probe.protocol.messages import Json
from benchgrid.probe.redaction import HIDDEN, SHORTEST_SECRET, Redactor, without_passwords
from benchgrid.results.store import RunRequest

# Which values are secrets.

_SETTING = re.compile(
    r"(?i)tensorflow|(py)?torch|openvino|openblas|true|false|none|null|test|(en|dis)abled|default|testing|localhost|"
    r"(b?float|u?int|complex|cuda:?|python)[\d.]+"
)
"""Values that are no secret, whatever their variable is called."""
_WORD_OR_NUMBER = re.compile(r"[A-Z]?[a-z]{1,12}|[A-Z]{1,12}|[\d.,]{1,9}")
_NAME_OR_NUMBER = re.compile(r"([A-Z]?[a-z]{1,12}|[A-Z]{1,12})\d{0,4}|\d{1,4}[a-zA-Z]?")
_SIGN_OF_SECRET = re.compile(r"(?i)secret|token|pass|key|@")
_SHORTEST_CREDENTIAL = 4
_HARMLESS_NAME = re.compile(
    r"TZ|LANG|LANGUAGE|LC_[A-Z]+|COLUMNS|LINES|TERM|(NO|FORCE)_COLOR|CI|[A-Z]+_NUM_THREADS|MPLBACKEND|KERAS_BACKEND"
    r"|PYTHON(OPTIMIZE|WARNINGS|UTF8|IOENCODING|DEVMODE|DONTWRITEBYTECODE|SAFEPATH|_GIL)|SOURCE_DATE_EPOCH"
    r"|JAX_(ENABLE_X64|PLATFORMS|DISABLE_JIT|DEFAULT_MATMUL_PRECISION|THREEFRY_PARTITIONABLE)|NUMBA_DISABLE_JIT"
    r"|OPENBLAS_CORETYPE|MKL_CBWR|NPY_DISABLE_CPU_FEATURES|TF_ENABLE_ONEDNN_OPTS|NVIDIA_TF32_OVERRIDE"
    r"|PYTHONHASHSEED|NPY_PROMOTION_STATE|ATEN_CPU_CAPABILITY|MKL_ENABLE_INSTRUCTIONS|ONEDNN_MAX_CPU_ISA"
)
"""The machine's variables whose values a run records."""


def passed_variables(cell: Cell) -> dict[str, str]:
    """Returns those of a cell's `pass_env` that this machine has."""
    return {name: os.environ[name] for name in cell.pass_env if name in os.environ}


def is_credential(name: str) -> bool:
    """Checks whether a variable is a credential, whose value may differ between the attempts and jobs of a run.

    It asks for more than a hint, since to take a setting such as MAX_TOKENS for one would mix results.
    """
    return suspicion_of(name) >= Suspicion.LIKELY


def with_inherited_credentials(cell: Cell, inherited: Iterable[str]) -> Cell:
    """Returns a cell that declares the credentials among the variables that its tests get without `pass_env`."""
    own = {*cell.pass_env, *cell.changes.env}
    for suite in cell.suites:
        own.update(suite.env)
    credentials = [name for name in sorted(inherited) if is_credential(name) and name not in own]
    return replace(cell, pass_env=(*cell.pass_env, *credentials))


def secrets_of(cell: Cell) -> dict[str, str]:
    """Returns the passed variables whose values are to be hidden. Hiding a plain one would mangle the output."""
    secrets = {}
    for name, value in passed_variables(cell).items():
        if not _is_plain(name, value.strip()):
            secrets[name] = value
    return secrets


def is_setting(name: str) -> bool:
    """Checks whether a variable is a well-known setting, which holds no secret."""
    return bool(_HARMLESS_NAME.fullmatch(name))


def may_be_secret(name: str, value: str) -> bool:
    """Checks whether the value of any of the machine's variables is more than a setting or a few ordinary words."""
    return not (is_setting(name) or _is_plain(name, value.strip()) or _is_ordinary_words(name, value))


def storable(name: str, value: str, cell: Cell) -> str:
    """Returns the value of one of the machine's variables if it is a harmless setting, and otherwise `***`."""
    if is_setting(name) and name not in cell.pass_env and re.fullmatch(r"[\w .,:+/-]{0,80}", value):
        return value
    return HIDDEN


def redactor_for(cell: Cell) -> Redactor:
    """Returns the redactor for a cell's output and its test ids."""
    return _redactor(tuple(secrets_of(cell).items()))


def redactor_for_files(cell: Cell) -> Redactor:
    """Returns the redactor for files and arguments, in which a value of ordinary words must stay."""
    return _redactor(tuple(_secrets_in_files(cell).items()))


@functools.cache
def _redactor(secrets: tuple[tuple[str, str], ...]) -> Redactor:
    return Redactor(dict(secrets))


def _secrets_in_files(cell: Cell) -> dict[str, str]:
    return {name: value for name, value in secrets_of(cell).items() if not _is_ordinary_words(name, value)}


def _is_plain(name: str, value: str) -> bool:
    """Checks whether a value is a setting: very short, well known, or one word under a harmless name."""
    shortest = _SHORTEST_CREDENTIAL if is_credential(name) else SHORTEST_SECRET
    if len(value) < shortest or _SETTING.fullmatch(value):
        return True
    return bool(_WORD_OR_NUMBER.fullmatch(value)) and suspicion_of(name) is Suspicion.NONE


def _is_ordinary_words(name: str, value: str) -> bool:
    """Checks whether a value is a few ordinary words, as `numba_cuda` is, with nothing to suggest a secret.

    Such a value is also in the names of files and in the code, which would break if it were replaced there.
    """
    if suspicion_of(name) is not Suspicion.NONE or _SIGN_OF_SECRET.search(value):
        return False
    return _is_words(value)


def _is_words(value: str) -> bool:
    return all(_NAME_OR_NUMBER.fullmatch(word) for word in re.findall(r"[^\W_]+", value))


# Hashes, which show that a value has changed and do not show the value.


def salted_hash(variables: Mapping[str, str]) -> str:
    """Returns a hash that changes with the values.

    The salt stays in this machine's cache, so that whoever gets the results cannot check a guess.
    """
    if not variables:
        return ""
    return hmac.new(_salt(), json.dumps(variables, sort_keys=True).encode(), "sha256").hexdigest()[:32]


def _salt() -> bytes:
    """Returns this user's salt, which is made on first use."""
    file = settings.cache("salts") / str(os.getuid())
    with locked(file, wait=lambda: time.sleep(0.01)):
        if not file.stat().st_size:
            file.chmod(0o600)
            file.write_bytes(os.urandom(32))
        return file.read_bytes()


def lasting_values(cell: Cell) -> str:
    """Returns `NAME=MARK` for each passed value that must be the same in all attempts and jobs."""
    marks = []
    for name, value in sorted(passed_variables(cell).items()):
        if not is_credential(name):
            marks.append(f"{name}={_mark(name, without_passwords(value))}")
    return " ".join(marks)


@functools.cache
def _mark(name: str, value: str) -> str:
    """Returns a hash on which machines agree, and which so has no secret salt.

    It is slow to compute, and too short to confirm a guess of anything but a simple setting.
    """
    return hashlib.scrypt(os.fsencode(value), salt=name.encode(), n=2**14, r=8, p=1, dklen=3).hex()


# Arguments and variables, which are stored with a mention such as `<TOKEN>` for each secret.

_MENTION = re.compile(r"<(?P<name>\w+)(?P<hash>:[0-9a-f]{8})?>")
_TEST_ID = re.compile(r"(?s)[\w./][\w./-]*::[\w:]+(\[.*\])?")
_derived_values: dict[str, str] = {}
"""The arguments of this command that were made from a secret, such as its base64, by their mentions."""


def masked(text: str, cell: Cell) -> str:
    """Returns an argument or a variable's value as it may be stored and shown, with `<NAME>` for each secret."""
    secrets = _secrets_in_files(cell)
    if not secrets:
        return text
    redactor = redactor_for_files(cell)
    # The longest goes first, since it may hold a shorter one.
    for name in sorted(secrets, key=lambda name: len(secrets[name]), reverse=True):
        # A few characters may be part of any word, so those count only where the redactor finds them.
        if len(secrets[name]) >= SHORTEST_SECRET or redactor.variable_in(text):
            text = text.replace(secrets[name], f"<{name}>")
    if _TEST_ID.fullmatch(text):
        return redactor.test_id(text)  # As the results have it.

    # What is left may still hold a part of a secret, or one in another encoding.
    value = text.partition("=")[2] if text.startswith("-") else text
    made_from = redactor.variable_in(_MENTION.sub("", value))
    if not made_from or os.path.exists(value):
        return text
    mention = _mention_of(made_from, value)
    _derived_values[mention] = unmasked(value, cell)
    return text.removesuffix(value) + mention


def unmasked(text: str, cell: Cell) -> str:
    """Undoes `masked`, with the values that the variables have now. Raises UsageError if one cannot be had."""

    def value_of(match: re.Match[str]) -> str:
        mention, name = match[0], match["name"]
        if name not in cell.pass_env:
            return mention
        is_derived = match["hash"] and mention != _mention_of(name, os.environ.get(name, ""))
        if is_derived and mention not in _derived_values:
            raise UsageError(
                f"an argument or a variable of this run was made from {name}, or was another value for it, and so "
                "was not stored. Give it again, or have the tests read it from a variable of `pass_env`."
            )
        if name not in os.environ:
            raise UsageError(f"an argument or a variable of this run holds {name}, which is not set. Set it.")
        return _derived_values.get(mention, os.environ[name])

    return _MENTION.sub(value_of, text)


def mask_request(request: RunRequest, cell: Cell) -> None:
    """Takes the secrets out of what the user has typed, before any of that is stored or printed."""
    request.overrides = {name: masked(value, cell) for name, value in request.overrides.items()}
    for name, value in request.overrides.items():
        is_undeclared = is_credential(name) and name not in cell.pass_env
        if is_undeclared and not (_MENTION.search(value) or _is_plain(name, value) or _is_words(value)):
            raise UsageError(
                f"--with {name} seems to hold a credential, and would be stored with the results. "
                f"Add {name} to `pass_env`, whose values are not."
            )
        is_typed_in = name in cell.pass_env and not _MENTION.fullmatch(value)
        if is_typed_in and not (_is_plain(name, value) or _is_ordinary_words(name, value)):
            os.environ[name] = unmasked(value, cell)  # This value is now the secret.
            request.overrides[name] = _mention_of(name, os.environ[name])
    words = []
    for word in request.pytest_args:
        if masked(word, cell) == word:
            words.append(word)
        else:
            # A test must still be found if its path starts with a passed one, such as the home.
            words.append(masked(word.removeprefix(f"{os.getcwd()}/"), cell))
    request.pytest_args = words


def _mention_of(name: str, value: str) -> str:
    """Returns what stands for a value that is not simply the variable's own."""
    return f"<{name}:{salted_hash({name: value})[:8]}>"


# The supervisor's events.

_TEXT_FIELDS = {
    "message",
    "details",
    "output",
    "notes",
    "attachments",
    "shared_failure",
    "text",
    "error",
    "stopped",
    "reason",
    "setting",
}
_PROMPTS = ("(Pdb) ", "(Pdb++) ", "ipdb> ")
_LIVE_CONTEXT = 200
_LONGEST_HELD_LINE = 1 << 16


def without_secrets(events: Iterable[Json], redactor: Redactor) -> Iterator[Json]:
    """Replaces the secrets in the text of the supervisor's events. The plugin has done so for the test ids.

    Live text comes in pieces that may cut a secret in two, so it is passed on in whole lines, or up to a prompt.
    """
    shown = held = ""
    for event in events:
        is_live = event["event"] == LiveText.KIND
        if is_live:
            held += event["text"]
        if event["event"] == SuiteEnded.KIND or len(held) > _LONGEST_HELD_LINE or held.endswith(_PROMPTS):
            ready, held = held, ""
        else:
            lines, newline, held = held.rpartition("\n")
            ready = lines + newline
        if ready:
            yield LiveText(redactor.text(ready, before=shown)).to_json()
            shown = (shown + ready)[-_LIVE_CONTEXT:]
        if not is_live:
            cleaned = dict(event)
            for name in _TEXT_FIELDS.intersection(event):
                cleaned[name] = _hide(event[name], redactor)
            yield cleaned


def _hide(value: Any, redactor: Redactor) -> Any:
    """Replaces the secrets in every string of a JSON value."""
    if isinstance(value, str):
        return redactor.text(value)
    if isinstance(value, list):
        return [_hide(element, redactor) for element in value]
    if isinstance(value, dict):
        return {redactor.text(key): _hide(element, redactor) for key, element in value.items()}
    return value
