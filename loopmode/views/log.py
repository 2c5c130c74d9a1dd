"""Prints the log, and follows it as it grows."""

import json
import select
import sys
from collections.abc import Iterator
from pathlib import Path

from loopmode.core.records import decode
from loopmode.store import log
from loopmode.store.layout import Layout
from loopmode.views.lines import describe
from loopmode.views.status import Status, print_status

POLL_SECONDS = 0.25
_IDENTITY_BYTES = 64  # They hold the time of the first record.


class Tail:
    """Reads what a log has gained.

    A log is known by how it begins, not by its inode: one that the runner recreates after a deletion is the same log,
    and goes on where it was, while the next run's is read from its start.
    """

    def __init__(self, log: Path, offset: int = 0) -> None:
        self._log, self.offset = log, offset
        self._identity = self._beginning()

    def replaced(self) -> bool:
        """Whether another log has taken this one's place, in which case reading starts again."""
        beginning = self._beginning()
        if not beginning or beginning == self._identity:
            return False
        self._identity, self.offset = beginning, 0
        return True

    def lines(self) -> Iterator[bytes]:
        for line in log.lines(self._log, self.offset):
            self.offset += len(line)
            yield line

    def _beginning(self) -> bytes:
        return next(log.lines(self._log), b"")[:_IDENTITY_BYTES]


def print_log(log: Path, *, follow: bool, as_json: bool) -> None:
    tail = Tail(log)
    _print_new(tail, as_json=as_json)
    while follow and _still_read():
        _print_new(tail, as_json=as_json)


def print_until_stopped(layout: Layout) -> None:
    """`loop watch` without a terminal."""
    tail = Tail(layout.log, log.catch_up(layout).offset)
    print_status(Status.read(layout))
    while True:
        held = layout.has_runner()  # Asked first, so that the runner's last records are printed.
        _print_new(tail, as_json=False)
        if not (held and _still_read()):
            return


def _print_new(tail: Tail, *, as_json: bool) -> None:
    tail.replaced()
    for line in tail.lines():
        entry = decode(line)
        if entry is None:
            continue
        if as_json:  # Encoded again, so that a line edited by hand cannot put raw control characters in a terminal.
            print(json.dumps(json.loads(line), separators=(",", ":")))
        elif text := describe(entry):
            print(text)
    sys.stdout.flush()


def _still_read() -> bool:
    """Wait a moment. False once the reader of our pipe has gone, which a quiet log would never show by a write."""
    poller = select.poll()
    poller.register(sys.stdout, select.POLLERR | select.POLLHUP)
    return not poller.poll(POLL_SECONDS * 1000)
