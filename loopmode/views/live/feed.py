"""Keeps the live view's facts current, reading only what has changed."""

import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

from loopmode.core.errors import UsageError
from loopmode.core.records import Baseline, Entry, Iteration, Recheck, TurnStart, decode
from loopmode.core.state import RUNNING, State, fold
from loopmode.steering.queue_file import stored_queue
from loopmode.store import inbox, log
from loopmode.store.documents import Document
from loopmode.store.layout import Layout
from loopmode.views.lines import Line, lines_for
from loopmode.views.log import Tail
from loopmode.views.status import Status

T = TypeVar("T")
LOOK_BACK_BYTES = 1_000_000  # Enough to fill the chart, however long the log is.


class Bar(NamedTuple):
    iteration: int
    outcome: str
    score: float | None


@dataclass
class Recent:
    """The latest iterations for the chart, and the latest events."""

    bars: deque[Bar] = field(default_factory=lambda: deque(maxlen=300))
    events: deque[tuple[float, list[Line]]] = field(default_factory=lambda: deque(maxlen=100))
    scale: str | None = None

    def add(self, entry: Entry) -> None:
        record = entry.record
        if isinstance(record, Baseline | Recheck):
            if self.scale not in (None, record.scale):  # Scores of another check do not belong in the same chart.
                self.bars.clear()
            self.scale = record.scale
        match record:
            case Baseline(score=score) if score is not None:
                self.bars.append(Bar(0, "baseline", score))
            case Iteration():
                self.bars.append(Bar(record.iteration, record.outcome, record.score))
        if not isinstance(record, TurnStart) and (lines := lines_for(entry)):  # The open turn has a section of its own.
            self.events.append((entry.time, lines))


def _version(path: Path) -> tuple[int, ...] | None:
    try:
        stat = path.stat()
    except OSError:
        return None
    return stat.st_ino, stat.st_mtime_ns, stat.st_size


class _Watched(Generic[T]):
    """A document that is read again only when its file has changed."""

    def __init__(self, document: Document[T]) -> None:
        self._document, self._value = document, document.kind()
        self._version: tuple[int, ...] | None = None

    def read(self) -> T:
        if (version := _version(self._document.path)) != self._version:
            self._version = version
            with suppress(UsageError):  # The runner reports a damaged file. The view keeps what it last saw.
                self._value = self._document.read()
        return self._value


class Feed:
    """Follows a run's log, activity and queue."""

    def __init__(self, layout: Layout) -> None:
        self.recent = Recent()
        self._layout = layout
        self._activity, self._queue = _Watched(inbox.activity(layout)), _Watched(stored_queue(layout))
        self._log_version: tuple[int, ...] | None = None
        folded = log.catch_up(layout)
        self._state, self._folded_to = folded.state, folded.offset
        self._tail = Tail(layout.log, max(0, folded.offset - LOOK_BACK_BYTES))

    def read(self) -> Status:
        held = self._layout.has_runner()  # Asked first, or a runner that stops meanwhile would look dead.
        if (version := _version(self._layout.log)) != self._log_version:
            self._log_version = version
            self._follow()
        dead = self._state.phase in RUNNING and not held
        state = log.as_seen_from_outside(self._layout, self._state) if dead else self._state
        return Status(state, self._activity.read(), self._queue.read(), time.time(), state.tasks)

    def _follow(self) -> None:
        if self._tail.replaced():
            self.recent, self._state, self._folded_to = Recent(), State(), 0
        for line in self._tail.lines():
            if entry := decode(line):
                self.recent.add(entry)
                if self._tail.offset > self._folded_to:
                    self._state = fold(self._state, entry)
