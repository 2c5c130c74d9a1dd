"""`loop stop`: it ends with the runner gone, or with an error that says why not, and in bounded time."""

import os
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from types import FrameType

from loopmode.core.durations import show_duration
from loopmode.core.errors import UsageError
from loopmode.core.records import FAULT, Stop
from loopmode.core.state import RUNNING
from loopmode.process.holders import holders
from loopmode.store import inbox, log
from loopmode.store.layout import Layout

POLL_SECONDS = 0.05
CONTINUE_SECONDS = 0.5  # A runner that has not gone by then may be suspended.
KILL_SECONDS = 12  # A healthy one needs less, even with an agent that ignores TERM and a hook that hangs.
GONE_SECONDS = 5
TIDY_SECONDS = 20


def stop(layout: Layout, say: Callable[[str], None]) -> bool:
    """Stop the runner and wait until it is gone. Says whether there was anything to stop."""
    was_running = layout.has_runner()
    if was_running:
        _end_runner(layout, say)
    state = log.read_state(layout)
    if was_running and state.start:
        from loopmode.process.descendants import wait_for_exit

        if _is_runner(state.start.pid, started_by=state.time):
            wait_for_exit(state.start.pid)  # It lets go of the folder a moment before it is gone.
    if state.phase == "interrupted":
        with log.exclusive(layout):
            _tidy_or_mark_stopped(layout, say)
    return was_running or state.phase == "interrupted"


def _end_runner(layout: Layout, say: Callable[[str], None]) -> None:
    """Ask, then wake the runner if it is suspended, then kill it. Its keeper then ends all that it started."""
    if _asked_for(layout, CONTINUE_SECONDS):
        return
    _signal(holders(layout.data) | _runners(layout), signal.SIGCONT)
    if _asked_for(layout, KILL_SECONDS):
        return
    runners = _runners(layout)
    if _signal(runners, signal.SIGKILL):
        say(f"The runner did not stop within {show_duration(KILL_SECONDS)}, and was killed.")
    if not _asked_for(layout, GONE_SECONDS if runners else 0):
        pids = ", ".join(map(str, sorted(runners or holders(layout.data) or holders(layout.project))))
        who = f"pid {pids}" if pids else "a process of another user, container or machine"
        raise UsageError(f"not stopped: {who} still holds this project, and does not answer. End that process.")


def _asked_for(layout: Layout, seconds: float) -> bool:
    """Ask again and again, since a runner that is only starting drops the request. Says whether it has gone."""
    deadline = time.monotonic() + seconds
    while layout.has_runner():
        if time.monotonic() >= deadline:
            return False
        with suppress(OSError, UsageError):
            inbox.post(layout, inbox.Request("stop"))
        time.sleep(POLL_SECONDS)
    return True


def _runners(layout: Layout) -> set[int]:
    """The runner's process. The logged pid alone proves nothing: it may be reused, or another container's."""
    if sys.platform == "linux":
        return holders(layout.wakeup) & (holders(layout.data) | holders(layout.project))
    state = log.catch_up(layout).state
    is_alive = state.start and state.phase in RUNNING and _is_runner(state.start.pid, started_by=state.time)
    return {state.start.pid} if state.start and is_alive else set()


def _is_runner(pid: int, *, started_by: float) -> bool:
    import psutil

    with suppress(psutil.Error):
        process = psutil.Process(pid)
        return process.create_time() <= started_by + 1 and any("loop" in word for word in process.cmdline())
    return False


def _signal(pids: set[int], number: int) -> bool:
    sent = False
    for pid in pids:
        with suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)
            sent = True
    return sent


def _tidy_or_mark_stopped(layout: Layout, say: Callable[[str], None]) -> None:
    """Leave a dead runner's run stopped, so that no service restarts it, even if tidying it up fails or hangs."""
    try:
        if layout.made_again.exists() or not layout.project.is_dir():  # Tidying would write into the user's folder.
            raise UsageError(f"{layout.project} was deleted or replaced. `loop restore` brings its files back.")
        with _time_limit(TIDY_SECONDS):
            tidy_interrupted(layout)
    except (UsageError, OSError) as error:
        with suppress(OSError):
            layout.reserve.unlink()
        with log.Log(layout, mask=str) as writer:
            writer.append(Stop(phase="stopped", reason="the operator asked to stop", exit_code=FAULT))
        say(f"The last turn is left for `loop resume` to close: {error}")


def tidy_interrupted(layout: Layout) -> None:
    """Log a clean stop for a run whose runner died, and show what that took. The caller holds the folder."""
    from loopmode.runner.recovery import stop_interrupted
    from loopmode.views.console import Console

    with Console(layout, live=False) as console:
        stop_interrupted(layout, console)


@contextmanager
def _time_limit(seconds: int) -> Iterator[None]:
    def give_up(_: int, __: FrameType | None) -> None:
        raise UsageError(f"it took over {show_duration(seconds)}.")

    previous = signal.signal(signal.SIGALRM, give_up)
    signal.alarm(seconds)
    try:
        yield
    finally:
        signal.alarm(0)
        signal.signal(signal.SIGALRM, previous)
