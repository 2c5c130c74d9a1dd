"""One runner for each project.

A runner locks the project's folder and its data folder, so that it is still found when either has been deleted or
replaced. The kernel frees the locks when the runner dies, and no child inherits them.
"""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

PROBE_PATIENCE_SECONDS = 0.3  # `is_held` takes the lock for an instant, which must not turn a runner away.


@contextmanager
def opened(folder: Path) -> Iterator[int]:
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
    with opened(folder) as descriptor:
        deadline = time.monotonic() + PROBE_PATIENCE_SECONDS
        while not (won := _take(descriptor, fcntl.LOCK_EX)) and time.monotonic() < deadline:
            time.sleep(0.01)
        yield won


@contextmanager
def waited_for(folder: Path) -> Iterator[None]:
    """Lock a folder for the block, however long another holds it."""
    with opened(folder) as descriptor:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield


def is_held(folder: Path) -> bool:
    with suppress(FileNotFoundError), opened(folder) as descriptor:
        return not _take(descriptor, fcntl.LOCK_SH)
    return False
