"""The loop."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from loopmode.core import endings
from loopmode.core.backoff import doubled
from loopmode.core.errors import DISK_FULL, Stopped, UsageError
from loopmode.core.records import FAULT, Alert, Stop
from loopmode.core.settings import Settings
from loopmode.runner import baseline, decision, iteration, lifetime, operator_commands, recovery, startup, waiting
from loopmode.runner.poll import poll
from loopmode.runner.repair import repair
from loopmode.runner.run import Display, Run, open_run
from loopmode.store.layout import Layout


def loop(run: Run) -> Stop:
    """Take steps until the run ends.

    Each step starts from the state and ends with a log record, so a resumed run is just the next step.
    """
    latest: str | None = None  # A snapshot that the last step ended with, which saves the next from taking one.
    while not (stop := reason_to_stop(run)):
        current, latest = latest, None
        with retry_on_fault(run):
            repair(run)
            if run.faults:
                recovery.recover_from_fault(run)
            if run.state.baseline is None:
                latest = baseline.take_baseline(run)
            elif run.state.turn and not (run.state.check_downs and waiting.is_waiting(run)):
                latest = decision.conclude_turn(run)
            elif operator_commands.has_requests(run):
                operator_commands.handle_requests(run)
            elif waiting.is_waiting(run):
                waiting.wait(run)
            elif not waiting.has_space(run):
                waiting.wait_for_space(run)
            else:
                run.checkpoints.start_if_due(run.settings)
                after = iteration.take_turn(run, current)  # Prompt, agent, snapshot.
                latest = decision.conclude_turn(run, after)  # Check, decide, record.
    return stop


def reason_to_stop(run: Run) -> Stop | None:
    poll(run)
    requests = run.requests
    has_open_turn = run.state.turn is not None and not run.faults and not run.state.check_downs
    reached = None if has_open_turn else endings.ending(run.state, run.settings, time.time())
    if reached and (reached.phase == "done" or not requests.stopping):
        return reached
    if requests.signal:
        return endings.by_signal(requests.signal)
    if requests.stop or requests.finish:
        return endings.by_operator("stop" if requests.stop else "finish", run.settings)
    return None


@contextmanager
def retry_on_fault(run: Run) -> Iterator[None]:
    """Have a step that fails tried again. Once a turn has worked, nothing that goes wrong around it ends the run."""
    try:
        yield
    except Stopped:
        pass
    except (UsageError, OSError, ImportError) as error:
        run.faults += 1
        lifetime.require_installed(error)
        if isinstance(error, OSError) and error.errno in DISK_FULL:
            waiting.wait_for_space(run)
        elif not run.requests.stopping:
            if not run.state.worked:
                raise
            alert: Alert | None = "fatal" if run.faults == 2 else None
            run.notice(f"The runner cannot go on, and will keep trying: {error}", alert)
            waiting.sleep(run, doubled(run.settings.backoff_base, run.faults - 1, run.settings.backoff_max))
    else:
        run.faults = 0


def run_to_stop(
    layout: Layout,
    settings: Settings,
    display: Display,
    *,
    notices: Sequence[str] = (),
    unattended: bool = False,
    instead: Callable[[Run], Stop] | None = None,
) -> int:
    """Run the loop, or something `instead` of it, between a `start` and a `stop`. Returns the exit code."""
    with open_run(layout, settings, display) as run, lifetime.lasting(run):
        startup.begin(run, unattended=unattended, preparing=instead is not None)
        for message in notices:
            run.notice(message)
        stop = Stop(phase="interrupted", reason="a fault in loop itself; please report it", exit_code=FAULT)
        try:
            display.started()
            lifetime.load_remaining_code()
            stop = (instead or loop)(run)
        except Stopped:
            stop = reason_to_stop(run) or stop
        except (UsageError, OSError) as error:
            stop = endings.setup_fault(str(error))
        finally:
            run.end_helpers()
            lifetime.release_reserve(run)
            recovery.log_stop(run, stop, pause_queue=stop.phase == "stopped" and run.requests.stopping)
        return stop.exit_code
