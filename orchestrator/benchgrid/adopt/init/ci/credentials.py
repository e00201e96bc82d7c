"""Recognises credentials in what a CI gives to its commands, since a draft is printed and committed."""

import re
from collections.abc import Iterator

from benchgrid.adopt.init.ci.model import UNKNOWN
from benchgrid.credentials import TOKEN, Suspicion, suspicion_of, words_of

_WHERE_ONE_IS = re.compile(r"file|path|dir|env|var|name")
_SWITCH = re.compile(r"(?i)|true|false|yes|no|on|off|none|0|1")
_SMALL_NUMBER = re.compile(r"\d{1,6}(\.\d+)?")

# Wherever one of these matches, its group `secret` is a credential.
_SHAPES = (
    # An address's user, which is often a token by itself, and its password, which may hold a slash.
    r"://(?!git@)(?P<secret>[^/\s]*|[^/\s:]*:(?!\d+/)\S{0,200})@",
    r"(?<![\w/:.%+\[-])(?P<secret>[\w.%+-]+:[^\s/:@]+)@(?!sha256:)[\w\[]",
    r"(?i)[?&](sig|signature|code|x-(amz|goog)-signature)=(?P<secret>[^&\s]+)",
    r"[?&](?!(rev|ref|sha|commit)=)([\w-]+=)?(?P<secret>(?=[\w%-]{0,200}\d)[\w%-]{20,})",
    r"(?i:\b(bearer|basic|token)) +(?P<secret>(?=\S{0,200}[\d=])[\w.~+/=-]{8,})",
    r"(hooks\.slack\.com|/api/webhooks)/(?P<secret>\S+)",
    r"/t/(?P<secret>\w\w-[\da-f-]{36})",  # A private channel of conda.
    f"(?P<secret>{TOKEN.pattern})",
)
_ADDRESS = re.compile(r"(?<!git\+https)://[^/\s]*(/\S*)")  # A repository's folders are names.
_RANDOM_FOLDER = re.compile(r"/((?=[^/]*[a-z])(?=[^/]*[A-Z])(?=[^/]*\d)[A-Za-z0-9]{16,})(?=/|$)")

# Ways to give a value a name within some text: as in a query, in JSON, in a header, and in a command line.
# What follows `[` is a parameter in a test's id.
_NAMED_VALUES = (
    r"""(?<![\w\[.-])(?P<name>[\w.-]+)=(?!=)(?=(?P<value>"[^"]*"|'[^']*'|[^\s&;]{1,2000}))""",
    r"""["'](?P<name>[\w.-]+)["'] *: *(?P<value>"[^"]*"|'[^']*'|[^\s,{}]+)""",
    r"^(?P<name>[\w-]+):(?!:) *(?P<value>.+)",
    r"[{,] *(?P<name>[\w-]+): +(?P<value>[^\s,{}]+)",
    r"""(?<!\S)(?P<name>--[\w-]+) +(?P<value>"[^"]*"|'[^']*'|[^\s-]\S*)""",
)


def is_credential(name: str, value: str) -> bool:
    """Checks whether the value of a variable or an option must stay out of a draft. The name may be empty."""
    return _is_named_as_one(name, value) or any(_places_in(value))


def unless_secret(name: str, value: str) -> str:
    """Returns a variable's value, or UNKNOWN if its name says that it is a credential.

    Once it has been put into an argument or another variable, nothing else would show what it is.
    """
    return UNKNOWN if _is_named_as_one(name, value) else value


def shown(text: str) -> str:
    """Returns text as a note may quote it: without credentials, and without the query of any address."""
    characters = list(text)
    for start, end in _places_in(text):
        characters[start:end] = UNKNOWN * (end - start)
    text = re.sub(rf"(?<=//){UNKNOWN}+@|\?\S*[^\s,.]", "", "".join(characters))
    return re.sub(f"{UNKNOWN}+", "...", text)


def _is_named_as_one(name: str, value: str) -> bool:
    if _SWITCH.fullmatch(value):
        return False
    words = words_of(name)
    if not words or _WHERE_ONE_IS.fullmatch(words[-1]):
        return False
    if words[-1] in ("user", "login") and re.fullmatch(r"[^\s:]+:\S+", value):  # A user with the password.
        return True
    # `--max-tokens 5` and `--token-budget 5` are counts, but `API_TOKENS=abc` and `TOKEN_PROD=abc` are not.
    is_count = _SMALL_NUMBER.fullmatch(value)
    return suspicion_of(name) >= (Suspicion.CERTAIN if is_count else Suspicion.POSSIBLE)


def _places_in(text: str) -> Iterator[tuple[int, int]]:
    """Yields the start and the end of each credential within some text."""
    for shape in _SHAPES:
        for match in re.finditer(shape, text):
            yield match.span("secret")
    for address in _ADDRESS.finditer(text):
        for match in _RANDOM_FOLDER.finditer(text, *address.span(1)):
            yield match.span(1)
    for pattern in _NAMED_VALUES:
        for match in re.finditer(pattern, text):
            if _is_named_as_one(match["name"], match["value"].strip("\"'")):
                yield match.span("value")
