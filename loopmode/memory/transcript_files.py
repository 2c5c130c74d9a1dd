"""The transcripts as they lie on disk: a file for each iteration, an event a line.

A line that has a `record` field is a record of the history. The rest, such as thinking, is only for `loop inspect`.
"""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from loopmode.core.text import plain
from loopmode.store import log
from loopmode.store.layout import Layout

OPERATOR_KINDS = ("operator", "follow_up")
_ID = re.compile(r"([0-9]{1,9})\.([0-9]{1,9})")
_PER_ITERATION = 10**9


@dataclass(frozen=True)
class HistoryRecord:
    """One citable item of a transcript, such as a message or a tool call. Its ID reads like 12.3."""

    key: int  # The ID as one number, so that records sort in the order in which they happened.
    kind: str
    text: str
    error: bool = False
    row: int | None = None  # The queue row that an operator's message came from.

    @property
    def id(self) -> str:
        return "{}.{}".format(*divmod(self.key, _PER_ITERATION))

    @property
    def iteration(self) -> int:
        return self.key // _PER_ITERATION

    @property
    def number(self) -> int:
        return self.key % _PER_ITERATION


def key_of(record_id: str) -> int | None:
    match = _ID.fullmatch(record_id)
    return start_of(int(match[1])) + int(match[2]) if match else None


def start_of(iteration: int) -> int:
    """A key below all of this iteration's, and above all earlier ones."""
    return iteration * _PER_ITERATION


def folder(layout: Layout) -> Path:
    return layout.transcripts


def path(layout: Layout, iteration: int) -> Path:
    return folder(layout) / f"{iteration:06}.jsonl"


def latest(layout: Layout, counted: int | None = None) -> int:
    """The last iteration that has a transcript. Knowing how many are `counted` in the log saves listing them all."""
    for iteration in () if counted is None else (counted + 1, counted):
        if path(layout, iteration).exists():
            return iteration
    with suppress(FileNotFoundError), os.scandir(folder(layout)) as found:
        stems = (entry.name.removesuffix(".jsonl") for entry in found)
        return max((int(stem) for stem in stems if stem.isdecimal()), default=0)
    return 0


def encode(fields: dict[str, Any]) -> bytes:
    return json.dumps(fields, separators=(",", ":")).encode() + b"\n"


def decode(line: bytes) -> HistoryRecord | None:
    """Read a transcript's line as a record. Returns None for a line that is damaged, or is no record."""
    try:
        fields = json.loads(line)
        key = key_of(fields["record"])
        kind = "message" if fields["type"] == "text" else str(fields["type"])
        failed = kind == "error" or bool(fields.get("error"))
        row = int(fields["row"]) if "row" in fields else None
        return None if key is None else HistoryRecord(key, kind, plain(_text(fields)), failed, row)
    except (ValueError, KeyError, TypeError, RecursionError):
        return None


def read(layout: Layout, iteration: int) -> Iterator[HistoryRecord]:
    return filter(None, map(decode, log.lines(path(layout, iteration))))


def find(layout: Layout, record_id: str) -> HistoryRecord | None:
    key = key_of(record_id)
    records = () if key is None else read(layout, key // _PER_ITERATION)
    return next((record for record in records if record.key == key), None)


def _text(fields: dict[str, Any]) -> Any:
    if fields["type"] == "tool_call":
        return f"{fields['name']} {spell_out(fields['args'])}"
    return fields[{"tool_result": "output", "error": "message"}.get(fields["type"], "text")]


def spell_out(args: object) -> str:
    """A tool's arguments without JSON's escapes, so that a search finds a command as it was typed."""
    if isinstance(args, dict):
        return " ".join(f"{name}: {spell_out(value)}" for name, value in args.items())
    return " ".join(map(spell_out, args)) if isinstance(args, list) else str(args)
