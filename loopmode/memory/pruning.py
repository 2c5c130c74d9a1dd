"""Keeps the search index current, and the transcripts under their total cap."""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from loopmode.core.errors import UsageError
from loopmode.memory import checkpoint_file, notes, transcript_files
from loopmode.memory.search import SearchIndex, query_index
from loopmode.memory.transcript_files import HistoryRecord
from loopmode.store import log
from loopmode.store.documents import Document, write_atomically
from loopmode.store.layout import Layout

PRUNED = "[removed to save space]"
Trim = Callable[[bytes, HistoryRecord | None], bytes]


def _without_tool_output(line: bytes, record: HistoryRecord | None) -> bytes:
    if record is None or record.kind != "tool_result" or len(record.text) <= len(PRUNED):
        return line
    return transcript_files.encode(json.loads(line) | {"output": PRUNED})


def _only_the_operator(line: bytes, record: HistoryRecord | None) -> bytes:
    return line if record and record.kind in transcript_files.OPERATOR_KINDS else b""


@dataclass(frozen=True)
class _Measured:
    """The total size of the transcripts before an iteration.

    It is stored so that a resumed runner need not measure them again, and is safe to delete.
    """

    page: int = 0  # That iteration.
    bytes: int = 0


class Pruner:
    """Trims the oldest transcripts: first their tool output, then all but the operator's messages.

    Each file is measured once and trimmed once at each depth, so the cost does not grow with the run.
    """

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._kept = Document(layout.transcript_size, _Measured)
        known = _Measured()
        with suppress(UsageError):
            known = self._kept.read()
        self._measured, self._bytes = known.page, known.bytes
        self._next_iteration: dict[Trim, int] = {_without_tool_output: 0, _only_the_operator: 0}

    def run(self, iteration: int, cap_bytes: float) -> None:
        """Update the index and prune to the cap. The file of `iteration` is being written, and is left alone."""
        self._bytes += sum(map(self._size, range(self._measured, iteration)))
        self._measured = iteration
        room = cap_bytes - self._size(iteration)
        query_index(self._layout, lambda index: self._prune(index, room), through=iteration)
        self._kept.write(_Measured(self._measured, self._bytes), durable=False)

    def _prune(self, index: SearchIndex, room: float) -> None:
        if self._bytes <= room:
            return
        facts = (*checkpoint_file.read(self._layout).facts, *notes.everything(self._layout))
        cited = {source for fact in facts for source in fact.sources}
        for trim in self._next_iteration:
            while self._bytes > room and self._next_iteration[trim] < self._measured:
                if saved := self._trim(self._next_iteration[trim], trim, cited):
                    self._bytes -= saved
                    index.reread(self._next_iteration[trim])
                self._next_iteration[trim] += 1

    def _trim(self, iteration: int, trim: Trim, cited: set[str]) -> int:
        """Rewrite one transcript, keeping cited records whole. Returns the bytes saved."""
        path, kept = transcript_files.path(self._layout, iteration), bytearray()
        for line in log.lines(path):
            record = transcript_files.decode(line)
            kept += line if record and record.id in cited else trim(line, record)
        if saved := self._size(iteration) - len(kept):
            write_atomically(path, bytes(kept))
        return saved

    def _size(self, iteration: int) -> int:
        with suppress(FileNotFoundError):
            return transcript_files.path(self._layout, iteration).stat().st_size
        return 0
