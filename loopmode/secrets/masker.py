"""Hides secrets in text: secret-looking values from the environment and from files, and well-known key formats."""

import hashlib
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from urllib.parse import quote, unquote

MASK = "[masked]"
SHORTEST = 8

_SECRET_NAME = re.compile(
    r"TOKEN(?![A-Z])|SECRET|PASSW(?:OR)?D|PASSPHRASE|CREDENTIAL|WEBHOOK|(?:API|ACCESS|PRIVATE)KEY|_PWD$"
    r"|(?<![A-Z])(?:KEYS?|PASS|PW|SALT|PAT|AUTH|AUTHORIZATION|BEARER|COOKIE|DSN)(?![A-Z])"
)
# These say where a secret is or how to use it. GIT_CONFIG_KEY_0 names a setting.
_ORDINARY_NAME = re.compile(
    r"_(?:FILE|PATH|DIR|SOCK|NAME|USER|USERNAME|TYPE|MODE|METHOD|PROVIDER|HELPER|BACKEND|HOST|LIMIT)$|^GIT_CONFIG_KEY_"
)
_PATH = re.compile(r"(?:~|\.\.?)?/[\w.@/ -]*")
_BASE64 = re.compile(r"(?=.*[A-Z])(?=.*\d)[A-Za-z0-9/]{30,}")  # One key in 64 starts with a slash.
_PLAIN_URL = re.compile(r"[a-z+]+://[\w.:-]+(?:/[a-z._-]*(?:\d(?:\.\d)?)?)*")
# As in .env, .npmrc, .netrc, TOML, YAML and JSON.
_ASSIGNMENT = re.compile(
    r"""(?<![\w.-])([\w.-]++)(?:["']?[ \t]*+[=:]|(?<=password) )[ \t]*+"""
    r"""(?="((?:\\.|[^"\\]){0,4000}+)"|'([^']{0,4000}+)'|(.{0,4000}+))"""
)
_RANDOM = re.compile(r"(?=[A-Za-z]{0,40}\d)(?=\d{0,40}[A-Za-z])[A-Za-z0-9]{20}")
# Such as `postgres` or `Password`, which the project's text is full of: a few syllables that English could have.
_SYLLABLE = (
    r"(?:[bcdfgpt]r|[bcfgp]l|[cpstw]h|s[cklmnptw]|s[cpt]r|thr|qu|[bcdfghjklmnprstvwz])?"
    r"(?:[aeiouy]|a[iuy]|e[aeiuy]|i[aeo]|o[aiouy]|u[aei])"
    r"(?:(?:[lrw]?[bcdfgklmnprtv]|[sw]|x|ck|ff|ft|gh|ght|m[bp]|n[cdgkt]|[cpsx]t|[cpst]h|r[cst]h|sk|[nr]st)s?)?"
)
_EVERYDAY_WORD = re.compile(
    rf"(?=[A-Za-z][a-z]{{,9}}$)(?i:{_SYLLABLE})+|supersecret|rabbitmq|postgresql|sqlserver|memcached|influxdb"
    r"|development|administrator|elasticsearch|placeholder|integration|application|environment"
)
_SHORT_OR_NUMBER = re.compile(r"[a-z]{,7}\d{,2}|\d{,2}[a-z]{,2}|[A-Z]{,7}|\d+")
_REST_OF_A_NAME = re.compile(r"\d+/(?:\S*/)?:")  # After the host, in the `//host:4873/:_authToken=...` of .npmrc.
_REFERENCE = re.compile(r"\$\{?[A-Z_]+\}?")
_BARE_KEY = re.compile(r"^[ \t]*([\w+/.~-]{16,}={0,2})[ \t]*$", re.MULTILINE | re.ASCII)
_PUBLIC_BLOCK = re.compile(r"-----BEGIN [A-Z ]*(?:CERTIFICATE|PUBLIC KEY)-----[^-]*")
_PGPASS_LINE = re.compile(r"^[^\s:]+:(?:\d+|\*):[^\s:]+:[^\s:]+:(\S+)$", re.MULTILINE)
_URL_PASSWORD = re.compile(r"(://[^\s:/@]{0,100}:)(?=[^\s/]{8,200}@)([^\s/@]{1,200}(?:@[^\s/@\"',;]*+(?=@))*)(?=@)")
_URL_LOGIN = re.compile(r"://[^\s/]{0,300}@")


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


def _passwords_in_urls(text: str) -> list[str]:
    return [spelling for _, password in _URL_PASSWORD.findall(text) for spelling in (password, unquote(password))]


def _secrets(name: str, value: str) -> list[str]:
    found = _passwords_in_urls(value)
    is_path = _PATH.fullmatch(value) and not _BASE64.fullmatch(value)
    is_address = _PLAIN_URL.fullmatch(value) and "WEBHOOK" not in name
    if _SECRET_NAME.search(name) and not (_ORDINARY_NAME.search(name) or is_path or is_address):
        found += [value, *value.splitlines()]
    return _without_words(found)


def _without_words(values: Iterable[str]) -> list[str]:
    return [value for value in values if not _EVERYDAY_WORD.fullmatch(value)]


def _is_ordinary(name: str, value: str) -> bool:
    """Whether a value is known to be a setting: by its name, or being a path, or made of words and numbers."""
    if _REST_OF_A_NAME.match(value):
        return True
    if _ORDINARY_NAME.search(name) or (_PATH.fullmatch(value) and not _BASE64.fullmatch(value)):
        return not _RANDOM.search(value)
    pieces = re.split(r"[\s_.,:/@=?&<>\[\]\"'-]+", _REFERENCE.sub("", value))
    return all(_SHORT_OR_NUMBER.fullmatch(piece) or _EVERYDAY_WORD.fullmatch(piece) for piece in pieces)


def _values(text: str) -> Iterator[tuple[str, str]]:
    """Each assignment's name and value. Programs differ on whether ` #` starts a comment or is part of the value."""
    for name, double_quoted, single_quoted, bare in set(_ASSIGNMENT.findall(text)):
        for value in {double_quoted or single_quoted or bare.partition(comment)[0] for comment in (" #", " # ")}:
            yield name.upper(), value.strip()


def secrets_in_file(text: str) -> list[str]:
    """The secrets in a file of secrets. There, each value is one, unless it is known to be ordinary."""
    text = _PUBLIC_BLOCK.sub("", text)
    found = [*_passwords_in_urls(text), *_PGPASS_LINE.findall(text)]
    found += [key for key in _BARE_KEY.findall(text) if re.search(r"\d|[a-z][A-Z]", key)]
    found += [secret for name, value in _values(text) for secret in _secrets(name, value)]
    without_logins = _URL_LOGIN.sub("://", text)
    found += [value for name, value in _values(without_logins) if not _is_ordinary(name, value) and value in text]
    if re.fullmatch(r"[^\s=#{]+=*", text.strip()) and not re.fullmatch(r"[A-Z_]+=", text.strip()):
        found.append(text.strip())  # The whole file is one key.
    return _without_words(found)


@dataclass(frozen=True)
class Digest:
    """Enough to recognise a secret, without holding it."""

    length: int
    ends: tuple[int, int]  # Three bits of its first and last characters, so that few places need hashing.
    sha256: str

    def places(self) -> re.Pattern[str]:
        first, last = (re.escape("".join(chr(code) for code in range(128) if code % 8 != end)) for end in self.ends)
        return re.compile(rf"[^{first}](?=.{{{self.length - 2}}}[^{last}])", re.DOTALL)


@dataclass(frozen=True)
class Digests:
    salt: str = field(default_factory=lambda: os.urandom(16).hex())
    known: tuple[Digest, ...] = ()

    def hash(self, text: str) -> str:
        return hashlib.sha256((self.salt + text).encode(errors="replace")).hexdigest()

    def of(self, secret: str) -> Digest:
        return Digest(len(secret), (ord(secret[0]) % 8, ord(secret[-1]) % 8), self.hash(secret))


class Masker:
    def __init__(self, environment: Mapping[str, str], also: Iterable[str] = (), seen: Digests | None = None) -> None:
        """`seen` are secrets that another process knew."""
        self._seen = seen or Digests()
        self._values: list[str] = []
        self.before_masking: Callable[[], None] | None = None  # May add secrets.
        found = (secret for name, value in environment.items() for secret in _secrets(name.upper(), value.strip()))
        self.add([*found, *also])

    def add(self, secrets: Iterable[str]) -> None:
        spellings = {
            spelling
            for secret in map(str.strip, secrets)
            if len(secret) >= SHORTEST
            for spelling in (secret, json.dumps(secret)[1:-1], quote(secret, safe="", errors="replace"))
        }
        self._values = _longest_first({*self._values, *spellings})
        unknown = set(self._seen.known).difference(map(self._seen.of, self._values))
        self._sought = [(digest, digest.places()) for digest in unknown]

    def digests(self) -> Digests:
        return Digests(self._seen.salt, tuple({*self._seen.known, *map(self._seen.of, self._values)}))

    def __call__(self, text: str) -> str:
        if len(text) < SHORTEST:
            return text
        if self.before_masking:
            self.before_masking()
        for value in _longest_first({*self._values, *self._recognised(text)}) if self._sought else self._values:
            text = text.replace(value, MASK)
        for needle, pattern, replacement in _FORMATS:
            if needle in text:
                text = pattern.sub(replacement, text)
        return text

    def _recognised(self, text: str) -> Iterator[str]:
        for digest, places in self._sought:
            pieces = (text[place.start() : place.start() + digest.length] for place in places.finditer(text))
            yield from (piece for piece in pieces if self._seen.hash(piece) == digest.sha256)


def _longest_first(values: set[str]) -> list[str]:
    """One may hold another."""
    return sorted(values, key=lambda value: (-len(value), value))
