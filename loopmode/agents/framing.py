"""Splits an agent's output into lines and JSON messages, in linear time and bounded memory."""

import json
import re
from typing import Any

from loopmode.agents.base import Adapter, CloseInput, Launch, Output, Send
from loopmode.agents.events import checked

MAX_LINE = 4 * 2**20
KEPT = 2**17  # Of each end of a longer line.
GAP = b" [...] "

_SURROGATE = re.compile(rb"\\u[dD][89a-fA-F]")
_DECODER = json.JSONDecoder(parse_constant=lambda _: None, strict=False)
_WRONG_SHAPE = (ArithmeticError, AttributeError, LookupError, RecursionError, StopIteration, TypeError, ValueError)


class Lines:
    """Splits at newlines alone, since U+2028 and its kin appear unescaped inside JSON strings."""

    def __init__(self) -> None:
        self._pending = bytearray()
        self._head = b""  # Set while the line is too long. `_pending` then holds only its end.

    def feed(self, data: bytes) -> list[bytes]:
        """The lines that `data` completes. An empty piece ends the stream, and with it the last line."""
        *ended, rest = (data or b"\n").split(b"\n")
        lines = [self._finish(piece) for piece in ended]
        self._add(rest)
        return [line for line in lines if line]

    def _add(self, piece: bytes) -> None:
        self._pending += piece
        if not self._head and len(self._pending) > MAX_LINE:
            self._head = bytes(self._pending[:KEPT])
        if self._head:
            del self._pending[:-KEPT]

    def _finish(self, piece: bytes) -> bytes:
        self._add(piece)
        line = _splice(self._head, bytes(self._pending)) if self._head else bytes(self._pending)
        self._pending, self._head = bytearray(), b""
        return line


def _splice(head: bytes, tail: bytes) -> bytes:
    """Join the two ends of a huge line. Its bulk is one JSON string, so it parses if no escape is cut in half."""
    if (escape := head.rfind(b"\\", -len(rb"\u0000"))) >= 0:
        head = head[:escape].rstrip(b"\\")
    return head + GAP + tail.lstrip(b"\\")[1:]


def parse(line: bytes) -> dict[str, Any] | None:
    """Parse a line as a JSON object, or return None."""
    try:
        message = _DECODER.decode(line.decode(errors="replace").removeprefix("\ufeff"))
        if _SURROGATE.search(line):  # Half an emoji is valid JSON, but cannot be saved or printed.
            message = _DECODER.decode(json.dumps(message, ensure_ascii=False).encode(errors="replace").decode())
    except (ValueError, RecursionError):
        return None
    return message if isinstance(message, dict) else None


class JsonLinesAdapter(Adapter):
    """An adapter for an agent that prints one JSON object a line."""

    def __init__(self, launch: Launch) -> None:
        super().__init__(launch)
        self._lines = Lines()

    def on_message(self, message: dict[str, Any]) -> list[Output]:
        """Translate one message. Its shape may be trusted: one that raises is passed over, and so is a bad field."""
        raise NotImplementedError

    def send(self, message: dict[str, Any]) -> Send:
        return Send(json.dumps(message, ensure_ascii=False).encode(errors="replace") + b"\n")

    def feed(self, data: bytes) -> list[Output]:
        messages = filter(None, map(parse, self._lines.feed(data)))
        return [output for message in messages for output in self._translate(message)]

    def _translate(self, message: dict[str, Any]) -> list[Output]:
        try:
            outputs = self.on_message(message)
        except _WRONG_SHAPE:
            return []
        valid = (output if isinstance(output, Send | CloseInput) else checked(output) for output in outputs)
        return [output for output in valid if output]
