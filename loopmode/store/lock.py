"""One runner for each folder.

The lock is on the project folder itself, so it holds when `.loop/` is deleted, and the kernel frees it when the
runner dies. No child inherits it.
"""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

PROBE_PATIENCE_SECONDS = 0.3  # `is_held` takes the lock for an instant, which must not turn a runner away.


@contextmanager
def _opened(folder: Path) -> Iterator[int]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _take(descriptor: int, mode: int) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


@contextmanager
def hold(folder: Path) -> Iterator[bool]:
    """Lock a folder for the block, and yield whether that succeeded."""
    with _opened(folder) as descriptor:
        deadline = time.monotonic() + PROBE_PATIENCE_SECONDS
        while not (won := _take(descriptor, fcntl.LOCK_EX)) and time.monotonic() < deadline:
            time.sleep(0.01)
        yield won


def is_held(folder: Path) -> bool:
    with _opened(folder) as descriptor:
        return not _take(descriptor, fcntl.LOCK_SH)
