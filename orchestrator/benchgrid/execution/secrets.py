"""Keeps the values of `pass_env` out of all that is stored or printed."""

import hmac
import json
import os
import re
import time
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from benchgrid import settings
from benchgrid.files import locked
from benchgrid.matrix.cell import Cell
from benchgrid.probe.protocol.events import LiveText, SuiteEnded
from benchgrid.probe.protocol.messages import Json
from benchgrid.probe.redaction import SHORTEST_SECRET, Redactor

_TEXT_FIELDS = {
    *("message", "details", "output", "notes", "attachments", "shared_failure"),
    *("text", "error", "stopped", "reason"),
}
_SETTING = re.compile(
    r"(?i)tensorflow|(py)?torch|openvino|openblas|(en|dis)abled|default|testing|localhost|"
    r"(b?float|u?int|complex|cuda:?|python)[\d.]+"
)
"""Values that are no secret, whatever their variable is called."""
_WORD_OR_NUMBER = re.compile(r"[A-Z]?[a-z]{1,12}|[A-Z]{1,12}|[\d.,]{1,9}")
_NAME_OF_SECRET = re.compile(r"(?i)TOK|KEY|SECRET|PASS|PWD|PIN|CRED|AUTH|PRIVATE")
_PROMPTS = ("(Pdb) ", "(Pdb++) ", "ipdb> ")
_LIVE_CONTEXT = 200
_LONGEST_HELD_LINE = 1 << 16


def passed_variables(cell: Cell) -> dict[str, str]:
    return {name: os.environ[name] for name in cell.pass_env if name in os.environ}


def salted_hash(variables: Mapping[str, str]) -> str:
    """Returns a hash that changes with the values.

    The salt stays in this machine's cache, so that whoever gets the results cannot check a guess.
    """
    if not variables:
        return ""
    return hmac.new(_salt(), json.dumps(variables, sort_keys=True).encode(), "sha256").hexdigest()[:32]


def secrets_of(cell: Cell) -> dict[str, str]:
    """Returns the passed variables whose values are to be hidden. Hiding a plain one would mangle the output."""

    def is_plain(name: str, value: str) -> bool:
        if len(value) < SHORTEST_SECRET or _SETTING.fullmatch(value):
            return True
        return bool(_WORD_OR_NUMBER.fullmatch(value)) and not _NAME_OF_SECRET.search(name)

    return {
        name: value for name, value in passed_variables(cell).items() if not is_plain(name, value.strip())
    }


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
