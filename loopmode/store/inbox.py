"""How other processes reach the runner: they edit a file, then write to a FIFO to wake it.

Files survive a crash, work while the run is stopped, and work inside a sandbox that blocks sockets and signals.
"""

import os
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

from loopmode.core.errors import UsageError
from loopmode.core.records import Spend
from loopmode.store.documents import Document
from loopmode.store.layout import Layout

Kind = Literal["stop", "finish", "retry", "reload", "compact", "timeout", "amend"]
_LETTERS: dict[Kind, bytes] = {"stop": b"s", "finish": b"f"}


@dataclass(frozen=True)
class Request:
    kind: Kind
    argument: str = ""


@dataclass
class _Spool:
    requests: list[Request] = field(default_factory=list)


@dataclass(frozen=True)
class Activity:
    """What the agent is doing now. The runner rewrites it a few times a second at most, for the live view."""

    iteration: int = 0
    started_at: float = 0  # The turn, in seconds since the epoch.
    words: str = ""  # The end of what it is saying.
    thinking: bool = False
    tool: str | None = None  # The running tool and its arguments, on one line.
    tool_started_at: float | None = None
    tool_calls: int | None = None
    spend: Spend = field(default_factory=Spend)  # In this turn, so not in the log yet.
    finishing: bool = False
    time: float = 0


def activity(layout: Layout) -> Document[Activity]:
    return Document(layout.activity, Activity)


def last_activity(layout: Layout) -> Activity:
    """The activity as last written, or none if it is damaged: it is never synced to disk."""
    with suppress(UsageError):
        return activity(layout).read()
    return Activity()


def _spool(layout: Layout) -> Document[_Spool]:
    return Document(layout.requests, _Spool)


def post(layout: Layout, request: Request) -> None:
    """Leave a request, and wake the runner. On a full disk, a stop or a finish goes through the FIFO itself."""
    letter = _LETTERS.get(request.kind)
    try:
        with _spool(layout).edit() as spool:
            if request not in spool.requests:
                spool.requests.append(request)
    except (OSError, UsageError):
        if not (letter and wake_runner(layout, letter)):
            raise
    else:
        wake_runner(layout)


def wake_runner(layout: Layout, letter: bytes = b".") -> bool:
    with suppress(OSError):  # Nobody is listening, or the runner has been woken already.
        descriptor = os.open(layout.wakeup, os.O_WRONLY | os.O_NONBLOCK)
        try:
            return bool(os.write(descriptor, letter))
        finally:
            os.close(descriptor)
    return False


def requests_in(letters: bytes) -> list[Request]:
    """The requests that came through the FIFO itself."""
    return [Request(kind) for kind, letter in _LETTERS.items() if letter in letters]


def take(layout: Layout) -> list[Request]:
    if not _spool(layout).path.exists():
        return []
    with _spool(layout).edit() as spool:
        requests, spool.requests = spool.requests, []
    return requests


class Wakeup:
    """The runner's end of the FIFO: a descriptor that `wake_runner` makes readable."""

    def __init__(self, layout: Layout) -> None:
        self._path = layout.wakeup
        self.descriptor = self._open()

    def drain(self) -> bytes:
        """Empty the FIFO, and return what was in it."""
        try:
            return os.read(self.descriptor, 65536)
        except BlockingIOError:
            return b""

    def is_deleted(self) -> bool:
        return not os.fstat(self.descriptor).st_nlink

    def recreate(self) -> None:
        """Replace a deleted FIFO, under the same descriptor."""
        new = self._open()
        os.dup2(new, self.descriptor, inheritable=False)
        os.close(new)

    def close(self) -> None:
        os.close(self.descriptor)

    def _open(self) -> int:
        self._path.unlink(missing_ok=True)
        os.mkfifo(self._path)
        return os.open(self._path, os.O_RDWR | os.O_NONBLOCK)
