"""Hides secrets in text: the values of secret-looking environment variables, and well-known key formats."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from urllib.parse import quote, unquote

MASK = "[masked]"
SHORTEST = 8

_SECRET_NAME = re.compile(
    r"TOKEN(?![A-Z])|SECRET|PASSW(?:OR)?D|PASSPHRASE|CREDENTIAL|WEBHOOK|(?:API|ACCESS|PRIVATE)KEY|_PWD$"
    r"|(?<![A-Z])(?:KEYS?|PASS|PAT|AUTH|AUTHORIZATION|BEARER|COOKIE|DSN)(?![A-Z])"
)
# These say where a secret is or how to use it. GIT_CONFIG_KEY_0 names a setting.
_ORDINARY_NAME = re.compile(
    r"_(?:FILE|PATH|DIR|SOCK|NAME|USER|USERNAME|TYPE|MODE|METHOD|PROVIDER|HELPER|BACKEND|HOST|LIMIT)$|^GIT_CONFIG_KEY_"
)
_PATH = re.compile(r"(?:~|\.\.?)?/[\w.@/ -]*")
_BASE64 = re.compile(r"(?=.*[A-Z])(?=.*\d)[A-Za-z0-9/]{30,}")  # One key in 64 starts with a slash.
_URL_PASSWORD = re.compile(r"(://[^\s:/@]{0,100}:)([^\s/@]{8,200})(?=@)")


def _key(start: str, rest: str) -> tuple[str, re.Pattern[str], str]:
    """A key starts a word, or follows an escaped line end."""
    # The look-behinds come second because a pattern that opens with plain text is searched far faster.
    text = re.escape(start)
    return start, re.compile(rf"{text}(?:(?<![A-Za-z0-9]{text})|(?<=\\[nrt]{text})){rest}", re.ASCII), MASK


# Text that must be present, the pattern, and its replacement.
_FORMATS = (
    _key("sk-", r"(?=[\w-]{0,60}[A-Z0-9])[\w-]{20,}"),  # OpenAI, Anthropic, OpenRouter, DeepSeek
    _key("sk_", r"(?:live|test)_\w{16,}"),  # Stripe
    _key("gh", r"[pousr]_\w{20,}"),
    _key("github_pat_", r"\w{20,}"),
    _key("glpat-", r"[\w-]{20,}"),
    _key("AKIA", r"[A-Z0-9]{16}\b"),
    _key("ASIA", r"[A-Z0-9]{16}\b"),
    _key("AIza", r"[\w-]{30,}"),
    _key("ya29.", r"[\w-]{20,}"),  # Google OAuth
    _key("xox", r"[abeprs]-[\w-]{10,}"),  # Slack
    _key("xai-", r"[A-Za-z0-9]{30,}"),
    _key("gsk_", r"[A-Za-z0-9]{30,}"),  # Groq
    _key("hf_", r"[A-Za-z0-9]{30,}"),
    _key("npm_", r"[A-Za-z0-9]{30,}"),
    _key("pypi-", r"AgE[\w-]{30,}"),
    _key("eyJ", r"[\w-]{8,300}+\.eyJ[\w-]{8,}+\.[\w-]*"),  # JSON Web Token
    # The body alone is enough, since output may be cut before the closing line.
    _key("-----BEGIN ", r"[A-Z ]{0,20}PRIVATE KEY[A-Z ]{0,6}-----(?:(?:\s|\\[nr])*+(?:[\w+/=]{16,}+|[\w+/]*+=++))*"
         r"(?:(?:\s|\\[nr])*+[\w+/]*+(?:\s|\\[nr])*+-----END [A-Z ]{0,40}-----)?"),
    ("Bearer ", re.compile(r"(Bearer )(?=[\w.~+/-]{0,60}\d)[\w.~+/=-]{20,}"), rf"\1{MASK}"),
    ("://", _URL_PASSWORD, rf"\1{MASK}"),
)  # fmt: skip


def _secrets(name: str, value: str) -> Iterator[str]:
    for _, password in _URL_PASSWORD.findall(value):
        yield from (password, unquote(password))
    is_path = _PATH.fullmatch(value) and not _BASE64.fullmatch(value)
    if _SECRET_NAME.search(name) and not _ORDINARY_NAME.search(name) and not is_path:
        yield from (value, *value.splitlines())


class Masker:
    def __init__(self, environment: Mapping[str, str], also: Iterable[str] = ()) -> None:
        found = (secret for name, value in environment.items() for secret in _secrets(name.upper(), value.strip()))
        spellings = {
            spelling
            for secret in map(str.strip, (*found, *also))
            if len(secret) >= SHORTEST
            for spelling in (secret, json.dumps(secret)[1:-1], quote(secret, safe="", errors="replace"))
        }
        self._values = sorted(spellings, key=lambda value: (-len(value), value))  # One may hold another.

    def __call__(self, text: str) -> str:
        if len(text) < SHORTEST:
            return text
        for value in self._values:
            text = text.replace(value, MASK)
        for needle, pattern, replacement in _FORMATS:
            if needle in text:
                text = pattern.sub(replacement, text)
        return text
