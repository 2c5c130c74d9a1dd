"""What a command in another terminal does to a runner: end its run, reload it, or compact.

The runner's own modules are imported only where a run has to be opened, so that these commands start quickly.
"""

import time
from collections.abc import Callable

from loopmode.core.errors import UsageError
from loopmode.core.records import Reload
from loopmode.core.state import RUNNING
from loopmode.runner.stopping import stop
from loopmode.store import config, inbox, log
from loopmode.store.layout import Layout

POLL_SECONDS = 0.05
RELOAD_SECONDS = 120


def request(layout: Layout, wanted: inbox.Request) -> bool:
    """Send a request to the runner, and say whether there is one."""
    is_running = layout.has_runner()
    if is_running:
        inbox.post(layout, wanted)
    return is_running


def end(layout: Layout, say: Callable[[str], None]) -> str:
    """Stop the runner, archive its run, and return the run's name."""
    from loopmode.runner import goals

    stop(layout, say)
    with log.exclusive(layout):
        for message in goals.rows_left_behind(layout):
            say(message)
        return goals.archive(layout)


def reload(layout: Layout, *, only_settings: bool = False) -> str | None:
    """Have the runner reload, and return its answer. With no runner, the request waits for the next."""
    config.load_settings(layout)
    offset = layout.log.stat().st_size
    inbox.post(layout, inbox.Request("reload", "settings" if only_settings else ""))
    deadline = time.monotonic() + RELOAD_SECONDS
    while layout.has_runner():
        if time.monotonic() > deadline:
            raise UsageError("the runner does not answer, and may be suspended. It will reload when it goes on.")
        for entry, _ in log.entries_from(layout.log, offset, "reload"):
            if isinstance(entry.record, Reload):
                if entry.record.refused:
                    raise UsageError(entry.record.message)
                return entry.record.message
        time.sleep(POLL_SECONDS)
    return None


def retry(layout: Layout) -> str | None:
    """Have a runner that is waiting, or is on its fallback, try the main agent. Says what will happen, if anything."""
    state = log.read_state(layout)
    on_fallback = state.phase in RUNNING and state.turn is not None and state.turn.fallback
    if not (on_fallback or state.phase == "waiting"):
        return None
    inbox.post(layout, inbox.Request("retry"))
    return "The main agent is tried next." if on_fallback else "The runner was waiting, and retries now."


def compact_stopped(layout: Layout, focus: str) -> bool:
    """Write a checkpoint for a run that has no runner. Says whether there was anything to write about."""
    from loopmode.runner.operator_commands import ASKED
    from loopmode.runner.run import open_run
    from loopmode.views.console import Console

    with log.exclusive(layout), Console(layout, live=False) as console:
        if not log.catch_up(layout).state.iteration:
            return False
        with open_run(layout, config.load_settings(layout), console) as run:
            run.checkpoints.compact(run.settings, ASKED, focus)
            run.checkpoints.wait()
    return True
