"""Writes the transcripts: masked, capped, and with an ID for each record."""

import io
import os
import zlib
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from loopmode.agents.events import to_json
from loopmode.core import events
from loopmode.core.settings import Settings
from loopmode.core.text import count, one_line
from loopmode.memory import transcript_files
from loopmode.memory.pruning import Pruner
from loopmode.process.background import Background
from loopmode.store.layout import Layout

MB = 1_000_000
EDGE = 100_000  # Characters kept from each end of a longer text.
MARGIN = 10_000  # Masked along with an edge and then dropped, so that no cut leaves half of a secret.
PRUNE_EVERY_BYTES = 64_000  # A reader indexes what is left over.
PRUNE_AT_CLOSE_SECONDS = 3
MAX_UNWRITTEN_BYTES = 4 * MB
MAX_TRAILING = 20
_RECORDS = events.Text | events.ToolCall | events.ToolResult | events.Error


class _Stream:
    """A message that arrives in pieces. It is masked as a whole, since a piece may end inside a secret."""

    def __init__(self) -> None:
        self._buffer = io.StringIO()
        self._dropped = 0

    def add(self, piece: str) -> None:
        self._buffer.write(piece)
        if self._buffer.tell() > 4 * (EDGE + MARGIN):
            text, dropped = self.take()
            self._buffer.write(text[: EDGE + MARGIN] + text[-EDGE - MARGIN :])
            self._dropped = dropped + len(text) - self._buffer.tell()

    def take(self) -> tuple[str, int]:
        """Empty the buffer. Returns its text, and how many characters are missing from the middle."""
        taken = self._buffer.getvalue(), self._dropped
        self._buffer, self._dropped = io.StringIO(), 0
        return taken


class _Appender:
    """Appends to files in order, and holds on to what a full disk or a deleted folder cannot take yet."""

    def __init__(self) -> None:
        self._waiting: deque[tuple[Path, bytes]] = deque()
        self.waiting_bytes = 0

    def append(self, path: Path, data: bytes) -> None:
        self._waiting.append((path, data))
        self.waiting_bytes += len(data)
        self.drain()

    def drain(self) -> None:
        with suppress(OSError):
            while self._waiting:
                path, data = self._waiting[0]
                with path.open("ab", buffering=0) as file:
                    written = file.write(data)
                self.waiting_bytes -= written
                self._waiting.popleft()
                if written < len(data):
                    self._waiting.appendleft((path, data[written:]))


class Transcripts:
    """Writes a run's transcripts, as their only writer.

    `notice` is called, from another thread, with a message for the operator if indexing or pruning fails.
    """

    def __init__(
        self,
        layout: Layout,
        settings: Callable[[], Settings],
        mask: Callable[[str], str],
        counted: int | None = None,
        *,
        notice: Callable[[str], None] | None = None,
    ) -> None:
        self._settings = settings
        self._layout, self._mask, self._notice = layout, mask, notice
        self._appender = _Appender()
        self._pruner = Pruner(layout)
        self._pruning: Background[int] = Background(self._index_and_prune, self._pruning_failed)
        self._bytes_since_pruning = 0
        self._text, self._thinking = _Stream(), _Stream()
        self._trailing: list[events.Event] = []  # What has followed the unsaved message, from its end on.
        self._turn_bytes = self._left_out = 0
        self._last_reply: tuple[str, int] | None = None  # The latest message that the cap left out.
        self._open(transcript_files.latest(layout, counted))

    def begin(self, iteration: int) -> None:
        """Start a turn. Files are only added at the end, so an earlier iteration continues the latest file."""
        self.flush()
        if iteration > self._iteration:
            self._open(iteration)
        self._turn_bytes = 0

    def event(self, event: events.Event) -> None:
        """Add an event. A message is saved only when the agent moves on, which leaves time for `drop_message`."""
        match event:
            case events.Text(text) | events.Thinking(text):
                if self._trailing:
                    self._save_message()
                (self._text if isinstance(event, events.Text) else self._thinking).add(text)
            case events.ToolCall() | events.ToolResult():
                self._save_message()
                self._save(event)
            case events.Conversation():
                pass  # Private to the adapter, and already in the log.
            case _ if self._trailing or isinstance(event, events.MessageEnd | events.Error | events.End):
                self._trailing.append(event)
                if len(self._trailing) > MAX_TRAILING:
                    self._save_message()
            case _:
                self._save(event)

    def add(self, kind: Literal["operator", "follow_up", "check", "runner"], text: str, row: int | None = None) -> str:
        """Record what did not come from the agent, whatever the cap. `row` ties a message to its row in the queue."""
        if self._trailing:
            self._save_message()
        return self._record({"type": kind, "text": self._clean(text)} | ({} if row is None else {"row": row}))

    def drop_message(self) -> None:
        """Save the unsaved message, which is runaway text, without a record ID. Only `loop inspect` reads it."""
        self._save_message(runaway=True)
        self.add("runner", "A message kept repeating itself, and is left out.")

    def flush(self) -> None:
        self._save_message()
        reply, self._last_reply = self._last_reply, None
        if left_out := self._left_out:
            self._left_out = 0
            self.add("runner", f"This turn passed transcript_turn_mb: {count(left_out, 'event')} not kept.")
        if reply:
            self._record(to_json(events.Text(self._clean(*reply))))
        self._appender.drain()

    def recreate(self) -> None:
        """Make the folder again after it was deleted, and carry on with the same numbering."""
        transcript_files.folder(self._layout).mkdir(exist_ok=True)
        self._pruner = Pruner(self._layout)
        self._appender.drain()

    def close(self) -> None:
        self.flush()
        self._pruning.put(self._iteration)
        self._pruning.close(PRUNE_AT_CLOSE_SECONDS)

    def _open(self, iteration: int) -> None:
        self._iteration, self._path = iteration, transcript_files.path(self._layout, iteration)
        with suppress(OSError):
            self._path.parent.mkdir(exist_ok=True)
            with self._path.open("rb") as file:
                file.seek(-1, os.SEEK_END)
                if file.read() != b"\n":  # Torn by a crash.
                    self._appender.append(self._path, b"\n")
        self._number = max((record.number for record in transcript_files.read(self._layout, iteration)), default=0)

    def _index_and_prune(self, iteration: int) -> None:
        self._pruner.run(iteration, self._settings().transcript_total_mb * MB)

    def _pruning_failed(self, error: Exception) -> None:
        if self._notice:
            reason = one_line(self._mask(str(error)))
            self._notice(f"The transcripts could not be indexed or pruned, and may pass transcript_total_mb: {reason}")

    def _save_message(self, *, runaway: bool = False) -> None:
        (thinking, thinking_dropped), (text, dropped) = self._thinking.take(), self._text.take()
        if thinking:
            self._save(events.Thinking(thinking), thinking_dropped)
        if text.strip() and not self._save(events.Text(text), dropped, as_record=not runaway) and not runaway:
            self._last_reply = text, dropped
        trailing, self._trailing = self._trailing, []
        for event in trailing:
            self._save(event)

    def _save(self, event: events.Event, dropped: int = 0, *, as_record: bool = True) -> bool:
        """Write an event. Returns False if the turn's cap left it out, after which a flood costs next to nothing."""
        if not self._left_out and self._appender.waiting_bytes < MAX_UNWRITTEN_BYTES:
            if isinstance(event, events.ToolCall) and len(spelt := transcript_files.spell_out(event.args)) > EDGE:
                event = replace(event, args=spelt)
            fields = {name: self._clean(value, dropped) for name, value in to_json(event).items()}
            numbered = as_record and isinstance(event, _RECORDS)
            line = transcript_files.encode(fields | {"record": self._next_id()} if numbered else fields)
            if self._turn_bytes + len(line) <= self._settings().transcript_turn_mb * MB:
                self._turn_bytes += len(line)
                self._number += numbered
                self._write(line)
                return True
        self._left_out += 1
        return False

    def _record(self, fields: dict[str, Any]) -> str:
        record_id = self._next_id()
        self._number += 1
        self._write(transcript_files.encode(fields | {"record": record_id}))
        return record_id

    def _next_id(self) -> str:
        return f"{self._iteration}.{self._number + 1}"

    def _write(self, line: bytes) -> None:
        self._appender.append(self._path, line)
        self._bytes_since_pruning += len(line)
        if self._bytes_since_pruning > min(PRUNE_EVERY_BYTES, self._settings().transcript_total_mb * MB / 10):
            self._bytes_since_pruning = 0
            self._pruning.put(self._iteration)

    def _clean(self, value: Any, dropped: int = 0) -> Any:
        """Mask every string in a value, and cut the middle out of a long one."""
        if isinstance(value, dict):
            return {self._mask(name): self._clean(item) for name, item in value.items()}
        if isinstance(value, list):
            return [self._clean(item) for item in value]
        if not isinstance(value, str):
            return value
        if len(value) < 2 * (EDGE + MARGIN):
            return self._mask(value)
        start = self._mask(value[: EDGE + MARGIN])[:-MARGIN]
        end = self._mask(value[-EDGE - MARGIN :])[MARGIN:]
        # With the checksum, outputs that differ only in the middle still differ for the stuck detectors.
        checksum = zlib.crc32(value.encode(errors="replace"))
        return f"{start}\n[{len(value) + dropped - 2 * EDGE:,} characters not kept, crc {checksum:08x}]\n{end}"
