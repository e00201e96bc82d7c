"""Judges whether the value of a variable or an option is a credential, mostly from its name."""

import re
from enum import IntEnum

# Each of these is matched against one word of a name. `PGPASSWORD` and `authtoken` are one word each.
_CLEAR_WORD = re.compile(r"\w*(token|secret|passw(or)?d|passphrase|credentials?)|secrets")
_AMBIGUOUS_WORD = re.compile(
    r"(api|access|secret|private|license|app)?key|pass|pwd?|pat|creds?|auth|authorization|bearer|cookie|jwt|sas"
    r"|webhook"
)
_ONLY_AS_LAST_WORD = re.compile(r"tok|pin")
_OTHER_MEANING_BEFORE = re.compile(
    r"no|skip|without|sort|cache|primary|group|pad|[eb]os|unk|mask|sep|cls|p?rng|multi|(for|back)ward"
)
_OTHER_MEANING_LAST = re.compile(r"type|mode|method|backend|provider|format")
_SETTING_FIRST = re.compile(r"use|no|skip|enable|disable|require|max|min|num|pad|[eb]os|unk|sort")
_SETTING_LAST = re.compile(r"size|limit|length|count")

_LETTERS = re.compile(r"(?i)TOK|KEY|SECRET|PASS|PWD|PIN|CRED|AUTH|PRIVATE")

TOKEN = re.compile(
    r"(?<![A-Za-z0-9])(?:(?:gh[pousr]_|npm_|hf_|[sr]k_(?:live|test)_)[A-Za-z0-9]{16,}"
    r"|(?:github_pat_|gl(?:pat|dt|rt)-|pypi-Ag|xox[a-z]-|AIza|ya29\.)[\w.-]{16,}"
    r"|sk-(?=[\w-]{0,200}[A-Za-z\d]{16})[\w-]{20,}|(?:AKIA|ASIA)[A-Z0-9]{16}|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*)"
    r"|-----BEGIN [A-Z ]*PRIVATE KEY[\s\S]*"
)
"""A value that is a credential under any name: a JSON web token, a private key, or a token with the prefix of GitHub,
GitLab, PyPI, npm, Hugging Face, OpenAI, Stripe, Slack, AWS or Google."""


class Suspicion(IntEnum):
    """How strongly a name says that its value is a credential. A caller acts from the level that a mistake allows."""

    NONE = 0
    FAINT = 1
    """It only has the letters, as `TOKENIZERS_PARALLELISM` and `PAD_TOKEN` have."""
    POSSIBLE = 2
    """It has the word, but may be a setting's, as `MAX_TOKENS` and `KEY_SIZE` are."""
    LIKELY = 3
    """It has a clear word and says which one it is, as `TOKEN_GITHUB` does."""
    CERTAIN = 4
    """It ends in the word, as `HF_TOKEN` does."""


def words_of(name: str) -> list[str]:
    """Splits a name in any style, such as `API_KEY`, `--api-key` or `apiKey`, into words in small letters."""
    return re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower())


def suspicion_of(name: str) -> Suspicion:
    """Returns how strongly a name says that its value is a credential."""
    suspicion = Suspicion.FAINT if _LETTERS.search(name) else Suspicion.NONE
    words = words_of(name)
    if words[-2:] == ["key", "id"]:
        words.pop()
    if not words or name in ("PWD", "OLDPWD") or _OTHER_MEANING_LAST.fullmatch(words[-1]):
        return suspicion

    previous = ""
    for position, word in enumerate(words, start=1):
        if not _OTHER_MEANING_BEFORE.fullmatch(previous):
            suspicion = max(suspicion, _suspicion_of_word(word, is_last=position == len(words)))
        previous = word
    if _SETTING_FIRST.fullmatch(words[0]) or _SETTING_LAST.fullmatch(words[-1]):
        return min(suspicion, Suspicion.POSSIBLE)
    return suspicion


def _suspicion_of_word(word: str, *, is_last: bool) -> Suspicion:
    if _CLEAR_WORD.fullmatch(word):
        return Suspicion.CERTAIN if is_last else Suspicion.LIKELY
    if is_last and (_AMBIGUOUS_WORD.fullmatch(word) or _ONLY_AS_LAST_WORD.fullmatch(word)):
        return Suspicion.CERTAIN
    singular = word.removesuffix("s")
    if _CLEAR_WORD.fullmatch(singular) or _AMBIGUOUS_WORD.fullmatch(singular):
        return Suspicion.POSSIBLE
    return Suspicion.NONE
