"""Takes a user's names, paths and secrets out of text that is to be published."""

import contextlib
import functools
import getpass
import os
import pwd
import re
import socket
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from benchgrid import settings
from benchgrid.credentials import TOKEN, Suspicion, suspicion_of
from benchgrid.git import git
from benchgrid.probe.redaction import HIDDEN, Redactor
from benchgrid.run.secrets import may_be_secret

_COLOUR = re.compile(r"(\x1b|\\x1b)\[[\d;]*m")
_STEP = r"""[^\s'"`<>|,;:()\[\]{}\\]"""
_PATH = re.compile(
    # A path starts a word, or follows an escape in a string, a compiler's flag or the dots of a shortened text.
    r"(?:(?:(?<=file://)|(?<=\\[nrt])|(?<=[ '\"]-[IL])|(?<![\w/.>~)\]-])(?<!:(?=//)))(?:~|(?:\.\./)*\.\.)?"
    rf"|(?<=\.\.\.)[\w-]{{0,100}})/[\w.]{_STEP}*"
    # It goes on past a space if a slash comes soon after.
    rf"(?P<rest>(?:(?: [\w.&+-]{{1,40}}){{1,3}}/{_STEP}+){{0,10}})"
)
_ENCODED_PATH = re.compile(r"(?i)(%2F[\w.~+-]*(%(?!2F)\w\w[\w.~+-]*)*){2,}")
_STORAGE = re.compile(rf"\b(s3a?|gs|abfss?|hdfs|nfs|smb|sftp|ssh)://{_STEP}+")
_PASSWORD = re.compile(r"(?i)(?:://[^/\s:@]*:(?=[^\s/]+@)|\b(?:password|pwd)=)([^\s;&@]{4,})")
_SANDBOX = re.compile(r".*/benchgrid-cell-\w+/src/")
_OF_PYTHON = re.compile(r"/(?:(?:site|dist)-packages|lib(?:64)?/python\d[\d.]*t?(?!.*-packages/))/")
_OF_THE_SYSTEM = re.compile(r"/(usr/(?!local/home|home)|(bin|lib|lib64|dev|proc|sys|etc)/)")
# It must not take a product of matrices, such as `x@self.wq`, for an address.
_EMAIL = re.compile(
    r"(?<![\w.+-])[\w.+-]{3,64}@(?!self\.|np\.)([A-Za-z][\w-]{1,62}\.){1,8}(com|org|net|edu|gov|[a-z]{2})\b(?!\()"
)
_NAME_OF_ANYONE = re.compile(
    r"(?i)root|user|admin|tests?|runner|ubuntu|debian|localhost|docker|app|dev|git|postgres|default|main|.?"
)
_LONGEST_SHORT_NAME, _SHORTEST_VALUE = 3, 12


class Privacy:
    """What this machine's user would not want in a public bug report."""

    def __init__(self, checkout: Path, known_secrets: Mapping[str, str]) -> None:
        """`known_secrets` has those that no name of a variable gives away."""
        secrets, values = dict(known_secrets), {}
        for name, value in os.environ.items():
            if not may_be_secret(name, value):
                continue
            if password := _PASSWORD.search(value):
                secrets[f"{name}_PASSWORD"] = unquote(password[1])
            if suspicion_of(name) is not Suspicion.NONE and not os.path.exists(value):
                secrets[name] = value
            elif len(value) >= _SHORTEST_VALUE and not value.startswith("/"):
                # It is hidden only as a whole, since its parts may be ordinary text.
                values[value] = HIDDEN
        self._redactor = Redactor(secrets)

        # These may have spaces in them, at which a path would otherwise seem to end.
        for folder in (Path.home(), Path(sys.prefix), settings.cache(), checkout):
            for path in {str(folder), os.path.realpath(folder)} - {"/"}:
                values[f"{path}/"] = "" if folder == checkout else "~/private/"
        self._literals = sorted(values.items(), key=lambda pair: -len(pair[0]))

        patterns = []
        for name in sorted(set(_own_names(checkout)), key=len, reverse=True):
            if not _NAME_OF_ANYONE.fullmatch(name):
                # A short name may be any part of an identifier or of a number.
                edge = r"\w" if len(name) <= _LONGEST_SHORT_NAME else "[a-z]"
                patterns.append(rf"(?:(?<!{edge})|(?<=\\[nrt])){re.escape(name)}(?!{edge})")
        self._names = re.compile("|".join(patterns) or "(?!)", re.IGNORECASE)
        self.text = functools.lru_cache(maxsize=10_000)(self._text)

    def _text(self, text: str) -> str:
        text = _COLOUR.sub("", text)
        for literal, replacement in self._literals:
            if literal.startswith("/") and literal in text:
                text = re.sub(rf"(?<![\w-]){re.escape(literal)}", replacement, text)
            else:
                text = text.replace(literal, replacement)
        text = self._redactor.text(text)
        text = TOKEN.sub(HIDDEN, _EMAIL.sub("<address>", settings.redact(text)))
        text = _ENCODED_PATH.sub("<path>", _STORAGE.sub("<path>", text))
        return self.name(_PATH.sub(_public_part, text))

    def name(self, text: str) -> str:
        """Replaces only the names of the user and of the host."""
        return self._names.sub("<name>", text)

    def test_id(self, id: str) -> str:
        """Cleans a test's parameters. Its file and its name are the project's, and the reader must find it by them.

        So a parameter that only looks like a path stays, such as `/api/users`.
        """
        name, bracket, parameters = id.partition("[")
        if os.path.isabs(name) or name.startswith("../"):
            name = _PATH.sub(_public_part, name)
        for literal, replacement in self._literals:
            parameters = parameters.replace(literal, replacement)

        def unless_made_up(path: re.Match[str]) -> str:
            is_made_up = path[0].startswith("/") and not os.path.isdir(f"/{path[0].split('/')[1]}")
            return path[0] if is_made_up else _public_part(path)

        parameters = self.name(TOKEN.sub(HIDDEN, _PATH.sub(unless_made_up, parameters)))
        return self._redactor.test_id(name + bracket + parameters)

    def everywhere(self, value: Any) -> Any:
        """Cleans every string in a JSON value, but for its keys."""
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, list | tuple):
            return [self.everywhere(item) for item in value]
        if isinstance(value, dict):
            return {key: self.everywhere(item) for key, item in value.items()}
        return value

    def is_in(self, data: bytes) -> bool:
        """Checks whether some bytes hold a secret, or the path of the home."""
        return bool(self._redactor.variable_in_bytes(data)) or os.fsencode(f"{Path.home()}/") in data


def _public_part(path: re.Match[str]) -> str:
    """Returns a path from the project's root or within Python's packages, and nothing of any other."""
    text, rest = path[0].removesuffix(path["rest"]), path["rest"]
    if within := _OF_PYTHON.search(path[0]):
        return f"<python>{path[0][within.start() :]}"
    if sandbox := _SANDBOX.match(text):
        return text[sandbox.end() :] + rest
    # With one step it is a division, a unit or a folder that every machine has.
    if _OF_THE_SYSTEM.match(text) or (path[0].count("/") == 1 and text.startswith("/")):
        return path[0]
    return "<path>"


def _own_names(checkout: Path) -> Iterator[str]:
    """Yields the names of this user and of this host, and those in the addresses that its variables hold."""
    with contextlib.suppress(KeyError, OSError):
        yield getpass.getuser()
    with contextlib.suppress(KeyError):
        account = pwd.getpwuid(os.getuid())
        yield from (account.pw_name, account.pw_gecos.partition(",")[0])
    yield from (os.environ.get(name, "") for name in ("USER", "LOGNAME", "SUDO_USER", "HOSTNAME"))
    yield from (socket.gethostname(), socket.gethostname().partition(".")[0])
    if Path.home().parent.name in ("home", "Users"):
        yield Path.home().name
    yield from (git(checkout, "config", key) or "" for key in ("user.name", "user.email"))
    for value in os.environ.values():
        with contextlib.suppress(ValueError):
            yield from (urlsplit(value).hostname or "", urlsplit(value).username or "")
