"""Finds refused writes in a child's output. Neither mechanism reports them, so the error messages have to tell."""

import re
from dataclasses import dataclass

# By mechanism: how the system words its refusals, less the first letter, which Node and Go write in lower case.
READ_ONLY = b"ead-only file system"
WORDINGS = {"bubblewrap": (READ_ONLY, b"esource busy"), "landlock": (b"ermission denied",)}
MOST_READ = 200  # For each child, so that a flood of errors costs nothing.
CONTEXT_BYTES = 400

_QUOTES = "'\"`\u2018\u2019"
_JSON_ESCAPES = {r"\n": "\n", r"\r": "\n", r"\"": '"', r"\/": "/", r"\u2018": "'", r"\u2019": "'"}
_ESCAPE = re.compile("|".join(map(re.escape, _JSON_ESCAPES)))
_QUOTED = rf"[{_QUOTES}]([^{_QUOTES}\n]+)[{_QUOTES}]"
# As in `[Errno 30] Read-only file system: '/a'` and `EROFS: read-only file system, open '/a'`.
_PATH_AFTER = re.compile(rf"(?: or locked)?[:,] (?:\w+ )?{_QUOTED}")
# As in `cannot touch '/a': Read-only file system` and `cannot create /a: Permission denied`.
_PATH_BEFORE = re.compile(rf"(?:{_QUOTED}|([^\s{_QUOTES}]+)): (?:Device or )?\w$", re.IGNORECASE)


@dataclass(frozen=True)
class Refusal:
    path: str | None  # As the message gives it, if it gives one.
    is_certain: bool  # The wording has hardly any other cause than the sandbox.


class RefusalReader:
    """Reads output that is cut anywhere, and may be JSON around a tool's own output."""

    def __init__(self, mechanism: str) -> None:
        self._wordings = WORDINGS.get(mechanism, ())
        self._kept = b""
        self._unread_from = 0  # In `_kept`.
        self._left = MOST_READ

    def feed(self, data: bytes) -> list[Refusal]:
        """The refusals in the lines that are now whole. Empty `data` is the end of the output."""
        if not (self._wordings and self._left):
            return []
        text, start = self._kept + data, self._unread_from
        end = max(start, text.rfind(b"\n"), len(text) - CONTEXT_BYTES) if data else len(text)
        found = []
        for wording in self._wordings:
            at = start - 1
            while self._left and 0 <= (at := text.find(wording, at + 1)) < end:
                self._left -= 1
                after = text[at + len(wording) : at + CONTEXT_BYTES]
                found.append(Refusal(_path(text[max(0, at - CONTEXT_BYTES) : at], after), wording == READ_ONLY))
        dropped = max(0, end - CONTEXT_BYTES)
        self._kept, self._unread_from = text[dropped:], end - dropped
        return found


def _path(before: bytes, after: bytes) -> str | None:
    match = _PATH_AFTER.match(_unescaped(after)) or _PATH_BEFORE.search(_unescaped(before))
    return match[match.lastindex or 0] if match else None


def _unescaped(data: bytes) -> str:
    return _ESCAPE.sub(lambda match: _JSON_ESCAPES[match[0]], data.decode(errors="replace"))
