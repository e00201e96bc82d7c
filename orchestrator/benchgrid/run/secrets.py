"""Keeps the values of `pass_env` out of all that is stored or printed."""

import functools
import hashlib
import hmac
import json
import os
import re
import time
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from benchgrid import settings
from benchgrid.errors import UsageError
from benchgrid.files import locked
from benchgrid.matrix.cell import Cell
from benchgrid.probe.protocol.events import LiveText, SuiteEnded
from benchgrid.probe.protocol.messages import Json
from benchgrid.probe.redaction import SHORTEST_SECRET, Redactor, without_passwords
from benchgrid.results.store import RunRequest

_TEXT_FIELDS = {
    *("message", "details", "output", "notes", "attachments", "shared_failure"),
    *("text", "error", "stopped", "reason", "setting"),
}
_SETTING = re.compile(
    r"(?i)tensorflow|(py)?torch|openvino|openblas|true|false|none|null|test|(en|dis)abled|default|testing|localhost|"
    r"(b?float|u?int|complex|cuda:?|python)[\d.]+"
)
"""Values that are no secret, whatever their variable is called."""
_WORD_OR_NUMBER = re.compile(r"[A-Z]?[a-z]{1,12}|[A-Z]{1,12}|[\d.,]{1,9}")
_NAME_OR_NUMBER = re.compile(r"([A-Z]?[a-z]{1,12}|[A-Z]{1,12})\d{0,4}|\d{1,4}[a-zA-Z]?")
_NAME_OF_SECRET = re.compile(r"(?i)TOK|KEY|SECRET|PASS|PWD|PIN|CRED|AUTH|PRIVATE")
_SHORTEST_CREDENTIAL = 4
_NAME_OF_CREDENTIAL = re.compile(
    r"(?i)(?!(USE|NO|SKIP|ENABLE|DISABLE|REQUIRE|MAX|MIN|NUM|PAD|BOS|EOS|UNK|SORT|CACHE)_)(\w*_)?"
    r"((TOKEN|SECRETS?|PASSWORD|CREDENTIALS?)(_(?!(TYPE|MODE|SIZE|LIMIT|LENGTH|COUNT|BACKEND|PROVIDER)$)\w+)?"
    r"|[A-Z]*(TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|APIKEY)|TOK|KEY(_ID)?|PASS|(?<=_)PWD|PAT|PIN|AUTH|CREDS|COOKIE|JWT)\d*"
)
"""Narrower than the pattern above, since to take a setting such as MAX_TOKENS for one would mix results."""
_TEST_ID = re.compile(r"(?s)[\w./][\w./-]*::[\w:]+(\[.*\])?")
_MENTION = re.compile(r"<(\w+)(:[0-9a-f]{8})?>")
_derived_values: dict[str, str] = {}
"""The arguments of this command that were made from a secret, such as its base64, by what stands for them."""
_PROMPTS = ("(Pdb) ", "(Pdb++) ", "ipdb> ")
_LIVE_CONTEXT = 200
_LONGEST_HELD_LINE = 1 << 16


def passed_variables(cell: Cell) -> dict[str, str]:
    return {name: os.environ[name] for name in cell.pass_env if name in os.environ}


def is_credential(name: str) -> bool:
    return bool(_NAME_OF_CREDENTIAL.fullmatch(name))


def lasting_values(cell: Cell) -> str:
    """Returns a mark for each passed value that must be the same in all attempts and jobs. A credential need not.

    Machines have to agree on it, so it has no secret salt. It is slow to compute, and too short to confirm a guess
    of anything but a simple setting.
    """
    passed = passed_variables(cell)
    names = sorted(name for name in passed if not is_credential(name))
    return " ".join(f"{name}={_mark(name, without_passwords(passed[name]))}" for name in names)


@functools.cache
def _mark(name: str, value: str) -> str:
    return hashlib.scrypt(os.fsencode(value), salt=name.encode(), n=2**14, r=8, p=1, dklen=3).hex()


def masked(text: str, cell: Cell) -> str:
    """Returns an argument or a variable's value as it may be stored and shown, with `<NAME>` for each secret."""
    if not (secrets := _without_names(secrets_of(cell))):
        return text
    redactor = redactor_for_files(cell)
    # A few characters may be part of any word, so those count only where the redactor finds them.
    for name, value in sorted(secrets.items(), key=lambda pair: -len(pair[1])):
        if len(value) >= SHORTEST_SECRET or redactor.variable_in(text):
            text = text.replace(value, f"<{name}>")
    if _TEST_ID.fullmatch(text):
        return redactor.test_id(text)  # As the results have it.
    option, equals, value = text.partition("=") if text.startswith("-") else ("", "", text)
    if (made_from := redactor.variable_in(_MENTION.sub("", value))) and not os.path.exists(value):
        mention = _mention_of(made_from, value)
        _derived_values[mention] = unmasked(value, cell)
        return option + equals + mention
    return text


def unmasked(text: str, cell: Cell) -> str:
    """Undoes `masked`, with the values that the variables have now. Raises UsageError if one cannot be had."""

    def value_of(mention: re.Match[str]) -> str:
        name = mention[1]
        if name not in cell.pass_env:
            return mention[0]
        if mention[2] and mention[0] not in (*_derived_values, _mention_of(name, os.environ.get(name, ""))):
            raise UsageError(
                f"an argument or a variable of this run was made from {name}, or was another value for it, and so "
                "was not stored. Give it again, or have the tests read it from a variable of `pass_env`."
            )
        if name not in os.environ:
            raise UsageError(f"an argument or a variable of this run holds {name}, which is not set. Set it.")
        return _derived_values.get(mention[0], os.environ[name])

    return _MENTION.sub(value_of, text)


def mask_request(request: RunRequest, cell: Cell) -> None:
    """Takes the secrets out of what the user has typed, before any of that is stored or printed."""
    request.overrides = {name: masked(value, cell) for name, value in request.overrides.items()}
    for name, value in request.overrides.items():
        is_typed_in = name in cell.pass_env and not _MENTION.fullmatch(value)
        if is_typed_in and not (_is_plain(name, value) or _is_name_of_something(name, value)):
            os.environ[name] = unmasked(value, cell)  # This value is now the secret.
            request.overrides[name] = _mention_of(name, os.environ[name])
    words, here = [], f"{os.getcwd()}/"
    for word in request.pytest_args:
        # A test must still be found if its path starts with a passed one, such as the home.
        words.append(word if masked(word, cell) == word else masked(word.removeprefix(here), cell))
    request.pytest_args = words


def redactor_for(cell: Cell) -> Redactor:
    return _redactor(tuple(secrets_of(cell).items()))


def redactor_for_files(cell: Cell) -> Redactor:
    return _redactor(tuple(_without_names(secrets_of(cell)).items()))


def _without_names(secrets: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in secrets.items() if not _is_name_of_something(name, value)}


def _mention_of(name: str, value: str) -> str:
    """Returns what stands for a value that is not simply the variable's own."""
    return f"<{name}:{salted_hash({name: value})[:8]}>"


@functools.cache
def _redactor(secrets: tuple[tuple[str, str], ...]) -> Redactor:
    return Redactor(dict(secrets))


def salted_hash(variables: Mapping[str, str]) -> str:
    """Returns a hash that changes with the values.

    The salt stays in this machine's cache, so that whoever gets the results cannot check a guess.
    """
    if not variables:
        return ""
    return hmac.new(_salt(), json.dumps(variables, sort_keys=True).encode(), "sha256").hexdigest()[:32]


def secrets_of(cell: Cell) -> dict[str, str]:
    """Returns the passed variables whose values are to be hidden. Hiding a plain one would mangle the output."""
    return {
        name: value for name, value in passed_variables(cell).items() if not _is_plain(name, value.strip())
    }


def _is_plain(name: str, value: str) -> bool:
    shortest = _SHORTEST_CREDENTIAL if is_credential(name) else SHORTEST_SECRET
    if len(value) < shortest or _SETTING.fullmatch(value):
        return True
    return bool(_WORD_OR_NUMBER.fullmatch(value)) and not _NAME_OF_SECRET.search(name)


def _is_name_of_something(name: str, value: str) -> bool:
    """Checks whether a value is a few ordinary words, as `numba_cuda` is, with nothing to suggest a secret.

    Such a value is also in the names of files and in the code, which would break if it were replaced there.
    """
    if (
        is_credential(name)
        or _NAME_OF_SECRET.search(name)
        or re.search(r"(?i)secret|token|pass|key|@", value)
    ):
        return False
    return all(map(_NAME_OR_NUMBER.fullmatch, re.findall(r"[^\W_]+", value)))


def without_secrets(events: Iterable[Json], redactor: Redactor) -> Iterator[Json]:
    """Replaces the secrets in the text of the supervisor's events. The plugin has done so for the test ids.

    Live text comes in pieces that may cut a secret in two, so it is passed on in whole lines, or up to a prompt.
    """
    shown = held = ""
    for event in events:
        is_live = event["event"] == LiveText.KIND
        held += event["text"] if is_live else ""
        has_ended = (
            event["event"] == SuiteEnded.KIND or len(held) > _LONGEST_HELD_LINE or held.endswith(_PROMPTS)
        )
        if size := len(held) if has_ended else held.rfind("\n") + 1:
            yield LiveText(redactor.text(held[:size], before=shown)).to_json()
            shown, held = (shown + held[:size])[-_LIVE_CONTEXT:], held[size:]
        if not is_live:
            yield {
                name: _hide(value, redactor) if name in _TEXT_FIELDS else value
                for name, value in event.items()
            }


def _hide(value: Any, redactor: Redactor) -> Any:
    if isinstance(value, dict):
        return {redactor.text(name): _hide(item, redactor) for name, item in value.items()}
    if isinstance(value, list):
        return [_hide(item, redactor) for item in value]
    return redactor.text(value) if isinstance(value, str) else value


def _salt() -> bytes:
    """Returns this user's salt, which is made on first use."""
    file = settings.cache("salts") / str(os.getuid())
    with locked(file, wait=lambda: time.sleep(0.01)):
        if not file.stat().st_size:
            file.chmod(0o600)
            file.write_bytes(os.urandom(32))
        return file.read_bytes()
