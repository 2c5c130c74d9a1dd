"""The clock for timeouts, which stands still while this process is suspended.

The monotonic clock already ignores changes to the time of day, and a sleeping machine. It does count Ctrl-Z, a paused
container and a paused virtual machine. So a thread reads it twice a second, and a long gap between two readings is
taken off.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

TICK_SECONDS = 0.5
NOTICED_SECONDS = 2.0  # A shorter gap may be a busy machine.


class _Clock:
    def __init__(self) -> None:
        self._mutex = threading.Lock()
        self._suspended = 0.0
        self.last_reading: float | None = None  # None while no thread reads it.

    def read(self) -> float:
        with self._mutex:
            now = time.monotonic()
            if self.last_reading is not None:
                if now - self.last_reading > NOTICED_SECONDS:
                    self._suspended += now - self.last_reading - TICK_SECONDS
                self.last_reading = now
            return now - self._suspended


_clock = _Clock()


def awake() -> float:
    """Seconds from an arbitrary point, less the suspensions that were seen while `ticking`."""
    return _clock.read()


@contextmanager
def ticking() -> Iterator[None]:
    """Notice suspensions for the length of the block."""
    done = threading.Event()

    def tick() -> None:
        while not done.wait(TICK_SECONDS):
            _clock.read()

    thread = threading.Thread(target=tick, daemon=True)
    _clock.last_reading = time.monotonic()
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
        _clock.last_reading = None


class Jumps:
    """Notices the time of day moving against `awake`: forwards after a suspension, and either way when it is set."""

    def __init__(self) -> None:
        self._offset = time.time() - awake()

    def take(self) -> float:
        """The seconds that it has jumped since the last jump was taken, or 0."""
        before, offset = time.time(), -awake()
        after = time.time()
        jump = offset + after - self._offset
        if abs(jump) < NOTICED_SECONDS - TICK_SECONDS or abs(after - before) > TICK_SECONDS:
            return 0  # Nothing, or it jumped between these very readings, and the next call sees it.
        self._offset += jump
        return jump
