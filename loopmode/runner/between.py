"""Between turns: the operator's commands, waiting, and deciding whether to go on."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from loopmode.core import endings
from loopmode.core.backoff import doubled
from loopmode.core.errors import DISK_FULL, UsageError
from loopmode.core.records import Retry, Steering, Stop
from loopmode.runner import poll
from loopmode.runner.baseline import Stopped
from loopmode.runner.decision import compact
from loopmode.runner.recovery import log_missing_records, salvage
from loopmode.runner.run import Run
from loopmode.store import config
from loopmode.turn.probe import resolve_model

# The wall clock is read again this often, since a sleep does not count the time for which a laptop was shut.
NAP_SECONDS = 5
STANDBY_WAITS_SECONDS = 120  # A longer wait is not worth the standby's memory.


def reason_to_stop(run: Run) -> Stop | None:
    poll.attend(run)
    control = run.control
    reached = None if run.state.turn and not run.faults else endings.ending(run.state, run.settings, time.time())
    if reached and (reached.phase == "done" or not control.stopping):
        return reached
    if control.signal:
        return endings.by_signal(control.signal)
    if control.stop or control.finish:
        return endings.by_operator("stop" if control.stop else "finish", run.settings)
    return None


def has_requests(run: Run) -> bool:
    return bool(run.control.requests or run.queue.next_command() or _is_woken(run))


def handle_requests(run: Run) -> None:
    """Carry out what had to wait for the end of a turn."""
    run.control.pop("timeout")
    for focus in run.control.pop("compact"):
        compact(run, "the operator asked", focus)
    while (row := run.queue.next_command()) and row.command:
        _command(run, *row.command)
        with run.editing_queue() as queue:
            queue.rows = [other for other in queue.rows if other.id != row.id]
        run.log(Steering(iteration=run.state.iteration, row=row.id, lane="command", text=run.mask(row.text)))
    if run.control.pop("retry") or _is_woken(run):
        run.log(Retry())


def _is_woken(run: Run) -> bool:
    """New words from the operator may be just what a stuck agent needs. An outage is not so easily moved."""
    is_news = run.queue.interrupts() or (run.state.stuck_streak and run.queue.next_messages(all_at_once=False))
    return bool(is_news and is_waiting(run) and not run.state.failure)


def _command(run: Run, name: str, argument: str) -> None:
    if name == "/compact":
        return compact(run, "the operator asked", argument)
    if name == "/model":
        try:
            resolve_model(run.spawner, run.environment, run.cast.main, run.settings, model=argument)
            config.store_settings(run.layout, {"model": argument})
        except UsageError as error:
            return run.notice(f"The model is unchanged: {error}")
        run.log(Retry())
    return poll.reload(run)


def start_periodic_checkpoint(run: Run) -> None:
    state, every = run.state, run.settings.checkpoint_every
    if every and state.iteration - max(state.checkpoint_iteration, run.checkpoint_started) >= every:
        run.checkpoint_started = state.iteration
        run.checkpointer.start(state)


def is_waiting(run: Run) -> bool:
    return time.time() < (run.state.wake_at or 0)


def wait(run: Run) -> None:
    """One nap, which anything that needs the runner's attention cuts short."""
    left = (run.state.wake_at or 0) - time.time()
    if left > STANDBY_WAITS_SECONDS:
        run.standby.discard()
    _nap(run, min(left, NAP_SECONDS))


def _nap(run: Run, seconds: float) -> None:
    run.control.sleep(min(seconds, endings.time_left(run.state, run.settings, time.time())))
    run.forget_snapshot()


def recover_from_fault(run: Run) -> None:
    """Tidy up after a step that a fault cut short."""
    poll.repair(run)
    log_missing_records(run, salvage(run) if run.state.phase == "working" else [])


@contextmanager
def retry_on_fault(run: Run) -> Iterator[None]:
    """Once a turn has worked, nothing that goes wrong around the runner ends the run. The step is tried again."""
    try:
        yield
    except Stopped:
        pass
    except (UsageError, OSError) as error:
        run.faults += 1
        if isinstance(error, OSError) and error.errno in DISK_FULL:
            return poll.wait_for_space(run)
        if run.control.stopping:
            return None
        if not run.state.worked:
            raise
        run.notice(f"The runner cannot go on, and will keep trying: {error}", "fatal" if run.faults == 2 else None)
        _nap(run, doubled(run.settings.backoff_base, run.faults - 1, run.settings.backoff_max))
    else:
        run.faults = 0
