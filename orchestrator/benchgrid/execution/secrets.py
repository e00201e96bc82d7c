"""Keeps the values of `pass_env` out of all that is stored."""

import hmac
import json
import os
import time
from collections.abc import Mapping, Sequence
from typing import Any

from benchgrid import settings
from benchgrid.files import locked
from benchgrid.matrix.cell import Cell
from benchgrid.probe.protocol.messages import Json

HIDDEN = "***"
_SHORTEST_SECRET = 6
_TEXT_FIELDS = ("message", "details", "output", "notes", "attachments", "text", "error", "stopped", "reason")


def passed_variables(cell: Cell) -> dict[str, str]:
    return {name: os.environ[name] for name in cell.pass_env if name in os.environ}


def salted_hash(variables: Mapping[str, str]) -> str:
    """Returns a hash that changes with the values.

    The salt stays in this machine's cache, so that whoever gets the results cannot check a guess.
    """
    if not variables:
        return ""
    return hmac.new(_salt(), json.dumps(variables, sort_keys=True).encode(), "sha256").hexdigest()[:32]


def secrets_of(cell: Cell) -> list[str]:
    return [value for value in passed_variables(cell).values() if len(value) >= _SHORTEST_SECRET]


def without_secrets(event: Json, secrets: Sequence[str]) -> Json:
    """Replaces the secrets in an event's text, since a test may print a variable that was passed to it."""
    return {name: _hide(value, secrets) if name in _TEXT_FIELDS else value for name, value in event.items()}


def _hide(value: Any, secrets: Sequence[str]) -> Any:
    if isinstance(value, dict):
        return {name: _hide(item, secrets) for name, item in value.items()}
    if isinstance(value, list):
        return [_hide(item, secrets) for item in value]
    if isinstance(value, str):
        for secret in secrets:
            value = value.replace(secret, HIDDEN)
    return value


def _salt() -> bytes:
    """Returns this user's salt, which is made on first use."""
    file = settings.cache("salts") / str(os.getuid())
    with locked(file, wait=lambda: time.sleep(0.01)):
        if not file.stat().st_size:
            file.chmod(0o600)
            file.write_bytes(os.urandom(32))
        return file.read_bytes()
