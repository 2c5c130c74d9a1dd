"""The append-only log, and the state that is folded from it."""

import os
import shutil
import threading
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import BinaryIO

from loopmode import __version__
from loopmode.core.errors import DISK_FULL, UsageError
from loopmode.core.record_text import map_text
from loopmode.core.records import EVENTS, Alert, ClockJump, Entry, Goal, Iteration, Notice, Record, Stop, decode, encode
from loopmode.core.state import RUNNING, IterationSummary, LastIteration, State, fold
from loopmode.core.text import head, plain
from loopmode.store import lock
from loopmode.store.documents import Document
from loopmode.store.layout import Layout

NOTICE_CHARACTERS = 20_000  # Room for a goal file.
CACHE_EVERY_BYTES = 64_000  # The most that a reader has to fold.


def _shape_of_state() -> str:
    """Names this version's `State`, so that a cache with other fields is folded again and not read as defaults."""
    kinds = (State, LastIteration, IterationSummary, *EVENTS.values())
    names = " ".join(part.name for kind in kinds for part in fields(kind))
    return f"{__version__}-{zlib.crc32(names.encode()):08x}"


STATE_SHAPE = _shape_of_state()


@dataclass(frozen=True)
class Folded:
    """The state after the log's first `offset` bytes. Kept as a cache, which is safe to delete."""

    state: State = field(default_factory=State)
    offset: int = 0
    version: str = STATE_SHAPE


def _cache(layout: Layout) -> Document[Folded]:
    return Document(layout.state_cache, Folded)


def lines(log: Path, offset: int = 0) -> Iterator[bytes]:
    """The whole lines of a file, from an offset. A last line without its end is still being written, or was torn."""
    with suppress(FileNotFoundError), log.open("rb") as file:
        file.seek(offset)
        yield from (line for line in file if line.endswith(b"\n"))


def entries_from(log: Path, offset: int, *events: str) -> Iterator[tuple[Entry, int]]:
    """Every readable entry from an offset, or only those of some events, each with the offset at which it ends."""
    wanted = [f'"event":"{event}"'.encode() for event in events]
    for line in lines(log, offset):
        offset += len(line)
        if (not wanted or any(event in line[:80] for event in wanted)) and (entry := decode(line)):
            yield entry, offset


def entries(log: Path, *events: str) -> Iterator[Entry]:
    return (entry for entry, _ in entries_from(log, 0, *events))


def find_iteration(log: Path, number: int) -> Iteration | None:
    """The record of one iteration. Lines are searched as bytes first, which is many times faster than decoding them."""
    wanted = b'"iteration":%d,' % number
    for entry in filter(None, (decode(line) for line in lines(log) if wanted in line)):
        if isinstance(entry.record, Iteration) and entry.record.iteration == number:
            return entry.record
    return None


def catch_up(layout: Layout, folded: Folded | None = None) -> Folded:
    """Fold whatever the log has gained since `folded`, or since the cache."""
    if folded is None:
        try:
            folded = _cache(layout).read()
        except UsageError:
            folded = Folded()
    if folded.version != STATE_SHAPE or not layout.log.exists() or folded.offset > layout.log.stat().st_size:
        folded = Folded()
    state, offset = folded.state, folded.offset
    for line in lines(layout.log, offset):
        offset += len(line)
        if entry := decode(line):
            state = fold(state, entry)
    return Folded(state, offset)


def as_seen_from_outside(layout: Layout, state: State) -> State:
    """The state, marked as interrupted if it should be running and nobody holds the folder."""
    if state.phase in RUNNING and (layout.archived or not layout.has_runner()):
        return replace(state, phase="interrupted", stop_reason="the runner died")
    return state


def read_state(layout: Layout) -> State:
    held = layout.has_runner()  # Asked first, or a runner that stops meanwhile would look dead.
    state = catch_up(layout).state
    return state if held and not layout.archived else as_seen_from_outside(layout, state)


@contextmanager
def exclusive(layout: Layout) -> Iterator[None]:
    """Hold the project and its data, as whoever writes to the log must. The data folder is made if there is none."""
    with ExitStack() as held:
        won = not layout.project.is_dir() or held.enter_context(lock.hold(layout.project))
        if won and not layout.data.is_dir():
            layout.create()
        if not (won and held.enter_context(lock.hold(layout.data))):
            start = catch_up(layout).state.start
            who = f" (pid {start.pid})" if start else ""
            raise UsageError(f"another runner{who} holds this folder. `loop watch` shows it and `loop stop` stops it.")
        if layout.is_unmigrated:
            raise UsageError(f"{layout.root} is in format 1, and has to be migrated. Make it writable, and try again.")
        yield
        with suppress(OSError):
            layout.create()  # A turn may have deleted the link, or a restore made the project's folder again.
            if layout.made_again.exists() and not catch_up(layout).state.crashed:  # Or its turn is still to be closed.
                layout.made_again.unlink()


class Log:
    """The log's one writer. Any thread may append, and each listener hears every entry, in order."""

    def __init__(self, layout: Layout, mask: Callable[[str], str]) -> None:
        self._mask = mask
        self.listeners: list[Callable[[Entry], None]] = []
        self.read_jump: Callable[[], ClockJump | None] = lambda: None  # A runner watches the clock.
        self._layout = layout
        self._mutex = threading.RLock()
        self._unwritten = b""  # What a full disk has not taken yet.
        self._file = self._open()
        size = self._file.seek(0, os.SEEK_END)
        if size and os.pread(self._file.fileno(), 1, size - 1) != b"\n":
            self._file.write(b"\n")
        folded = catch_up(layout)
        self.state = folded.state
        self._cached_offset = 0

    def __enter__(self) -> "Log":
        return self

    def __exit__(self, *_: object) -> None:
        self.flush(durable=True)
        self._file.close()

    def append(self, record: Record, *, at: float | None = None) -> None:
        """Append a record, masking secrets in all of its text."""
        record = map_text(record, self._mask)
        with self._mutex:
            if not isinstance(record, ClockJump):
                self.note_clock()
            entry = Entry(round(at or time.time(), 3), record)
            self.state = fold(self.state, entry)
            self._unwritten += encode(entry)
            self.flush(durable=isinstance(record, Goal | Iteration | Stop), cache=isinstance(record, Stop))
            for listener in self.listeners:
                listener(entry)

    def note_clock(self) -> None:
        """Log a jump of the clock, if there was one, before anything else is dated or timed by it."""
        with self._mutex:
            if jump := self.read_jump():
                self.append(jump)

    def notice(self, message: str, alert: Alert | None = None) -> None:
        """Tell the operator something. It is masked before it is cut, so that no half of a secret is left."""
        self.append(Notice(message=head(self._mask(plain(message)), NOTICE_CHARACTERS), alert=alert))

    def flush(self, *, durable: bool = False, cache: bool = False) -> bool:
        """Write what is waiting. Returns False while the disk is too full to take it all."""
        with self._mutex:
            try:
                while self._unwritten:
                    self._unwritten = self._unwritten[self._file.write(self._unwritten) :]
                if durable:
                    os.fsync(self._file.fileno())
                offset = self._file.tell()
                if cache or offset - self._cached_offset > CACHE_EVERY_BYTES:
                    with suppress(FileNotFoundError):
                        _cache(self._layout).write(Folded(self.state, offset), durable=False)
                    self._cached_offset = offset
            except OSError as error:
                if error.errno not in DISK_FULL:
                    raise
            return not self._unwritten

    def is_deleted(self) -> bool:
        return not self._layout.log.exists()

    def recreate(self) -> None:
        """Write a deleted log out again from the open file."""
        with self._mutex:
            copy = self._layout.log.with_suffix(".copy")
            with copy.open("wb") as file:
                self._file.seek(0)
                shutil.copyfileobj(self._file, file)
            copy.replace(self._layout.log)
            self._file.close()
            self._file = self._open()
            self.flush(durable=True, cache=True)

    def _open(self) -> BinaryIO:
        file = self._layout.log.open("a+b", buffering=0)
        self._layout.show_log()
        return file
