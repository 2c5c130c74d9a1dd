"""A searchable copy of the records. It only ever follows the transcripts, so it is safe to delete.

The runner and every reader bring it up to date in the same way, from the place where the last one stopped.
"""

import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import TypeVar

from loopmode.memory import transcript_files
from loopmode.memory.transcript_files import HistoryRecord
from loopmode.store import log
from loopmode.store.layout import Layout

T = TypeVar("T")
BATCH_BYTES = 1_000_000  # For each transaction, so that nobody waits long for the lock.
LOCK_TIMEOUT_SECONDS = 30
QUERY_TRIGRAMS = 24

# Trigrams narrow a search down to the records that may hold the text, and a plain comparison decides. That makes any
# text a literal query, and lets the index do without positions, which would treble its size.
_SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS records (key INTEGER PRIMARY KEY, kind TEXT, error INTEGER, row INTEGER, text TEXT);
CREATE INDEX IF NOT EXISTS errors ON records (key) WHERE error;
CREATE INDEX IF NOT EXISTS from_operator ON records (key) WHERE kind IN ('operator', 'follow_up');
CREATE VIRTUAL TABLE IF NOT EXISTS trigrams USING fts5 (
    text, content = records, content_rowid = key, tokenize = trigram, detail = none, columnsize = 0
);
CREATE TABLE IF NOT EXISTS place (only INTEGER PRIMARY KEY, iteration INTEGER, bytes INTEGER);
"""


def query_index(layout: Layout, question: Callable[["SearchIndex"], T], *, through: int | None = None) -> T:
    """Call `question` with an index that holds all up to an iteration, by default the latest.

    A damaged index is rebuilt.
    """
    last = transcript_files.latest(layout) if through is None else through

    def ask(file: Path | str) -> T:
        with closing(sqlite3.connect(file, timeout=LOCK_TIMEOUT_SECONDS, isolation_level=None)) as database:
            database.executescript(_SCHEMA)
            index = SearchIndex(layout, database)
            index.catch_up(last)
            return question(index)

    file = layout.search_index
    try:
        return ask(file)
    except sqlite3.OperationalError:
        if through is not None:
            raise
        return ask("")  # A command must answer even where it cannot write: SQLite makes this one a temporary file.
    except sqlite3.DatabaseError:
        for suffix in ("", "-wal", "-shm"):
            with suppress(FileNotFoundError):
                file.with_name(file.name + suffix).unlink()
        return ask(file)


class SearchIndex:
    """Queries over the history's records, in SQLite."""

    def __init__(self, layout: Layout, database: sqlite3.Connection) -> None:
        self._layout = layout
        self._database = database

    def catch_up(self, last: int) -> None:
        while next(self._unindexed(last), None):
            with self._database:
                self._database.execute("BEGIN IMMEDIATE")
                self._add_batch(last)

    def get(self, record_id: str) -> HistoryRecord | None:
        return next(self._select("WHERE key = ?", transcript_files.key_of(record_id)), None)

    def search(self, text: str, limit: int) -> list[HistoryRecord]:
        """The newest records that hold the text, whatever the case of its ASCII letters."""
        holds = "instr(lower(records.text), lower(?))"
        if len(text) < 3:
            return list(self._select(f"WHERE {holds} ORDER BY key DESC LIMIT ?", text, limit))
        starts = range(0, len(text) - 2, max(1, len(text) // QUERY_TRIGRAMS))
        terms = " ".join('"{}"'.format(text[start : start + 3].replace('"', '""')) for start in starts)
        clause = f"WHERE trigrams MATCH ? AND {holds} ORDER BY trigrams.rowid DESC LIMIT ?"
        return list(
            self._select(clause, terms, text, limit, source="trigrams CROSS JOIN records ON key = trigrams.rowid")
        )

    def from_operator(self) -> list[HistoryRecord]:
        return list(self._select("WHERE kind IN ('operator', 'follow_up') ORDER BY key"))

    def errors(self) -> Iterator[HistoryRecord]:
        return self._select("WHERE error ORDER BY key")

    def between(self, after: int, before: int) -> Iterator[HistoryRecord]:
        return self._select("WHERE key > ? AND key < ? ORDER BY key", after, before)

    def count(self, after: int, before: int) -> int:
        found = self._database.execute("SELECT count(*) FROM records WHERE key > ? AND key < ?", (after, before))
        return int(found.fetchone()[0])

    def reread(self, iteration: int) -> None:
        """Index an iteration's transcript again, after it was rewritten."""
        span = (transcript_files.start_of(iteration), transcript_files.start_of(iteration + 1))
        with self._database:
            self._database.execute("BEGIN IMMEDIATE")
            self._database.execute("DELETE FROM trigrams WHERE rowid > ? AND rowid < ?", span)
            self._database.execute("DELETE FROM records WHERE key > ? AND key < ?", span)
            self._insert(transcript_files.read(self._layout, iteration))

    def _select(self, clause: str, *values: object, source: str = "records") -> Iterator[HistoryRecord]:
        query = f"SELECT key, kind, records.text, error, row FROM {source} {clause}"
        for key, kind, text, error, row in self._database.execute(query, values):
            yield HistoryRecord(key, kind, text, bool(error), row)

    def _unindexed(self, last: int) -> Iterator[tuple[int, int, bytes]]:
        """Each line that is not in the index yet, after the iteration and the offset at which it ends."""
        first, offset = self._database.execute("SELECT iteration, bytes FROM place").fetchone() or (0, 0)
        for iteration in range(first, last + 1):
            for line in log.lines(transcript_files.path(self._layout, iteration), offset):
                offset += len(line)
                yield iteration, offset, line
            offset = 0

    def _add_batch(self, last: int) -> None:
        lines, size, place = [], 0, None
        for iteration, offset, line in self._unindexed(last):
            lines.append(line)
            size, place = size + len(line), (iteration, offset)
            if size > BATCH_BYTES:
                break
        if place:  # Else another process got here first.
            self._insert(filter(None, map(transcript_files.decode, lines)))
            self._database.execute("REPLACE INTO place VALUES (0, ?, ?)", place)

    def _insert(self, records: Iterable[HistoryRecord]) -> None:
        for record in records:
            values = (record.key, record.kind, record.error, record.row, record.text)
            if self._database.execute("INSERT OR IGNORE INTO records VALUES (?, ?, ?, ?, ?)", values).rowcount:
                self._database.execute("INSERT INTO trigrams (rowid, text) VALUES (?, ?)", (record.key, record.text))
