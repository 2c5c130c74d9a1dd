"""A run's list of what the backup holds, and when each thing was in the work folder.

A *moment* is one look at the folder. It is filed under the number of the last turn before it, so the moments of
iteration 0 are the start. A *version* of a path lasts from one moment until another. Files that are in the snapshots
and have the usual permissions, which is nearly all that a turn changes, have no versions here.
"""

import errno
import os
import sqlite3
import stat
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from loopmode.files.backup.scan import Status
from loopmode.files.retention import LARGE_BYTES

UNFILED = -1  # In place of an iteration, for a moment that is no part of one.
_SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
PRAGMA wal_autocheckpoint = 100;
PRAGMA journal_size_limit = 500000;
CREATE TABLE IF NOT EXISTS moments (id INTEGER PRIMARY KEY, iteration INTEGER, tree TEXT, is_undo_point INTEGER);
CREATE TABLE IF NOT EXISTS versions (
    path BLOB, mode INTEGER, size INTEGER, modified_ns INTEGER, inode TEXT, copy TEXT, since INTEGER, until INTEGER,
    PRIMARY KEY (path, since)
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS by_iteration ON moments (iteration);
CREATE INDEX IF NOT EXISTS by_end ON versions (until);
"""


@dataclass(frozen=True, slots=True)
class Version:
    path: str
    status: Status  # Only the mode, for a folder and for a file that is in the snapshots.
    copy: str = ""  # Its name among the copies, if the content was kept.
    since: int = 0
    until: int | None = None  # The first moment without it.

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.status.mode)

    @property
    def is_only_a_mode(self) -> bool:
        return self.status == Status(self.status.mode)


@dataclass(frozen=True)
class Span:
    """The moments that stand for one state of the folder."""

    first: int
    last: int
    tree: str = ""  # The snapshot at the first.


class Catalog:
    def __init__(self, file: Path, *, is_alone: bool = False) -> None:
        """One that `is_alone` needs no file for sharing memory, and so opens on a full disk."""
        with _as_os_errors(file):
            self._file, self._database = file, sqlite3.connect(file, timeout=60)
            self._database.executescript(("PRAGMA locking_mode = EXCLUSIVE;" if is_alone else "") + _SCHEMA)

    def close(self) -> None:
        self._database.close()

    def record(self, iteration: int, tree: str, ended: Iterable[Version], begun: Iterable[Version]) -> int:
        """Add a moment, with the versions that end and begin at it, and return it."""
        with _as_os_errors(self._file), self._database as database:
            moment = database.execute("INSERT INTO moments VALUES (NULL, ?, ?, 0)", (iteration, tree)).lastrowid
            ends = ((moment, os.fsencode(version.path), version.since) for version in ended)
            database.executemany("UPDATE versions SET until = ? WHERE path = ? AND since = ?", ends)
            rows = ((os.fsencode(it.path), *it.status[:3], str(it.status.inode), it.copy, moment) for it in begun)
            database.executemany("INSERT INTO versions VALUES (?, ?, ?, ?, ?, ?, ?, NULL)", rows)
        assert moment
        return moment

    def mark_undo_point(self, moment: int) -> None:
        self._query("UPDATE moments SET is_undo_point = 1 WHERE id = ?", moment)

    def forget_copies(self, versions: Iterable[Version]) -> None:
        """Large files stay listed, so that a restore can name them. Small ones, which may be countless, do not."""
        keys = [(os.fsencode(version.path), version.since) for version in versions]
        with _as_os_errors(self._file), self._database as database:
            database.executemany(f"DELETE FROM versions WHERE path = ? AND since = ? AND size < {LARGE_BYTES}", keys)
            database.executemany("UPDATE versions SET copy = '' WHERE path = ? AND since = ?", keys)

    def of_iteration(self, iteration: int) -> Span | None:
        """From the end of an iteration's turn to the start of the next."""
        rows = self._query("SELECT id, tree FROM moments WHERE iteration = ? ORDER BY id", iteration)
        return Span(rows[0][0], rows[-1][0], rows[0][1]) if rows else None

    def latest(self, *, tree: str | None = None, iteration: int | None = None) -> Span | None:
        """The latest moment, or the latest with this snapshot or of this iteration."""
        condition = "tree = coalesce(?1, tree) AND " + ("?2 IS NULL" if iteration is None else "iteration = ?2")
        rows = self._query(f"SELECT id, tree FROM moments WHERE {condition} ORDER BY id DESC LIMIT 1", tree, iteration)
        return Span(rows[0][0], rows[0][0], rows[0][1]) if rows else None

    def moments(self, iterations: Collection[int]) -> list[int]:
        """The undo points, the latest moment, and those of these iterations, in order."""
        rows = self._query("SELECT id, iteration, is_undo_point FROM moments ORDER BY id")
        return [id for id, iteration, is_undo in rows if is_undo or iteration in iterations or id == rows[-1][0]]

    def current(self) -> list[Version]:
        return self._versions("until IS NULL")

    def current_copies(self) -> set[str]:
        return {copy for (copy,) in self._query("SELECT copy FROM versions WHERE until IS NULL")}

    def current_with(self, ending: str) -> list[Version]:
        """The current versions whose copies' names end so."""
        return self._versions("until IS NULL AND copy LIKE ?", f"%{ending}")

    def with_copies(self) -> list[Version]:
        return self._versions("copy != ''")

    def during(self, span: Span) -> list[Version]:
        """The last version that each path had in a span."""
        versions = self._versions("since <= ? AND (until IS NULL OR until > ?) ORDER BY since", span.last, span.first)
        return list({version.path: version for version in versions}.values())

    def at(self, moment: int, path: str) -> Version | None:
        found = self._versions("path = ? AND since <= ? ORDER BY since DESC LIMIT 1", os.fsencode(path), moment)
        return found[0] if found and (found[0].until is None or found[0].until > moment) else None

    def changed_after(self, moment: int) -> list[Version]:
        """The versions that ended or began after a moment."""
        return self._versions("until > ?1 OR (until IS NULL AND since > ?1)", moment)

    def _versions(self, condition: str, *values: object) -> list[Version]:
        rows = self._query(f"SELECT * FROM versions WHERE {condition}", *values)
        return [
            Version(os.fsdecode(path), Status(mode, size, modified_ns, int(inode)), copy, since, until)
            for path, mode, size, modified_ns, inode, copy, since, until in rows
        ]

    def _query(self, statement: str, *values: object) -> Sequence[Any]:
        with _as_os_errors(self._file), self._database as database:
            return database.execute(statement, values).fetchall()


@contextmanager
def stored_catalog(file: Path) -> Iterator[Catalog]:
    """Open a run's catalog. A run that has none, such as one of an older version, gets an empty one in memory."""
    is_alone = not Path(f"{file}-shm").exists()
    with closing(Catalog(file if file.exists() else Path(":memory:"), is_alone=is_alone)) as catalog:
        yield catalog


@contextmanager
def _as_os_errors(file: Path) -> Iterator[None]:
    """The runner knows how to wait out a full disk, and how to retry after any other OSError."""
    try:
        yield
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorcode in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_SHMSIZE):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)) from error
        raise OSError(f"{file} cannot be used ({error}). Delete it to start the backup afresh.") from error
