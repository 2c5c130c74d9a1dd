"""Waiting: for the end of a delay or a backoff, and for disk space."""

import shutil
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from loopmode.core import endings
from loopmode.core.errors import DISK_FULL
from loopmode.runner.poll import poll
from loopmode.runner.run import Run

# The wall clock is read again this often, since a sleep does not count the time for which a laptop was shut.
LONGEST_SLEEP_SECONDS = 5
STANDBY_WAITS_SECONDS = 120  # A longer wait is not worth the standby's memory.
MIN_FREE_BYTES = 500_000
DISK_POLL_SECONDS = 1

T = TypeVar("T")


def is_waiting(run: Run) -> bool:
    return time.time() < (run.state.wake_at or 0)


def wait(run: Run) -> None:
    """Sleep through a part of the wait. Anything that needs the runner's attention cuts that short."""
    left = (run.state.wake_at or 0) - time.time()
    if left > STANDBY_WAITS_SECONDS:
        run.site.standby.discard()
    sleep(run, min(left, LONGEST_SLEEP_SECONDS))


def sleep(run: Run, seconds: float) -> None:
    """Sleep this long, or until a request comes or --max-time is used up."""
    run.requests.sleep(min(seconds, endings.time_left(run.state, run.settings, time.time())))


def has_space(run: Run) -> bool:
    folders = filter(Path.is_dir, (run.layout.project, run.layout.data))
    return all(shutil.disk_usage(folder).free >= MIN_FREE_BYTES for folder in folders) and run.log.flush()


def wait_for_space(run: Run) -> None:
    if run.safeguards.store_limit.make_room() and has_space(run):
        return
    run.notice("The disk is full. Waiting for space.", alert="disk")
    release_deleted = run.safeguards.watch_for_freed_space()
    while True:
        run.requests.sleep(DISK_POLL_SECONDS)
        release_deleted()
        if poll(run) or run.requests.finish:
            return
        if has_space(run):
            run.notice("The disk has space again.")
            return


def with_space(run: Run, step: Callable[[], T]) -> T:
    """Run a step, again and again while the disk is full. This is for one whose input would be lost if it failed."""
    while True:
        try:
            return step()
        except OSError as error:
            if error.errno not in DISK_FULL or run.requests.stopping or run.requests.finish:
                raise
            wait_for_space(run)
